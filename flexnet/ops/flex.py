"""Flex-convolution on packed, channels-last clouds."""

from typing import Any

import torch
from torch import Tensor

from . import reference
from ._internal import checks
from ._internal.backends import Backend, backend_for, has_kernels
from ._internal.library import define
from .neighborhood import (
    GRAPH_SCHEMA,
    Neighborhood,
    Neighbors,
    as_neighborhood,
    back_graph,
    checked,
    graph_arguments,
)
from .pooling import sum_op

# The most moments that exist at once on a GPU. A CPU keeps only a tile of them, in cache.
_GPU_CHUNK_VALUES = 16 << 20


def _dense_on_gpu(
    backend: Backend,
    inputs: tuple[Any, ...],
    weights: Tensor,
    out: Tensor | None,
    partner: Tensor | None,
) -> Tensor:
    """Fills `out`, and returns partner x moments in the shape of `weights` (P, C, O), if any."""
    matrix, rows = weights.flatten(0, 1), inputs[2].shape[0]
    step = max(1, _GPU_CHUNK_VALUES // matrix.shape[0])
    total = backend.empty(weights, (0,) if partner is None else weights.shape)
    for first in range(0, rows, step):
        part = slice(first, first + step)
        moments = backend.empty(matrix, (min(step, rows - first), matrix.shape[0]))
        backend.run("flex_moments", *inputs, first, moments)
        if out is not None:
            torch.mm(moments, matrix, out=out[part])
        if partner is not None:
            total.view_as(matrix).addmm_(moments.T, partner[part], beta=int(first > 0))
        del moments
    return total


def _convolve(
    features: Tensor,
    positions: Tensor,
    centers: Tensor,
    weights: Tensor,
    indices: Tensor,
    starts: Tensor | None,
    partner: Tensor | None,
    with_output: bool,
) -> tuple[Tensor, Tensor]:
    """The convolution, and partner x moments in the shape of `weights`. See flex_conv.h."""
    backend, rows, dense = backend_for(features), len(centers), weights.dim() == 3
    inputs = features, positions, centers, checked(indices, starts, len(features)), starts
    size = (rows, weights.shape[-1]) if with_output else (0,)
    if weights.numel() == 0 or rows == 0:
        return features.new_zeros(size), weights.new_zeros(
            (0,) if partner is None else weights.shape
        )
    result = backend.empty(features, size)
    out = result if with_output else None
    if dense and backend.gpu:
        return result, _dense_on_gpu(backend, inputs, weights, out, partner)
    partials = None
    if partner is not None:
        # Many short sums round better than one long one, but a dense part is a whole matrix.
        if dense:
            parts = min(4 * torch.get_num_threads(), -(-rows // 96))
        else:
            parts = min(2048, -(-rows // (64 if backend.gpu else 512)))
        partials = weights.new_zeros(parts, weights.numel())
    if not dense:
        backend.run("flex_depthwise", *inputs, weights, out, partner, partials)
    else:
        backend.run("flex_dense", *inputs, weights.flatten(0, 1), out, partner, partials)
    if partials is None:
        return result, weights.new_empty(0)
    summed = partials.sum(0)
    if dense:
        summed = summed.view(weights.shape[2], -1).T.contiguous()
    return result, summed.view(weights.shape)


def _convolve_fake(
    _features: Tensor, _positions: Tensor, centers: Tensor, weights: Tensor, *arguments: Any
) -> tuple[Tensor, Tensor]:
    *_, partner, with_output = arguments
    return (
        weights.new_empty((centers.shape[0], weights.shape[-1]) if with_output else (0,)),
        weights.new_empty((0,) if partner is None else weights.shape),
    )


def _swap_channels(weights: Tensor) -> Tensor:
    return weights.transpose(1, 2) if weights.dim() == 3 else weights


def _along_axes(left: Tensor, theta: Tensor, right: Tensor) -> Tensor:
    """left[n] . theta[d] . right[n], as (n, Dp)."""
    with checks.full_precision(left):
        if theta.dim() == 2:
            return (left * right) @ theta.T
        return torch.stack([(left @ axis * right).sum(1) for axis in theta], dim=1)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    features, positions, centers, weights, indices, starts, *back = ctx.saved_tensors
    wanted = ctx.needs_input_grad
    grads: list[Tensor | None] = [None] * 8
    if wanted[0] or wanted[1]:
        reverse = back_graph(indices, tuple(back), features.shape[0])
    if wanted[0]:
        # One gather along the reversed graph gives the gradients of both features and weights.
        # There offsets change sign, and input and output channels change places.
        partner = features if wanted[3] else None
        sources = -centers
        targets = sources if positions is centers else -positions
        grads[0], swapped = _gradient_op(
            grad, sources, targets, _swap_channels(weights), *reverse, partner, True
        )
        grads[3] = _swap_channels(swapped) if wanted[3] else None
    elif wanted[3]:
        grads[3] = _gradient_op(
            features, positions, centers, weights, indices, starts, grad, False
        )[1]
    if wanted[1]:
        received = sum_op(grad, *reverse, indices, starts, False)
        grads[1] = _along_axes(features, weights[:-1], received)
    if wanted[2]:
        gathered = sum_op(features, indices, starts, *back, False)
        grads[2] = -_along_axes(gathered, weights[:-1], grad)
    return tuple(grads)


_conv_op = define(
    f"flex_conv(Tensor features, Tensor positions, Tensor centers, Tensor weights, {GRAPH_SCHEMA}) "
    "-> Tensor",
    lambda *inputs: _convolve(*inputs[:6], None, True)[0],  # type: ignore[call-arg]
    lambda *inputs: _convolve_fake(*inputs[:6], None, True)[0],  # type: ignore[call-arg]
    backward=_backward,
    save=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)
_gradient_op = define(
    "flex_conv_backward(Tensor features, Tensor positions, Tensor centers, Tensor weights, "
    "Tensor indices, Tensor? starts, Tensor? partner, bool with_output) -> (Tensor, Tensor)",
    _convolve,
    _convolve_fake,
    is_gradient=True,
)


def _flex(
    features: Tensor,
    positions: Tensor,
    neighbors: Neighbors,
    theta: Tensor,
    bias: Tensor,
    centers: Tensor | None,
    transposed: bool,
) -> Tensor:
    center_name = "positions (the default centers)" if centers is None else "centers"
    features, positions, centers, theta, bias = checks.floats(
        features=features,
        positions=positions,
        centers=positions if centers is None else centers,
        theta=theta,
        bias=bias,
    )
    checks.coordinates("positions", positions, "N", "Dp")
    points, dims = positions.shape
    graph: Neighborhood = as_neighborhood(neighbors, features, points)
    checks.shape("features", features, graph.targets if transposed else points, "Cin")
    checks.shape(center_name, centers, graph.targets, dims)
    checks.shape("theta", theta, dims, features.shape[1], *(() if theta.dim() == 2 else ("Cout",)))
    checks.shape("bias", bias, *theta.shape[1:])
    if transposed:
        graph, positions, centers, theta = graph.transpose(), centers, positions, -theta
    if has_kernels(features.device):
        weights = torch.cat([theta, bias[None]])
        graphs = graph_arguments(graph, features, positions)
        return _conv_op(features, positions, centers, weights, *graphs)
    with checks.full_precision(features):
        if graph.is_transposed:
            return reference.flex_conv_transpose(
                features, centers, graph.table, -theta, bias, positions
            )
        return reference.flex_conv(features, positions, graph.table, theta, bias, centers)


def flex_conv(
    features: Tensor,
    positions: Tensor,
    neighbors: Neighbors,
    theta: Tensor,
    bias: Tensor,
    centers: Tensor | None = None,
) -> Tensor:
    """out[m] = sum over neighbours j of features[j] (bias + theta . (positions[j] - centers[m])).

    Args:
        features: (N, Cin).
        positions: (N, Dp).
        neighbors: (M, K) with -1 for a missing one, or a `Neighborhood` that layers share.
        theta: (Dp, Cin, Cout), or (Dp, Cin) for a depthwise convolution.
        bias: (Cin, Cout), or (Cin) for a depthwise convolution.
        centers: (M, Dp). Defaults to `positions`.

    Returns:
        (M, Cout), or (M, Cin) when depthwise.
    """
    return _flex(features, positions, neighbors, theta, bias, centers, transposed=False)


def flex_conv_transpose(
    features: Tensor,
    positions: Tensor,
    neighbors: Neighbors,
    theta: Tensor,
    bias: Tensor,
    centers: Tensor | None = None,
) -> Tensor:
    """Send each centre's `features` (M, Cin) to its neighbours, where they add up to (N, Cout).

    The weights and the other arguments are those of `flex_conv`.
    """
    return _flex(features, positions, neighbors, theta, bias, centers, transposed=True)
