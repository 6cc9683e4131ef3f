"""The steps that build a pyramid, each as one op. They are not public.

They trust their offsets, so that a GPU never waits for the host to check them again.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from . import reference
from ._internal import searching
from ._internal.backends import backend_for, has_kernels
from ._internal.library import define, is_plain, needs_grad
from .neighborhood import Neighborhood
from .pooling import sum_pool
from .terrain import lowest_points

ANCHOR_DROP = 0.0137  # in voxels: off the round heights that files hold


class Voxels(NamedTuple):
    points: Tensor  # (M, D): the centroid of each occupied voxel
    offsets: Tensor  # (B + 1)
    parents: Neighborhood  # each input point's voxel; its transpose lists each voxel's points


def _leaders(points: Tensor, size: float, offsets: Tensor, width: int) -> Tensor:
    backend = backend_for(points)
    slots = points.new_full((1 << (2 * len(points)).bit_length(),), -1, dtype=torch.int32)
    leaders = backend.empty(points, (len(points), width**2), torch.int32)
    backend.run("cell_leaders", points, offsets, size, slots, leaders)
    return leaders


def number_cells(points: Tensor, size: float, offsets: Tensor) -> tuple[Tensor, Tensor, int | None]:
    """Each point's cell, the cells' offsets and, where the host knows it, their count."""
    backend, count = backend_for(points), None
    clusters = backend.empty(points, (len(points),), torch.int32)
    cell_offsets = backend.empty(offsets, offsets.shape)
    if backend.gpu:
        leaders = _leaders(points, size, offsets, 1)
        ranks = (leaders[:, 0] == torch.arange(len(points), device=points.device)).cumsum(0)
        backend.run("number_cells", leaders, ranks, offsets, clusters, cell_offsets)
    else:
        count = backend.run("voxel_clusters", points, offsets, size, clusters, cell_offsets)
    return clusters, cell_offsets, count


def _cells(points: Tensor, size: float, offsets: Tensor, padded: bool) -> tuple[Tensor, ...]:
    """The count comes back as the length of an empty tensor."""
    if has_kernels(points.device):
        clusters, offsets, count = number_cells(points, size, offsets)
    else:
        clusters, offsets = reference.voxel_clusters(points, size, offsets)
        count = int(offsets[-1])
    if count is None:
        count = len(points) if padded else int(offsets[-1])
    return clusters, offsets, points.new_empty(count, 0)


def _cells_fake(points: Tensor, _size: float, offsets: Tensor, _: bool) -> tuple[Tensor, ...]:
    # The meta device has no values, so there every point counts as a voxel of its own.
    rows = points.shape[0]
    count = rows if points.is_meta else torch.library.get_ctx().new_dynamic_size()
    clusters = points.new_empty(rows, dtype=torch.int32)
    return clusters, torch.empty_like(offsets), points.new_empty(count, 0)


def _blocks(points: Tensor, size: float, offsets: Tensor) -> Tensor:
    if not has_kernels(points.device):
        grid = (points / size).floor()
        return reference.knn(grid, grid, 9, 1.5, offsets, offsets)[1]
    if (backend := backend_for(points)).gpu:
        return _leaders(points, size, offsets, 3)
    leaders = backend.empty(points, (len(points), 9), torch.int32)
    backend.run("cell_blocks", points, offsets, size, leaders)
    return leaders


def _own_neighbors(points: Tensor, offsets: Tensor, k: int, radius: float) -> Tensor:
    if not has_kernels(points.device):
        return reference.knn(points, points, k, radius, offsets, offsets)[1]
    backend, limit = backend_for(points), searching.distance_limit(radius, 2, points.dtype)
    if not backend.gpu:
        table = backend.empty(points, (len(points), k), torch.int32)
        if backend.run("knn_in_strips", points, offsets, limit, table):
            return table
    size = len(points) // max(len(offsets) - 1, 1)
    has_tree = searching.prefers_tree(size, points.shape[1], backend.gpu)
    tree = searching.build_tree(points, offsets) if has_tree else None
    return searching.nearest(points, offsets, points, offsets, tree, k, 2, limit, torch.int32)[1]


_cells_op = define(
    "grid_cells(Tensor points, float size, Tensor offsets, bool padded) "
    "-> (Tensor, Tensor, Tensor)",
    _cells,
    _cells_fake,
)
# (M, 9): the rows in the 3 x 3 cells around each of `points` (M, 2), which has one for each cell.
blocks_around = define(
    "grid_blocks(Tensor points, float size, Tensor offsets) -> Tensor",
    _blocks,
    lambda points, *_: points.new_empty(points.shape[0], 9, dtype=torch.int32),
)
# (M, k): each point's nearest within its cloud.
own_neighbors = define(
    "own_neighbors(Tensor points, Tensor offsets, int k, float radius) -> Tensor",
    _own_neighbors,
    lambda points, _, k, *__: points.new_empty(points.shape[0], k, dtype=torch.int32),
)


def cells_of(
    points: Tensor, size: float, offsets: Tensor, padded: bool = False
) -> tuple[Neighborhood, Tensor]:
    """Each point's cell, and the cells' offsets.

    A GPU reads their count back, unless they may be `padded` with empty ones after the last cloud.
    """
    clusters, cell_offsets, sized = _cells_op(points, size, offsets, padded)
    return Neighborhood(clusters[:, None], sized.shape[0]), cell_offsets


def _through_columns(
    kernel: str, points: Tensor, offsets: Tensor, *lengths: float
) -> Voxels | None:
    """In one call of a CPU's kernel, if that applies: see ops/sampling/sampling.h."""
    if not (points.is_cpu and is_plain((points, offsets))) or needs_grad(points):
        return None
    if (backend := backend_for(points)).gpu or points.shape[1] != 3:
        return None
    clusters = backend.empty(points, (len(points),), torch.int32)
    cell_offsets, rows = backend.empty(offsets, offsets.shape), backend.empty(points, points.shape)
    count = backend.run(kernel, points, offsets, *lengths, clusters, cell_offsets, rows)
    if count < 0:
        return None
    return Voxels(rows[:count], cell_offsets, Neighborhood(clusters[:, None], count))


def voxels_of(points: Tensor, size: float, offsets: Tensor, padded: bool = False) -> Voxels:
    """`voxel_sample`, by `cells_of`."""
    if voxels := _through_columns("voxels_in_columns", points, offsets, size, -1):
        return voxels
    parents, cell_offsets = cells_of(points, size, offsets, padded)
    return Voxels(sum_pool(points, parents.transpose(), mean=True), cell_offsets, parents)


def lowest_of_columns(points: Tensor, size: float, offsets: Tensor) -> Voxels:
    """For squares under `points` (N, 3): the mean of the lowest points in each."""
    if columns := _through_columns("lowest_in_columns", points, offsets, size):
        return columns
    cells, cell_offsets = cells_of(points[:, :2], size, offsets)
    return Voxels(lowest_points(points, cells), cell_offsets, cells)


def anchored_voxels(points: Tensor, size: float, offsets: Tensor) -> Voxels:
    """Each column of voxels starts just under its lowest point, so altitude changes nothing."""
    drop = ANCHOR_DROP * size
    if voxels := _through_columns("voxels_in_columns", points, offsets, size, drop):
        return voxels
    floors, _, columns = lowest_of_columns(points, size, offsets)
    floors[:, :2] = 0
    floors[:, 2] -= drop
    parents, voxel_offsets = cells_of(points - sum_pool(floors, columns), size, offsets)
    return Voxels(sum_pool(points, parents.transpose(), mean=True), voxel_offsets, parents)
