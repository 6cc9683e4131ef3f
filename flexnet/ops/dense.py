"""Linear maps and batch norm for tall, narrow matrices on a CPU. They are not public.

torch's own are tuned for wide rows, and need a further pass for a ReLU or a residual.
"""

from typing import Any

import torch
from torch import Tensor

from ._internal.backends import backend_for
from ._internal.library import define


def serves(rows: Tensor, weight: Tensor) -> bool:
    """Whether these kernels apply. Elsewhere torch does as well, or reports what is wrong."""
    return (
        rows.is_cpu
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cpu")
        and not backend_for(rows).gpu
        and weight.is_cpu
        and rows.dim() == 2
        and rows.numel() > 0
        and rows.shape[1] == weight.shape[-1]
        and rows.dtype == weight.dtype
        and rows.dtype in (torch.float32, torch.float64)
    )


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None, rectify: bool) -> Tensor:
    backend = backend_for(rows)
    out = backend.empty(rows, (len(rows), len(weight)))
    backend.run("linear", rows, weight.T, bias, rectify, out)
    return out


def _linear_gradients(
    grad: Tensor, rows: Tensor, weight: Tensor, rectified: Tensor | None, wanted: list[bool]
) -> tuple[Tensor, Tensor, Tensor]:
    """`wanted` says whether the rows and the bias need theirs. One that does not is empty."""
    backend, parts = backend_for(rows), min(64, -(-len(rows) // max(192, 8 * len(weight))))
    out = backend.empty(rows, rows.shape if wanted[0] else (0,))
    weights, biases = (rows.new_zeros(parts, *size) for size in (weight.shape, [len(weight)]))
    targets = out if wanted[0] else None, weights, biases if wanted[1] else None
    backend.run("linear_backward", grad, rows, weight, rectified, *targets)
    return out, weights.sum(0), biases.sum(0) if wanted[1] else rows.new_empty(0)


def _linear_save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2], output if inputs[3] else None)


def _linear_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad
    rows, weight, bias = _linear_gradients_op(grad, *ctx.saved_tensors, [wanted[0], wanted[2]])
    return rows if wanted[0] else None, weight, bias if wanted[2] else None, None


linear = define(
    "linear(Tensor rows, Tensor weight, Tensor? bias, bool rectify) -> Tensor",
    _linear,
    lambda rows, weight, *_: rows.new_empty(rows.shape[0], weight.shape[0]),
    backward=_linear_backward,
    save=_linear_save,
)
_linear_gradients_op = define(
    "linear_backward(Tensor grad, Tensor rows, Tensor weight, Tensor? rectified, bool[] wanted) "
    "-> (Tensor, Tensor, Tensor)",
    _linear_gradients,
    lambda _grad, rows, weight, _rectified, wanted: (
        rows.new_empty(rows.shape if wanted[0] else (0,)),
        rows.new_empty(weight.shape),
        rows.new_empty(weight.shape[0] if wanted[1] else 0),
    ),
    is_gradient=True,
)


def _norm_results(rows: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return rows.new_empty(rows.shape), rows.new_empty(2, rows.shape[1])


def _norm(
    rows: Tensor, base: Tensor | None, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    results = _norm_results(rows)
    backend_for(rows).run("batch_norm", rows, base, weight, bias, eps, *results)
    return results


def _norm_gradients(
    grad: Tensor, rows: Tensor, weight: Tensor, moments: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    results = _norm_results(rows)
    backend_for(rows).run("batch_norm_backward", grad, rows, weight, moments, eps, *results)
    return results


def _norm_save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], inputs[2], output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.eps = inputs[4]


def _norm_backward(ctx: Any, grad: Tensor, _: Any) -> tuple[Tensor | None, ...]:
    rows, (weight, bias) = _norm_gradients_op(grad, *ctx.saved_tensors, ctx.eps)
    return rows, grad if ctx.needs_input_grad[1] else None, weight, bias, None


# Returns `base` plus the normed rows, and their mean above their biased variance.
batch_norm = define(
    "batch_norm(Tensor rows, Tensor? base, Tensor weight, Tensor bias, float eps) "
    "-> (Tensor, Tensor)",
    _norm,
    _norm_results,
    backward=_norm_backward,
    save=_norm_save,
)
_norm_gradients_op = define(
    "batch_norm_backward(Tensor grad, Tensor rows, Tensor weight, Tensor moments, float eps) "
    "-> (Tensor, Tensor)",
    _norm_gradients,
    _norm_results,
    is_gradient=True,
)
