"""Reductions over neighbourhoods."""

from typing import Any

import torch
from torch import Tensor

from . import reference
from ._internal import checks
from ._internal.backends import backend_for, has_kernels
from ._internal.library import define, needs_grad
from .neighborhood import (
    GRAPH_SCHEMA,
    Neighborhood,
    Neighbors,
    as_neighborhood,
    back_graph,
    checked,
    graph_arguments,
)

GEOMETRY_CHANNELS = 16


def _size(features: Tensor, indices: Tensor, starts: Tensor | None) -> tuple[int, int]:
    return indices.shape[0] if starts is None else starts.shape[0] - 1, features.shape[1]


def _max(
    features: Tensor,
    indices: Tensor,
    starts: Tensor | None,
    _back: Any,
    _back_starts: Any,
    with_argmax: bool,
) -> tuple[Tensor, Tensor]:
    backend, size = backend_for(features), _size(features, indices, starts)
    out = backend.empty(features, size)
    argmax = backend.empty(features, size if with_argmax else (0,), torch.int32)
    indices = checked(indices, starts, len(features))
    backend.run("max_pool", features, indices, starts, out, argmax if with_argmax else None)
    return out, argmax


def _max_fake(
    features: Tensor,
    indices: Tensor,
    starts: Tensor | None,
    _back: Any,
    _back_starts: Any,
    with_argmax: bool,
) -> tuple[Tensor, Tensor]:
    size = _size(features, indices, starts)
    return features.new_empty(size), features.new_empty(
        size if with_argmax else 0, dtype=torch.int32
    )


def _max_save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(output[1], inputs[1], *inputs[3:5])
    ctx.sources = inputs[0].shape[0]
    ctx.set_materialize_grads(False)


def _max_backward(ctx: Any, grad: Tensor | None, _: Any) -> tuple[Tensor | None, ...]:
    argmax, indices, *back = ctx.saved_tensors
    if grad is not None:
        grad = _max_gradient_op(grad, argmax, *back_graph(indices, tuple(back), ctx.sources))
    return grad, *(None,) * 5


def _max_gradient(grad: Tensor, argmax: Tensor, indices: Tensor, starts: Tensor | None) -> Tensor:
    backend = backend_for(grad)
    out = backend.empty(grad, _size(grad, indices, starts))
    backend.run("max_pool_backward", grad, argmax, indices, starts, out)
    return out


def _sum(
    features: Tensor,
    indices: Tensor,
    starts: Tensor | None,
    _back: Any,
    _back_starts: Any,
    mean: bool,
) -> Tensor:
    backend = backend_for(features)
    out = backend.empty(features, _size(features, indices, starts))
    indices = checked(indices, starts, len(features))
    backend.run("sum_pool", features, indices, starts, mean, out)
    return out


def _sum_save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[1:5])
    ctx.sources, ctx.mean = inputs[0].shape[0], inputs[5]


def _sum_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    indices, starts, *back = ctx.saved_tensors
    if ctx.mean:
        counts = sum_op(grad.new_ones(ctx.sources, 1), indices, starts, None, None, False)
        grad = grad / counts.clamp(min=1)
    reverse = back_graph(indices, tuple(back), ctx.sources)
    return sum_op(grad, *reverse, indices, starts, False), *(None,) * 5


def _geometry(positions: Tensor, table: Tensor) -> Tensor:
    backend = backend_for(positions)
    out = backend.empty(positions, (len(positions), GEOMETRY_CHANNELS))
    backend.run("local_geometry", positions, checked(table, None, len(positions)), out)
    return out


_max_op = define(
    f"max_pool(Tensor features, {GRAPH_SCHEMA}, bool with_argmax) -> (Tensor, Tensor)",
    _max,
    _max_fake,
    backward=_max_backward,
    save=_max_save,
)
_max_gradient_op = define(
    "max_pool_backward(Tensor grad, Tensor argmax, Tensor indices, Tensor? starts) -> Tensor",
    _max_gradient,
    lambda grad, argmax, indices, starts: grad.new_empty(_size(grad, indices, starts)),
    is_gradient=True,
)
sum_op = define(
    f"sum_pool(Tensor features, {GRAPH_SCHEMA}, bool mean) -> Tensor",
    _sum,
    lambda features, indices, starts, *_: features.new_empty(_size(features, indices, starts)),
    backward=_sum_backward,
    save=_sum_save,
)
_geometry_op = define(
    "local_geometry(Tensor positions, Tensor table) -> Tensor",
    _geometry,
    lambda positions, table: positions.new_empty(positions.shape[0], GEOMETRY_CHANNELS),
)


def _arguments(features: Tensor, neighbors: Neighbors) -> tuple[Tensor, Neighborhood]:
    (features,) = checks.floats(features=features)
    checks.shape("features", features, "N", "C")
    return features, as_neighborhood(neighbors, features, features.shape[0])


def _maxima(features: Tensor, neighbors: Neighbors, with_argmax: bool) -> tuple[Tensor, Tensor]:
    features, graph = _arguments(features, neighbors)
    if not has_kernels(features.device):
        return reference.max_pool(features, graph.table, _transposed_rows(graph))
    with_argmax = with_argmax or needs_grad(features)
    return _max_op(features, *graph_arguments(graph, features), with_argmax)


def _transposed_rows(graph: Neighborhood) -> int | None:
    return graph.targets if graph.is_transposed else None


def max_pool(features: Tensor, neighbors: Neighbors) -> Tensor:
    """The maximum of `features` (N, C) over `neighbors` (M, K), as (M, C); 0 without any."""
    return _maxima(features, neighbors, False)[0]


def max_pool_with_indices(features: Tensor, neighbors: Neighbors) -> tuple[Tensor, Tensor]:
    """`max_pool`, and the int32 source row of each maximum: the first, or -1 without any."""
    return _maxima(features, neighbors, True)


def sum_pool(features: Tensor, neighbors: Neighbors, mean: bool = False) -> Tensor:
    """The sum, or the mean, of `features` (N, C) over `neighbors` (M, K), as (M, C)."""
    features, graph = _arguments(features, neighbors)
    if not has_kernels(features.device):
        return reference.sum_pool(features, graph.table, mean, _transposed_rows(graph))
    return sum_op(features, *graph_arguments(graph, features), mean)


def local_geometry(positions: Tensor, table: Tensor) -> Tensor:
    """16 descriptors of the neighbourhood `table` (N, K) of each of `positions` (N, 3).

    An input feature of the segmentation network, without a gradient, and not a public op.
    """
    if not has_kernels(positions.device):
        return reference.local_geometry(positions.detach(), table)
    return _geometry_op(positions.detach(), table)
