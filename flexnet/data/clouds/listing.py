"""Finds the scans of each split, in one folder or in several sources."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..._files import SPLIT_FOLDERS, files_below, split_folders
from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile
from ...formats.clouds.classes import Codes
from ...formats.clouds.coordinates import CoordinateSystem
from ...formats.clouds.reading import clouds_among
from ...formats.table import by_suffix
from .labels import LabelMap, mapped_classes
from .settings import ScanSettings
from .spec import ScanSpec


class Source(NamedTuple):
    """`data` is a `CloudData` with this source's settings, so that its own methods apply."""

    data: Any
    name: str = ""
    weight: float = 1.0

    def label_field(self, file: CloudFile, learnt: str | None = None) -> str:
        chosen = self.data.settings.label_field or (learnt and fields.find(file.fields, learnt))
        unnamed = [name for name in file.fields if name.startswith("column_")]
        if not chosen and unnamed == file.fields[-1:]:
            return unnamed[0]  # a text file without a header, such as x y z label
        return fields.label_field(file.path, file.fields, chosen)

    def own_spec(self, spec: ScanSpec) -> ScanSpec:
        """With what this source's files call the label's values, and what marks none there."""
        settings = self.data.settings
        if spec.instance_field:
            none = spec.no_instance if settings.no_instance is None else list(settings.no_instance)
            name = settings.instance_field or spec.instance_field
            return replace(spec, instance_field=name, no_instance=none)
        if not settings.has_values:
            return spec
        own = [settings.label_field] if settings.label_field else []
        if own and len(spec.targets) > 1 and own[0] not in spec.targets[:1]:
            raise InputError(f"data.label_field names one field, but the model has {spec.targets}.")
        targets, no_data = [*own, *spec.targets[len(own) :]], settings.ignored_values
        return replace(spec, targets=targets, no_data=spec.no_data if no_data is None else no_data)

    def checked_label_field(self, file: CloudFile, spec: ScanSpec) -> str | None:
        """None for a model without classes. The file must have the model's targets too."""
        if missing := [name for name in spec.learnt_fields if not fields.find(file.fields, name)]:
            key = "label_field" if self.data.settings.has_values else "targets"
            raise InputError(
                f"{file.path} has no field {missing[0]}. It has: {', '.join(file.fields)}. "
                f"Check data.{'instance_field' if spec.instance_field else key}."
            )
        return (
            self.label_field(file, spec.label_field) if spec.label_field or spec.classes else None
        )

    def label_map(self, classes: Codes) -> LabelMap:
        """What its codes mean. By default, what they mean for the model's `classes`."""
        settings = self.data.settings
        if settings.label_map is None:
            return LabelMap(classes)
        key = f"data.sources.{self.name}.label_map" if self.name else "data.label_map"
        ignored = settings.ignored_codes or ()
        return LabelMap(mapped_classes(key, settings.label_map, list(classes), ignored))

    def has_no_scans(self, split: str) -> InputError:
        which = "" if split == "all" else f" for the {split} split"
        patterns = (self.data.settings.splits or {}).get(split)
        where = f"match {patterns}" if patterns else "end in " + ", ".join(by_suffix("cloud"))
        return InputError(f"{self.data.location} has no scans{which}. Their names must {where}.")


class Listed(NamedTuple):
    source: Source
    path: Path

    @property
    def name(self) -> str:
        root = self.source.data.folder
        inner = self.path.name if root.is_file() else self.path.relative_to(root)
        return str(Path(self.source.name, inner))

    def open(self) -> CloudFile:
        return self.source.data.open(self.path)

    def system(self, file: CloudFile, spec: ScanSpec | None = None) -> CoordinateSystem:
        settings = self.source.data.settings
        metric = (spec.metric, spec.true_metres) if spec else (True, True)
        return CoordinateSystem.of(file, settings.units, settings.up, *metric)


def _matching(root: Path, splits: Mapping[str, Sequence[str]]) -> dict[str, list[Path]]:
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


def files_in(root: Path, settings: ScanSettings) -> dict[str, list[Path]]:
    if root.is_file():
        return {"all": [root]}
    if settings.splits:
        return _matching(root, settings.splits)
    return {
        split: clouds_among(files_below(folder, by_suffix("cloud")), settings.columns)
        for split, folder in (split_folders(root) or {"all": root}).items()
    }


class Listing:
    """The scans of all `sources`, by split."""

    def __init__(self, sources: list[Source]) -> None:
        self.sources = sources
        self.found: dict[str, list[Listed]] = {}
        for source in sources:
            files = source.data.files()
            if source.name and not any(files.values()):
                raise source.has_no_scans("all")
            for split, paths in files.items():
                self.found.setdefault(split, []).extend(Listed(source, path) for path in paths)
        if "all" in self.found and len(self.found) > 1:  # beside splits, it is for training
            self.found["train"] = self.found.pop("all") + self.found.get("train", [])

    def scans(self, split: str) -> list[Listed]:
        if not self.found.get(split):
            raise self.sources[0].has_no_scans(split)
        return self.found[split]
