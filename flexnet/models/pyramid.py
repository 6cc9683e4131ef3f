"""The levels that `FlexConvNet` works on, built on the device of the points."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import ops
from ..ops import grids
from ..ops._internal import checks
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
    coarsest_offsets: Tensor  # (B + 1)
    terrain: Tensor | None = None  # (N, C), see terrain.py


def _idiss(points: Tensor, offsets: Tensor, ratio: float) -> grids.Voxels:
    # A fixed seed, so that a prediction can be repeated.
    generator = torch.Generator(points.device).manual_seed(0)
    rows, kept_offsets = ops.idiss_sample(points, ratio, offsets, generator=generator)
    kept = points[rows]
    nearest = ops.KnnIndex(kept, kept_offsets).query(points, 1, offsets=offsets)[1]
    return grids.Voxels(kept, kept_offsets, ops.Neighborhood(nearest, len(kept)))


def heights_of(points: Tensor, offsets: Tensor, size: float, cells: tuple[float, ...]) -> Tensor:
    """Each scale pools the last one's columns, then takes the lowest of a column's 3 x 3 block."""
    if not cells:
        return points[:, :0]
    ground, depth, floors = points[:, :2], -points[:, 2:], list[Tensor]()
    joins: list[Tensor] = []  # each point's finest column, then each such column's coarser ones
    for cell in cells:
        ground, offsets, parents = grids.voxels_of(ground, cell * size, offsets, padded=True)
        depth = ops.max_pool(depth, parents.transpose())
        deepest = ops.max_pool(depth, grids.blocks_around(ground, cell * size, offsets))
        joins.append(parents.table[joins[-1][:, 0]] if len(joins) > 1 else parents.table)
        floors.append(ops.sum_pool(deepest, joins[-1]) if floors else deepest)
    return ops.sum_pool(torch.cat(floors, dim=1), joins[0]).add_(points[:, 2:]).div_(size)


def checked_points(points: Tensor, offsets: Tensor | None, size: float) -> tuple[Tensor, Tensor]:
    (points,) = checks.floats(points=points)
    checks.coordinates("points", points, "N", 3)
    if not 0 < size < math.inf:
        raise ValueError(f"voxel_size: expected a positive length, got {size}.")
    offsets = checks.sizes("offsets", offsets, points, "B + 1")
    if points.is_meta and offsets is not None:
        return points, offsets
    return points.detach(), checks.offset_values("offsets", offsets, points)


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
    anchored: bool = False,
    coarsening: float = 1.0,
) -> Pyramid:
    """Voxels are cut in the dtype of `points` (N, 3), and only then centred and cast to `dtype`."""
    points, offsets = checked_points(points, offsets, voxel_size)
    voxels_of = grids.anchored_voxels if anchored else grids.voxels_of
    voxels = voxels_of(points, finest := coarsening * voxel_size, offsets)
    within_voxel = ops.sum_pool(voxels.points, voxels.parents).sub_(points).div_(-finest)
    heights = heights_of(voxels.points, voxels.offsets, voxel_size, height_cells)
    sample = voxels.points[:: 1 + len(voxels.points) // 256]
    center = sample.sort(dim=0).values[len(sample) // 2]
    built = []
    for depth in range(levels):
        size = finest * growth**depth
        if depth and sampling == "idiss":
            voxels = _idiss(voxels.points, voxels.offsets, growth**-2)
        elif depth:
            voxels = voxels_of(voxels.points, size, voxels.offsets)
        positions = (voxels.points - center).div_(size).to(dtype)
        table = grids.own_neighbors(positions, voxels.offsets, neighbors, NEIGHBOR_RADIUS)
        graph = ops.Neighborhood(table, len(positions))
        built.append(Level(positions, graph, local_geometry(positions, table), voxels.parents))
    pyramid = Pyramid(built, heights.to(dtype), within_voxel.to(dtype), voxels.offsets)
    if terrain_cells:
        pyramid.terrain = terrain_features(points, offsets, voxel_size, terrain_cells).to(dtype)
    return pyramid
