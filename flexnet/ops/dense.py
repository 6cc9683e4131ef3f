"""Linear maps and batch norm for tall, narrow matrices on a CPU. They are not public.

torch's own are tuned for wide rows, and need a further pass for a ReLU or a residual.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.autograd.function import once_differentiable

from ._internal.backends import backend_for
from ._internal.library import is_plain


def serves(rows: Tensor, weight: Tensor) -> bool:
    """Whether these kernels apply. Elsewhere torch does as well, or reports what is wrong."""
    return (
        rows.is_cpu
        and is_plain((rows, weight))
        and not torch.is_autocast_enabled("cpu")
        and not backend_for(rows).gpu
        and weight.is_cpu
        and rows.dim() == 2
        and rows.numel() > 0
        and rows.shape[1] == weight.shape[-1]
        and rows.dtype == weight.dtype
        and rows.dtype in (torch.float32, torch.float64)
        and unpack_dual(rows).tangent is None
    )


def _empty_like(tensor: Tensor | None, is_wanted: bool = True) -> Tensor | None:
    if tensor is None or not is_wanted:
        return None
    return backend_for(tensor).empty(tensor, tensor.shape)


def _outputs_of(rows: Tensor, weight: Tensor | None) -> Tensor | None:
    if weight is None:
        return None
    return backend_for(rows).empty(rows, (rows.shape[0], weight.shape[0]))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, rectify: bool) -> Any:
        out = _outputs_of(rows, weight)
        backend_for(rows).run("linear", rows, weight, bias, rectify, out)
        ctx.save_for_backward(rows, weight, bias, out if rectify else None)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        gradients = list(map(_empty_like, saved[:3], ctx.needs_input_grad))
        backend_for(grad).run("linear_backward", grad, *saved, *gradients)
        return *gradients, None


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None, rectify: bool) -> Tensor:
    """(N, O), from `rows` (N, I) and `weight` (O, I); then a ReLU, if it is to `rectify`."""
    return _Linear.apply(rows, weight, bias, rectify)


class _BatchNorm(torch.autograd.Function):
    """Its arguments are those of the kernel: see ops/layers/layers.h."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        inputs, first, first_bias, second, scale, _, base, norm = arguments
        hidden, unnormed = _outputs_of(inputs, first), _outputs_of(inputs, second)
        moments, out = scale.new_empty(2, scale.shape[0]), _outputs_of(inputs, scale)
        running = norm.eps, norm.momentum, norm.running_mean, norm.running_var
        results = hidden, unnormed, moments, out
        backend_for(inputs).run("batch_norm", *arguments[:-1], *running, *results)
        ctx.save_for_backward(inputs, first, first_bias, second, scale, hidden, unnormed, moments)
        ctx.eps, ctx.is_residual = norm.eps, base is inputs and second is not None
        assert out is not None
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad
        gradients = [*map(_empty_like, saved[:4], wanted), *map(_empty_like, [saved[4]] * 2)]
        options = ctx.eps, ctx.is_residual
        backend_for(grad).run("batch_norm_backward", grad, *saved, *options, *gradients)
        return *gradients, grad if wanted[6] and not ctx.is_residual else None, None


def batch_norm(
    norm: torch.nn.BatchNorm1d,
    rows: Tensor,
    base: Tensor | None = None,
    second: Tensor | None = None,
    first: Tensor | None = None,
    first_bias: Tensor | None = None,
) -> Tensor:
    """`base + norm(second(relu(first(rows))))`, as it trains, for two or more `rows` (N, I).

    `first` and `second` are weights (O, I). Without `first` there is no ReLU either.
    """
    assert norm.num_batches_tracked is not None
    norm.num_batches_tracked.add_(1)
    return _BatchNorm.apply(rows, first, first_bias, second, norm.weight, norm.bias, base, norm)
