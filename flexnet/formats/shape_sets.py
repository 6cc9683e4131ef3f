"""HDF5 files that hold many shapes, as ModelNet40 and ScanObjectNN come. They have y up."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._files import decoded
from ..errors import InputError
from .table import format_of

_SCAN_OBJECT_NN = (
    "bag bin box cabinet chair desk display door shelf table bed pillow sink sofa toilet"
)


class ShapeSet(NamedTuple):
    points: np.ndarray  # (shapes, N, 3)
    classes: list[str] | None  # each shape's, if the file has labels
    is_farthest_first: bool  # so that the first points of a shape cover it evenly


def is_scan_object_nn(path: Path) -> bool:
    return "_objectdataset" in path.name


def _names_of(path: Path, labels: np.ndarray) -> list[str]:
    if (listed := path.with_name("shape_names.txt")).exists():
        names = [line.strip() for line in decoded(listed.read_bytes())[0].strip().splitlines()]
    elif is_scan_object_nn(path):
        names = _SCAN_OBJECT_NN.split()
    else:
        return [str(label) for label in labels]
    if len(wrong := labels[(labels < 0) | (labels >= len(names))]):
        raise InputError(
            f"{path} has the label {wrong[0]}, but only {len(names)} classes have names. "
            f"List them all in {listed.name}, one to a line."
        )
    return [names[label] for label in labels]


def read_shape_set(path: Path) -> ShapeSet:
    entry = format_of("shape set", path)
    if missing := entry and entry.missing_package():
        raise InputError(f"{path}: {missing}")
    import h5py

    with path.open("rb") as source:
        try:
            with h5py.File(source) as file:
                points = np.asarray(file["data"])
                labels = np.asarray(file["label"]) if "label" in file else None
        except (OSError, KeyError) as error:
            raise InputError(
                f"{path} is no HDF5 file with shapes under the name data. Copy it again."
            ) from error
    if points.ndim != 3 or points.shape[2] < 3 or points.dtype.kind not in "iuf":
        raise InputError(f"{path}: expected data of shape (shapes, N, 3), got {points.shape}.")
    if labels is not None and (labels.size != len(points) or (labels != labels.astype(int)).any()):
        raise InputError(f"{path}: expected one whole number in label for each of its shapes.")
    classes = None if labels is None else _names_of(path, labels.ravel().astype(int))
    return ShapeSet(points[..., :3], classes, path.name.startswith("ply_data_"))
