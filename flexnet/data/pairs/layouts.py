"""Finds the pairs in a folder, in any of the usual layouts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..._files import decoded, files_below, split_folders, subfolder
from ...errors import InputError
from ...formats.table import by_suffix

_SIDES = {
    "input": ("input", "inputs", "low", "before", "source", "original", "originals", "raw"),
    "target": (
        *("target", "targets", "output", "outputs", "high", "after", "gt", "edited", "retouched"),
        *("expertc", "expert_c", "expert c", "expertc_gt", "c"),
    ),
}

_EDIT_MARK = re.compile(
    r"([-_ .]+(edit(ed)?|enhanced(-nr)?|retouched|final|copy|v?\d{1,2})| ?\(\d+\)|~\d+)$"
)


class Pair(NamedTuple):
    name: str
    input: Path
    target: Path


def _side(folder: Path, side: str, chosen: str | None) -> Path:
    found = folder / chosen if chosen else subfolder(folder, _SIDES[side])
    if found is None or not found.is_dir():
        present = ", ".join(sorted(p.name for p in folder.iterdir() if p.is_dir())) or "no folders"
        wanted = chosen or " or ".join(_SIDES[side][:6:2])
        raise InputError(
            f"{folder} has no {side} folder, such as {wanted}. It has: {present}. "
            f"Pass data.{side}_folder=NAME."
        )
    return found / "JPG/480p" if (found / "JPG/480p").is_dir() else found  # FiveK


def _key(name: str) -> str:
    """Without the suffix, letter case, and macOS's way of storing accents."""
    path = PurePosixPath(name.replace("\\", "/"))
    stem = path.with_suffix("") if path.suffix.lower() in by_suffix("image", "raw") else path
    return unicodedata.normalize("NFC", str(stem)).casefold()


def _by_key(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    # RAW files count only on their own: beside developed photos, they are the same pictures.
    for path in files_below(folder, by_suffix("image")) or files_below(folder, by_suffix("raw")):
        if (key := _key(path.relative_to(folder).as_posix())) in found:
            raise InputError(f"{found[key]} and {path} have the same stem. Remove or rename one.")
        found[key] = path
    if not found:
        raise InputError(
            f"{folder} has no photos. Their names must end in {', '.join(by_suffix('image'))}."
        )
    return found


def _unedited(key: str) -> Iterator[str]:
    """The names that an editor may have made this one from, nearest first."""
    yield (key := re.sub(r"(^|/)img_e(?=\d)", r"\1img_", key))  # Apple's Photos
    while (shorter := _EDIT_MARK.sub("", key)) != key:
        yield (key := shorter)


def _by_original(targets: dict[str, Path], inputs: dict[str, Path]) -> dict[str, Path]:
    """A target without an input of its own name goes under the name of its original."""
    found = {key: path for key, path in targets.items() if key in inputs}
    for key in sorted(targets.keys() - inputs.keys()):
        original = next((name for name in _unedited(key) if name in inputs), key)
        if original in found:
            raise InputError(
                f"{found[original]} and {targets[key]} are both edits of "
                f"{inputs[original]}. Remove one."
            )
        found[original] = targets[key]
    return found


def _listed(path: Path) -> list[str]:
    lines = decoded(path.read_bytes())[0].splitlines()
    return [_key(line.strip()) for line in lines if line.strip()]


def _paired(root: Path, inputs: Path, targets: Path, keys: list[str] | None) -> list[Pair]:
    before = _by_key(inputs)
    after = _by_original(_by_key(targets), before)
    keys = list(Counter(keys) if keys is not None else sorted({*before, *after}))
    if alone := [
        str(before.get(k) or after.get(k) or k) for k in keys if k not in before or k not in after
    ]:
        raise InputError(
            f"{len(alone)} photos have no partner with the same stem in {inputs} and {targets}: "
            f"{', '.join(alone[:5])}{', ...' * (len(alone) > 5)}. Add the partners, or remove them."
        )
    names = (before[key] for key in keys)
    shown = [path.relative_to(root) if path.is_relative_to(root) else path for path in names]
    return [Pair(str(name), before[key], after[key]) for name, key in zip(shown, keys, strict=True)]


def find_pairs(
    root: Path, input_folder: str | None, target_folder: str | None
) -> dict[str, list[Pair]]:
    """The pairs of "train", "val" and "test", where they exist, or else of "all"."""
    if not root.is_dir():
        raise InputError(f"{root} is a file. Pass data.root=DIR, the folder of your photo pairs.")
    found: dict[str, list[Pair]] = {}
    for split, folder in (split_folders(root) or {"all": root}).items():
        inputs = _side(folder, "input", input_folder)
        targets = _side(folder, "target", target_folder)
        keys: dict[str, list[str] | None] = {}
        if (folder / "filelist.txt").exists():  # hdrnet
            keys[split] = _listed(folder / "filelist.txt")
        elif split == "all":
            for name in ("train", "val", "test"):  # FiveK's lists of ids
                pattern = rf"({name}|{name}ing|{name}idation)([_-](input|label|list|ids))?\.txt"
                if lists := sorted(
                    p
                    for p in folder.iterdir()
                    if re.fullmatch(pattern, p.name.lower().removeprefix("images_"))
                ):
                    keys[name] = [key for path in lists for key in _listed(path)]
            for name, inner in {} if keys else split_folders(inputs).items():  # as in input/train
                keys[name] = [
                    key for key in _by_key(inputs) if key.startswith(f"{inner.name.casefold()}/")
                ]
        for name, listed in (keys or {split: None}).items():
            found[name] = _paired(root, inputs, targets, listed)
    return found
