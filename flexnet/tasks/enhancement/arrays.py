"""Which arrays a photo model takes."""

import numpy as np
from torch import Tensor

from ...errors import InputError

_SHAPES = "a NumPy array (H, W, 3) of uint8, uint16 or floats, or a float tensor (B, 3, H, W)"


def check_pixels(pixels: np.ndarray | Tensor) -> None:
    if isinstance(pixels, Tensor):
        floats = pixels.is_floating_point()
        fits = floats and pixels.ndim == 4 and pixels.shape[1] == 3
    else:
        floats = pixels.dtype.kind == "f"
        fits = (floats or pixels.dtype.str[1:] in ("u1", "u2")) and pixels.shape[2:] == (3,)
    if not fits or 0 in pixels.shape:
        raise InputError(f"pixels: expected {_SHAPES}, got {pixels.dtype} {tuple(pixels.shape)}.")
    # Resampling overshoots a little. Far more than that is another scale.
    if floats and not -0.5 <= (low := pixels.min().item()) <= (high := pixels.max().item()) <= 1.5:
        peak = low if not -0.5 <= low <= 1.5 else high
        raise InputError(
            f"pixels: expected floats in 0..1, got {peak:g}. Scale them, or pass integers."
        )
