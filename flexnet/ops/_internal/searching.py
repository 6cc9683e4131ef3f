"""Drives the neighbour-search kernels. All but `look_up` runs inside a registered op."""

import ctypes
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from ..reference.points import search_rows
from .backends import backend_for, has_kernels

_BALL = 0  # in place of a norm: see ops/knn/knn.h
_CPU = torch.device("cpu")
_SPARSE_POINTS_PER_QUERY = 128
Found = tuple[Tensor, Tensor, Tensor]  # distances, indices, counts


class Tree(NamedTuple):
    """See ops/knn/knn.h."""

    coords: Tensor
    order: Tensor
    boxes: Tensor
    firsts: Tensor


def on_gpu_kernels(points: Tensor) -> bool:
    return not points.is_cpu or backend_for(points).gpu


def prefers_tree(points_per_cloud: float, dims: int, gpu: bool) -> bool:
    """Boxes stop pruning as the dimension grows, and a GPU's curve orders three axes."""
    if gpu:
        return dims <= 3 and points_per_cloud >= 4096
    return dims <= 12 and points_per_cloud >= 12 * 2**dims


def tree_nodes(points: Tensor, clouds: int) -> int:
    return 2 * (points.shape[0] // (32 if on_gpu_kernels(points) else 16) + clouds)


def cloud_of_rows(offsets: Tensor, rows: int) -> Tensor:
    return torch.bucketize(torch.arange(rows, device=offsets.device), offsets[1:], right=True)


def _curve_order(points: Tensor, offsets: Tensor) -> Tensor:
    """Rows by cloud, then along a Hilbert curve; equal points stay in index order."""
    backend = backend_for(points)
    codes = backend.empty(points, (len(points),), torch.int64)
    backend.run("hilbert_codes", points, offsets, backend.empty(points, (2, 3)), codes)
    return codes.argsort(stable=True).int()


def build_tree(points: Tensor, offsets: Tensor) -> Tree:
    backend = backend_for(points)
    rows, dims = points.shape
    nodes = tree_nodes(points, len(offsets) - 1)
    coords = backend.empty(points, (dims, rows))
    boxes, firsts = points.new_zeros(nodes, 2 * dims), points.new_zeros(nodes, dtype=torch.int32)
    if backend.gpu and rows:
        order = _curve_order(points, offsets)
        backend.run("knn_fit_boxes", points, offsets, order, coords, boxes, firsts)
    else:
        order = backend.empty(points, (rows,), torch.int32)
        if rows:
            scratch = backend.empty(points, (rows,))
            backend.run("knn_build", points, offsets, coords, order, boxes, firsts, scratch)
    return Tree(coords, order, boxes, firsts)


def same_bits(a: Tensor, b: Tensor) -> bool:
    bits = torch.int32 if a.dtype == torch.float32 else torch.int64
    return a.shape == b.shape and torch.equal(a.view(bits), b.view(bits))


def are_far_apart(queries: int, points: int, k: int, norm: int) -> bool:
    """Whether a CPU does better to search for each query alone than for groups of them."""
    return norm == 2 and 0 < k <= 64 and 0 < queries * _SPARSE_POINTS_PER_QUERY <= points


def look_up(queries: Tensor, tree: Sequence[Tensor], k: int) -> Found:
    """For contiguous queries that `are_far_apart`, in the tree of one cloud on a CPU."""
    rows = queries.shape[0]
    distances = torch.empty(rows, k, dtype=queries.dtype, device=_CPU)
    indices = torch.empty(rows, k, dtype=torch.int32, device=_CPU)
    counts = torch.empty(rows, dtype=torch.int32, device=_CPU)
    arrays = map(to_dlpack, (*tree, queries, distances, indices, counts))
    backend_for(queries).module.knn_look_up(torch.get_num_threads(), 0, *arrays)
    return distances, indices, counts


def _query_order(
    queries: Tensor, query_offsets: Tensor, points: Tensor, offsets: Tensor, tree: Tree
) -> Tensor:
    if queries is points and query_offsets is offsets:
        return tree.order
    if backend_for(queries).gpu:
        return _curve_order(queries, query_offsets)
    if same_bits(queries, points) and torch.equal(query_offsets, offsets):
        return tree.order
    return build_tree(queries, query_offsets).order


def distance_limit(radius: float, norm: int, dtype: torch.dtype) -> float:
    """Rounded as the kernels round a distance, so that a point at the radius compares equal."""
    if radius == math.inf:
        return radius
    rounded = (lambda value: ctypes.c_float(value).value) if dtype == torch.float32 else float
    return rounded(rounded(radius) * rounded(radius) if norm == 2 else radius)


def _results(queries: Tensor, k: int, index_dtype: torch.dtype) -> Found:
    backend, size = backend_for(queries), queries.shape[:-1]
    return (
        backend.empty(queries, (*size, k)),
        backend.empty(queries, (*size, k), index_dtype),
        backend.empty(queries, size, torch.int32) if k else queries.new_zeros(size).int(),
    )


def nearest(
    queries: Tensor,
    query_offsets: Tensor,
    points: Tensor,
    offsets: Tensor,
    tree: Tree | None,
    k: int,
    norm: int,
    limit: float,
    index_dtype: torch.dtype,
) -> Found:
    """int32 indices select the packed form of the results, int64 PyTorch3D's."""
    backend = backend_for(queries)
    inputs: list[Tensor | None]
    if tree is None or k * len(queries) == 0:
        usable = points.nan_to_num(math.nan, math.nan, math.nan)
        kernel, inputs = "knn_brute_search", [usable, offsets, queries]
    else:
        is_sparse = not backend.gpu and are_far_apart(len(queries), len(points), k, norm)
        order = None if is_sparse else _query_order(queries, query_offsets, points, offsets, tree)
        kernel, inputs = "knn_tree_search", [*tree, offsets, queries, order]
    found = _results(queries, k, index_dtype)
    if k * len(queries):
        backend.run(kernel, *inputs, query_offsets, norm, limit, *found)
    return found


def nearest_by_warps(
    p1: Tensor, p2: Tensor, lengths1: Tensor | None, lengths2: Tensor | None, k: int, norm: int
) -> Found:
    """On a GPU, for padded batches with few queries. The results have PyTorch3D's form."""
    found = _results(p1, k, torch.int64)
    backend_for(p1).run("knn_by_warps", p1, p2, lengths1, lengths2, norm, *found)
    return found


def within_ball(
    queries: Tensor, query_offsets: Tensor, points: Tensor, offsets: Tensor, k: int, limit: float
) -> Found:
    found = _results(queries, k, torch.int64)
    if k * len(queries):
        backend_for(queries).run(
            "ball_search", points, offsets, queries, query_offsets, limit, *found
        )
    return found


def table_of(
    queries: Tensor,
    query_offsets: Tensor,
    points: Tensor,
    offsets: Tensor,
    k: int,
    limit: float,
    by_index: bool = False,
) -> Tensor:
    """int32 (M, k), for one search on any device. `limit` is a squared distance, and inclusive.

    It has the nearest points within that, or the first ones `by_index`.
    """
    if not has_kernels(points.device):
        sides = queries, query_offsets, points, offsets
        return search_rows(*sides, k, 2, points.new_tensor(limit), by_index, strict=False).int()
    size = len(points) // max(len(offsets) - 1, 1)
    largest = size if on_gpu_kernels(points) or not size else int(offsets.diff().max())
    has_tree = len(queries) >= 32 and prefers_tree(largest, points.shape[1], on_gpu_kernels(points))
    tree = build_tree(points, offsets) if has_tree else None
    norm = _BALL if by_index else 2
    return nearest(queries, query_offsets, points, offsets, tree, k, norm, limit, torch.int32)[1]


def farthest_rows(
    points: Tensor, offsets: Tensor, wanted: Tensor, starts: Tensor, firsts: Tensor, count: int
) -> Tensor:
    """(count) rows, with -1 where there is none. See ops/sampling/sampling.h."""
    backend, chosen = backend_for(points), wanted.new_full((count,), -1)
    if count and len(points):
        tree = build_tree(points, offsets)
        scratch = [backend.empty(points, (len(each),)) for each in (points, tree.firsts)]
        places, task = backend.empty(tree.firsts, tree.firsts.shape), (wanted, starts, firsts)
        backend.run("tree_farthest_points", *tree[:3], offsets, *task, *scratch, places, chosen)
    return chosen


def _check_indices(indices: Tensor, counts: Tensor, offsets: Tensor) -> None:
    """The caller has had them since the search, and the kernel would write wherever they point.

    int32 indices count from the first point of all, and int64 ones from that of their cloud.
    """
    low, high = (int(value) for value in indices.aminmax())
    count = int(offsets[-1] if indices.dtype == torch.int32 else offsets.diff().min())
    fewest, most = (int(value) for value in counts.aminmax())
    if low < 0 and fewest >= 0:  # as padding has, which the kernel does not read
        is_padding = torch.arange(indices.shape[1], device=counts.device) >= counts[:, None]
        low = int(indices.masked_fill(is_padding, 0).min())
    if low < 0 or fewest < 0 or most > indices.shape[1] or (most and high >= count):
        raise IndexError(
            "The neighbours' indices or counts were changed between search and backward."
        )


def may_scatter(points: Tensor) -> bool:
    return backend_for(points).gpu and not torch.are_deterministic_algorithms_enabled()


def scattered_gradients(
    grad: Tensor,
    p1: Tensor,
    p2: Tensor,
    indices: Tensor,
    counts: Tensor,
    norm: int,
    wanted: list[bool],
) -> tuple[Tensor, Tensor]:
    """`distance_gradients` of padded batches, with a GPU's atomics."""
    backend = backend_for(p1)
    first = backend.empty(p1, p1.shape if wanted[0] else (0,))
    second = p2.new_zeros(p2.shape if wanted[1] else (0,))
    targets = first if wanted[0] else None, second if wanted[1] else None
    backend.run("knn_backward_scatter", p1, p2, indices, counts, grad, norm, *targets)
    return first, second


def distance_gradients(
    grad: Tensor,
    queries: Tensor,
    query_offsets: Tensor,
    points: Tensor,
    offsets: Tensor,
    indices: Tensor,
    counts: Tensor,
    norm: int,
    wanted: list[bool],
) -> tuple[Tensor, Tensor]:
    """The gradients of the queries and the points. One that is not `wanted` is empty."""
    backend = backend_for(queries)
    grad_queries = queries.new_zeros(queries.shape if wanted[0] else (0,))
    grad_points = points.new_zeros(points.shape if wanted[1] else (0,))
    if indices.numel() == 0:
        return grad_queries, grad_points
    if not backend.gpu:
        _check_indices(indices, counts, offsets)
        targets = grad_points if wanted[1] else None, grad_queries if wanted[0] else None
        inputs = points, offsets, queries, query_offsets, indices, counts, grad
        backend.run("knn_backward", *inputs, norm, *targets)
        return grad_queries, grad_points
    k = indices.shape[1]
    if indices.dtype == torch.int64:
        indices = indices + offsets[cloud_of_rows(query_offsets, len(queries)), None]
    table = indices.int().masked_fill(torch.arange(k, device=grad.device) >= counts[:, None], -1)
    if wanted[0]:
        backend.run("knn_backward_gather", queries, points, table, None, grad, norm, grad_queries)
    if wanted[1]:
        edges, starts = _edges_by_source(table, len(points))
        inputs = points, queries, (edges // k).int(), starts, grad.flatten()[edges]  # type: ignore[assignment]
        backend.run("knn_backward_gather", *inputs, norm, grad_points)
    return grad_queries, grad_points


def _edges_by_source(table: Tensor, sources: int) -> tuple[Tensor, Tensor]:
    """Positions in the flattened table, sorted by the row they name, and where each row starts."""
    keys = table.flatten()
    keys, edges = keys.masked_fill(keys < 0, sources).sort(stable=True)
    rows = torch.arange(sources + 1, dtype=keys.dtype, device=keys.device)
    return edges, torch.searchsorted(keys, rows)
