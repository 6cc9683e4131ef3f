"""The data module for shapes with a class each."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._terminal import track
from ...errors import InputError
from ...formats.clouds.coordinates import checked_axis
from ..clouds.augmentation import fault_in
from ..settings import augmentation_from
from ..splits import pooled_for_folds, select
from ..steps import StepData
from ..transforms import Transform
from . import defaults
from .listing import ListedShape, shapes_by_split
from .reading import Shape, ShapeReader
from .samples import ShapeAugmentation, ShapeSamples
from .settings import ShapeDataSettings
from .spec import ShapeSpec, pack_shapes

Splits = dict[str, list[ListedShape]]
_TURNS = {"any": "by any angle", "quarter": "by right angles", "none": "not at all"}


def _carved(shapes: list[ListedShape], wanted: list[str], share: float) -> Splits:
    """That `share` of each class goes to each `wanted` split, unless the class is too small.

    It goes by content, so it is the same for every seed, and for files that were renamed.
    """
    by_class = defaultdict(list)
    parts: Splits = {split: [] for split in ("train", *wanted)}
    for shape in sorted(shapes, key=lambda shape: shape.sha256):
        by_class[shape.class_name].append(shape)
    for members in by_class.values():
        distinct = list({shape.sha256: shape for shape in members}.values())
        count = max(1, round(share * len(distinct))) if len(distinct) > 2 * len(wanted) else 0
        taken = set[str]()
        for at, split in enumerate(wanted):
            held = distinct[at * count :][:count]
            parts[split] += held
            taken.update(shape.sha256 for shape in held)
        parts["train"] += [shape for shape in members if shape.sha256 not in taken]
    return {split: sorted(each, key=lambda s: s.name) for split, each in parts.items() if each}


def _fold_of(shapes: list[ListedShape], settings: ShapeDataSettings) -> Splits:
    """Each class is dealt out in turn, by content. A class's only shape is always trained on."""
    distinct = sorted({(shape.class_name, shape.sha256) for shape in shapes})
    sizes = Counter(name for name, _ in distinct)
    dealt = [digest for name, digest in distinct if sizes[name] > 1]
    settings.check_enough_for_folds(len(dealt), "shapes")
    held = set(dealt[settings.fold :: settings.folds])
    train = [shape for shape in shapes if shape.sha256 not in held]
    return {"train": train, "val": [shape for shape in shapes if shape.sha256 in held]}


def _in_two_classes(shapes: list[ListedShape]) -> list[list[str]]:
    """For each such shape, its names."""
    names = defaultdict[str, dict[str, str]](dict)
    for shape in shapes:
        names[shape.sha256][shape.class_name] = shape.name
    return [list(each.values()) for each in names.values() if len(each) > 1]


class ShapeData(StepData):
    """A folder for each class of shapes. Its keyword arguments are the keys of `data=shapes`."""

    task = "classification"
    settings: ShapeDataSettings
    settings_type = ShapeDataSettings
    spec: ShapeSpec
    collate, fault_in = staticmethod(pack_shapes), staticmethod(fault_in)
    sizes, gpu_batch_size = ("batch_size", "points"), 32
    fixed_on_resume = ("files", "units", "up_axis")

    def __init__(self, root: str | None = None, **settings: Any) -> None:
        super().__init__(root, **settings)
        self.augmentation = augmentation_from(ShapeAugmentation, self.settings.augment)

    def _reader(self, spec: ShapeSpec) -> ShapeReader:
        given = self.settings.up_axis, self.settings.units, self.settings.columns
        return ShapeReader(spec.points, spec.up_axis, *given, self.cache)

    def _listed(self) -> Splits:
        reader = self._reader(ShapeSpec([]))
        return shapes_by_split(self.folder, self.settings.files, reader, self.cache)

    def fit_to_new_root(self) -> None:
        if self.settings.files and not any(self.folder.glob(self.settings.files)):
            self.settings = replace(self.settings, files=None)

    def _read(self, listed: list[ListedShape], spec: ShapeSpec) -> list[Shape]:
        labels, reader = {name: at for at, name in enumerate(spec.class_names)}, self._reader(spec)
        if unknown := [shape for shape in listed if shape.class_name not in labels]:
            raise InputError(
                f"{unknown[0].name} is of the class {unknown[0].class_name}, which no training "
                "shape has, so it cannot be learnt or scored. Train on some of it, or remove it."
            )
        shapes = track(listed, "Reading shapes")
        return [shape.read(reader)._replace(label=labels[shape.class_name]) for shape in shapes]

    def _splits(self) -> Splits:
        """With "train" and "val", and with no held-out shape in training, if that can be."""
        found = pooled_for_folds(self._listed()) if self.settings.folds else self._listed()
        if not (train := found.pop("all", None) or found.pop("train", None)):
            raise InputError(f"{self.location} has no shapes for training. Add a train folder.")
        wanted = [] if "val" in found else ["val"] if found else ["val", "test"]
        parts, how = _carved(train, wanted, self.settings.held_out), "as given"
        if self.settings.folds:
            parts, how = _fold_of(train, self.settings), self.settings.fold_in_words
        elif len(parts) > 1:
            share, splits = self.settings.held_out, " and for ".join(wanted)
            how = f"{share:.0%} of each class set aside for {splits}"
        if len(parts) > 1:
            self.carved = {split: [s.entry() for s in each] for split, each in parts.items()}
        found |= parts
        held = {shape.sha256 for split in found.keys() - {"train"} for shape in found[split]}
        unseen = [shape for shape in found["train"] if shape.sha256 not in held]
        if lost := {shape.class_name for shape in train} - {shape.class_name for shape in unseen}:
            raise InputError(
                f"Every training shape of the class {min(lost)} is a copy of one in val or test, "
                "so its scores would mean nothing. Remove the copies."
            )
        if copies := len(found["train"]) - len(unseen):
            how += f", without {copies} training shapes that are copies of held-out ones"
        found["train"] = unseen
        if doubles := _in_two_classes(unseen):
            named = f"{len(doubles)}, such as {' and '.join(doubles[0])}; learnt as both"
            self.choices.append(("Shapes in two classes", named, "removing the wrong copy"))
        if "val" not in found:
            found["val"] = [
                shape._replace(name=f"{shape.name} (training data)") for shape in unseen
            ]
            how = "too small to split, so validation scores the training data"
        sizes = ", ".join(f"{s} {len(found[s]):,}" for s in ("train", "val", "test") if s in found)
        self.choices.append(("Split", f"{how}; shapes: {sizes}", "train/, val/ and test/ folders"))
        return found

    def _new_spec(self, train: list[ListedShape], earlier: dict[str, Any] | None) -> ShapeSpec:
        names = sorted({shape.class_name for shape in train})
        if len(names) < 2:
            raise InputError(
                f"{self.location} has one class, {names[0]}, and training needs two. "
                "data.root must be the folder that has a folder for each class."
            )
        spec, settings = ShapeSpec(**earlier) if earlier else ShapeSpec([]), self.settings
        are_sets = not any(isinstance(shape.source, Path) for shape in train)
        return ShapeSpec(
            names,
            settings.points or spec.points,
            settings.voxel_size or spec.voxel_size,
            checked_axis(settings.up_axis or ("y" if are_sets else spec.up_axis)),
            spec.sizes,
        )

    def _settle(self, train: list[Shape], is_new: bool) -> None:
        """What follows from the shapes themselves: whether size counts, and how they may turn."""
        spec, use_size, sizes = self.spec, self.settings.use_size, defaults.sizes_of(train)
        if use_size is None:
            use_size = defaults.size_counts(train, sizes) if is_new else bool(spec.sizes)
        spec.sizes = [float(sizes.min()), float(sizes.max())] if use_size else []
        if self.augmentation.turn is None:
            is_cad = defaults.follow_the_axes(train) and not defaults.are_on_a_map(train, sizes)
            self.augmentation.turn = "quarter" if is_cad else "any"
        size = (
            f"counts, from {sizes.min():.3g} to {sizes.max():.3g} m" if use_size else "is ignored"
        )
        turns = f"{_TURNS[self.augmentation.turn]}{', and mirrored' * self.augmentation.mirror}"
        self.choices += [
            ("Classes", ", ".join(spec.class_names), "their folders' names"),
            ("Points", f"up to {spec.points:,} of each shape", "data.points=2048"),
            ("Up axis", spec.up_axis, f"data.up_axis={'z' if spec.up_axis == 'y' else 'y'}"),
            ("Size", size, f"data.use_size={str(not use_size).lower()}"),
            ("Turned", turns, "data.augment.turn=none data.augment.mirror=false"),
        ]

    def prepare(self, earlier: dict[str, Any] | None = None) -> None:
        self.choices, self.carved = [], {}
        found = self._splits()
        self.spec = self._new_spec(found["train"], earlier)
        splits = (split for split in ("test", "val", "train") if split in found)
        self.held_out = {split: self._read(found[split], self.spec) for split in splits}
        train = self.held_out.pop("train")
        self._settle(train, earlier is None)
        self.samples = ShapeSamples(train, self.spec, self.augmentation, self.settings.seed)
        for transform in self.settings.transforms or ():
            if isinstance(transform, Transform):
                transform.bind(self.spec.voxel_size, {})

    @property
    def model_arguments(self) -> dict[str, Any]:
        if not self.is_prepared:
            self.prepare()
        return {
            "in_channels": self.spec.in_channels,
            "num_classes": len(self.spec.class_names),
            "voxel_size": self.spec.voxel_size,
            "encoder_only": True,
        }

    def to_score(self, preprocessing: dict[str, Any], split: str | None) -> tuple[str, list[Shape]]:
        split, parts = select(self._listed(), self.carved, split, ListedShape.entry)
        if not parts:
            raise InputError(f"{self.location} has no shapes for the {split} split. Check split=.")
        spec = ShapeSpec(**preprocessing)
        shapes = self._read([shape for shape, _ in parts], spec)
        middle = shapes[defaults.sizes_of(shapes).argsort()[len(shapes) // 2]]
        spec.check_size(middle.name, middle.points, "data.units")
        return split, shapes
