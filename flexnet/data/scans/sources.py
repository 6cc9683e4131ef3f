"""The sources that one run learns from, each with its own files, label field and label map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._building import call, check_settings
from ..._files import SPLIT_FOLDERS
from ...errors import InputError
from .frames import UnitsSetting, checked_axis, named_units


@dataclass
class Source:
    """An entry of `data.sources`. What it leaves out is as in the data module itself."""

    root: str | None = None  # relative to data.root
    splits: Mapping[str, Sequence[str]] | None = None
    label_field: str | None = None
    label_map: Mapping[Any, Any] | None = None
    units: UnitsSetting = None
    up_axis: str | None = None
    weight: float = 1.0  # how much more often training visits its points


def given_sources(settings: Mapping[str, Any] | None) -> dict[str, Source]:
    sources = {}
    for name, entry in (settings or {}).items():
        key = f"data.sources.{name}"
        if entry is None:  # switched off from the command line
            continue
        if not isinstance(entry, Mapping):
            raise InputError(f"{key}: expected its settings, such as root, got {entry!r}.")
        check_settings(key, Source, entry)
        sources[str(name)] = source = call(key, Source, entry)
        named_units(source.units, f"{key}.units")
        source.up_axis = source.up_axis and checked_axis(source.up_axis, f"{key}.up_axis")
        if not source.weight > 0:
            raise InputError(f"{key}.weight: expected a number above 0, got {source.weight}.")
    return sources


def matching(root: Path, splits: Mapping[str, Sequence[str]]) -> dict[str, list[Path]]:
    """The files that each split's patterns match."""
    found = {}
    for split, given in splits.items():
        patterns = [given] if isinstance(given, str) else given
        if split not in SPLIT_FOLDERS or not all(p and not Path(p).is_absolute() for p in patterns):
            raise InputError(
                f"data.splits: expected train, val or test, with patterns relative to "
                f"data.root, got {split}: {patterns}."
            )
        found[split] = sorted({path for pattern in patterns for path in root.glob(pattern)})
    return found
