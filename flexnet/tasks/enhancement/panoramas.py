"""360-degree photos, whose left and right ends must meet."""

import math
import re

import torch
from torch import Tensor

from ...formats.images.image import Image, bands


def _property(xmp: bytes, name: bytes) -> bytes | None:
    """As an attribute or as an element, under any prefix."""
    found = re.search(rb":%b\s*(?:=\s*[\"']|>)\s*(\w+)" % name, xmp)
    return found[1].lower() if found else None


def wraps_around(image: Image) -> bool:
    """By Google's Photo Sphere metadata, which 360-degree cameras and stitchers write."""
    xmp = image.xmp or b""
    if _property(xmp, b"ProjectionType") not in (b"equirectangular", b"cylindrical"):
        return False
    shown = _property(xmp, b"CroppedAreaImageWidthPixels")
    whole = _property(xmp, b"FullPanoWidthPixels")
    return not (shown and whole) or shown == whole


def half_turned(pixels: Tensor) -> Tensor:
    """A copy of (H, W, 3) that has the two ends side by side in its middle."""
    return torch.cat(pixels.tensor_split([pixels.shape[1] // 2], 1)[::-1], 1)


def blend_ends(result: Tensor, turned: Tensor) -> None:
    """Fades integer `result` (H, W, 3) into that of the `half_turned` photo, towards the ends."""
    width = result.shape[1]
    angles = (torch.arange(width, device=result.device) + 0.5) * (math.pi / width)
    share = angles.cos().square()[:, None]
    for rows in bands(result.numpy()):
        other = turned[rows].float().roll(width // 2, 1)
        result[rows] = result[rows].float().lerp_(other, share).add_(0.5).int()
