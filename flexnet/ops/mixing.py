"""The neighbour step of a `FlexConvNet` block as one op. It is not public."""

from typing import Any

import torch
from torch import Tensor

from ._internal import checks
from ._internal.backends import backend_for, has_kernels
from ._internal.library import define, needs_grad
from .flex import flex_conv
from .neighborhood import Neighborhood, back_graph, graph_arguments
from .pooling import max_pool


def _mix(
    rows: Tensor, theta: Tensor, bias: Tensor, positions: Tensor, table: Tensor, *_back: Any
) -> tuple[Tensor, Tensor]:
    backend = backend_for(rows)
    out, argmax = backend.empty(rows, rows.shape), backend.empty(rows, rows.shape, torch.int32)
    backend.run("flex_mix", rows, positions, table, theta, bias, out, argmax)
    return out, argmax


def _gradients(
    grad: Tensor,
    argmax: Tensor,
    rows: Tensor,
    theta: Tensor,
    bias: Tensor,
    positions: Tensor,
    *reverse: Tensor,
) -> tuple[Tensor, Tensor]:
    """Those of the rows, and of theta above the bias."""
    backend = backend_for(rows)
    parts = max(1, min(2048, -(-len(rows) // (64 if backend.gpu else 256))))
    out, partials = backend.empty(rows, rows.shape), rows.new_zeros(parts, 4, rows.shape[1])
    if backend.gpu:
        mirrored, weights = -positions, torch.cat([theta, bias[None]])
        inputs = grad, mirrored, mirrored, *reverse, weights
        backend.run("flex_depthwise", *inputs, out, rows, partials)
        backend.run("flex_mix_maximum_backward", grad, argmax, *reverse, out)
    else:
        inputs = grad, rows, positions, argmax, *reverse, theta, bias
        backend.run("flex_mix_backward", *inputs, out, partials)
    return out, partials.sum(0)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(output[1], *inputs)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, _: Any) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 7
    *inputs, table, back, back_starts = ctx.saved_tensors
    reverse = back_graph(table, (back, back_starts), table.shape[0])
    grad_rows, weights = _gradients_op(grad, *inputs, *reverse)
    return grad_rows, weights[:3], weights[3], *(None,) * 4


_mix_op = define(
    "flex_mix(Tensor rows, Tensor theta, Tensor bias, Tensor positions, Tensor table, "
    "Tensor? back_indices, Tensor? back_starts) -> (Tensor, Tensor)",
    _mix,
    lambda rows, *_: (rows.new_empty(rows.shape), rows.new_empty(rows.shape, dtype=torch.int32)),
    backward=_backward,
    save=_save,
)
_gradients_op = define(
    "flex_mix_backward(Tensor grad, Tensor argmax, Tensor rows, Tensor theta, Tensor bias, "
    "Tensor positions, Tensor indices, Tensor starts) -> (Tensor, Tensor)",
    _gradients,
    lambda grad, *_: (grad.new_empty(grad.shape), grad.new_empty(4, grad.shape[1])),
    is_gradient=True,
)


def flex_mix(
    rows: Tensor, positions: Tensor, neighbors: Neighborhood, theta: Tensor, bias: Tensor
) -> Tensor:
    """A depthwise `flex_conv` of `rows` (N, C), plus their `max_pool`, less the rows themselves."""
    rows, positions, theta, bias = checks.floats(
        rows=rows, positions=positions, theta=theta, bias=bias
    )
    if needs_grad(positions) or not has_kernels(rows.device):
        return flex_conv(rows, positions, neighbors, theta, bias) + max_pool(rows, neighbors) - rows
    checks.shape("positions", positions, rows.shape[0], 3)
    checks.shape("neighbors", neighbors.table, rows.shape[0], "K")
    checks.shape("theta", theta, 3, rows.shape[1])
    checks.shape("bias", bias, rows.shape[1])
    table, _, *back = graph_arguments(neighbors, rows)
    return _mix_op(rows, theta, bias, positions, table, *back)[0]
