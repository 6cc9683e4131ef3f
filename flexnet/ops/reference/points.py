"""References for searching and sampling packed clouds."""

import math
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from . import chunks


def _distances(a: Tensor, b: Tensor, norm: int) -> Tensor:
    """Summed axis by axis, in the kernels' order, so that ties fall the same way."""
    total = a.new_zeros(())
    for axis in range(a.shape[-1]):
        difference = a[..., axis] - b[..., axis]
        total = total + (difference.abs() if norm == 1 else difference * difference)
    return total


def search_rows(
    queries: Tensor,
    query_offsets: Tensor,
    points: Tensor,
    offsets: Tensor,
    k: int,
    norm: int,
    limit: Tensor,
    by_index: bool,
    strict: bool,
) -> Tensor:
    """int64 (M, k): the nearest rows within `limit`, or the first ones; -1 where missing."""
    rows = queries.new_full((len(queries), k), -1, dtype=torch.int64)
    spans = zip(pairwise(query_offsets.tolist()), pairwise(offsets.tolist()), strict=True)
    for (begin, end), (first, last) in spans:
        cloud = points[first:last].detach()
        step = max(1, chunks.CHUNK_VALUES // (8 * max(len(cloud), 1)))
        for start in range(begin, end, step):
            part = queries[start : min(start + step, end)].detach()
            distances = _distances(part[:, None], cloud, norm)
            usable = distances < limit if strict else distances <= limit
            usable &= part.isfinite().all(1, keepdim=True) & cloud.isfinite().all(1)
            keys = (~usable).byte() if by_index else distances.masked_fill(~usable, math.nan)
            order = keys.argsort(dim=1, stable=True)[:, :k]
            found = (order + first).masked_fill(~usable.gather(1, order), -1)
            rows[start : start + len(part), : found.shape[1]] = found
    return rows


def _search(
    queries: Tensor,
    query_offsets: Tensor,
    points: Tensor,
    offsets: Tensor,
    k: int,
    norm: int,
    radius: float,
    ball: bool,
) -> tuple[Tensor, Tensor]:
    """Differentiable distances, 0 where missing, and int64 rows of `points`, -1 where missing."""
    limit = points.new_tensor(radius) ** norm
    rows = search_rows(queries, query_offsets, points, offsets, k, norm, limit, ball, strict=ball)
    own, spare = queries.nan_to_num(0, 0, 0), F.pad(points, (0, 0, 0, 1))

    def measure(part: slice) -> Tensor:
        return _distances(own[part, None], spare[rows[part]], norm).masked_fill(rows[part] < 0, 0)

    return chunks.by_rows(measure, len(rows), k * points.shape[1]), rows


def knn(
    queries: Tensor,
    points: Tensor,
    k: int,
    radius: float | None = None,
    query_offsets: Tensor | None = None,
    offsets: Tensor | None = None,
    norm: int = 2,
) -> tuple[Tensor, Tensor, Tensor]:
    """`KnnIndex(points, offsets).query(queries, k, radius, query_offsets, norm=norm)`."""
    if offsets is None or query_offsets is None:
        ends = torch.arange(2, device="cpu")
        query_offsets, offsets = ends * len(queries), ends * len(points)
    radius = math.inf if radius is None else radius
    distances, rows = _search(queries, query_offsets, points, offsets, k, norm, radius, ball=False)
    return distances.masked_fill(rows < 0, math.inf), rows.int(), (rows >= 0).sum(1).int()


def padded_search(
    queries: Tensor,
    query_offsets: Tensor,
    points: Tensor,
    offsets: Tensor,
    k: int,
    norm: int,
    ball_radius: float | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """kNN or a ball query on packed clouds, with PyTorch3D's indices and padding."""
    ball, radius = ball_radius is not None, math.inf if ball_radius is None else ball_radius
    distances, rows = _search(queries, query_offsets, points, offsets, k, norm, radius, ball)
    local = rows - offsets[:-1].repeat_interleave(query_offsets.diff())[:, None]
    return distances, local.masked_fill(rows < 0, -1 if ball else 0), (rows >= 0).sum(1).int()


def farthest_points(points: Tensor, wanted: Tensor, starts: Tensor, k: int) -> Tensor:
    """Indices (B, k) into `points` (B, P, D), in which NaN marks padding."""
    chosen = wanted.new_full((len(points), k), -1)
    if points.numel() == 0:
        return chosen
    usable = points.isfinite().all(2)
    nearest = points.new_full(usable.shape, -1).masked_fill(usable, math.inf)
    clouds = torch.arange(len(points), device=points.device)
    latest = starts.where(usable[clouds, starts], nearest.argmax(1))
    for slot in range(k):
        chosen[:, slot] = latest.where((nearest[clouds, latest] >= 0) & (slot < wanted), -1)
        nearest = nearest.fmin(_distances(points, points[clouds, latest][:, None], 2))
        nearest[clouds, latest] = -1
        latest = nearest.argmax(1)
    return chosen


def centered_neighbors(points: Tensor, table: Tensor) -> Tensor:
    """(M, K, D): the points in each row of `table`, less their mean. 0 for a missing one."""
    real = (table >= 0)[..., None]
    near = points[table.clamp(min=0)].where(real, 0)
    near = (near - near[:, :1]) * real  # first, so that large coordinates cancel exactly
    return (near - near.sum(1, keepdim=True) / real.sum(1, keepdim=True).clamp(min=1)) * real


def normals(points: Tensor, table: Tensor, oriented: bool) -> Tensor:
    """(N, 3) for `points` (N, 3) and their neighbours `table` (N, K)."""

    def compute(part: slice) -> Tensor:
        rows, spread = table[part], centered_neighbors(points, table[part])
        # An empty row gets distinct eigenvalues, so that its gradient is 0 and not NaN.
        spare = torch.arange(3, device=points.device).diag() * (rows[:, :1, None] < 0)
        normal = torch.linalg.eigh(spread.mT @ spread + spare)[1][:, :, 0]
        heights = ((points[rows.clamp(min=0)] - points[part, None]) * normal[:, None]).sum(2)
        is_flipped = heights.sign().where(rows >= 0, 0).sum(1, keepdim=True) < 0
        return normal.where(~is_flipped | (not oriented), -normal) * (rows[:, :1] >= 0)

    return chunks.by_rows(compute, len(table), 6 * table.shape[1])


def voxel_clusters(points: Tensor, size: float, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """By sorting, with no value read back to the host."""
    cells = (points / points.new_full((1,), size)).floor() + 0.0
    finite = cells.isfinite().all(1)
    order = rows = torch.arange(len(points), device=points.device)
    clouds = torch.bucketize(rows, offsets[1:], right=True)
    # Rows start in cloud order and sorts are stable, so one cloud's share of a cell stays whole.
    for column in cells.unbind(1):
        order = order[column[order].argsort(stable=True)]
    opens = torch.ones_like(finite)
    opens[1:] = (cells[order[1:]] != cells[order[:-1]]).any(1) | (clouds[order].diff() != 0)
    leaders = torch.empty_like(order).scatter_(0, order, order[(rows * opens).cummax(0).values])
    before = F.pad(((leaders == rows) & finite).cumsum(0), (1, 0))
    return before[leaders].masked_fill(~finite, -1).int(), before[offsets]
