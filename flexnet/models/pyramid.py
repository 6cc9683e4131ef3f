"""The levels that a segmentation network works on, built on the device of the points."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .. import ops
from ..ops.pooling import local_geometry
from .terrain import terrain_features

# In voxels of a level. Bounding it keeps an isolated point from depending on far-away ones.
NEIGHBOR_RADIUS = 8.0


@dataclass
class Level:
    positions: Tensor  # (M, 3), in this level's voxels
    neighbors: ops.Neighborhood  # (M, K)
    geometry: Tensor  # (M, 16)
    parents: ops.Neighborhood  # for each row of the finer level, its row here


@dataclass
class Pyramid:
    levels: list[Level]
    heights: Tensor  # (M0, scales), above the lowest voxel nearby, in voxels
    within_voxel: Tensor  # (N, 3), each point's offset from its voxel's centroid, in voxels
    terrain: Tensor | None = None  # (N, C), see terrain.py


def _idiss(points: Tensor, offsets: Tensor, ratio: float) -> ops.sampling.Voxels:
    # A fixed seed, so that a prediction can be repeated.
    generator = torch.Generator(points.device).manual_seed(0)
    rows, kept_offsets = ops.idiss_sample(points, ratio, offsets, generator=generator)
    kept = points[rows]
    nearest = ops.KnnIndex(kept, kept_offsets).query(points, 1, offsets=offsets)[1]
    return ops.sampling.Voxels(kept, kept_offsets, ops.Neighborhood(nearest, len(kept)))


def _heights(points: Tensor, offsets: Tensor, size: float, cells: tuple[float, ...]) -> Tensor:
    """Each scale pools the last one's columns, then takes the lowest of a column's 3 x 3 block."""
    ground, depth, columns, heights = points[:, :2], -points[:, 2:], None, []
    for cell in cells:
        ground, offsets, parents = ops.voxel_sample(ground, cell * size, offsets)
        depth = ops.max_pool(depth, parents.transpose())
        columns = parents.table if columns is None else parents.table[columns[:, 0]]
        grid = (ground / (cell * size)).floor()
        block = ops.KnnIndex(grid, offsets).query(grid, 9, 1.5, offsets)[1]
        heights.append(points[:, 2:] + ops.sum_pool(ops.max_pool(depth, block), columns))
    return torch.cat([points[:, :0], *heights], dim=1) / size


@torch.no_grad()
def build_pyramid(
    points: Tensor,
    offsets: Tensor | None,
    voxel_size: float,
    *,
    levels: int,
    growth: float,
    neighbors: int,
    sampling: str,
    height_cells: tuple[float, ...],
    dtype: torch.dtype,
    terrain_cells: tuple[float, ...] = (),
) -> Pyramid:
    """Voxels are cut in the dtype of `points` (N, 3), and only then centred and cast to `dtype`."""
    voxels = ops.voxel_sample(points, voxel_size, offsets)
    within_voxel = (points - ops.sum_pool(voxels.points, voxels.parents)).div_(voxel_size)
    heights = _heights(voxels.points, voxels.offsets, voxel_size, height_cells)
    sample = voxels.points[:: 1 + len(voxels.points) // 256]
    center = sample.sort(dim=0).values[len(sample) // 2]
    built = []
    for depth in range(levels):
        size = voxel_size * growth**depth
        if depth and sampling == "idiss":
            voxels = _idiss(voxels.points, voxels.offsets, growth**-2)
        elif depth:
            voxels = ops.voxel_sample(voxels.points, size, voxels.offsets)
        positions = (voxels.points - center).div_(size).to(dtype)
        index = ops.KnnIndex(positions, voxels.offsets)
        table = index.query(positions, neighbors, NEIGHBOR_RADIUS, voxels.offsets)[1]
        graph = ops.Neighborhood(table, len(positions))
        built.append(Level(positions, graph, local_geometry(positions, table), voxels.parents))
    pyramid = Pyramid(built, heights.to(dtype), within_voxel.to(dtype))
    if terrain_cells:
        pyramid.terrain = terrain_features(points, offsets, voxel_size, terrain_cells).to(dtype)
    return pyramid
