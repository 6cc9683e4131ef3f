"""Registration with `torch.library`. `Library.define` costs less per call than `custom_op`."""

from collections.abc import Callable
from typing import Any

import torch

_library = torch.library.Library("flexnet", "DEF")


def _refuse_second_derivative(_context: Any, *_grads: Any) -> None:
    raise RuntimeError(
        "This flexnet op has no second derivative. Its twin in flexnet.ops.reference has one."
    )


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
    backward = _refuse_second_derivative if is_gradient else backward
    if backward:
        torch.library.register_autograd(
            f"flexnet::{name}", backward, setup_context=save, lib=_library
        )
    return getattr(torch.ops.flexnet, name).default
