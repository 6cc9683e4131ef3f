"""Exact nearest neighbours on packed clouds."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from . import reference
from ._internal import checks, searching
from ._internal.backends import has_kernels
from ._internal.library import define, is_plain, needs_grad
from ._internal.searching import Found, Tree


def _build(points: Tensor, offsets: Tensor | None) -> tuple[Tensor, ...]:
    return tuple(searching.build_tree(points, checks.offset_values("offsets", offsets, points)))


def _build_fake(points: Tensor, offsets: Tensor | None) -> tuple[Tensor, ...]:
    rows, dims = points.shape
    nodes = searching.tree_nodes(points, 1 if offsets is None else offsets.shape[0] - 1)
    return (
        points.new_empty(dims, rows),
        points.new_empty(rows, dtype=torch.int32),
        points.new_empty(nodes, 2 * dims),
        points.new_empty(nodes, dtype=torch.int32),
    )


def _both_offsets(
    queries: Tensor, points: Tensor, query_offsets: Tensor | None, offsets: Tensor | None
) -> tuple[Tensor, Tensor]:
    offsets = checks.offset_values("offsets", offsets, points)
    if query_offsets is None and len(offsets) != 2:
        if not searching.same_bits(queries, points):
            raise ValueError(
                f"offsets: expected {len(offsets)} entries that divide the queries among the "
                f"index's {len(offsets) - 1} clouds, got None."
            )
        return offsets, offsets
    return checks.offset_values("offsets", query_offsets, queries), offsets


def _query(
    queries: Tensor,
    points: Tensor,
    query_offsets: Tensor | None,
    offsets: Tensor | None,
    coords: Tensor | None,
    order: Tensor,
    boxes: Tensor,
    firsts: Tensor,
    k: int,
    radius: float,
    norm: int,
) -> Found:
    query_offsets, offsets = _both_offsets(queries, points, query_offsets, offsets)
    tree = None if coords is None else Tree(coords, order, boxes, firsts)
    limit = searching.distance_limit(radius, norm, points.dtype)
    return searching.nearest(
        queries, query_offsets, points, offsets, tree, k, norm, limit, torch.int32
    )


def _query_fake(queries: Tensor, *arguments: Any) -> Found:
    *_, k, _radius, _norm = arguments
    size = (queries.shape[0], k)
    indices = queries.new_empty(size, dtype=torch.int32)
    return queries.new_empty(size), indices, indices.new_empty(size[0])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Found) -> None:
    ctx.save_for_backward(*inputs[:4], *output[1:])
    ctx.norm = inputs[-1]
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    wanted = list(ctx.needs_input_grad[:2])
    if grad is None:
        return (None,) * 11
    grads = _gradients_op(grad, *ctx.saved_tensors, ctx.norm, wanted)
    return grads[0] if wanted[0] else None, grads[1] if wanted[1] else None, *(None,) * 9


def _gradients(
    grad: Tensor,
    queries: Tensor,
    points: Tensor,
    query_offsets: Tensor | None,
    offsets: Tensor | None,
    indices: Tensor,
    counts: Tensor,
    norm: int,
    wanted: list[bool],
) -> tuple[Tensor, Tensor]:
    if searching.may_scatter(points):  # the indices count from the first point of all
        as_batch = (each[None] for each in (grad, queries, points, indices, counts))
        first, second = searching.scattered_gradients(*as_batch, norm, wanted)  # type: ignore[call-arg,arg-type]
        return first[0] if wanted[0] else first, second[0] if wanted[1] else second
    query_offsets, offsets = _both_offsets(queries, points, query_offsets, offsets)
    return searching.distance_gradients(
        grad, queries, query_offsets, points, offsets, indices, counts, norm, wanted
    )


def gradients_fake(
    _grad: Tensor, queries: Tensor, points: Tensor, *arguments: Any
) -> tuple[Tensor, Tensor]:
    *_, wanted = arguments
    return (
        queries.new_empty(queries.shape if wanted[0] else (0,)),
        points.new_empty(points.shape if wanted[1] else (0,)),
    )


_build_op = define(
    "knn_build(Tensor points, Tensor? offsets) -> (Tensor, Tensor, Tensor, Tensor)",
    _build,
    _build_fake,
)
_query_op = define(
    "knn_query(Tensor queries, Tensor points, Tensor? query_offsets, Tensor? offsets, "
    "Tensor? coords, Tensor? order, Tensor? boxes, Tensor? firsts, SymInt k, float radius, "
    "int norm) -> (Tensor, Tensor, Tensor)",
    _query,
    _query_fake,
    backward=_backward,
    save=_save,
)
_gradients_op = define(
    "knn_query_backward(Tensor grad, Tensor queries, Tensor points, Tensor? query_offsets, "
    "Tensor? offsets, Tensor indices, Tensor counts, int norm, bool[] wanted) -> (Tensor, Tensor)",
    _gradients,
    gradients_fake,
    is_gradient=True,
)


def as_tensor(name: str, array: Any) -> Tensor:
    """A tensor from anything with DLPack or a CUDA array interface, shared where possible."""
    if isinstance(array, Tensor):
        return array
    if hasattr(array, "__array_interface__") and hasattr(array, "astype"):
        # NumPy also has read-only, reversed, unaligned and byte-swapped views, which torch has not.
        plain = array.flags.c_contiguous and array.flags.behaved and array.dtype.isnative
        return torch.from_numpy(array if plain else array.astype(array.dtype.newbyteorder("=")))
    if hasattr(array, "__dlpack__"):
        return torch.from_dlpack(array)
    if hasattr(array, "__cuda_array_interface__"):
        return torch.as_tensor(array)
    raise TypeError(f"{name}: expected a tensor or a DLPack array, got {type(array).__name__}.")


class KnnIndex:
    """A search structure over its own copy of `points`: build once, query often.

    Args:
        points: (N, D). A point with a non-finite coordinate is nobody's neighbour.
        offsets: (B + 1), rising from 0 to N, to separate B clouds.
        method: "tree", "brute", or "auto" to choose by size and dimension. Results are the same.
    """

    def __init__(self, points: Any, offsets: Any = None, *, method: str = "auto") -> None:
        (points,) = checks.floats(points=as_tensor("points", points))
        checks.coordinates("points", points, "N", "D")
        checks.one_of("method", method, "auto", "tree", "brute")
        offsets = checks.sizes("offsets", offsets, points, "B + 1")
        self._points = points.clone(memory_format=torch.contiguous_format)
        self._offsets = None if offsets is None else offsets.clone()
        self._clouds = 1 if offsets is None else offsets.shape[0] - 1
        self._tree: tuple[Tensor | None, ...] = (None,) * 4
        if method == "auto":
            size = points.shape[0] // max(self._clouds, 1)
            gpu = points.device.type != "cpu"
            method = "tree" if searching.prefers_tree(size, points.shape[1], gpu) else "brute"
        if method == "tree" and has_kernels(points.device):
            self._tree = _build_op(self._points.detach(), self._offsets)
        elif not (torch.compiler.is_compiling() or points.is_meta or offsets is None):
            checks.offset_values("offsets", offsets, points)

    def _is_quick(self, queries: Tensor, k: int, norm: int) -> bool:
        """Whether these are a few plain queries. The op would take longer than their search."""
        points = self._points
        return (
            is_plain((queries, points))
            and self._clouds == 1
            and self._tree[0] is not None
            and queries.is_cpu
            and not (searching.on_gpu_kernels(points) or needs_grad(queries, points))
            and unpack_dual(queries).tangent is None
            and unpack_dual(points).tangent is None
            and queries.dtype == points.dtype
            and queries.shape[1:] == points.shape[1:]
            and queries.is_contiguous()
            and not queries.is_neg()
            and type(k) is int
            and searching.are_far_apart(queries.shape[0], points.shape[0], k, norm)
        )

    def query(
        self,
        queries: Any,
        k: int,
        radius: float | None = None,
        offsets: Any = None,
        *,
        norm: int = 2,
    ) -> Found:
        """The `k` nearest points of each query, nearest first; ties go to the lower index.

        Args:
            queries: (M, D).
            radius: the largest plain distance that counts, inclusive.
            offsets: (B + 1), dividing the queries among the index's clouds. Not needed for one
                cloud, or when the queries are the index's own points.
            norm: 2 for squared Euclidean distances, 1 for Manhattan distances.

        Returns:
            distances (M, k), padded with inf and differentiable for queries and points;
            indices (M, k), int32 rows of `points`, padded with -1; and counts (M), int32.
        """
        queries = as_tensor("queries", queries)
        if radius is None and offsets is None and self._is_quick(queries, k, norm):
            return searching.look_up(queries, self._tree, k)  # type: ignore[arg-type]
        points, queries = checks.floats(points=self._points, queries=queries)
        checks.coordinates("queries", queries, "M", points.shape[1])
        checks.one_of("norm", norm, 1, 2)
        k = checks.count("k", k)
        radius = math.inf if radius is None else checks.distance("radius", radius)
        offsets = checks.sizes("offsets", offsets, queries, self._clouds + 1)
        if has_kernels(points.device):
            return _query_op(queries, points, offsets, self._offsets, *self._tree, k, radius, norm)
        both = _both_offsets(queries, points, offsets, self._offsets)
        return reference.knn(queries, points, k, radius, *both, norm=norm)
