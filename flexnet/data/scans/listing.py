"""Finds and opens the scans of each split, in one folder or in several sources."""

import abc
import copy
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from ..._files import cache_folder, files_below, split_folders
from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile
from ...formats.clouds.reading import clouds_among, open_cloud
from ...formats.table import by_suffix
from ..splits import Entry
from ..steps import StepData
from . import labels
from .cache import fingerprint
from .frames import Frame, UnitsSetting
from .labels import LabelMap
from .sources import Source, matching
from .spec import ScanSpec

log = logging.getLogger(__name__)


class Listed(NamedTuple):
    source: "ScanFiles"  # the data module itself, or its copy for one of its `sources`
    path: Path

    @property
    def name(self) -> str:
        root = self.source.folder
        inner = self.path.name if root.is_file() else self.path.relative_to(root)
        return str(Path(self.source.source_name, inner))

    def open(self) -> CloudFile:
        return self.source.open(self.path)

    def frame(self, file: CloudFile, metric: bool) -> Frame:
        return Frame.of(file, self.source.units, self.source.up_axis, metric)


class ScanFiles(StepData, abc.ABC):
    """The part of `CloudData` that knows its files. Its settings are explained there."""

    splits: Mapping[str, Sequence[str]] | None
    sources: dict[str, Source]
    label_field: str | None
    label_map: Mapping[Any, Any] | None
    ignore: Sequence[int] | None
    columns: Sequence[str] | None
    units: UnitsSetting
    up_axis: str
    source_name, weight = "", 1.0  # in the copy for a source
    _suffixes: list[str]  # of the training files

    def files(self) -> dict[str, list[Path]]:
        """The scans of "train", "val" and "test", where they exist, or else of "all"."""
        root = self.folder
        if root.is_file():
            return {"all": [root]}
        if self.splits:
            return matching(root, self.splits)
        folders, suffixes = split_folders(root) or {"all": root}, by_suffix("cloud")
        return {
            split: clouds_among(files_below(path, suffixes), self.columns)
            for split, path in folders.items()
        }

    def open(self, path: Path) -> CloudFile:
        return open_cloud(path, self.columns)

    @property
    def reader(self) -> dict[str, Any]:
        return {} if type(self).open is ScanFiles.open else {"suffixes": self._suffixes}

    def _each_source(self) -> list[Self]:
        """A copy of this data module for each source, so that overridden methods apply to all."""
        copies = []
        for name, source in self.sources.items():
            one = copy.copy(self)
            one.sources, one.source_name, one.weight = {}, name, source.weight
            one.root = str(Path(self.root or "", Path(source.root or "").expanduser()))
            one.splits = source.splits or self.splits
            one.label_field = source.label_field or self.label_field
            one.units, one.up_axis = source.units or self.units, source.up_axis or self.up_axis
            one.label_map = source.label_map or self.label_map
            copies.append(one)
        return copies or [self]

    def _found(self) -> dict[str, list[Listed]]:
        found: dict[str, list[Listed]] = {}
        for source in self._each_source():
            files = source.files()
            if self.sources and not any(files.values()):
                raise source._no_scans("all")
            for split, paths in files.items():
                found.setdefault(split, []).extend(Listed(source, path) for path in paths)
        if "all" in found and len(found) > 1:  # beside sources with splits, it is for training
            found["train"] = found.pop("all") + found.get("train", [])
        return found

    def _no_scans(self, split: str) -> InputError:
        which = "" if split == "all" else f" for the {split} split"
        patterns = (self.splits or {}).get(split)
        where = f"match {patterns}" if patterns else "end in " + ", ".join(by_suffix("cloud"))
        return InputError(f"{self.location} has no scans{which}. Their names must {where}.")

    def _split(self, found: dict[str, list[Listed]], split: str) -> list[Listed]:
        if not found.get(split):
            raise self._each_source()[0]._no_scans(split)
        return found[split]

    def _label(self, file: CloudFile, learnt: str | None = None) -> str:
        known = learnt and fields.find(file.fields, learnt)
        unnamed = [name for name in file.fields if name.startswith("column_")]
        if not (self.label_field or known) and len(unnamed) == 1 and unnamed[0] == file.fields[-1]:
            return unnamed[0]  # a text file without a header, such as x y z label
        return fields.label_field(file, self.label_field or known)

    def _own_label_map(self, spec: ScanSpec) -> LabelMap:
        if self.label_map is None:
            return spec.label_map
        key = f"data.sources.{self.source_name}" if self.source_name else "data"
        codes = self.label_map, spec.class_names, self.ignore or ()
        return LabelMap(labels.mapped_classes(f"{key}.label_map", *codes))

    def _entry(self, scan: Listed) -> Entry:
        return {"file": scan.name, "sha256": fingerprint(scan.open(), cache_folder(self.cache_dir))}

    def fit_to_new_root(self) -> None:
        if self.sources and not any(Path(str(one.root)).exists() for one in self._each_source()):
            log.warning(f"{self.root} has none of the training sources' folders. Ignoring them.")
            self.sources = {}
        if self.splits and not self.sources and not any(self.files().values()):
            log.warning(
                f"Nothing in {self.root} matches the training splits, {self.splits}. Ignoring them."
            )
            self.splits = None
