"""Registration with `torch.library`. `Library.define` costs less per call than `custom_op`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

Kernel = Callable[..., Any]
_PLAIN = Tensor, torch.nn.Parameter
_library = torch.library.Library("flexnet", "DEF")


def _refuse_second_derivative(_context: Any, *_grads: Any) -> None:
    raise RuntimeError(
        "This flexnet op has no second derivative. Its twin in flexnet.ops.reference has one."
    )


def is_plain(arguments: Sequence[Any]) -> bool:
    """Whether nothing traces or transforms this call, so that the dispatcher has nothing to add."""
    if (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.jit.is_tracing()
    ):
        return False
    for each in arguments:
        if isinstance(each, Tensor) and (type(each) not in _PLAIN or each.is_meta):
            return False
    return True


def needs_grad(*tensors: Tensor) -> bool:
    """Under `vmap`, a tensor does not say whether it requires a gradient, so it may."""
    return torch.is_grad_enabled() and (
        any(each.requires_grad for each in tensors) or torch._C._are_functorch_transforms_active()
    )


def _differentiable(op: Any, kernel: Kernel, backward: Kernel, save: Kernel | None) -> Any:
    """The op, for eager calls. torch.library's own autograd does not serve `torch.func`, would
    pass over forward-mode tangents in silence, and takes longer than a small kernel."""

    class Transformable(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(*arguments: Any) -> Any:
            return op(*arguments)

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            if save:
                save(ctx, inputs, output)

    class Direct(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Any:
            output = kernel(*arguments)
            if save:
                save(ctx, arguments, output)
            return output

    Transformable.backward = Direct.backward = staticmethod(backward)  # type: ignore[method-assign]

    def call(*arguments: Any) -> Any:
        if torch.compiler.is_compiling():
            return op(*arguments)
        floats = [a for a in arguments if isinstance(a, Tensor) and a.is_floating_point()]
        if any(unpack_dual(each).tangent is not None for each in floats):
            raise NotImplementedError(
                "flexnet's native ops have no forward-mode derivative. Use reverse mode, or their "
                "twins in flexnet.ops.reference."
            )
        is_tracked = needs_grad(*floats)
        if is_plain(arguments):
            return (Direct.apply if is_tracked else kernel)(*arguments)
        # A tangent of an outer `jvp` cannot be seen here, and the op would pass over it.
        is_tracked = is_tracked or torch._C._are_functorch_transforms_active()
        return (Transformable.apply if is_tracked else op)(*arguments)

    return call


def _one_by_one(op: Any) -> Kernel:
    """Its rule under `vmap`. The kernels are parallel within a call, so a loop loses little."""

    def rule(info: Any, axes: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
        pairs = list(zip(arguments, axes, strict=True))
        results = [
            op(*(a.select(axis, index) if isinstance(axis, int) else a for a, axis in pairs))
            for index in range(info.batch_size)
        ]
        if isinstance(results[0], Tensor):
            return torch.stack(results), 0
        return tuple(map(torch.stack, zip(*results, strict=True))), (0,) * len(results[0])

    return rule


def define_alias(schema: str, function: Kernel, library: Any = _library) -> None:
    """An op that only calls `function`, which is made of other ops."""
    library.define(schema)
    library.impl(schema.partition("(")[0], function, "CompositeImplicitAutograd")


def define(
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    *,
    backward: Callable[..., Any] | None = None,
    save: Callable[..., None] | None = None,
    is_gradient: bool = False,
) -> Any:
    """Define `torch.ops.flexnet.<name>`. `is_gradient` marks another op's backward."""
    name = schema.partition("(")[0]
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"flexnet::{name}", fake, lib=_library)
    op = getattr(torch.ops.flexnet, name).default
    if "!" not in schema:  # which marks an op that writes to an argument
        torch.library.register_vmap(op, _one_by_one(op), lib=_library)
    backward = _refuse_second_derivative if is_gradient else backward
    if backward is None:
        return op
    torch.library.register_autograd(f"flexnet::{name}", backward, setup_context=save, lib=_library)
    return _differentiable(op, kernel, backward, save)
