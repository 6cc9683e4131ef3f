"""PyTorch3D's neighbour and sampling functions, on padded (N, P, D) batches with `lengths`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import reference
from .._internal import checks, searching
from .._internal.backends import backend_for, has_kernels
from .._internal.library import define, is_plain
from .._internal.searching import Found
from ..knn import gradients_fake

_FEW_QUERIES = 1 << 16


class Neighbors(NamedTuple):
    dists: Tensor
    idx: Tensor
    knn: Tensor | None


class _OutOfRange(IndexError, RuntimeError):
    """Programs that were written for PyTorch3D expect the second."""


def check_norm(norm: int) -> None:
    if norm not in (1, 2):  # in PyTorch3D's words too, which programs look for
        raise ValueError(f"norm: expected one of (1, 2), got {norm!r}. Support for 1 or 2 norm.")


def _offsets(batch: Tensor) -> Tensor:
    return torch.arange(batch.shape[0] + 1, device=batch.device) * batch.shape[1]


def hide_padding(name: str, batch: Tensor, lengths: Tensor | None) -> Tensor:
    """Padding becomes NaN, which every kernel leaves out."""
    if lengths is None or not checks.length_values(name, lengths, batch.shape[1]):
        return batch
    padding = torch.arange(batch.shape[1], device=batch.device) >= lengths[:, None]
    return batch.masked_fill(padding[..., None], math.nan)


def _suits_warps(p1: Tensor, p2: Tensor) -> bool:
    """Whether these are too few queries to fill a GPU with a thread each, or to pay for a tree."""
    clouds, queries, dims = p1.shape
    is_small = clouds * queries <= _FEW_QUERIES and (p2.shape[1] <= 8192 or queries < 64)
    return is_small and dims <= 8 and has_kernels(p1.device) and backend_for(p1).gpu


def _padded_search(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None,
    lengths2: Tensor | None,
    k: int,
    norm: int,
    ball_radius: float | None,
) -> Found:
    if ball_radius is None and _suits_warps(p1, p2):
        checks.length_values("lengths1", lengths1, p1.shape[1])
        checks.length_values("lengths2", lengths2, p2.shape[1])
        return searching.nearest_by_warps(p1, p2, lengths1, lengths2, k, norm)
    queries = hide_padding("lengths1", p1, lengths1).flatten(0, 1)
    points = hide_padding("lengths2", p2, lengths2).flatten(0, 1)
    offsets = _offsets(p2)
    clouds = queries, _offsets(p1), points, offsets
    if not has_kernels(p1.device):
        found = reference.padded_search(*clouds, k, norm, ball_radius)
    elif ball_radius is not None:
        found = searching.within_ball(
            *clouds, k, searching.distance_limit(ball_radius, 2, p1.dtype)
        )
    else:
        # A tree built for one search pays only with enough queries and points.
        worthwhile = (
            p1.shape[1] >= 64
            and p2.shape[1] >= 192
            and searching.prefers_tree(p2.shape[1], p2.shape[2], backend_for(p1).gpu)
        )
        tree = searching.build_tree(points, offsets) if worthwhile else None
        found = searching.nearest(*clouds, tree, k, norm, math.inf, torch.int64)
    size = p1.shape[:2]
    dists = found[0].view(*size, k)
    if not dists.requires_grad:  # inside the op, whose callers could not change a view in place
        dists = dists.detach()
    return dists, found[1].view(*size, k), found[2].view(size)


def _padded_search_fake(
    p1: Tensor, _p2: Tensor, _lengths1: Any, _lengths2: Any, k: int, *_: Any
) -> Found:
    size = (*p1.shape[:2], k)
    indices = p1.new_empty(size, dtype=torch.int64)
    return p1.new_empty(size), indices, indices.new_empty(size[:2], dtype=torch.int32)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Found) -> None:
    ctx.save_for_backward(*inputs[:2], *output[1:])
    ctx.norm = inputs[5]
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    wanted = list(ctx.needs_input_grad[:2])
    if grad is None:
        return (None,) * 7
    grads = _gradients_op(grad, *ctx.saved_tensors, ctx.norm, wanted)
    return grads[0] if wanted[0] else None, grads[1] if wanted[1] else None, *(None,) * 5


def _gradients(
    grad: Tensor, p1: Tensor, p2: Tensor, idx: Tensor, counts: Tensor, norm: int, wanted: list[bool]
) -> tuple[Tensor, Tensor]:
    if searching.may_scatter(p1):
        return searching.scattered_gradients(grad, p1, p2, idx, counts, norm, wanted)
    clouds = p1.flatten(0, 1), _offsets(p1), p2.flatten(0, 1), _offsets(p2)
    first, second = searching.distance_gradients(
        grad.flatten(0, 1), *clouds, idx.flatten(0, 1), counts.flatten(), norm, wanted
    )
    return first.view(p1.shape if wanted[0] else 0), second.view(p2.shape if wanted[1] else 0)


def _farthest(
    points: Tensor, lengths: Tensor | None, wanted: Tensor, starts: Tensor, k: int
) -> Tensor:
    points = hide_padding("lengths", points, lengths)
    if not has_kernels(points.device):
        return reference.farthest_points(points, wanted, starts, k)
    backend, (clouds, size, dims) = backend_for(points), points.shape
    if k >= 64 and size >= 2048 and dims <= 3:
        offsets, firsts = _offsets(points), torch.arange(clouds, device=points.device) * k
        task = wanted, starts + offsets[:-1], firsts
        rows = searching.farthest_rows(points.flatten(0, 1), offsets, *task, clouds * k).view(-1, k)
        return rows.where(rows < 0, rows - offsets[:-1, None])
    indices = wanted.new_full((len(points), k), -1)
    if indices.numel() and points.numel():
        nearest = backend.empty(points, points.shape[:2])
        backend.run("farthest_points", points, wanted, starts, nearest, indices)
    return indices


_search_op = define(
    "padded_search(Tensor p1, Tensor p2, Tensor? lengths1, Tensor? lengths2, SymInt k, int norm, "
    "float? ball_radius) -> (Tensor, Tensor, Tensor)",
    _padded_search,
    _padded_search_fake,
    backward=_backward,
    save=_save,
)
_gradients_op = define(
    "padded_search_backward(Tensor grad, Tensor p1, Tensor p2, Tensor indices, Tensor counts, "
    "int norm, bool[] wanted) -> (Tensor, Tensor)",
    _gradients,
    gradients_fake,
    is_gradient=True,
)
_farthest_op = define(
    "farthest_points(Tensor points, Tensor? lengths, Tensor wanted, Tensor starts, SymInt k) "
    "-> Tensor",
    _farthest,
    lambda points, lengths, wanted, starts, k: wanted.new_empty(points.shape[0], k),
)


def _gather(x: Tensor, idx: Tensor, real: Tensor | None) -> Tensor:
    """x (N, M, U) at idx (N, ...), as (N, ..., U), and zero where not `real`."""
    if x.shape[1] == 0:
        x = torch.nn.functional.pad(x, (0, 0, 0, 1))
    rows = idx if real is None else idx.masked_fill(~real, 0)
    rows = rows.flatten(1).long()[..., None].expand(-1, -1, x.shape[2])
    if x.is_cpu and rows.numel() and is_plain([rows]):
        low, high = (int(value) for value in rows[..., 0].aminmax())
        if low < 0 or high >= x.shape[1]:
            raise _OutOfRange(f"idx: expected 0 to {x.shape[1] - 1}, got {low} to {high}.")
    values = x.gather(1, rows).view(*idx.shape, x.shape[2])
    return values if real is None else values.masked_fill(~real[..., None], 0)


def _neighbors(
    p1: Tensor,
    p2: Tensor,
    lengths: tuple[Tensor | None, Tensor | None],
    k: int,
    norm: int,
    ball_radius: float | None,
    return_nn: bool,
) -> Neighbors:
    p1, p2 = checks.floats(p1=p1, p2=p2)
    checks.coordinates("p1", p1, "N", "P1", "D")
    for axis, name in {0: "batch", 2: "point"}.items() if p2.dim() == 3 else ():
        if p1.shape[axis] != p2.shape[axis]:
            raise ValueError(
                f"p2: expected shape ({p1.shape[0]}, P2, {p1.shape[2]}), got {tuple(p2.shape)}: "
                f"pts1 and pts2 must have the same {name} dimension."
            )
    checks.coordinates("p2", p2, p1.shape[0], "P2", p1.shape[2])
    lengths1 = checks.sizes("lengths1", lengths[0], p1, p1.shape[0])
    lengths2 = checks.sizes("lengths2", lengths[1], p1, p1.shape[0])
    k = checks.count("K", k)
    search = _search_op if has_kernels(p1.device) else _padded_search
    dists, idx, counts = search(p1, p2, lengths1, lengths2, k, norm, ball_radius)
    if not return_nn:
        return Neighbors(dists, idx, None)
    if ball_radius is None:
        return Neighbors(dists, idx, knn_gather(p2, idx, lengths2))
    return Neighbors(
        dists, idx, _gather(p2, idx, torch.arange(k, device=idx.device) < counts[..., None])
    )


def knn_points(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None = None,
    lengths2: Tensor | None = None,
    norm: int = 2,
    K: int = 1,
    version: int = -1,
    return_nn: bool = False,
    return_sorted: bool = True,
) -> Neighbors:
    """For each point of p1 (N, P1, D), its K nearest in p2 (N, P2, D).

    Returns `dists` (N, P1, K), squared for norm 2; `idx` (N, P1, K), int64; and, with `return_nn`,
    `knn` (N, P1, K, D). Slots past `lengths2` and rows past `lengths1` have index and distance 0.
    Results are always sorted, and `version` changes nothing.
    """
    check_norm(norm)
    checks.one_of("version", version, -1, 0, 1, 2, 3)
    return _neighbors(p1, p2, (lengths1, lengths2), K, norm, None, return_nn)


def knn_gather(x: Tensor, idx: Tensor, lengths: Tensor | None = None) -> Tensor:
    """x (N, M, U) at idx (N, L, K), as (N, L, K, U). Zero where k >= lengths[n], or k >= M."""
    checks.indices("idx", idx)
    checks.shape("x", x, "N", "M", "U")
    checks.shape("idx", idx, x.shape[0], "L", "K")
    checks.same_device("idx", idx, x)
    lengths = checks.sizes("lengths", lengths, x, x.shape[0])
    if lengths is None and idx.shape[2] <= x.shape[1]:
        return _gather(x, idx, None)
    if x.is_cpu and is_plain([lengths]):
        checks.length_values("lengths", lengths, x.shape[1])
    limit = x.shape[1] if lengths is None else lengths[:, None, None]
    return _gather(x, idx, (torch.arange(idx.shape[2], device=x.device) < limit).expand_as(idx))


def ball_query(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None = None,
    lengths2: Tensor | None = None,
    K: int = 500,
    radius: float = 0.2,
    return_nn: bool = True,
    skip_points_outside_cube: bool = False,
) -> Neighbors:
    """For each point of p1, the first K points of p2, in storage order, strictly within `radius`.

    Shapes are those of `knn_points`. Padding is index -1, distance 0 and a neighbour of zeros.
    `skip_points_outside_cube` changes nothing.
    """
    radius = checks.distance("radius", radius)
    return _neighbors(p1, p2, (lengths1, lengths2), K, 2, radius, return_nn)


def sample_farthest_points(
    points: Tensor,
    lengths: Tensor | None = None,
    K: int | Sequence[int] | Tensor = 50,
    random_start_point: bool = False,
) -> tuple[Tensor, Tensor]:
    """Pick K points of each cloud in (N, P, D), each the farthest from those picked before.

    K is one number, or one per cloud. Returns the points (N, max K, D), padded with zeros, and
    their indices (N, max K), padded with -1. No index is picked twice.
    """
    (cloud,) = checks.floats(points=points)
    checks.coordinates("points", cloud, "N", "P", "D")
    clouds, size = cloud.shape[:2]
    with checks.explained("points and lengths must have as many clouds."):
        lengths = checks.sizes("lengths", lengths, cloud, clouds)
    if isinstance(K, Sequence) or getattr(K, "ndim", 0) > 0:
        with checks.explained("K and points must have as many clouds."):
            wanted = checks.sizes("K", K, cloud, clouds)
        each = [checks.count("K", k) for k in (K.tolist() if isinstance(K, Tensor) else K)]  # type: ignore[union-attr]
        most = max([0, *each])
    else:
        most = checks.count("K", K)
        wanted = cloud.new_full((clouds,), most, dtype=torch.int64)
    starts = cloud.new_zeros(clouds, dtype=torch.int64)
    if random_start_point:
        starts = (
            torch.rand(clouds, device=cloud.device) * (size if lengths is None else lengths)
        ).long()
    idx = _farthest_op(cloud.detach(), lengths, wanted, starts, most)
    return _gather(points, idx, idx >= 0), idx
