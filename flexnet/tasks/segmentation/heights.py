"""Heights above the ground that a model found."""

import numpy as np
import torch

from ... import ops
from ...ops import grids
from ...ops.terrain import fit_planes

_GROUND_CELLS = 8  # that each plane goes through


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
    table = ops.KnnIndex(means.points[:, :2]).query(places.points[:, :2], _GROUND_CELLS)[1]
    planes = fit_planes(means.points, table, places.points, cell, False)
    base, along_x, along_y = ops.sum_pool(planes, places.parents).T
    x, y, z = (torch.from_numpy(xyz) - ops.sum_pool(places.points, places.parents)).float().T
    return (z - base - along_x * x - along_y * y).numpy()


def _in_squares(points: torch.Tensor, cell: float) -> grids.Voxels:
    squares, offsets = grids.cells_of(points[:, :2], cell, torch.tensor([0, len(points)]))
    return grids.Voxels(ops.sum_pool(points, squares.transpose(), mean=True), offsets, squares)
