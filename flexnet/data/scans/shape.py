"""A scan's spacing, extent and up axis, and warnings where they do not suit a model."""

import logging
import math
from typing import NamedTuple

import numpy as np
import torch

from ... import ops
from .scene import cells_of
from .spec import ScanSpec
from .store import Store

_SAMPLE, _FEWEST, _NEIGHBORS = 5000, 200, 8

log = logging.getLogger(__name__)


class Shape(NamedTuple):
    spacing: float  # of the points, seen from above
    extent: float  # its greater width
    flattest: int  # the axis along which it is clearly thinnest; else 2, for z


def _flattest_axis(xyz: np.ndarray, extent: float) -> int:
    """Land is a sheet: a vertical line meets few of its cells, and a level one many."""
    cells = np.unique(np.floor(xyz / (extent / 24)), axis=0)
    columns = [len(np.unique(np.delete(cells, axis, 1), axis=0)) for axis in range(3)]
    best = int(np.argmax(columns))
    return best if columns[best] > 2.2 * columns[2] else 2


def shape_of(store: Store) -> Shape | None:
    """None for a scan that is too small to tell."""
    xyz = store.sample(_SAMPLE)["xyz"]
    if len(xyz) < _FEWEST:
        return None
    sizes = np.ptp(np.percentile(xyz, [0.5, 99.5], axis=0), axis=0)
    flat = torch.from_numpy(xyz[:, :2].copy())
    area = math.pi * float(ops.KnnIndex(flat).query(flat, _NEIGHBORS + 1)[0][:, -1].median())
    spacing = math.sqrt(area / _NEIGHBORS * len(xyz) / store.own_points)
    return Shape(spacing, float(sizes[:2].max()), _flattest_axis(xyz, sizes.max() or 1))


def map_extent(store: Store) -> tuple[np.ndarray, float]:
    """The box (2, 2) that a scan's map should show, and the finest pixel that its points fill."""
    spans = store.spans[store.spans["start"] < store.own_points]
    corners = np.percentile(cells_of(spans), [0.5, 99.5], axis=0)  # without a stray point far away
    spare, shape = 0.02 * np.ptp(corners, axis=0), shape_of(store)
    box = store.ground_places(corners + np.stack([-spare, spare + 1]))
    return box, 1.4 * shape.spacing if shape else store.cell_size / 8


def check_up_axis(name: str, shape: Shape, up_axis: str, key: str) -> bool:
    """Warns, and returns False, if another axis than `up_axis` seems to be up."""
    if shape.flattest != 2:
        likely = "xyz"[("xyz".index(up_axis) + 1 + shape.flattest) % 3]
        log.warning(f"{name} seems to have {likely} up, not {up_axis}. If so, pass {key}={likely}.")
    return shape.flattest == 2


def check_fit(name: str, shape: Shape, spec: ScanSpec) -> None:
    """Warns of a scan that is unlike any that the model learnt from."""
    voxel = spec.voxel_size  # all that a model of format 1 tells
    least, most = spec.spacings or (voxel / 8, voxel)
    narrowest, widest = spec.extents or (50 * voxel, 1000 * voxel)
    if least / 3 <= shape.spacing <= 2.5 * most and narrowest / 8 <= shape.extent <= 300 * widest:
        return
    learnt = (
        f"spacings of {least:.2g} to {most:.2g} and scans {narrowest:,.4g} to {widest:,.4g} wide"
    )
    learnt = f"learnt from {learnt}" if spec.spacings else f"has voxels of {voxel:g}, for {learnt}"
    log.warning(
        f"{name} has a point spacing of {shape.spacing:.2g} and is {shape.extent:,.4g} "
        f"wide, but the "
        f"model {learnt}{' (in metres)' * spec.metric}. Expect poor labels. If the scan is in "
        "another unit, pass units=."
    )
