"""Inputs that say how a point lies to the lowest surface around it, whatever the slope."""

import torch
from torch import Tensor

from .. import ops
from ..ops import grids, terrain

CHANNELS_PER_CELL = 4
_PLANE_POINTS = 9


def _surface(lowest: Tensor, offsets: Tensor, size: float) -> Tensor:
    """(M, 6) for cells with the `lowest` points (M, 3). Heights are relative to those points.

    The columns are a plane that hugs the nearest cells from below (its height and two slopes),
    the lowest of the 3 x 3 cells around, the morphological opening by such blocks, and the slope.
    """
    flat = lowest[:, :2].contiguous()
    table = grids.own_neighbors(flat, offsets, _PLANE_POINTS, 6 * size)
    plane = terrain.fit_planes(lowest, table, lowest, size, True)
    block = grids.blocks_around(flat, size, offsets)
    eroded = -ops.max_pool(-lowest[:, 2:], block)
    levels = torch.cat([eroded, ops.max_pool(eroded, block)], dim=1) - lowest[:, 2:]
    return torch.cat([plane, levels.float(), plane[:, 1:2].hypot(plane[:, 2:])], dim=1)


def terrain_features(
    points: Tensor, offsets: Tensor | None, voxel_size: float, cells: tuple[float, ...]
) -> Tensor:
    """(N, 4 len(cells)) in float32. Each of `cells`, in voxels, is a multiple of the one before.

    At each size: the height above the plane and above the block's lowest point, how far the cell
    stands above the opening, and the plane's slope.
    """
    if offsets is None:
        offsets = torch.arange(2, device=points.device) * len(points)
    finest = current = grids.lowest_of_columns(points, cells[0] * voxel_size, offsets)
    rows, surfaces = torch.arange(len(finest.points), device=points.device)[:, None], []
    for number, cell in enumerate(cells):
        if number:
            current = grids.lowest_of_columns(current.points, cell * voxel_size, current.offsets)
            rows = current.parents.table.index_select(0, rows[:, 0])
        surface = ops.sum_pool(_surface(current.points, current.offsets, cell * voxel_size), rows)
        # To the finest cell's lowest point.
        x, y, z = (finest.points - ops.sum_pool(current.points, rows)).float().T
        surface[:, 0] += surface[:, 1] * x + surface[:, 2] * y - z
        surface[:, 3] -= z
        surfaces.append(surface)
    stacked = torch.stack(surfaces, dim=2).flatten(1)
    return terrain.terrain_heights(points, finest.parents.table, finest.points, stacked, voxel_size)
