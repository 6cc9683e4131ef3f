"""Pointcept's pointops. Clouds are packed, and an `offset` (B) has the end of each.

A search gives int32 rows and plain distances (M, nsample), padded with -1 and 100,000.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ..knn import KnnIndex
from . import pytorch3d

__all__ = [
    "ball_query",
    "ball_query_and_group",
    "batch2offset",
    "farthest_point_sampling",
    "grouping",
    "grouping2",
    "interpolation",
    "interpolation2",
    "knn_query",
    "knn_query_and_group",
    "offset2batch",
    "query_and_group",
    "random_ball_query",
]
_FAR = 1e5
_SAME_PLACE = 1e-5  # a squared distance. Such a point is in every ball, whatever its `min_radius`.
Found = tuple[Tensor, Tensor]


def _bounds(offset: Tensor, points: Tensor) -> Tensor:
    return F.pad(offset.to(points.device, torch.int64), (1, 0))


def offset2batch(offset: Tensor) -> Tensor:
    return torch.repeat_interleave(_bounds(offset, offset).diff())


def batch2offset(batch: Tensor) -> Tensor:
    return batch.bincount().cumsum(0).int()


def _search(xyz: Tensor, offset: Tensor, new_xyz: Tensor | None, new_offset: Tensor | None) -> Any:
    """A function of k and a radius. Without both `new` arguments, the points are the queries."""
    if new_xyz is None or new_offset is None:
        new_xyz, new_offset = xyz, offset
    index, queries = KnnIndex(xyz.detach(), _bounds(offset, xyz)), new_xyz.detach()
    return lambda k, radius=None: index.query(queries, k, radius, _bounds(new_offset, xyz))


def _padded(rows: Tensor, squares: Tensor) -> Found:
    return rows, squares.sqrt().masked_fill(rows < 0, _FAR)


def knn_query(
    nsample: int,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> Found:
    squares, rows, _ = _search(xyz, offset, new_xyz, new_offset)(nsample)
    return _padded(rows, squares)


def _in_shells(search: Any, nsample: int, outer: float, inner: float, shuffle: bool) -> Found:
    if not inner < outer:
        raise ValueError(f"min_radius: expected less than max_radius, {outer}, got {inner}.")
    k = 2 * nsample
    while ((found := search(k, outer))[2] == k).any():
        k *= 4
    squares, rows, _ = found
    is_inside = (squares <= _SAME_PLACE) | ((squares >= inner**2) & (squares < outer**2))
    keys = torch.rand_like(squares) if shuffle else squares
    order = keys.masked_fill(~is_inside, torch.inf).argsort(dim=1, stable=True)
    counts, places = is_inside.sum(1, keepdim=True), torch.arange(nsample, device=rows.device)
    chosen = order.gather(1, places * counts.clamp(min=nsample) // nsample)
    return _padded(
        rows.gather(1, chosen).masked_fill(places >= counts, -1), squares.gather(1, chosen)
    )


def ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> Found:
    """Nearest first. Of too many, it takes an even sample from the nearest to the farthest."""
    search = _search(xyz, offset, new_xyz, new_offset)
    return _in_shells(search, nsample, max_radius, min_radius, False)


def random_ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> Found:
    search = _search(xyz, offset, new_xyz, new_offset)
    return _in_shells(search, nsample, max_radius, min_radius, True)


def farthest_point_sampling(xyz: Tensor, offset: Tensor, new_offset: Tensor) -> Tensor:
    """int32 rows, from each cloud's first point on. Once all are taken, that one repeats."""
    bounds, wanted = _bounds(offset, xyz), _bounds(new_offset, xyz).diff()
    sizes = bounds.diff()
    if ((sizes == 0) & (wanted > 0)).any():
        raise ValueError("new_offset: expected no samples from a cloud that has no points.")
    if not wanted.any():
        return bounds.new_empty(0, dtype=torch.int32)
    clouds = pad_sequence(list(xyz.detach().split(sizes.tolist())), batch_first=True)
    rows = pytorch3d.sample_farthest_points(clouds, sizes, wanted)[1].clamp(min=0)
    is_wanted = torch.arange(rows.shape[1], device=xyz.device) < wanted[:, None]
    return (rows + bounds[:-1, None])[is_wanted].int()


def grouping2(input: Tensor, idx: Tensor) -> Tensor:
    """(M, nsample, C): the rows `idx` of `input` (N, C), with zeros for -1."""
    with_blank = F.pad(input, (0, 0, 1, 0))
    return with_blank.index_select(0, idx.flatten() + 1).view(*idx.shape, input.shape[1])


def grouping(
    idx: Tensor, feat: Tensor, xyz: Tensor, new_xyz: Tensor | None = None, with_xyz: bool = False
) -> Tensor:
    """`with_xyz`, the steps from each query to its neighbours come before their features."""
    if not with_xyz:
        return grouping2(feat, idx)
    steps = grouping2(xyz, idx) - (xyz if new_xyz is None else new_xyz)[:, None]
    return torch.cat([steps * (idx >= 0)[..., None], grouping2(feat, idx)], dim=2)


def interpolation(
    xyz: Tensor, new_xyz: Tensor, feat: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3
) -> Tensor:
    """`feat` (N, C) at `new_xyz` (M, 3), from the k nearest, by their inverse distances."""
    idx, distances = knn_query(k, xyz, offset, new_xyz, new_offset)
    weights = F.normalize((idx >= 0) / (distances + 1e-8), p=1, dim=1)
    return (grouping2(feat, idx) * weights[..., None]).sum(1)


interpolation2 = interpolation


def knn_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Any = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    nsample: Any = None,
    with_xyz: bool = False,
) -> Found:
    if idx is None:
        idx = knn_query(nsample, xyz, offset, new_xyz, new_offset)[0]
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def ball_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Any = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    max_radio: Any = None,
    min_radio: float = 0,
    nsample: Any = None,
    with_xyz: bool = False,
) -> Found:
    if idx is None:
        idx = ball_query(nsample, max_radio, min_radio, xyz, offset, new_xyz, new_offset)[0]
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def query_and_group(
    nsample: int,
    xyz: Tensor,
    new_xyz: Tensor | None,
    feat: Tensor,
    idx: Tensor | None,
    offset: Tensor,
    new_offset: Tensor,
    dilation: int = 0,
    with_feat: bool = True,
    with_xyz: bool = True,
) -> Found | Tensor:
    """It skips `dilation` neighbours after each one. In a small cloud, fewer."""
    if idx is None:
        span = (nsample - 1) * (dilation + 1)
        _, rows, counts = _search(xyz, offset, new_xyz, new_offset)(span + 1)
        places = torch.arange(nsample, device=xyz.device) * (counts[:, None] - 1).clamp(min=0)
        idx = rows.gather(1, places // max(nsample - 1, 1))
    return (grouping(idx, feat, xyz, new_xyz, with_xyz), idx) if with_feat else idx
