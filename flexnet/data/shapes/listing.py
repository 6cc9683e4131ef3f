"""Finds each shape's class and split, from the names of its folders or from its HDF5 file."""

import hashlib
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from ..._files import SPLIT_FOLDERS, content_hash, files_below
from ...errors import InputError
from ...formats.shape_sets import ShapeSet, is_scan_object_nn, read_shape_set
from ..splits import Entry
from .reading import Shape, ShapeReader, is_shape_set, shape_suffixes

_SPLITS = {name: split for split, names in SPLIT_FOLDERS.items() for name in names}
_SPLITS |= {"dev": "val", "eval": "test", "evaluation": "test", "holdout": "test"}
_UNREAD = {
    ".3ds",
    ".3mf",
    ".dae",
    ".fbx",
    ".glb",
    ".gltf",
    ".npy",
    ".npz",
    ".step",
    ".stp",
    ".usdz",
}
_LAYOUT = "Give each class a folder, as in CLASS/a.ply, CLASS/train/a.ply or train/CLASS/a.ply."


class ListedShape(NamedTuple):
    name: str  # its path below the root, with its row if the file has many
    class_name: str
    sha256: str
    source: Path | tuple[ShapeSet, int]

    def read(self, reader: ShapeReader) -> Shape:
        if isinstance(self.source, Path):
            return reader.from_file(self.name, self.source)
        return reader.from_set(self.name, *self.source)

    def entry(self) -> Entry:
        return {"file": self.name, "sha256": self.sha256}


def _split_named(folder: str) -> str | None:
    """As in train, Training or train_set."""
    return _SPLITS.get(re.sub(r"[ _-]?(set|data|split)$", "", folder.lower()))


def _has_splits_on_top(folders: list[tuple[str, ...]]) -> bool:
    """A lone folder named train, beside other classes, is a class too."""
    nested = {_split_named(parts[0]) for parts in folders if len(parts) > 1}
    every = {_split_named(parts[0]) for parts in folders if parts}
    return bool(nested & {"val", "test"}) or nested == every == {"train"}


def _split_and_class(path: Path, folders: tuple[str, ...], splits_on_top: bool) -> tuple[str, str]:
    if len(folders) < 1 + splits_on_top:
        raise InputError(f"{path} is in no class's folder. {_LAYOUT}")
    if not splits_on_top:
        return next(filter(None, map(_split_named, folders[1:])), "all"), folders[0]
    if (split := _split_named(folders[0])) is None:
        raise InputError(f"{path} is beside the folders of the splits. Move it into one of them.")
    return split, folders[1]


def _shapes_in_set(path: Path, name: str) -> tuple[str, list[ListedShape]]:
    """The split is a word of the file's name, as in ply_data_train0.h5, or of its folder's."""
    shapes, words = read_shape_set(path), re.findall(r"[a-z]+", name.lower())
    if shapes.classes is None:
        raise InputError(f"{path} has no labels. They must be stored under the name label.")
    listed = []
    for row, class_name in enumerate(shapes.classes):
        digest = hashlib.sha256(shapes.points[row].tobytes()).hexdigest()
        listed.append(ListedShape(f"{name}[{row}]", class_name, digest, (shapes, row)))
    return next((_SPLITS[word] for word in words[::-1] if word in _SPLITS), "all"), listed


def _refuse_variants(root: Path, paths: list[Path]) -> None:
    """ScanObjectNN comes as many versions of the same objects, with different splits."""
    variants = {(p.parent, p.name.partition("_")[2]) for p in paths if is_scan_object_nn(p)}
    if len(variants) > 1:
        folder, ending = max(variants, key=lambda each: ("scale75" in each[1], -len(str(each))))
        pattern = (folder.relative_to(root) / f"*_{ending}").as_posix()
        raise InputError(
            f"{root} has {len(variants)} variants of ScanObjectNN. "
            f"Choose one, as in data.files='{pattern}'."
        )


def _paths(root: Path, pattern: str | None, reader: ShapeReader) -> list[Path]:
    paths = [root] if root.is_file() else files_below(root, {*shape_suffixes(), *_UNREAD})
    if pattern:
        if Path(pattern).is_absolute():
            raise InputError(
                f"data.files: expected a pattern relative to data.root, got {pattern}."
            )
        paths = sorted({*paths} & {*root.glob(pattern)})
    shapes = list(filter(reader.holds_shapes, paths))
    names = {path.with_suffix("") for path in shapes}
    if lost := [p for p in paths if p.suffix.lower() in _UNREAD and p.with_suffix("") not in names]:
        raise InputError(
            f"{lost[0]} is in a format that flexnet does not read. Convert it to PLY or OBJ, or "
            "choose the other files, as in data.files='**/*.ply'."
        )
    if not (paths := shapes):
        wanted = f"match {pattern}" if pattern else f"end in {', '.join(shape_suffixes())}"
        raise InputError(f"{root} has no shapes. Their names must {wanted}.")
    return paths


def shapes_by_split(
    root: Path, pattern: str | None, reader: ShapeReader, cache: Path
) -> dict[str, list[ListedShape]]:
    """Those of "train", "val" and "test", where they exist, or else of "all"."""
    paths, root = _paths(root, pattern, reader), root.parent if root.is_file() else root
    _refuse_variants(root, paths)
    inner = {path: path.relative_to(root) for path in paths}
    on_top = _has_splits_on_top([inner[p].parts[:-1] for p in paths if not is_shape_set(p)])
    found: dict[str, list[ListedShape]] = {}
    for path in paths:
        name = inner[path].as_posix()
        if is_shape_set(path):
            split, listed = _shapes_in_set(path, name)
        else:
            split, folder = _split_and_class(path, inner[path].parts[:-1], on_top)
            class_name = unicodedata.normalize("NFC", folder)  # macOS stores accents apart
            listed = [ListedShape(name, class_name, content_hash(path, cache), path)]
        found.setdefault(split, []).extend(listed)
    if "all" in found and len(found) > 1:  # beside splits, it is for training
        found["train"] = found.pop("all") + found.get("train", [])
    return found
