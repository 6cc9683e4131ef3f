"""References for the planes under a scan."""

import torch
from torch import Tensor

from .flex import max_pool, sum_pool


def lowest_points(points: Tensor, cells: Tensor, count: int) -> Tensor:
    """(count, 3): the lowest of the `points` (N, 3) in each of `cells` (N, 1).

    Points that tie are averaged, so that their order does not matter.
    """
    depth = -points[:, 2:]
    is_lowest = depth == sum_pool(max_pool(depth, cells, count)[0], cells)
    sums = sum_pool(torch.cat([points, is_lowest], dim=1) * is_lowest, cells, False, count)
    return sums[:, :3] / sums[:, 3:]


def _least_squares(offsets: Tensor, weights: Tensor, damping: float | Tensor) -> Tensor:
    """Through `offsets` (3, K, M), as (3, M): z at x = y = 0, and the slopes.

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


def fit_planes(
    points: Tensor, table: Tensor, centers: Tensor, size: float, from_below: bool
) -> Tensor:
    """(M, 3): the height above each of `centers` (M, 3), and two slopes, of a plane through its
    `points` in `table` (M, K), which are about `size` apart."""
    near, present = (points[table.clamp(min=0)] - centers[:, None]).permute(2, 1, 0), table.T >= 0
    if not from_below:
        squares = near[:2].square().sum(0)
        # Far from any point, as under a large roof, a slope is no longer carried on.
        damping = 0.01 * (size**2 + 4 * squares.masked_fill(~present, torch.inf).amin(0))
        return _least_squares(near, present / (squares + 0.25 * size**2), damping).T
    plane = _least_squares(near, present.to(near.dtype), 0.02 * size**2)
    above = (near[2] - plane[0] - plane[1] * near[0] - plane[2] * near[1]).clamp(min=0)
    return _least_squares(near, present / (1 + (above * (8 / size)).square()), 0.02 * size**2).T


def terrain_heights(
    points: Tensor, cells: Tensor, lowest: Tensor, surfaces: Tensor, voxel: float
) -> Tensor:
    """(N, 4 S). See ops/terrain/terrain.h."""
    x, y, z = (points - sum_pool(lowest, cells)).split(1, dim=1)
    base, along_x, along_y, eroded, opened, slope = sum_pool(surfaces, cells).chunk(6, dim=1)
    heights = torch.cat([4 * (z - base - along_x * x - along_y * y), z - eroded, -opened], dim=1)
    values = torch.cat([heights / voxel, slope], dim=1)
    return values.abs().log1p().copysign(values)
