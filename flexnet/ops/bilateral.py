"""Slicing a bilateral grid."""

from typing import Any

import torch
from torch import Tensor

from . import reference
from ._internal import checks
from ._internal.backends import backend_for, has_kernels
from ._internal.library import define


def _slice(grid: Tensor, guide: Tensor, pixels: Tensor, align_corners: bool) -> Tensor:
    backend, size = backend_for(grid), (*guide.shape, grid.shape[4])
    if grid.numel() == 0 or guide.numel() == 0:
        return grid.new_zeros(size)
    out = backend.empty(grid, size)
    backend.run("slice_apply", grid, guide, pixels, align_corners, out)
    return out


def _gradients(
    grid: Tensor,
    guide: Tensor,
    pixels: Tensor,
    grad: Tensor,
    align_corners: bool,
    wanted: list[bool],
) -> tuple[Tensor, ...]:
    backend, empty = backend_for(grid), grid.numel() == 0 or guide.numel() == 0
    sizes = [
        x.shape if want else (0,) for x, want in zip((grid, guide, pixels), wanted, strict=True)
    ]
    if empty:
        return tuple(grid.new_zeros(size) for size in sizes)
    grads = grid.new_zeros(sizes[0]), backend.empty(grid, sizes[1]), backend.empty(grid, sizes[2])
    targets = [result if want else None for result, want in zip(grads, wanted, strict=True)]
    exact = torch.are_deterministic_algorithms_enabled()
    backend.run("slice_apply_backward", grid, guide, pixels, grad, align_corners, exact, *targets)
    return grads


def _gradients_fake(*inputs: Any) -> tuple[Tensor, ...]:
    pairs = zip(inputs[:3], inputs[-1], strict=True)
    return tuple(x.new_empty(x.shape if want else (0,)) for x, want in pairs)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.align_corners = inputs[3]


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    wanted = list(ctx.needs_input_grad[:3])
    grads = _gradients_op(*ctx.saved_tensors, grad, ctx.align_corners, wanted)
    return *(result if want else None for result, want in zip(grads, wanted, strict=True)), None


def _enhance(
    out: Tensor,
    pixels: Tensor,
    grid: Tensor,
    units: Tensor,
    guide_bias: float,
    sigmoid: bool,
    denoise: float,
    gain: float,
    strength: float,
    look: Tensor | None = None,
) -> None:
    checks.one_of("dtype of pixels", pixels.dtype, torch.uint8, torch.uint16)
    checks.shape("pixels", pixels, "H", "W", 3)
    checks.shape("out", out, *pixels.shape)
    checks.shape("grid", grid, 1, "Gh", "Gw", "D", 3, 4)
    checks.shape("units", units, "U", 5)
    for name, value in {"out": out, "grid": grid, "units": units}.items():
        checks.same_device(name, value, pixels)
    if look is not None:
        checks.shape("look", look, 3, 20)
        checks.same_device("look", look, pixels)
    if out.dtype != pixels.dtype or not out.is_contiguous() or grid.numel() == 0:
        raise ValueError(
            f"out: expected a contiguous {pixels.dtype} tensor, and a grid with cells."
        )
    model = grid, units, guide_bias, sigmoid, denoise, gain, strength, look
    if denoise and out.untyped_storage().data_ptr() == pixels.untyped_storage().data_ptr():
        pixels = pixels.clone()  # each pixel's neighbours are read after it is written
    if not has_kernels(pixels.device):
        out.copy_(reference.enhance_pixels(pixels, *model))
    elif pixels.numel():
        backend_for(pixels).run("enhance_pixels", pixels, *model, out)


def _thumbnail(pixels: Tensor, size: int) -> Tensor:
    checks.one_of("dtype of pixels", pixels.dtype, torch.uint8, torch.uint16)
    checks.shape("pixels", pixels, "H", "W", 3)
    out = pixels.new_zeros(3, size, size, dtype=torch.float32)
    if pixels.numel():
        backend_for(pixels).run("thumbnail", pixels, out)
    return out


_slice_op = define(
    "slice_apply(Tensor grid, Tensor guide, Tensor input, bool align_corners) -> Tensor",
    _slice,
    lambda grid, guide, *_: grid.new_empty(*guide.shape, grid.shape[4]),
    backward=_backward,
    save=_save,
)
_gradients_op = define(
    "slice_apply_backward(Tensor grid, Tensor guide, Tensor input, Tensor grad, "
    "bool align_corners, bool[] wanted) -> (Tensor, Tensor, Tensor)",
    _gradients,
    _gradients_fake,
    is_gradient=True,
)
# HDRNet's fused inference kernel: ops/bilateral/bilateral.h has its contract.
enhance_pixels = define(
    "enhance_pixels(Tensor(a!) out, Tensor pixels, Tensor grid, Tensor units, "
    "float guide_bias, bool sigmoid, float denoise, float gain, float strength, "
    "Tensor? look=None) -> ()",
    _enhance,
    lambda *_: None,
)
# On a CPU: (3, size, size) area means, in 0..1, of integer `pixels` (H, W, 3).
thumbnail = define(
    "thumbnail(Tensor pixels, int size) -> Tensor",
    _thumbnail,
    lambda pixels, size: pixels.new_empty(3, size, size, dtype=torch.float32),
)


def _check_grid(grid: Tensor, guide: Tensor) -> None:
    checks.shape(
        "grid", grid, "B", "Gh", "Gw", "D", *(("n_out", "n_in") if grid.dim() > 5 else "C")
    )
    if any(size == 0 for size in grid.shape[1:4]):
        raise ValueError(f"grid: expected at least one cell, got shape {tuple(grid.shape)}.")
    checks.shape("guide", guide, grid.shape[0], "H", "W")


def bilateral_slice(grid: Tensor, guide: Tensor, align_corners: bool = False) -> Tensor:
    """Read `grid` trilinearly at each pixel's position and guide value, clamped to the grid.

    Args:
        grid: (B, Gh, Gw, D, C) or (B, Gh, Gw, D, n_out, n_in).
        guide: (B, H, W), nominally in 0..1. NaN reads the first bin.
        align_corners: put the first and last pixel, and guides 0 and 1, on the outer cells.

    Returns:
        (B, H, W, C) or (B, H, W, n_out, n_in).
    """
    grid, guide = checks.floats(grid=grid, guide=guide)
    _check_grid(grid, guide)
    if not has_kernels(grid.device):
        return reference.bilateral_slice(grid, guide, align_corners)
    nothing = guide.new_empty(*guide.shape, 0)
    out = _slice_op(grid.flatten(4)[..., None], guide, nothing, align_corners)
    return out if grid.dim() == 5 else out.unflatten(3, grid.shape[4:])


def bilateral_slice_apply(
    grid: Tensor, guide: Tensor, input: Tensor, has_offset: bool = True, align_corners: bool = False
) -> Tensor:
    """Slice a matrix for each pixel and multiply the pixel by it, without storing the matrices.

    Args:
        grid: (B, Gh, Gw, D, Cout J) or (B, Gh, Gw, D, Cout, J). J is Cin + 1, with the offset
            last, or Cin when `has_offset` is false.
        guide: (B, H, W).
        input: (B, H, W, Cin).

    Returns:
        (B, H, W, Cout).
    """
    grid, guide, pixels = checks.floats(grid=grid, guide=guide, input=input)
    _check_grid(grid, guide)
    checks.shape("input", pixels, *guide.shape, "Cin")
    terms = pixels.shape[3] + bool(has_offset)
    if terms == 0 or (grid.shape[4] % terms if grid.dim() == 5 else grid.shape[5] != terms):
        raise ValueError(
            f"grid: expected matrices with {terms} columns, for {pixels.shape[3]} input channels "
            f"and has_offset={has_offset}, got shape {tuple(grid.shape)}."
        )
    if grid.dim() == 5:
        grid = grid.unflatten(4, (grid.shape[4] // terms, terms))
    if not has_kernels(grid.device):
        return reference.bilateral_slice_apply(grid, guide, pixels, has_offset, align_corners)
    return _slice_op(grid, guide, pixels, align_corners)
