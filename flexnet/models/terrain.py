"""Inputs that say how a point lies to the lowest surface around it, whatever the slope."""

import torch
from torch import Tensor

from .. import ops

CHANNELS_PER_CELL = 4
_PLANE_POINTS = 9


def fit_planes(offsets: Tensor, weights: Tensor, damping: float | Tensor) -> Tensor:
    """Weighted least squares through `offsets` (3, K, M), as (3, M): z at x = y = 0, and slopes.

    `damping`, a squared length, levels a plane whose points do not pin it down.
    """
    weights = weights / weights.sum(0).clamp(min=1e-20)
    mean = (offsets * weights).sum(1)
    x, y, z = offsets - mean[:, None]
    wx, wy = weights * x, weights * y
    xx, yy, xy = (wx * x).sum(0) + damping, (wy * y).sum(0) + damping, (wx * y).sum(0)
    xz, yz = (wx * z).sum(0), (wy * z).sum(0)
    determinant = (xx * yy - xy * xy).clamp(min=damping**2)
    along_x, along_y = (yy * xz - xy * yz) / determinant, (xx * yz - xy * xz) / determinant
    return torch.stack([mean[2] - along_x * mean[0] - along_y * mean[1], along_x, along_y])


def offsets_to(points: Tensor, table: Tensor, centers: Tensor) -> Tensor:
    """(3, K, M) in float32: from each of `centers` (M, 3) to its `points` in `table` (M, K)."""
    rows = table.T.clamp(min=0).flatten()
    gathered = points.T.contiguous().index_select(1, rows).view(3, *table.T.shape)
    return gathered.sub_(centers.T[:, None]).float()


def _lowest_of_cells(points: Tensor, offsets: Tensor | None, size: float) -> ops.sampling.Voxels:
    """Points that tie are averaged, so that their order does not matter."""
    cells = ops.voxel_sample(points[:, :2], size, offsets)
    members, depth = cells.parents.transpose(), -points[:, 2:]
    is_lowest = depth == ops.sum_pool(ops.max_pool(depth, members), cells.parents)
    sums = ops.sum_pool(torch.cat([points, is_lowest], dim=1) * is_lowest, members)
    return ops.sampling.Voxels(sums[:, :3] / sums[:, 3:], cells.offsets, cells.parents)


def _surface(lowest: Tensor, offsets: Tensor, size: float) -> Tensor:
    """(M, 5) for cells with the `lowest` points (M, 3). Heights are relative to those points.

    The columns are a plane that hugs the nearest cells from below (its height and two slopes),
    the lowest of the 3 x 3 cells around, and the morphological opening by such blocks.
    """
    flat = lowest[:, :2].contiguous()
    table = ops.KnnIndex(flat, offsets).query(flat, _PLANE_POINTS, 6 * size, offsets)[1]
    near, present = offsets_to(lowest, table, lowest), (table.T >= 0).float()
    plane = fit_planes(near, present, 0.02 * size**2)
    above = (near[2] - plane[0] - plane[1] * near[0] - plane[2] * near[1]).clamp_(min=0)
    plane = fit_planes(near, present / (1 + (above * (8 / size)).square_()), 0.02 * size**2)
    grid = (flat / size).floor()
    block = ops.KnnIndex(grid, offsets).query(grid, 9, 1.5, offsets)[1]
    eroded = -ops.max_pool(-lowest[:, 2:], block)
    levels = torch.cat([eroded, ops.max_pool(eroded, block)], dim=1) - lowest[:, 2:]
    return torch.cat([plane.T, levels.float()], dim=1)


def _compressed(values: Tensor) -> Tensor:
    return values.abs().log1p_().copysign_(values)


def terrain_features(
    points: Tensor, offsets: Tensor | None, voxel_size: float, cells: tuple[float, ...]
) -> Tensor:
    """(N, 4 len(cells)) in float32. Each of `cells`, in voxels, is a multiple of the one before.

    At each size: the height above the plane and above the block's lowest point, how far the cell
    stands above the opening, and the plane's slope.
    """
    finest = current = _lowest_of_cells(points, offsets, cells[0] * voxel_size)
    rows, surfaces = torch.arange(len(finest.points), device=points.device), []
    for number, cell in enumerate(cells):
        if number:
            current = _lowest_of_cells(current.points, current.offsets, cell * voxel_size)
            rows = current.parents.table[rows, 0]
        surface = _surface(current.points, current.offsets, cell * voxel_size)[rows]
        shift = (finest.points - current.points[rows]).float()  # to the finest cell's lowest point
        surface[:, 0] += (surface[:, 1:3] * shift[:, :2]).sum(1) - shift[:, 2]
        surface[:, 3] -= shift[:, 2]
        surfaces.append(surface)
    own = (points - ops.sum_pool(finest.points, finest.parents)).float()
    per_point = ops.sum_pool(torch.stack(surfaces, dim=2).flatten(1), finest.parents)
    base, along_x, along_y, eroded, opened = per_point.chunk(5, dim=1)
    x, y, z = own.split(1, dim=1)
    heights = torch.cat([4 * (z - base - along_x * x - along_y * y), z - eroded, -opened], dim=1)
    return torch.cat([_compressed(heights / voxel_size), along_x.hypot(along_y).log1p_()], dim=1)
