"""A scan's spacing, extent and up axis, and warnings where they do not suit a model."""

import logging
import math
from typing import NamedTuple

import numpy as np
import torch

from ... import ops
from .spec import ScanSpec

_FEWEST, _NEIGHBORS, _MEASURED = 200, 8, 600

log = logging.getLogger(__name__)


class Shape(NamedTuple):
    spacing: float  # of the points, seen from above
    extent: float  # its greater width
    relief: float  # from its lowest point to its highest
    tallest: float  # what stands upright in a sparse scan, such as trees, is about this tall
    flattest: int | None  # the axis along which it is clearly thinnest, if there is one


def _flattest_axis(xyz: np.ndarray, extent: float) -> int | None:
    """Land is a sheet: a vertical line meets few of its cells, and a level one many."""
    x, y, z = np.floor(xyz / (extent / 24)).T
    columns = [
        len(np.unique(first * 2.0**26 + second)) for first, second in ((y, z), (x, z), (x, y))
    ]
    best = int(np.argmax(columns))
    return best if columns[best] > 2.2 * (max(columns[:2]) if best == 2 else columns[2]) else None


def shape_of(xyz: np.ndarray, points: int) -> Shape | None:
    """From an even sample `xyz` of a scan's `points`. None for one that is too small to tell."""
    if len(xyz) < _FEWEST:
        return None
    sizes = np.ptp(np.percentile(xyz, [0.5, 99.5], axis=0), axis=0)
    flat = torch.from_numpy(xyz[:, :2].copy())
    found = ops.KnnIndex(flat).query(flat[:: 1 + len(flat) // _MEASURED], _NEIGHBORS + 1)
    squares, table = found[0].numpy(), found[1].numpy()
    reach = math.sqrt(np.median(squares[:, -1]))
    spacing = reach * math.sqrt(math.pi / _NEIGHBORS * len(xyz) / points)
    tallest = 0.0
    if spacing > 1:
        # The quartiles leave out strays, and the reach leaves out slopes.
        rise = np.percentile(np.ptp(np.percentile(xyz[table, 2], [25, 75], axis=1), axis=0), 80)
        tallest = float(rise) if rise > reach else 0
    flattest = _flattest_axis(xyz, sizes.max() or 1)
    return Shape(spacing, float(sizes[:2].max()), float(sizes[2]), tallest, flattest)


def check_up_axis(name: str, shape: Shape, up_axis: str, key: str) -> bool:
    """Warns, and returns False, if another axis than `up_axis` seems to be up."""
    if shape.flattest in (0, 1):
        likely = "xyz"[("xyz".index(up_axis) + 1 + shape.flattest) % 3]
        log.warning(f"{name} seems to have {likely} up, not {up_axis}. If so, pass {key}={likely}.")
    return shape.flattest not in (0, 1)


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
