"""Pixels as a NumPy file, in which generated photos wait where there is no image codec."""

from pathlib import Path

import numpy as np

from .image import Image


def read(path: Path) -> Image:
    data = np.load(path, allow_pickle=False)
    if data.dtype not in (np.uint8, np.uint16) or data.shape[2:] != (3,):
        raise ValueError(f"it holds {data.dtype} {data.shape}, not uint8 or uint16 (H, W, 3)")
    return Image(np.ascontiguousarray(data))
