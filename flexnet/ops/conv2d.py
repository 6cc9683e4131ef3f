"""2-D convolution in TVM's HWCN layout, by a kernel on a CPU, or else as a matrix product."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.nn import functional as F

from ._internal import checks
from ._internal.backends import backend_for
from ._internal.library import is_plain, needs_grad

Ints = int | Sequence[int]

# Patches are copied a band of output rows at a time, so that the copy is still in cache.
_BAND_VALUES = {"cpu": 1 << 20}
_GPU_BAND_VALUES = 64 << 20


def _pair(name: str, value: Ints) -> tuple[int, int]:
    values = value if isinstance(value, Sequence) else (value, value)
    if len(values) != 2:
        raise ValueError(f"{name}: expected an integer or a pair, got {value!r}.")
    return checks.count(name, values[0], least=1), checks.count(name, values[1], least=1)


def _padding(padding: Ints | str, height: int, width: int) -> list[int]:
    """(top, left, bottom, right), for a dilated kernel of this size."""
    if isinstance(padding, str):
        checks.one_of("padding", padding, "SAME", "VALID")
        same = [height // 2, width // 2, (height - 1) // 2, (width - 1) // 2]
        return same if padding == "SAME" else [0] * 4
    values = list(padding) if isinstance(padding, Sequence) else [padding] * 2
    if len(values) not in (2, 4):
        raise ValueError(f"padding: expected 1, 2 or 4 integers, SAME or VALID, got {padding!r}.")
    return [checks.count("padding", value) for value in values] * (4 // len(values))


def _suits_kernel(images: Tensor, weights: Tensor) -> bool:
    """It has no derivatives. In a larger batch, a pixel's channels lie too far apart for it."""
    return (
        is_plain((images, weights))
        and images.is_cpu
        and not (backend_for(images).gpu or needs_grad(images, weights))
        and all(unpack_dual(each).tangent is None and each.numel() for each in (images, weights))
        and images.shape[3] <= 8
    )


def conv2d_hwcn(
    input: Tensor,
    filter: Tensor,
    stride: Ints = 1,
    padding: Ints | str = "SAME",
    dilation: Ints = 1,
    relu: bool = False,
) -> Tensor:
    """Cross-correlate input (H, W, Cin, N) with filter (Kh, Kw, Cin, Cout) to (H', W', Cout, N).

    `padding` is an integer, (vertical, horizontal), (top, left, bottom, right), "VALID", or "SAME",
    which pads the dilated kernel size minus 1 in all, the larger half first, whatever the stride.
    """
    images, weights = checks.floats(input=input, filter=filter)
    checks.shape("input", images, "H", "W", "Cin", "N")
    checks.shape("filter", weights, "Kh", "Kw", images.shape[2], "Cout")
    taps = _pair("filter height and width", tuple(weights.shape[:2]))
    strides, dilations = _pair("stride", stride), _pair("dilation", dilation)
    spans = [(taps[axis] - 1) * dilations[axis] + 1 for axis in (0, 1)]
    top, left, bottom, right = _padding(padding, spans[0], spans[1])
    size = (images.shape[0] + top + bottom, images.shape[1] + left + right)
    if size[0] < spans[0] or size[1] < spans[1]:
        raise ValueError(f"input: expected at least {tuple(spans)} after padding, got {size}.")
    if _suits_kernel(images, weights):
        sides = ((size[axis] - spans[axis]) // strides[axis] + 1 for axis in (0, 1))
        backend = backend_for(images)
        steps = torch.tensor([strides, (top, left), dilations], device="cpu")
        out = backend.empty(images, (*sides, weights.shape[3], images.shape[3]))
        backend.run("conv2d", images, weights, steps, bool(relu), out)
        return out
    images = images.transpose(2, 3)
    if top or left or bottom or right:
        images = F.pad(images, (0, 0, 0, 0, left, right, top, bottom))
    if torch.compiler.is_compiling():  # Inductor's backward of unfold corrupts memory in torch 2.13
        with checks.full_precision(images):
            planes, kernels = images.permute(2, 3, 0, 1), weights.permute(3, 2, 0, 1)
            out = F.conv2d(planes, kernels, None, strides, 0, dilations)
        return (out.relu() if relu else out).permute(2, 3, 1, 0).contiguous()
    patches = images.contiguous().unfold(0, spans[0], strides[0]).unfold(1, spans[1], strides[1])
    patches = patches[..., :: dilations[0], :: dilations[1]].permute(0, 1, 2, 4, 5, 3)
    rows = patches.shape[0]
    # Bands would each get a full-size gradient, so training takes all the patches at once.
    if not (torch.is_grad_enabled() and images.requires_grad):
        budget = _BAND_VALUES.get(images.device.type, _GPU_BAND_VALUES)
        bands = max(1, -(-patches.numel() // budget))
        rows = -(-rows // bands)
    with checks.full_precision(images):
        matrix = weights.flatten(0, 2)
        parts = [band.flatten(3) @ matrix for band in patches.split(rows)]
    out = (parts[0] if len(parts) == 1 else torch.cat(parts)).transpose(2, 3).contiguous()
    return out.relu() if relu else out
