"""Heights above the ground that a model found."""

import numpy as np
import torch

from ... import ops
from ...models.terrain import fit_planes, offsets_to

_GROUND_CELLS = 8  # that each plane goes through
_BAND = 1 << 16


def heights_above(ground: np.ndarray, xyz: np.ndarray, cell: float) -> np.ndarray:
    """(N) float32, for points `xyz` (N, 3) and `ground` (M, 3). NaN without any ground.

    The ground is averaged in squares of `cell`. Under each square of `xyz` lies a plane through
    the nearest of those, so heights hold on slopes.
    """
    if len(ground) == 0 or len(xyz) == 0:
        return np.full(len(xyz), np.nan, np.float32)
    means, places = (
        _in_squares(torch.from_numpy(np.ascontiguousarray(p)), cell) for p in (ground, xyz)
    )
    index, planes = ops.KnnIndex(means.points[:, :2].contiguous()), []
    for centers in places.points.split(_BAND):
        squares, table, _ = index.query(centers[:, :2].contiguous(), _GROUND_CELLS)
        weights = (squares.T.float() + 0.25 * cell**2).reciprocal_()
        # Far from any ground, as under a large roof, a slope is no longer carried on.
        damping = 0.01 * (cell**2 + 4 * squares[:, 0].float())
        planes.append(fit_planes(offsets_to(means.points, table, centers), weights, damping).T)
    base, along_x, along_y = ops.sum_pool(torch.cat(planes), places.parents).T
    x, y, z = (torch.from_numpy(xyz) - ops.sum_pool(places.points, places.parents)).float().T
    return (z - base - along_x * x - along_y * y).numpy()


def _in_squares(points: torch.Tensor, cell: float) -> ops.sampling.Voxels:
    squares = ops.voxel_sample(points[:, :2], cell)
    means = ops.sum_pool(points, squares.parents.transpose(), mean=True)
    return ops.sampling.Voxels(means, squares.offsets, squares.parents)
