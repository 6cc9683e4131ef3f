"""The ops behind `cluster`. They read the batch vectors, and their sizes depend on the data."""

import math
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import reference
from . import checks, searching
from .backends import backend_for, has_kernels
from .library import define

_FIRST_TRY = 64  # neighbours within a radius. Only a point that has as many is searched again.


def _offsets_of(batches: dict[str, tuple[Tensor | None, Tensor]], size: int | None) -> list[Tensor]:
    """For each batch vector, by name, beside its points. All get the same number of clouds."""
    largest = 0
    for name, (batch, _) in batches.items():
        if batch is not None and len(batch):
            falls = (batch.diff() < 0).any().to(batch.dtype)
            is_unsorted, first, last = torch.stack([falls, batch[0], batch[-1]]).tolist()
            if is_unsorted:
                raise ValueError(f"'{name}' is not sorted. Sort the points by it first.")
            if first < 0 or (size is not None and last >= size):
                wanted = "0 or more" if size is None else f"0 to batch_size - 1 = {size - 1}"
                raise ValueError(f"{name}: expected {wanted}, got {first} to {last}.")
            largest = max(largest, last)
    results = []
    for name, (batch, points) in batches.items():
        ends = torch.arange((size or largest + 1) + 1, device=points.device)
        if batch is None and largest and len(points):
            raise ValueError(f"{name}: expected a batch vector, as the other side has one.")
        results.append(
            ends.clamp(max=1) * len(points)
            if batch is None
            else torch.searchsorted(batch.long().contiguous(), ends)
        )
    return results


def _is_same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and a.stride() == b.stride() and a.data_ptr() == b.data_ptr()


def _squared_limit(radius: float | None, dtype: torch.dtype) -> float:
    """The largest squared distance that lies strictly within `radius`."""
    if radius is None:
        return math.inf
    square = torch.tensor([radius * radius, -1], dtype=dtype, device="cpu")
    return float(square[0].nextafter(square[1]))


def _tables(
    x: Tensor, x_offsets: Tensor, y: Tensor, y_offsets: Tensor, k: int, limit: float, by_index: bool
) -> list[tuple[Tensor, Tensor | None, Tensor | None]]:
    """Tables, each with its queries, and which of its rows a later table replaces."""
    found: list[tuple[Tensor, Tensor | None, Tensor | None]] = []
    rows: Tensor | None = None
    width = k if limit == math.inf else min(k, _FIRST_TRY)
    while True:
        queries = (y, y_offsets) if rows is None else (y[rows], torch.searchsorted(rows, y_offsets))
        table = searching.table_of(*queries, x, x_offsets, width, limit, by_index)
        is_full = table[:, -1] >= 0 if width < k else None
        found.append((table, rows, is_full))
        if is_full is None or not is_full.any():
            return found
        full = is_full.nonzero()[:, 0]
        rows, width = full if rows is None else rows[full], min(k, 4 * width)


def _plain_edges(table: Tensor, most: int, loops: bool) -> Tensor:
    own = torch.arange(len(table), device=table.device)[:, None]
    kept = (table >= 0) & ((table != own) | loops)
    kept &= kept.cumsum(1) <= most
    return torch.stack([own.expand_as(table)[kept], table[kept].long()])


def _edges(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    batch_size: int | None,
    most: int,
    radius: float | None,
    loops: bool,
    points_first: bool,
    by_index: bool,
) -> Tensor:
    if batch_x is None or batch_x is not batch_y or x is not y:
        sides = {"batch_x": (batch_x, x), "batch_y": (batch_y, y)}
    else:
        sides = {"batch": (batch_x, x)}
    x_offsets, *others = _offsets_of(sides, batch_size)
    y_offsets = others[0] if others else x_offsets
    if _is_same(x, y) and torch.equal(x_offsets, y_offsets):
        y, y_offsets = x, x_offsets  # by which the search knows that one tree will do
    k, limit = min(most + (not loops), int(x_offsets.diff().max())), _squared_limit(radius, x.dtype)
    if k * len(y) == 0 or limit < 0:
        return x_offsets.new_zeros(2, 0)
    if not has_kernels(x.device):
        edges = _plain_edges(
            searching.table_of(y, y_offsets, x, x_offsets, k, limit, by_index), most, loops
        )
        return edges.flip(0) if points_first else edges
    backend, counts = backend_for(x), x_offsets.new_zeros(len(y))
    tables = _tables(x, x_offsets, y, y_offsets, k, limit, by_index)
    for table, rows, _ in tables:
        backend.run("count_edges", table, rows, most, loops, own := counts.new_empty(len(table)))
        counts[slice(None) if rows is None else rows] = own
    ends = counts.cumsum(0)
    edges = backend.empty(counts, (2, int(ends[-1])))
    targets = edges[int(points_first)], edges[int(not points_first)]
    for table, rows, is_full in tables if edges.numel() else ():
        starts = (ends - counts)[slice(None) if rows is None else rows]
        starts = starts if is_full is None else starts.masked_fill(is_full, -1)
        backend.run("write_edges", table, rows, starts, most, loops, *targets)
    return edges


def _nearest(x: Tensor, y: Tensor, batch_x: Tensor | None, batch_y: Tensor | None) -> Tensor:
    x_offsets, y_offsets = _offsets_of({"batch_x": (batch_x, x), "batch_y": (batch_y, y)}, None)
    if ((x_offsets.diff() > 0) & (y_offsets.diff() == 0)).any():
        raise ValueError("batch_y: expected a point in every cloud that 'batch_x' has.")
    return searching.table_of(x, x_offsets, y, y_offsets, 1, math.inf)[:, 0].long()


def _farthest(
    points: Tensor,
    batch: Tensor | None,
    ptr: Tensor | None,
    batch_size: int | None,
    ratio: Tensor,
    start_seed: Tensor | None,
) -> Tensor:
    if ptr is None:
        (offsets,) = _offsets_of({"batch": (batch, points)}, batch_size)
    else:
        offsets = checks.offset_values("ptr", ptr, points)
    sizes, starts = offsets.diff(), offsets[:-1]
    if ratio.numel() not in (1, len(sizes)) or not ((ratio > 0) & (ratio <= 1)).all():
        raise ValueError(
            f"ratio: expected a share above 0 and at most 1, or one for each of the {len(sizes)} "
            f"clouds, got {ratio.tolist()}."
        )
    wanted = (sizes.float() * ratio).ceil().long().minimum(sizes)  # in float32, as torch_cluster
    if start_seed is not None:
        generator = torch.Generator(points.device).manual_seed(int(start_seed))
        draws = torch.randint(2**62, sizes.shape, generator=generator, device=points.device)
        starts = starts + draws % sizes.clamp(min=1)
    firsts = F.pad(wanted.cumsum(0), (1, 0))
    if has_kernels(points.device):
        rows = searching.farthest_rows(points, offsets, wanted, starts, firsts, int(firsts[-1]))
        return rows[rows >= 0]
    parts = [wanted[:0]]
    for b, (begin, end) in enumerate(pairwise(offsets.tolist())):
        task = wanted[b : b + 1], starts[b : b + 1] - begin, int(wanted[b])
        rows = reference.farthest_points(points[None, begin:end], *task)[0]
        parts.append(rows[rows >= 0] + begin)
    return torch.cat(parts)


def _unknown_size(like: Tensor, *leading: int) -> Tensor:
    size = torch.library.get_ctx().new_dynamic_size()
    return like.new_empty(*leading, size, dtype=torch.int64)


edges = define(
    "cluster_edges(Tensor x, Tensor y, Tensor? batch_x, Tensor? batch_y, SymInt? batch_size, "
    "SymInt most, float? radius, bool loops, bool points_first, bool by_index) -> Tensor",
    _edges,
    lambda x, *_: _unknown_size(x, 2),
)
nearest = define(
    "cluster_nearest(Tensor x, Tensor y, Tensor? batch_x, Tensor? batch_y) -> Tensor",
    _nearest,
    lambda x, *_: x.new_empty(x.shape[0], dtype=torch.int64),
)
farthest = define(
    "cluster_farthest(Tensor points, Tensor? batch, Tensor? ptr, SymInt? batch_size, Tensor ratio, "
    "Tensor? start_seed) -> Tensor",
    _farthest,
    lambda points, *_: _unknown_size(points),
)
