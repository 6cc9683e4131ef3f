"""Notices pairs whose two sides do not show the same pixels."""

import numpy as np
import torch
from torch.nn import functional as F

_SIZE = 160
_LEAST_LIKENESS, _LEAST_DETAIL = 0.08, 0.002


def _edges(pixels: np.ndarray) -> torch.Tensor | None:
    """(2, h, w) of unit length. Any change of tone keeps their signs. None for a plain picture."""
    grey = torch.from_numpy(pixels.mean(2, dtype=np.float32))[None, None]
    step = max(1, round(max(grey.shape[2:]) / _SIZE))
    if min(grey.shape[2:]) < 24 * step:
        return None
    grey = F.avg_pool2d(grey, step)[0, 0]
    slopes = torch.stack(torch.gradient(grey))
    if slopes.abs().mean() <= _LEAST_DETAIL * grey.mean():
        return None
    slopes = slopes / (slopes.norm(dim=0) + slopes.abs().mean())
    slopes -= slopes.mean((1, 2), keepdim=True)
    return slopes / slopes.norm().clamp(min=1e-9)


def misalignment(before: np.ndarray, after: np.ndarray) -> str | None:
    """What is wrong with a pair of (H, W, 3), if anything."""
    first, second = _edges(before), _edges(after)
    if first is None or second is None:
        return None
    spectra = torch.fft.rfft2(first) * torch.fft.rfft2(second).conj()
    likeness = torch.fft.irfft2(spectra.sum(0), first.shape[1:]).abs()
    best, unmoved = float(likeness.max()), float(likeness[0, 0])
    if unmoved < _LEAST_LIKENESS and best < 0.3:
        return "another picture, or turned or mirrored"
    return "shifted" if best > 1.1 * unmoved else None
