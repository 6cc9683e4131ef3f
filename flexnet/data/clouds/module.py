"""The data module for labelled scans."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._terminal import track
from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile
from ...formats.clouds.classes import ASPRS_OVERLAP
from ...formats.clouds.reading import open_cloud
from ...store.instantiate import named_part
from ...store.names import ADAPTERS
from ..settings import augmentation_from
from ..splits import Entry, cannot_resume, pooled_for_folds, select
from ..steps import StepData
from ..transforms import Transform
from . import infer_spec, shared_ground, splitting
from .augmentation import Augmentation, fault_in
from .cache import cached_store, fingerprint
from .crops import Crops, pack
from .listing import Listed, Listing, Source, files_in
from .scene import Scene, unscored_codes
from .settings import ScanSettings
from .spec import ScanSpec
from .store import LabelledStore

_NO_LABEL = -1, 0, ASPRS_OVERLAP, 255  # the codes that commonly mean no class

log = logging.getLogger(__name__)


def _refuse_markers(name: str, spec: ScanSpec, store: LabelledStore) -> None:
    if store.markers:
        target, marker = min(store.markers.items())
        listed = ",".join(f"{each:.10g}" for each in [*spec.no_data, marker])
        raise InputError(
            f"{name} has {marker:.10g} in {target}, which seems to stand for no value. "
            f"Pass data.ignore=[{listed}], or data.ignore=[] if every number is a value."
        )


class CloudData(StepData):
    """A folder of labelled scans. Its keyword arguments are the keys of `data=clouds`.

    For another layout, override `files`; for another file format, `open` too.
    """

    task = "segmentation"
    settings: ScanSettings
    settings_type = ScanSettings
    spec: ScanSpec
    collate, fault_in = staticmethod(pack), staticmethod(fault_in)
    sizes, gpu_batch_size = ("batch_size", "crop_points"), 16
    fixed_on_resume = (
        *("label_field", "label_type", "classes", "label_map", "output_codes", "ignore"),
        *("inputs", "targets", "instance_field", "no_instance", "up_axis", "voxel_size"),
        *("folds", "fold"),
    )
    crops = Crops

    def __init__(self, root: str | None = None, **settings: Any) -> None:
        super().__init__(root, **settings)
        self.augmentation = augmentation_from(Augmentation, self.settings.augment)
        if self.settings.has_values and self.settings.augment is None:
            self.augmentation = Augmentation.for_values()
        self.categories: dict[str, dict[str, Any]] = {}
        self._suffixes: list[str] = []  # of the training files

    def files(self) -> dict[str, list[Path]]:
        """The scans of "train", "val" and "test", where they exist, or else of "all"."""
        return files_in(self.folder, self.settings)

    def open(self, path: Path) -> CloudFile:
        """Reads the header of one of the `files`."""
        return open_cloud(path, self.settings.columns)

    @property
    def reader(self) -> dict[str, Any]:
        return {} if type(self).open is CloudData.open else {"suffixes": self._suffixes}

    def _sources(self) -> list[Source]:
        sources = []
        for name, source in self.settings.given_sources().items():
            data = copy.copy(self)
            data.settings = self.settings.for_source(source)
            sources.append(Source(data, name, source.weight))
        return sources or [Source(self)]

    def fit_to_new_root(self) -> None:
        root, splits = self.settings.root, self.settings.splits
        folders = [Path(each.data.settings.root) for each in self._sources() if each.name]
        if any(folder.exists() for folder in folders):
            return
        if folders:
            log.warning(f"{root} has none of the training sources' folders. Ignoring them.")
            self.settings = replace(self.settings, sources=None)
        if splits and not any(self.files().values()):
            log.warning(f"Nothing in {root} matches the training splits, {splits}. Ignoring them.")
            self.settings = replace(self.settings, splits=None)

    def _scenes(self, scans: list[Listed], spec: ScanSpec, thin: bool) -> list[Scene]:
        files = [scan.open() for scan in scans]
        pairs = list(zip(scans, files, strict=True))
        specs = {source: source.own_spec(spec) for source in {scan.source for scan in scans}}
        label_fields = [s.source.checked_label_field(file, specs[s.source]) for s, file in pairs]
        folders = {entry["folder"]: name for name, entry in spec.categories.items()}
        reader, scenes = self.as_config() if self.reader else None, []
        for at, (scan, file) in enumerate(track(pairs, "Reading scans")):
            system, own = scan.system(file, spec), specs[scan.source]
            store = cached_store(file, own, self.cache, label_fields[at], thin, system, reader)
            if self.settings.has_values and self.settings.ignored_values != []:
                _refuse_markers(scan.name, own, store)
            scene = Scene(scan.name, store, category=folders.get(file.path.parent.name))
            scene.weight, scene.sha256 = scan.source.weight, fingerprint(file, self.cache)
            if store.rows:
                spec.check_inputs(scene.name, store.scales, warn=False)
            scenes.append(scene)
        return scenes

    @staticmethod
    def _labelled(scenes: list[Scene], scans: list[Listed], spec: ScanSpec) -> list[Scene]:
        if not spec.classes:
            return scenes
        maps = {source: source.label_map(spec.codes) for source in {scan.source for scan in scans}}
        return [replace(s, labels=maps[scan.source]) for s, scan in zip(scenes, scans, strict=True)]

    def _training_scenes(self, scans: list[Listed], has_val: bool) -> list[Scene]:
        """Overlapping scans that are to be split share a grid, so that a cut runs through all."""
        scenes = self._scenes(scans, self.spec, thin=True)
        if self.resumed:
            aligned = any(e.get("aligned") for e in (self.resumed_split or {}).get("train", ()))
        else:
            may_overlap = has_val or self.settings.allow_overlap
            aligned = not may_overlap and bool(shared_ground.overlapping(scenes))
        if not aligned:
            return scenes
        scenes = self._scenes(scans, replace(self.spec, fixed_grid=True), thin=True)
        return [replace(scene, is_aligned=True) for scene in scenes]

    def _new_spec(self, scans: list[Listed], earlier: ScanSpec | None) -> ScanSpec:
        """Without its classes, which follow once the scans are read."""
        spec = infer_spec.spec_without_classes(scans, self.settings, earlier)
        return replace(spec, categories=self.categories)

    def _complete_spec(
        self, scans: list[Listed], scenes: list[Scene], earlier: ScanSpec | None
    ) -> None:
        if self.settings.has_classes:
            sources = Source(self), self._sources()
            infer_spec.settle_classes(self.spec, *sources, scans, scenes, earlier)
        infer_spec.note_measures(self.spec, scans, scenes)

    def prepare(self, earlier: dict[str, Any] | None = None) -> None:
        listing, settings = Listing(self._sources()), self.settings
        listing.found = pooled_for_folds(listing.found) if settings.folds else listing.found
        scans = listing.scans("all" if "all" in listing.found else "train")
        held_out = {s: listing.scans(s) for s in ("val", "test") if s in listing.found}
        self._suffixes = sorted({scan.path.suffix.lower() for scan in scans} - {""})
        before = ScanSpec(**earlier) if earlier else None
        spec = ScanSpec(**self.resumed) if self.resumed else self._new_spec(scans, before)
        self.spec = spec
        train = self._training_scenes(scans, "val" in held_out)
        if not self.resumed:
            self._complete_spec(scans, train, before)
        elif spec.seen_codes:
            codes = {code for scene in train for code in scene.code_counts} - {fields.UNLABELLED}
            if new := sorted(codes.difference(spec.seen_codes)):
                raise cannot_resume(f"classes (the scans now have the code {new[0]})")
        train = self._labelled(train, scans, spec)
        self.held_out = {split: self._to_score(each, spec) for split, each in held_out.items()}
        given = [scene for scenes in self.held_out.values() for scene in scenes]
        if spec.classes and not (self.resumed or spec.is_partly_labelled):
            self._refuse_unknown_codes(given, list(unscored_codes(train)))
        self._note_choices(scans[0], list(unscored_codes(train + given)))
        if spec.instance_field:
            count, width = sum(s.store.objects for s in train), spec.object_width * spec.voxel_size
            found = f"{count:,} in {spec.instance_field}, up to about {width:.3g} m wide"
            self.choices.append(("Objects", found, "data.no_instance=[0,-1]"))
        train = self._without_held_out(train, given)
        self.class_counts = np.sum([scene.weight * scene.class_counts for scene in train], axis=0)
        odds = settings.rare_share, settings.input_dropout
        crops = self.crops(
            train, spec, settings.crop_points, self.augmentation, *odds, settings.seed
        )
        self.samples = crops
        if spec.is_partly_labelled and spec.adapter:
            self.samples = named_part(ADAPTERS, spec.adapter)().samples(crops)
        for transform in settings.transforms or ():
            if isinstance(transform, Transform):
                transform.bind(spec.voxel_size, spec.channels)

    def _note_choices(self, first: Listed, ignored: list[int | str]) -> None:
        spec = self.spec
        self.choices = [
            ("Inputs", ", ".join(["xyz", *spec.inputs]), "data.inputs=[intensity,returns]"),
            ("Units", str(first.system(first.open(), spec)), "data.units=us-ft"),
            ("Voxel size", f"{spec.voxel_size:g}", "data.voxel_size=0.3"),
        ]
        if self.settings.has_values:
            scales = zip(spec.targets, spec.target_scales, strict=True)
            targets = ", ".join(
                f"{name} ({mean:.4g} ± {spread:.3g})" for name, (mean, spread) in scales
            )
            turned = "yes, so values must not depend on north" if self.augmentation.rotate else "no"
            self.choices += [
                ("Targets", targets, "data.targets=[A,B]"),
                (
                    "Turned",
                    turned,
                    f"data.augment.rotate={str(not self.augmentation.rotate).lower()}",
                ),
            ]
        if spec.classes:
            listed = ", ".join(f"{each.name} {each.codes}" for each in spec.classes)
            self.choices += [
                ("Label field", str(spec.label_field), "data.label_field=NAME"),
                ("Classes", listed, "data.classes={ground:[2],trees:[4,5]}"),
                ("Written as", str(spec.output_codes), "data.output_codes={ground:2}"),
                ("Ignored codes", str(ignored or "none"), "data.ignore=[7]"),
            ]

    def _without_held_out(self, train: list[Scene], given: list[Scene]) -> list[Scene]:
        """What is left once the missing splits are carved, and the `given` ones' ground is gone."""
        is_guarded = not (self.settings.allow_overlap or self.resumed)
        if is_guarded:
            shared_ground.refuse_repeats({"train": train} | self.held_out)
        train = self._complete_splits(train)
        if not given or self.settings.allow_overlap:
            return train
        left = shared_ground.without_ground_of(train, given, is_guarded)
        if left is not train:
            left_out = "ground that val or test has too is not trained on"
            self.choices.append(("Overlap", left_out, "data.allow_overlap=true"))
        return left

    def _refuse_unknown_codes(self, scenes: list[Scene], ignored: Sequence[int | str]) -> None:
        """Where the classes were not chosen by hand, a code that training lacks must not vanish."""
        settings = self.settings
        if settings.classes or any(each.data.settings.label_map for each in self._sources()):
            return
        known = [*ignored, *(settings.ignored_codes or ())]
        for code, name in unscored_codes(scenes).items():
            if code not in known and fields.code_of(code) not in known and code not in _NO_LABEL:
                codes = ",".join(map(str, dict.fromkeys([*known, code])))
                raise InputError(
                    f"{name} has the code {code}, which no training scan has, so it cannot be "
                    f"learnt or scored. Train on some of it, or pass data.ignore=[{codes}]."
                )

    def _complete_splits(self, train: list[Scene]) -> list[Scene]:
        wanted = [] if "val" in self.held_out else ["val"] if self.held_out else ["val", "test"]
        how, parts = "as given", None
        if wanted and self.resumed_split:
            parts = splitting.stored_parts(train, self.resumed_split, self.spec.is_partly_labelled)
            how = "as the run began"
        elif self.settings.folds and self.spec.is_partly_labelled:
            raise InputError("data.folds would cut through painted patches. Leave it out.")
        elif self.settings.folds:
            parts, how = splitting.carve_fold(train, self.settings), self.settings.fold_in_words
        elif wanted and self.spec.is_partly_labelled:
            parts = splitting.carve_painted(train)
            how = "a fifth of the painted labels, away from the others, set aside for val"
        elif wanted:
            parts = splitting.carve_by_area(train, wanted)
            how = f"a tenth of the area set aside for {' and for '.join(wanted)}"
        self.carved = {}
        if parts:
            entries = {split: [s.as_entry() for s in each] for split, each in parts.items()}
            self.carved = self.resumed_split or entries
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
        arguments = {"in_channels": self.spec.in_channels, "voxel_size": self.spec.voxel_size}
        return arguments | ({"num_classes": len(self.spec.classes)} if self.spec.classes else {})

    def _to_score(self, scans: list[Listed], spec: ScanSpec, thin: bool = False) -> list[Scene]:
        return self._labelled(self._scenes(scans, spec, thin), scans, spec)

    def _entry(self, scan: Listed) -> Entry:
        return {"file": scan.name, "sha256": fingerprint(scan.open(), self.cache)}

    def to_score(self, preprocessing: dict[str, Any], split: str | None) -> tuple[str, list[Scene]]:
        listing = Listing(self._sources())
        split, parts = select(listing.found, self.carved, split, self._entry)
        scans = [scan for scan, _ in parts] or listing.scans(split)
        spec, is_carved = ScanSpec(**preprocessing), bool(parts[0][1])
        spec.fixed_grid |= parts[0][1].get("aligned", False)
        # A carved part was scored from the training store, which is already in the cache.
        scenes = self._to_score(scans, spec, thin=is_carved)
        if not (is_carved or spec.is_airborne):
            self._refuse_unknown_codes(scenes, [])
        return split, [s.part(e) for s, (_, e) in zip(scenes, parts, strict=True)]
