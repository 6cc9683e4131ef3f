"""Planes under a scan, without gradients. Not public; `reference.terrain` explains them."""

import torch
from torch import Tensor

from ._internal.backends import backend_for, has_kernels
from ._internal.library import define
from .neighborhood import Neighborhood, graph_arguments
from .reference import terrain as reference


def _lowest(points: Tensor, indices: Tensor, starts: Tensor) -> Tensor:
    backend = backend_for(points)
    out = backend.empty(points, (len(starts) - 1, 3))
    backend.run("lowest_points", points, indices, starts, out)
    return out


def _planes(
    points: Tensor, table: Tensor, centers: Tensor, size: float, from_below: bool
) -> Tensor:
    if not has_kernels(points.device):
        return reference.fit_planes(points, table, centers, size, from_below).float()
    backend = backend_for(points)
    planes = backend.empty(points, (len(table), 3), torch.float32)
    backend.run("fit_planes", points, table, centers, size, from_below, planes)
    return planes


def _heights(
    points: Tensor, cells: Tensor, lowest: Tensor, surfaces: Tensor, voxel: float
) -> Tensor:
    if not has_kernels(points.device):
        return reference.terrain_heights(points, cells, lowest, surfaces, voxel).float()
    backend = backend_for(points)
    out = backend.empty(surfaces, (len(points), surfaces.shape[1] // 6 * 4))
    backend.run("terrain_heights", points, cells, lowest, surfaces, voxel, out)
    return out


_lowest_op = define(
    "lowest_points(Tensor points, Tensor indices, Tensor starts) -> Tensor",
    _lowest,
    lambda points, _, starts: points.new_empty(starts.shape[0] - 1, 3),
)
fit_planes = define(
    "fit_planes(Tensor points, Tensor table, Tensor centers, float size, bool from_below) "
    "-> Tensor",
    _planes,
    lambda points, table, *_: points.new_empty(table.shape[0], 3, dtype=torch.float32),
)
terrain_heights = define(
    "terrain_heights(Tensor points, Tensor cells, Tensor lowest, Tensor surfaces, float voxel) "
    "-> Tensor",
    _heights,
    lambda points, _, __, surfaces, ___: surfaces.new_empty(
        points.shape[0], surfaces.shape[1] // 6 * 4
    ),
)


def lowest_points(points: Tensor, cells: Neighborhood) -> Tensor:
    if not has_kernels(points.device):
        return reference.lowest_points(points, cells.table, cells.num_points)
    return _lowest_op(points, *graph_arguments(cells.transpose())[:2])
