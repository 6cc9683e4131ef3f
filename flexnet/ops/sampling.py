"""Ways to thin a packed cloud."""

import math
from typing import Any

import torch
from torch import Tensor

from . import reference
from ._internal import checks
from ._internal.backends import has_kernels
from ._internal.library import define
from ._internal.searching import cloud_of_rows
from .grids import Voxels, number_cells
from .knn import KnnIndex
from .neighborhood import Neighborhood
from .pooling import sum_pool


def _clusters(points: Tensor, size: float, offsets: Tensor | None) -> tuple[Tensor, Tensor]:
    offsets = checks.offset_values("offsets", offsets, points)
    if not has_kernels(points.device):
        return reference.voxel_clusters(points, size, offsets)
    return number_cells(points, size, offsets)[:2]


_clusters_op = define(
    "voxel_clusters(Tensor points, float size, Tensor? offsets) -> (Tensor, Tensor)",
    _clusters,
    lambda points, size, offsets: (
        points.new_empty(points.shape[0], dtype=torch.int32),
        points.new_empty(2 if offsets is None else offsets.shape[0], dtype=torch.int64),
    ),
)


def _packed(points: Tensor, offsets: Any) -> tuple[Tensor, Tensor | None]:
    (points,) = checks.floats(points=points)
    checks.coordinates("points", points, "N", "D")
    return points, checks.sizes("offsets", offsets, points, "B + 1")


def voxel_clusters(points: Tensor, size: float, offsets: Any = None) -> tuple[Tensor, Tensor]:
    """Number the occupied voxels floor(points / size) of each cloud, in order of first appearance.

    Returns each point's voxel (N), int32, with -1 for a non-finite point, and the voxels'
    offsets (B + 1).
    """
    points, offsets = _packed(points, offsets)
    if not 0 < size < math.inf:
        raise ValueError(f"size: expected a positive length, got {size}.")
    clusters = _clusters_op if has_kernels(points.device) else _clusters
    return clusters(points.detach(), float(size), offsets)


def voxel_sample(points: Tensor, size: float, offsets: Any = None) -> Voxels:
    """Replace the points (N, D) of each voxel by their centroid. Reads one number back."""
    clusters, cell_offsets = voxel_clusters(points, size, offsets)
    # The meta device has no values, so there every point counts as a voxel of its own.
    cells = points.shape[0] if points.is_meta else cell_offsets[-1].item()
    # The maximum tells a compiler that the count is not negative.
    parents = Neighborhood(clusters[:, None], torch.sym_max(cells, 0))
    return Voxels(sum_pool(points, parents.transpose(), mean=True), cell_offsets, parents)


def idiss_sample(
    points: Tensor,
    ratio: float,
    offsets: Any = None,
    k: int = 8,
    generator: torch.Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """Inverse-density importance sampling, which favours points in sparse regions.

    Draws ceil(ratio n) of each cloud's n points without replacement, with weights equal to their
    summed distance to their `k` nearest other points. Returns the ascending int64 rows of the
    drawn points, and their offsets (B + 1).
    """
    points, offsets = _packed(points, offsets)
    if not 0 < ratio <= 1:
        raise ValueError(f"ratio: expected a share above 0 and at most 1, got {ratio}.")
    points, rows = points.detach(), points.shape[0]
    if offsets is None:
        offsets = torch.arange(2, device=points.device) * rows
    k = checks.count("k", k, least=1)
    distances, _, counts = KnnIndex(points, offsets).query(points, k + 1, offsets=offsets)
    weights = distances.nan_to_num(posinf=0).sqrt().sum(1)
    # The largest weight / Exp(1) values are a weighted draw without replacement.
    noise = -torch.rand(rows, device=points.device, generator=generator).log()
    keys = (weights / noise).nan_to_num().masked_fill(counts == 0, -1)
    clouds = cloud_of_rows(offsets, rows)
    order = keys.argsort(descending=True, stable=True)
    order = order[clouds[order].argsort(stable=True)]
    # The margin keeps a product such as 0.1 * 30 from rounding up to one more.
    wanted = (offsets.diff() * (ratio * (1 - 1e-6))).ceil().long()
    drawn = torch.arange(rows, device=points.device) - offsets[clouds] < wanted[clouds]
    return order[drawn].sort().values, torch.cat([offsets[:1], wanted.cumsum(0)])
