"""References for slicing, on `grid_sample`."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .chunks import by_rows


def _positions(count: int, like: Tensor, align_corners: bool) -> Tensor:
    steps = torch.arange(count, dtype=like.dtype, device=like.device)
    return steps * 2 / max(count - 1, 1) - 1 if align_corners else (2 * steps + 1) / count - 1


def slice_rows(grid: Tensor, guide: Tensor, rows: slice, align_corners: bool) -> Tensor:
    """The slice of a 5-D grid for some image rows, channels first: (B, C, rows, W)."""
    depth = guide[:, rows].nan_to_num(0).clamp(-1, 2) * 2 - 1
    x = _positions(guide.shape[2], guide, align_corners).expand_as(depth)
    y = _positions(guide.shape[1], guide, align_corners)[rows, None].expand_as(depth)
    where = torch.stack([x, y, depth], dim=-1)[:, None]
    volume = grid.permute(0, 4, 3, 1, 2)
    return F.grid_sample(volume, where, padding_mode="border", align_corners=align_corners)[:, :, 0]


def bilateral_slice(grid: Tensor, guide: Tensor, align_corners: bool = False) -> Tensor:
    flat = grid.flatten(4)

    def compute(rows: slice) -> Tensor:
        return slice_rows(flat, guide, rows, align_corners).permute(0, 2, 3, 1)

    row_values = guide.shape[0] * guide.shape[2] * (flat.shape[4] + 3)
    return by_rows(compute, guide.shape[1], row_values, dim=1).unflatten(3, grid.shape[4:])


def bilateral_slice_apply(
    grid: Tensor, guide: Tensor, input: Tensor, has_offset: bool = True, align_corners: bool = False
) -> Tensor:
    flat, channels = grid.flatten(4), input.shape[3]

    def compute(rows: slice) -> Tensor:
        matrices = slice_rows(flat, guide, rows, align_corners).unflatten(
            1, (-1, channels + has_offset)
        )
        out = (matrices[:, :, :channels] * input[:, rows].permute(0, 3, 1, 2)[:, None]).sum(2)
        return (out + matrices[:, :, channels] if has_offset else out).permute(0, 2, 3, 1)

    row_values = guide.shape[0] * guide.shape[2] * (2 * flat.shape[4] + 3)
    return by_rows(compute, guide.shape[1], row_values, dim=1)


def smoothed(images: Tensor, denoise: float) -> Tensor:
    """(B, C, H, W), by the taps (d, 4 - 2 d, d) / 4 along both axes, with the edges repeated."""
    wide = F.pad(images, (1, 1, 1, 1), mode="replicate")
    rows = wide[:, :, 1:-1].lerp((wide[:, :, :-2] + wide[:, :, 2:]) / 2, denoise / 2)
    return rows[..., 1:-1].lerp((rows[..., :-2] + rows[..., 2:]) / 2, denoise / 2)


def tone_curve(values: Tensor, gain: Tensor | float) -> Tensor:
    """Slope `gain` at black, with black and white kept in place."""
    return gain * values / (1 + (gain - 1) * values)


def cubic_terms(colors: Tensor, dim: int = -1) -> Tensor:
    """From 3 to 20 along `dim`: 1, r, g, b, rr, rg, rb, gg, gb, bb, rrr, rrg and so on."""
    r, g, b = colors.unbind(dim)
    rr, rg, rb, gg, gb, bb = r * r, r * g, r * b, g * g, g * b, b * b
    cubes = [rr * r, rr * g, rr * b, rg * g, rg * b, rb * b, gg * g, gg * b, gb * b, bb * b]
    return torch.stack([torch.ones_like(r), r, g, b, rr, rg, rb, gg, gb, bb, *cubes], dim)


def apply_look(pixels: Tensor, look: Tensor, dim: int = -1) -> Tensor:
    """Maps a batch of pictures, with their colours along `dim`, by the cubics `look` (B, 3, 20),
    and clips them to 0..1."""
    terms = cubic_terms(pixels.movedim(dim, 1), 1)
    return (look @ terms.flatten(2)).unflatten(2, terms.shape[2:]).movedim(1, dim).clamp(0, 1)


def enhance_pixels(
    pixels: Tensor,
    grid: Tensor,
    units: Tensor,
    guide_bias: float,
    sigmoid: bool,
    denoise: float,
    gain: float,
    strength: float,
    look: Tensor | None = None,
) -> Tensor:
    """The fused kernel that ops/bilateral/bilateral.h describes."""
    top, levels = torch.iinfo(pixels.dtype).max, pixels.int()
    planes = levels.permute(2, 0, 1)[None] / top
    toned = tone_curve(smoothed(planes, denoise) if denoise else planes, gain)[0].permute(1, 2, 0)
    toned = toned if look is None else apply_look(toned[None].contiguous(), look[None])[0]

    def depths(rows: slice) -> Tensor:
        return F.linear(toned[rows], units[:, :3], units[:, 3]).relu() @ units[:, 4] + guide_bias

    guide = by_rows(depths, len(toned), toned.shape[1] * len(units))[None]
    out = bilateral_slice_apply(grid, guide.sigmoid() if sigmoid else guide, toned[None])[0]
    mixed = levels + strength * (out.clamp(0, 1) * top - levels)
    return (mixed + 0.5).clamp(0, top).int().to(pixels.dtype)
