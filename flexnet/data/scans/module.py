"""The data module for labelled scans."""

import copy
import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._terminal import track
from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile, Traits
from ...formats.clouds.classes import ASPRS_NAMES, ASPRS_OVERLAP, GROUND
from ...formats.clouds.reading import open_cloud
from ..airborne.reminders import WithOtherLand
from ..splits import Entry, select
from ..steps import StepData, augmentation_from
from . import shared_ground, specifying
from .cache import cached_store, fingerprint
from .crops import Augmentation, Crops, pack
from .listing import Listed, Listing, Source, files_in
from .scene import Scene, unscored_codes
from .settings import ScanSettings
from .spec import ScanSpec
from .splitting import carve, carve_painted

_NO_LABEL = -1, 0, ASPRS_OVERLAP, 255  # the codes that commonly mean no class

log = logging.getLogger(__name__)


class CloudData(StepData):
    """A folder of labelled scans. Its keyword arguments are the keys of `data=clouds`.

    For another layout, override `files`; for another file format, `open` too.
    """

    task = "segmentation"
    settings: ScanSettings
    settings_type = ScanSettings
    collate = staticmethod(pack)
    sizes, gpu_batch_size = ("batch_size", "crop_points"), 16
    crops = Crops
    trains_ready_model = False
    is_partly_labelled = False  # a few patches, from which a ready model is adapted

    def __init__(self, root: str | None = None, **settings: Any) -> None:
        super().__init__(root, **settings)
        self.augmentation = augmentation_from(Augmentation, self.settings.augment)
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
        pairs = zip(scans, files, strict=True)
        named = [scan.source.label_field(file, spec.label_field) for scan, file in pairs]
        folders = {entry["folder"]: name for name, entry in spec.categories.items()}
        reader, scenes = self.as_config() if self.reader else None, []
        for at, scan in enumerate(track(scans, "Reading scans")):
            file, system = files[at], scan.system(files[at], spec)
            store = cached_store(file, spec, self.cache, named[at], thin, system, reader)
            scene = Scene(scan.name, store, category=folders.get(file.path.parent.name))
            scene.weight, scene.sha256 = scan.source.weight, fingerprint(file, self.cache)
            if store.rows:
                spec.check_inputs(scene.name, store.scales, warn=False)
            scenes.append(scene)
        return scenes

    @staticmethod
    def _labelled(scenes: list[Scene], scans: list[Listed], spec: ScanSpec) -> list[Scene]:
        maps = {source: source.label_map(spec.codes) for source in {scan.source for scan in scans}}
        return [replace(s, labels=maps[scan.source]) for s, scan in zip(scenes, scans, strict=True)]

    def _new_spec(self, scans: list[Listed], earlier: ScanSpec | None) -> ScanSpec:
        spec = specifying.spec_without_classes(scans, self.settings, earlier)
        return replace(spec, categories=self.categories)

    def _labelling(self, scans: list[Listed], scenes: list[Scene]) -> specifying.Labelling:
        """ASPRS's meanings hold for the classification alone, or where a run began with them."""
        field, began_with = (
            self.spec.label_field,
            ScanSpec(**self.resumed).classes if self.resumed else [],
        )
        is_asprs = is_classification = fields.plain(field or "") == "classification"
        is_asprs |= any(ASPRS_NAMES.get(each.output_code) == each.name for each in began_with)
        traits = [scan.open().traits for scan in scans] if is_asprs else [Traits()]
        # A run that began to learn an overlap code as a class goes on with it.
        learnt = {each.output_code for each in began_with}
        return specifying.Labelling(
            field,
            counts=sum((scene.code_counts for scene in scenes), Counter[int]()),
            words={code: word for scene in scenes for code, word in scene.store.words.items()},
            has_asprs_codes=all(each.has_asprs_codes for each in traits),
            no_classes={each.overlap_code for each in traits if each.overlap_code} - learnt,
            two_is_ground=is_classification or any(each.role == GROUND for each in began_with),
        )

    def _is_split_by_ground(self, train: list[Scene], held_out: Collection[str]) -> bool:
        """Whether a split is to be carved from scans that overlap. A resumed run keeps its own."""
        if self.resumed_split:
            return any(entry.get("aligned") for entry in self.resumed_split["train"])
        is_carved = "val" not in held_out and not (self.settings.allow_overlap or self.resumed)
        return is_carved and bool(shared_ground.overlapping(train))

    def _aligned(self, scans: list[Listed], spec: ScanSpec) -> list[Scene]:
        """On one grid of cells, so that a cut through one scan runs through all."""
        scenes = self._scenes(scans, replace(spec, fixed_grid=True), thin=True)
        return [replace(scene, is_aligned=True) for scene in scenes]

    def prepare(self, earlier: dict[str, Any] | None = None) -> None:
        listing, settings = Listing(self._sources()), self.settings
        scans = listing.scans("all" if "all" in listing.found else "train")
        held_out = {s: listing.scans(s) for s in ("val", "test") if s in listing.found}
        self._suffixes = sorted({scan.path.suffix.lower() for scan in scans} - {""})
        before = ScanSpec(**earlier) if earlier else None
        self.spec = spec = self._new_spec(scans, before)
        spec.true_metres = (self.resumed or earlier or {}).get("true_metres", True)
        train = self._scenes(scans, spec, thin=True)
        if self._is_split_by_ground(train, held_out):
            train = self._aligned(scans, spec)
        found = self._labelling(scans, train)
        spec.classes, ignored, self.is_partly_labelled = specifying.settled_classes(
            Source(self), listing.sources, found, before
        )
        specifying.note_measures(spec, scans, train)
        self.held_out = {split: self._to_score(each, spec) for split, each in held_out.items()}
        given = [scene for scenes in self.held_out.values() for scene in scenes]
        if not (self.resumed or self.is_partly_labelled):
            self._refuse_unknown_codes(given, ignored)
        ignored += [code for code in unscored_codes(given) if code not in ignored]
        listed = ", ".join(f"{each.name} {each.codes}" for each in spec.classes)
        self.choices = [
            ("Label field", str(spec.label_field), "data.label_field=NAME"),
            ("Inputs", ", ".join(["xyz", *spec.inputs]), "data.inputs=[intensity,returns]"),
            ("Units", str(scans[0].system(scans[0].open(), spec)), "data.units=us-ft"),
            ("Voxel size", f"{spec.voxel_size:g}", "data.voxel_size=0.3"),
            ("Classes", listed, "data.classes={ground:[2],trees:[4,5]}"),
            ("Written as", str(spec.output_codes), "data.output_codes={ground:2}"),
            ("Ignored codes", str(ignored or "none"), "data.ignore=[7]"),
        ]
        train = self._labelled(train, scans, spec)
        is_guarded = not (settings.allow_overlap or self.resumed)
        if is_guarded:
            shared_ground.refuse_repeats({"train": train} | self.held_out)
        train = self._complete_splits(train)
        if given and not settings.allow_overlap:
            whole, train = train, shared_ground.without_ground_of(train, given, is_guarded)
            if train is not whole:
                left_out = "ground that val or test has too is not trained on"
                self.choices.append(("Overlap", left_out, "data.allow_overlap=true"))
        self.class_counts = np.sum([scene.weight * scene.class_counts for scene in train], axis=0)
        odds = settings.rare_share, settings.input_dropout
        self.samples = self.crops(
            train, spec, settings.crop_points, self.augmentation, *odds, settings.seed
        )
        self.samples.roams = self.is_partly_labelled
        if self.is_partly_labelled and spec.checks_surfaces:
            self.samples = WithOtherLand(self.samples)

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

    @staticmethod
    def _groups(train: list[Scene]) -> list[list[Scene]]:
        """The scans that must be cut alike."""
        shared = shared_ground.in_one_frame([scene for scene in train if scene.is_aligned])
        together = set(map(id, shared))
        return [[s] for s in train if id(s) not in together] + ([shared] if shared else [])

    def _complete_splits(self, train: list[Scene]) -> list[Scene]:
        wanted = [] if "val" in self.held_out else ["val"] if self.held_out else ["val", "test"]
        how, self.carved = "as given", {}
        if wanted and self.is_partly_labelled and self.spec.checks_surfaces:
            parts = carve_painted(train) or {}
            how = "a fifth of the painted labels, away from the others, set aside for val"
        elif wanted and self.is_partly_labelled:  # as the runs that adapt 0.2.0's model are stored
            size = 4 * self.spec.voxel_size
            parts = {
                split: [s.in_squares(size, split == "val") for s in train]
                for split in ("train", "val")
            }
            how = f"the labels in every fourth square of {size:g} m set aside for val"
        elif wanted and (parts := carve(self._groups(train), wanted) or {}):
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
        if not (is_carved or spec.has_ready_classes):
            self._refuse_unknown_codes(scenes, [])
        return split, [s.part(e) for s, (_, e) in zip(scenes, parts, strict=True)]
