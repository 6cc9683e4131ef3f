"""Exact area resampling as two matrix products, which ONNX can express for any image size."""

import torch
from torch import Tensor

from ..ops._internal import checks
from ..ops._internal.searching import on_gpu_kernels
from ..ops.bilateral import thumbnail

_BAND_VALUES = 1 << 24


def _overlaps(size: int, length: int, like: Tensor) -> Tensor:
    """(size, length): each source pixel's share of each thumbnail pixel. Exact in integers."""
    cells = torch.arange(size, device=like.device)[:, None] * length
    pixels = torch.arange(length, device=like.device) * size
    shared = torch.minimum(cells + length, pixels + size) - torch.maximum(cells, pixels)
    return shared.clamp(min=0).to(like.dtype) / length


def thumbnail_of(images: Tensor, size: int) -> Tensor:
    """(B, 3, H, W) as (B, 3, size, size)."""
    rows, columns = (_overlaps(size, length, images) for length in images.shape[2:])
    return rows @ images @ columns.T


def thumbnail_of_integers(pixels: Tensor, size: int) -> Tensor:
    """uint8 or uint16 (H, W, 3) as (1, 3, size, size) in 0..1, with no full-size float image."""
    if not on_gpu_kernels(pixels):
        return thumbnail(pixels, size)[None]
    with checks.full_precision(pixels):
        return _by_products(pixels, size)


def _by_products(pixels: Tensor, size: int) -> Tensor:
    height, width = pixels.shape[:2]
    reduced = torch.zeros(size, width * 3, device=pixels.device)
    rows = _overlaps(size, height, reduced)
    step = max(1, _BAND_VALUES // (3 * width))
    band = reduced.new_empty(min(step, height), width * 3)
    for top in range(0, height, step):
        values = band[: height - top].copy_(pixels[top : top + step].flatten(1))
        cells = slice(top * size // height, -(-(top + len(values)) * size // height))
        reduced[cells].addmm_(rows[cells, top : top + step], values)
    planes = reduced.view(size, width, 3).permute(2, 0, 1).contiguous()
    return (planes @ _overlaps(size, width, reduced).T)[None] / torch.iinfo(pixels.dtype).max
