"""The data module for labelled scans."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._files import SPLIT_FOLDERS, cache_folder, files_below, split_folders
from ..._terminal import track
from ...errors import InputError
from ..cloud_files import fields
from ..cloud_files.base import CloudFile
from ..cloud_files.finding import clouds_among
from ..cloud_files.las import LasFile
from ..cloud_files.reading import FORMATS, open_cloud
from ..steps import StepData, at_least, augmentation_from, default_split
from . import survey
from .crops import Augmentation, Crops, pack
from .scene import Scene
from .spec import ScanSpec
from .splitting import carve, class_counts
from .store import cached_store


class CloudData(StepData):
    """A folder of labelled scans. configs/data/clouds.yaml explains the arguments.

    For another layout, override `files`; for another file format, `open` too.
    """

    task = "segmentation"
    collate = staticmethod(pack)
    up_axis = "z"

    def __init__(
        self,
        root: str | None = None,
        splits: Mapping[str, Sequence[str]] | None = None,
        label_field: str | None = None,
        classes: Mapping[str, Any] | None = None,
        ignore: Sequence[int] | None = None,
        inputs: Sequence[str] | None = None,
        voxel_size: float | None = None,
        crop_points: int = 12288,
        rare_share: float = 0.5,
        input_dropout: float = 0.15,
        augment: Mapping[str, Any] | None = None,
        batch_size: int = 3,
        steps_per_epoch: int = 100,
        num_workers: int = 0,
        cache_dir: str | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(root, batch_size, steps_per_epoch, num_workers, cache_dir, seed)
        at_least(1, crop_points=crop_points)
        at_least(1e-9, voxel_size=1 if voxel_size is None else voxel_size)
        self.splits, self.input_dropout = splits, input_dropout
        self.label_field, self.classes, self.voxel_size = label_field, classes, voxel_size
        self.ignore = [ignore] if isinstance(ignore, int) else ignore
        self.inputs = [inputs] if isinstance(inputs, str) else inputs
        self.crop_points, self.rare_share = crop_points, rare_share
        self.augmentation = augmentation_from(Augmentation, augment)
        self.categories: dict[str, dict[str, Any]] = {}

    def files(self) -> dict[str, list[Path]]:
        """The scans of "train", "val" and "test", where they exist, or else of "all"."""
        root = self.folder
        if root.is_file():
            return {"all": [root]}
        if self.splits:
            patterns = {s: [p] if isinstance(p, str) else p for s, p in self.splits.items()}
            for split, each in patterns.items():
                if split not in SPLIT_FOLDERS or not all(
                    p and not Path(p).is_absolute() for p in each
                ):
                    raise InputError(
                        f"data.splits: expected train, val or test, with patterns relative to "
                        f"data.root, got {split}: {each}."
                    )
            return {
                s: sorted({f for p in each for f in root.glob(p)}) for s, each in patterns.items()
            }
        folders = split_folders(root) or {"all": root}
        return {split: clouds_among(files_below(path, FORMATS)) for split, path in folders.items()}

    def open(self, path: Path) -> CloudFile:
        return open_cloud(path)

    def _opened(self, found: dict[str, list[Path]], split: str) -> list[CloudFile]:
        if not found.get(split):
            which = "" if split == "all" else f" for the {split} split"
            patterns = (self.splits or {}).get(split)
            where = f"match {patterns}" if patterns else "end in " + ", ".join(FORMATS)
            raise InputError(f"{self.folder} has no scans{which}. Their names must {where}.")
        return [self.open(path) for path in found[split]]

    def _label(self, file: CloudFile, learnt: str | None = None) -> str:
        known = learnt and fields.find(file.fields, learnt)
        unnamed = [name for name in file.fields if name.startswith("column_")]
        if not (self.label_field or known) and len(unnamed) == 1 and unnamed[0] == file.fields[-1]:
            return unnamed[0]  # a text file without a header, such as x y z label
        return fields.label_field(file, self.label_field or known)

    def _scenes(self, files: list[CloudFile], spec: ScanSpec, thin: bool) -> list[Scene]:
        cache, scenes = cache_folder(self.cache_dir), []
        labels = [self._label(file, spec.label_field) for file in files]
        folders = {entry["folder"]: name for name, entry in spec.categories.items()}
        for file, label in track(list(zip(files, labels, strict=True)), "Reading scans"):
            name = file.path.name if self.folder.is_file() else file.path.relative_to(self.folder)
            store = cached_store(file, spec, cache, label, thin)
            scenes.append(Scene(str(name), store, category=folders.get(file.path.parent.name)))
            scenes[-1].check_inputs(spec, warn=False)
        return scenes

    def _settle_inputs(self, files: list[CloudFile], earlier: ScanSpec | None) -> ScanSpec:
        label = [self._label(file) for file in files][0]  # noqa: RUF015 (every file is checked)
        inputs = earlier.inputs if earlier else self.inputs
        if inputs is None:
            inputs = survey.usable_inputs(files, label)
        elif not earlier:
            survey.check_inputs(inputs, files, label)
        size = self.voxel_size or (earlier and earlier.voxel_size)
        return ScanSpec(
            voxel_size=float(size or survey.voxel_size(files, self.up_axis)),
            classes={},
            label_field=label,
            inputs=list(inputs),
            inputs_optional=self.input_dropout > 0,
            field_scales=dict(earlier.field_scales) if earlier else {},
            up_axis=self.up_axis,
            categories=self.categories,
        )

    def _settle_classes(self, spec: ScanSpec, scenes: list[Scene], asprs: bool) -> None:
        counts = Counter[int]()
        for scene in scenes:
            counts.update(scene.code_counts)
        if self.classes is None:
            spec.classes = survey.found_classes(counts, self.ignore, asprs)
        else:
            spec.classes = survey.given_classes(self.classes, self.ignore or ())
        used = {code for codes in spec.classes.values() for code in codes}
        seen = sorted(set(counts) - {fields.UNLABELLED})
        if not (2 <= len(spec.classes) <= survey.MAX_CLASSES and used & set(seen)):
            raise InputError(
                f"Training needs 2 to {survey.MAX_CLASSES} classes, with points. The field "
                f"{spec.label_field} in {self.folder} has {len(seen)} codes: {seen[:20]}. "
                "Check data.label_field, data.classes and data.ignore."
            )
        listed = ", ".join(f"{name} {codes}" for name, codes in spec.classes.items())
        self.choices += [
            ("Classes", listed, "data.classes={ground:[2],trees:[4,5]}"),
            ("Ignored codes", str([c for c in seen if c not in used] or "none"), "data.ignore=[7]"),
        ]

    def prepare(self, earlier: dict[str, Any] | None = None) -> None:
        found = self.files()
        files = self._opened(found, "all" if "all" in found else "train")
        held_out = {s: self._opened(found, s) for s in ("val", "test") if s in found}
        self.spec = spec = self._settle_inputs(files, ScanSpec(**earlier) if earlier else None)
        self.choices = [
            ("Label field", str(spec.label_field), "data.label_field=NAME"),
            ("Inputs", ", ".join(["xyz", *spec.inputs]), "data.inputs=[intensity,returns]"),
            ("Voxel size", f"{spec.voxel_size:g}", "data.voxel_size=0.3"),
        ]
        train = self._scenes(files, spec, thin=True)
        self._settle_classes(spec, train, all(isinstance(file, LasFile) for file in files))
        for kind in set(spec.inputs) - {*fields.INPUT_KINDS, *spec.field_scales}:
            scales = [scene.store.scales[kind] for scene in train if kind in scene.store.scales]
            spec.field_scales[kind] = np.median(scales or [[0, 1]], axis=0).tolist()
        self.held_out = {split: self._scenes(f, spec, thin=False) for split, f in held_out.items()}
        train = self._complete_splits(train)
        self.class_counts = np.sum([class_counts(scene, spec) for scene in train], axis=0)
        odds = self.rare_share, self.input_dropout
        self.samples = Crops(train, spec, self.crop_points, self.augmentation, *odds, self.seed)

    def _complete_splits(self, train: list[Scene]) -> list[Scene]:
        wanted = [] if "val" in self.held_out else ["val"] if self.held_out else ["val", "test"]
        how = "as given"
        if wanted and (carved := carve(train, self.spec, wanted)):
            train, how = (
                carved.pop("train"),
                f"a tenth of the area set aside for {' and for '.join(wanted)}",
            )
            self.held_out |= carved
        elif wanted:
            self.held_out["val"] = [replace(s, name=f"{s.name} (training data)") for s in train]
            how = "too small to split, so validation scores the training data"
        sizes = ", ".join(f"{s} {len(v)}" for s, v in {"train": train, **self.held_out}.items())
        self.choices.append(("Split", f"{how}; scans: {sizes}", "train/, val/ and test/ folders"))
        return train

    @property
    def model_arguments(self) -> dict[str, Any]:
        return {
            "in_channels": self.spec.in_channels,
            "num_classes": len(self.spec.classes),
            "voxel_size": self.spec.voxel_size,
        }

    def to_score(self, preprocessing: dict[str, Any], split: str | None) -> tuple[str, list[Scene]]:
        found = self.files()
        split = split or default_split(found)
        return split, self._scenes(
            self._opened(found, split), ScanSpec(**preprocessing), thin=False
        )
