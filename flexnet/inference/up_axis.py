"""Finds which way is up in a scan of land."""

import numpy as np
import torch

from .. import ops
from ..survey.envelopes import Envelopes

_HIGHEST_LAND = 12_000  # metres. A larger coordinate is an easting or a northing.
_NEIGHBORS, _FEWEST = 12, 200
_LOWEST_OBJECT = 2  # metres. Bare land looks the same either way up.
_Z = 2


def _nearest(known: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    known_, places_ = (torch.from_numpy(np.ascontiguousarray(each)) for each in (known, places))
    return ops.KnnIndex(known_).query(places_, count)[1].numpy()


def _normals(xyz: np.ndarray) -> np.ndarray:
    """(N, 3) without their signs, and 0 where the points around form no plane."""
    around = xyz[_nearest(xyz, xyz, _NEIGHBORS)]
    around -= around.mean(1, keepdims=True)
    spreads, axes = np.linalg.eigh(around.transpose(0, 2, 1) @ around)
    return np.abs(axes[:, :, 0]) * (spreads[:, :1] < 0.05 * spreads[:, 1:2])


def _hangs(xyz: np.ndarray, axis: int, times: float = 3) -> bool:
    """Trees and houses stand on the land: what is no plane lies above the planes around it.

    Whether so many `times` as much lies below them.
    """
    is_plane = _normals(xyz)[:, axis] > 0.7
    if min(is_plane.sum(), (~is_plane).sum()) < 50:
        return False
    flat, heights = np.delete(xyz, axis, 1), xyz[:, axis]
    planes = heights[is_plane][_nearest(flat[is_plane], flat[~is_plane], _NEIGHBORS)]
    is_above, is_below = heights[~is_plane] > planes.max(1), heights[~is_plane] < planes.min(1)
    return bool(is_below.sum() > times * is_above.sum() + 20)


def is_upside_down(xyz: np.ndarray) -> bool:
    """For an even sample (N, 3). Much lies below the roofs of a station too, so it takes two signs,
    or one that is very clear."""
    if (envelopes := Envelopes.of(xyz)) is None or envelopes.tallest < _LOWEST_OBJECT:
        return False
    if envelopes.roughness(envelopes.high) > 2 * envelopes.roughness(envelopes.low):
        return False  # as most land is, which saves the slower test
    return _hangs(xyz - xyz[0], _Z, 2 if envelopes.is_rougher_below else 15)


def _by_surfaces(xyz: np.ndarray) -> int | None:
    """Most of the land is less steep than 45 degrees, and even a cliff has level ground by it."""
    normals = _normals(xyz)
    facing = np.square(normals).sum(0) / max(1, normals.any(1).sum())
    has_level_ground = (normals[:, _Z] > 0.94).mean() > 0.05
    if has_level_ground or facing.max() <= 2 * facing[_Z] or normals.any(1).sum() < 30:
        return _Z
    return 1 if facing[1] > 0.75 else None  # y is up in many programs, and x in none


def up_axis_of(xyz: np.ndarray) -> str | None:
    """For an even sample (N, 3) of a scan, in metres. None if it lies on its side in some way."""
    is_large = np.abs(np.median(xyz, axis=0)) > _HIGHEST_LAND
    if len(xyz) < _FEWEST or is_large[:2].all():
        return "z"
    axis = int(is_large.argmin()) if is_large.sum() == 2 else _by_surfaces(xyz - xyz[0])
    if axis == _Z:
        return "z"
    return None if axis is None or _hangs(xyz - xyz[0], axis) else "xyz"[axis]
