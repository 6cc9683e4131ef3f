"""The record of the splits that a run carved, and finding their files again."""

import logging
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from ..errors import InputError

T = TypeVar("T")
# "file" is relative to the data's root, and "sha256" is of its content. For a part of a scan,
# "boxes" lists [x0, y0, x1, y1], and "aligned" says that its cells lie on the map's own grid.
Entry = dict[str, Any]
Carved = dict[str, list[Entry]]

log = logging.getLogger(__name__)


def default_split(found: Collection[str]) -> str:
    """The split to score by default: test, else val, else all."""
    return next((split for split in ("test", "val", "all", "train") if split in found), "test")


def pooled_for_folds(found: dict[str, list[T]]) -> dict[str, list[T]]:
    """Cross-validation divides the files of train and val anew."""
    pooled = dict(found)
    pooled["train"] = [item for name in ("all", "train", "val") for item in pooled.pop(name, [])]
    return pooled


def select(
    found: Mapping[str, list[T]], carved: Carved, split: str | None, entry_of: Callable[[T], Entry]
) -> tuple[str, list[tuple[T, Entry]]]:
    """The name of the split to score, and its files, each with its entry if it was carved.

    Files are recognised by their content, so the data may have been moved or renamed.
    """
    as_found = split or default_split(found)
    whole = as_found, [(item, Entry()) for item in found.get(as_found, [])]
    name = split or default_split({*found, *carved})
    if not carved or (name not in carved and name != "all"):
        return whole
    known = {entry["sha256"] for entries in carved.values() for entry in entries}
    if any(entry_of(item)["sha256"] in known for item in found.get("val", [])):
        found = pooled_for_folds(dict(found))
    if name in found and name not in ("all", "train"):
        return whole
    present = [(item, entry_of(item)) for item in [*found.get("all", []), *found.get("train", [])]]
    new = [entry["file"] for _, entry in present if entry["sha256"] not in known]
    if len(new) == len(present):
        return whole
    by_content = {entry["sha256"]: item for item, entry in present}
    by_both = {(entry["file"], entry["sha256"]): item for item, entry in present}
    parts = [
        (by_both.get((entry["file"], entry["sha256"]), by_content[entry["sha256"]]), entry)
        for entry in carved.get(name, [])
        if entry["sha256"] in by_content
    ]
    if not parts:
        log.warning("These scores include training data, so they flatter the model.")
        return whole
    if new:
        log.warning(
            f"Scoring the run's own {name} split, without {len(new)} files that the run did not "
            f"have, such as {new[0]}. To score those, put them in a folder of their own."
        )
    return name, parts


def split_change(before: Carved, now: Carved) -> str:
    """For a message: the files that only one of the two records has, or has with other content."""
    old, new = (
        {(entry["file"], entry["sha256"]) for entries in record.values() for entry in entries}
        for record in (before, now)
    )
    files = ", ".join(sorted({name for name, _ in old ^ new})[:5])
    return f"split ({files or 'the same files, cut otherwise'})"


def cannot_resume(changed: str) -> InputError:
    return InputError(
        f"This run cannot resume, because its {changed} changed. "
        "To continue from its weights, start a new run with init=CHECKPOINT."
    )
