"""The data module for labelled scans."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._files import cache_folder
from ..._terminal import track
from ...errors import InputError
from ...formats.clouds import fields
from ..splits import select
from ..steps import Transform, at_least, augmentation_from
from . import adapting, defaults, labels
from .cache import cached_store, fingerprint
from .crops import Augmentation, Crops, pack
from .frames import UnitsSetting, checked_axis, named_units
from .listing import Listed, ScanFiles
from .scene import Scene
from .shape import check_up_axis, shape_of
from .sources import given_sources
from .spec import ScanSpec
from .splitting import carve

log = logging.getLogger(__name__)


class CloudData(ScanFiles):
    """A folder of labelled scans. configs/data/clouds.yaml explains the arguments.

    For another layout, override `files`; for another file format, `open` too.
    """

    task = "segmentation"
    collate = staticmethod(pack)
    sizes, gpu_batch_size = ("batch_size", "crop_points"), 16
    crops = Crops
    up_axis = "z"
    is_partly_labelled = False  # a few patches, from which a ready model is adapted

    def __init__(
        self,
        root: str | None = None,
        splits: Mapping[str, Sequence[str]] | None = None,
        label_field: str | None = None,
        classes: Mapping[str, Any] | Sequence[str] | None = None,
        ignore: Sequence[int | str] | None = None,
        inputs: Sequence[str] | None = None,
        voxel_size: float | None = None,
        crop_points: int = 12288,
        rare_share: float = 0.5,
        input_dropout: float = 0.15,
        augment: Mapping[str, Any] | Augmentation | bool | None = None,
        batch_size: int = 3,
        steps_per_epoch: int = 100,
        num_workers: int = 0,
        cache_dir: str | None = None,
        seed: int = 0,
        transforms: Sequence[Transform] | None = None,
        label_map: Mapping[Any, Any] | None = None,
        output_codes: Mapping[str, int] | None = None,
        sources: Mapping[str, Any] | None = None,
        units: UnitsSetting = None,
        up_axis: str | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        super().__init__(
            root, batch_size, steps_per_epoch, num_workers, cache_dir, seed, transforms
        )
        at_least(1, crop_points=crop_points)
        at_least(1e-9, voxel_size=1 if voxel_size is None else voxel_size)
        self.splits, self.input_dropout = splits, input_dropout
        self.label_field, self.classes, self.voxel_size = label_field, classes, voxel_size
        ignored: Any = [ignore] if isinstance(ignore, int | str) else ignore
        self.ignore = ignored and list(map(fields.code_of, ignored))
        self.inputs = [inputs] if isinstance(inputs, str) else inputs
        self.crop_points, self.rare_share = crop_points, rare_share
        self.augmentation = augmentation_from(Augmentation, augment)
        self.categories: dict[str, dict[str, Any]] = {}
        self.label_map, self.output_codes = label_map, output_codes
        self.columns = columns
        self.sources, self.units = given_sources(sources), units
        self.up_axis = checked_axis(up_axis or self.up_axis, "data.up_axis")
        named_units(units, "data.units")
        self._suffixes = []

    def _scenes(self, scans: list[Listed], spec: ScanSpec, thin: bool) -> list[Scene]:
        cache, scenes, files = cache_folder(self.cache_dir), [], [scan.open() for scan in scans]
        named = [s.source._label(f, spec.label_field) for s, f in zip(scans, files, strict=True)]
        folders = {entry["folder"]: name for name, entry in spec.categories.items()}
        reader = self.as_config() if self.reader else None
        for scan, file, label in track(
            list(zip(scans, files, named, strict=True)), "Reading scans"
        ):
            store = cached_store(
                file, spec, cache, label, thin, scan.frame(file, spec.metric), reader
            )
            scene = Scene(scan.name, store, category=folders.get(file.path.parent.name))
            scene.weight, scene.sha256 = scan.source.weight, fingerprint(file, cache)
            scene.check_inputs(spec, warn=False)
            scenes.append(scene)
        return scenes

    @staticmethod
    def _labelled(scenes: list[Scene], scans: list[Listed], spec: ScanSpec) -> list[Scene]:
        maps = {source: source._own_label_map(spec) for source in {scan.source for scan in scans}}
        return [replace(s, labels=maps[scan.source]) for s, scan in zip(scenes, scans, strict=True)]

    def _new_spec(self, scans: list[Listed], earlier: ScanSpec | None) -> ScanSpec:
        files = [scan.open() for scan in scans]
        named = [scan.source._label(file) for scan, file in zip(scans, files, strict=True)]
        inputs = earlier.inputs if earlier else self.inputs
        if earlier and earlier.asprs and self.inputs:  # the ready model can be given more
            more = [kind for kind in self.inputs if kind not in (*earlier.inputs, "returns")]
            defaults.check_inputs(more, files, named)
            inputs = [*earlier.inputs, *more]
        if inputs is None:
            inputs = defaults.usable_inputs(files, named)
        elif not earlier:
            defaults.check_inputs(inputs, files, named)
        size = self.voxel_size or (earlier and earlier.voxel_size)
        metric = earlier.metric if earlier else True
        if not size:
            sample = defaults.some(list(zip(scans, files, strict=True)), 5)
            size = defaults.voxel_size([(file, scan.frame(file, metric)) for scan, file in sample])
        return ScanSpec(
            voxel_size=float(size),
            classes={},
            label_field=named[0],
            inputs=list(inputs),
            inputs_optional=self.input_dropout > 0,
            field_scales=dict(earlier.field_scales) if earlier else {},
            up_axis=self.up_axis,
            categories=self.categories,
            metric=metric,
            temperature=earlier.temperature if earlier else 1.0,
            fixed_grid=bool(earlier and earlier.fixed_grid),
            context=earlier.context if earlier else 0,
        )

    def _settle_classes(
        self, spec: ScanSpec, scenes: list[Scene], asprs: bool, earlier: ScanSpec | None
    ) -> None:
        counts = sum((scene.code_counts for scene in scenes), Counter[int]())
        words = {code: word for scene in scenes for code, word in scene.store.words.items()}
        given = [source.label_map for source in self._each_source()]
        written = dict(self.output_codes or {})
        if earlier and earlier.asprs and not any(given) and not isinstance(self.classes, list):
            spec.classes, self.is_partly_labelled = adapting.adapted_classes(
                earlier, counts, self.classes, self.ignore
            )
            if not (asprs or self.classes):
                log.warning(
                    "The scans' codes are taken to be ASPRS's. If they are not, pass data.classes."
                )
            spec.asprs = set(earlier.class_names) <= set(spec.classes)
            written = (
                dict(zip(earlier.class_names, earlier.output_codes, strict=True)) | written
                if spec.asprs
                else written
            )
        else:
            spec.classes = labels.settled_classes(
                self.classes, given, counts, self.ignore, asprs, words
            )
        spec.class_names, seen = list(spec.classes), sorted(set(counts) - {fields.UNLABELLED})
        maps = [source._own_label_map(spec) for source in (self, *self._each_source())]
        used = {
            fields.code_of(code) for each in maps for codes in each.codes.values() for code in codes
        }
        if not (2 <= len(spec.classes) <= labels.MAX_CLASSES and used & set(seen)):
            raise InputError(
                f"Training needs 2 to {labels.MAX_CLASSES} classes, with points. The field "
                f"{spec.label_field} in {self.location} has {len(seen)} codes: {seen[:20]}. "
                "Check data.label_field, data.classes and data.ignore."
            )
        spec.output_codes = labels.output_codes(spec.class_names, maps, written)
        as_written = {n: [c] for n, c in zip(spec.class_names, spec.output_codes, strict=True)}
        spec.classes = maps[0].codes if any(maps[0].codes.values()) else as_written
        listed = ", ".join(f"{name} {codes}" for name, codes in spec.classes.items())
        self.choices += [
            ("Classes", listed, "data.classes={ground:[2],trees:[4,5]}"),
            ("Written as", str(spec.output_codes), "data.output_codes={ground:2}"),
            (
                "Ignored codes",
                str([words.get(c, c) for c in seen if c not in used] or "none"),
                "data.ignore=[7]",
            ),
        ]

    @staticmethod
    def _note_shapes(
        spec: ScanSpec, scenes: list[tuple[Listed, Scene]], earlier: ScanSpec | None
    ) -> None:
        spacings, extents = (list(earlier.spacings), list(earlier.extents)) if earlier else ([], [])
        for scan, scene in defaults.some(scenes, 24):
            if (shape := shape_of(scene.store)) is None:
                continue
            if not spec.categories:  # an object is no sheet
                check_up_axis(scene.name, shape, scan.source.up_axis, "data.up_axis")
            spacings, extents = [*spacings, shape.spacing], [*extents, shape.extent]
        if spacings:
            spec.spacings, spec.extents = ([min(each), max(each)] for each in (spacings, extents))

    def prepare(self, earlier: dict[str, Any] | None = None) -> None:
        found = self._found()
        scans = self._split(found, "all" if "all" in found else "train")
        held_out = {s: self._split(found, s) for s in ("val", "test") if s in found}
        self._suffixes = sorted({scan.path.suffix.lower() for scan in scans} - {""})
        before = ScanSpec(**earlier) if earlier else None
        self.spec = spec = self._new_spec(scans, before)
        self.choices = [
            ("Label field", str(spec.label_field), "data.label_field=NAME"),
            ("Inputs", ", ".join(["xyz", *spec.inputs]), "data.inputs=[intensity,returns]"),
            ("Units", str(scans[0].frame(scans[0].open(), spec.metric)), "data.units=us-ft"),
            ("Voxel size", f"{spec.voxel_size:g}", "data.voxel_size=0.3"),
        ]
        train = self._scenes(scans, spec, thin=True)
        self._settle_classes(
            spec, train, all(scan.open().has_asprs_codes for scan in scans), before
        )
        self._note_shapes(spec, list(zip(scans, train, strict=True)), before)
        for kind in set(spec.inputs) - {*fields.INPUT_KINDS, fields.ECHOES, *spec.field_scales}:
            scales = [scene.store.scales[kind] for scene in train if kind in scene.store.scales]
            spec.field_scales[kind] = np.median(scales or [[0, 1]], axis=0).tolist()
        self.held_out = {split: self._to_score(each, spec) for split, each in held_out.items()}
        train = self._complete_splits(self._labelled(train, scans, spec))
        self.class_counts = np.sum([scene.weight * scene.class_counts for scene in train], axis=0)
        odds = self.rare_share, self.input_dropout
        self.samples = self.crops(
            train, spec, self.crop_points, self.augmentation, *odds, self.seed
        )

    def _complete_splits(self, train: list[Scene]) -> list[Scene]:
        wanted = [] if "val" in self.held_out else ["val"] if self.held_out else ["val", "test"]
        how, self.carved = "as given", {}
        if wanted and self.is_partly_labelled:
            size = 4 * self.spec.voxel_size
            parts = {
                split: [s.in_squares(size, split == "val") for s in train]
                for split in ("train", "val")
            }
            how = f"the labels in every fourth square of {size:g} m set aside for val"
        elif wanted and (parts := carve(train, wanted) or {}):
            how = f"a tenth of the area set aside for {' and for '.join(wanted)}"
        if wanted and parts:
            self.carved = {split: [s.as_entry() for s in each] for split, each in parts.items()}
            train = parts.pop("train")
            self.held_out |= parts
        elif wanted:
            self.held_out["val"] = [replace(s, name=f"{s.name} (training data)") for s in train]
            how = "too small to split, so validation scores the training data"
        sizes = ", ".join(f"{s} {len(v)}" for s, v in {"train": train, **self.held_out}.items())
        self.choices.append(("Split", f"{how}; scans: {sizes}", "train/, val/ and test/ folders"))
        return train

    @property
    def model_arguments(self) -> dict[str, Any]:
        if not self.is_prepared:
            self.prepare()
        return {
            "in_channels": self.spec.in_channels,
            "num_classes": len(self.spec.class_names),
            "voxel_size": self.spec.voxel_size,
        }

    def _to_score(self, scans: list[Listed], spec: ScanSpec, thin: bool = False) -> list[Scene]:
        return self._labelled(self._scenes(scans, spec, thin), scans, spec)

    def to_score(self, preprocessing: dict[str, Any], split: str | None) -> tuple[str, list[Scene]]:
        found = self._found()
        split, parts = select(found, self.carved, split, self._entry)
        scans = [scan for scan, _ in parts] or self._split(found, split)
        # A carved part was scored from the training store, which is already in the cache.
        scenes = self._to_score(scans, ScanSpec(**preprocessing), thin=bool(parts[0][1]))
        return split, [s.part(e) for s, (_, e) in zip(scenes, parts, strict=True)]
