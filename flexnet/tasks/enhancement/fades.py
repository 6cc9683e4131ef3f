"""Finds fades to and from black. A model would brighten them away, so it is shown them undone."""

from collections.abc import Callable, Iterable

import numpy as np

from ...formats.images.image import Image

_BLACK = 0.75 / 255
_PATIENCE = 4  # frames without a rise, which rounding to 8 bits may cause within a fade


def level_of(pixels: np.ndarray) -> float:
    """The mean of a picture (H, W, 3), in 0..1."""
    step = 1 + min(pixels.shape[:2]) // 100
    return float(pixels[::step, ::step].mean() / np.iinfo(pixels.dtype).max)


def _ramp_length(levels: np.ndarray) -> int:
    """For how many frames they keep rising from the first, at something like their pace so far."""
    top = 0
    for at in range(1, len(levels)):
        if at - top > _PATIENCE:
            break
        pace = (levels[top] - levels[0]) / max(top, 1)
        if levels[at] - levels[top] > 0.25 * pace * (at - top):
            top = at
    return top


def dimming(levels: Iterable[float]) -> np.ndarray:
    """For each frame's level, the share of the picture that a fade leaves: 0 is black, 1 is all."""
    values = np.fromiter(levels, float)
    shares = (values >= _BLACK).astype(float)
    for way in (slice(None), slice(None, None, -1)):  # fades in, and then fades out
        ahead, dims = values[way], shares[way]
        is_black = ahead < _BLACK
        # A clip may also begin or end a step short of black.
        for start in {0, *np.flatnonzero(is_black[:-1] & ~is_black[1:])} if len(ahead) else ():
            ramp = ahead[start : start + 1 + _ramp_length(ahead[start:])]
            is_gradual = len(ramp) > 2 and np.diff(ramp).max() < 0.7 * ramp[-1]
            if is_gradual and (is_black[start] or ramp[0] < 0.25 * ramp[-1]):
                part = dims[start : start + len(ramp)]
                np.minimum(part, ramp / ramp[-1], out=part)
    return shares


def through_fade(image: Image, dim: float, enhance: Callable[[Image], None]) -> None:
    """Enhances the picture as it was before the fade, and fades the result as much."""
    if dim == 1:
        enhance(image)
    elif dim > 0:
        own, top = image.data, np.iinfo(image.data.dtype).max
        levels = np.arange(top + 1) * (65535 / top / dim)
        image.data = levels.clip(max=65535).round().astype(np.uint16)[own]
        # Where that clips, as it may if the scene moves, the excess is put back.
        excess = (np.arange(top + 1) - dim * top).clip(0).astype(np.float32)[own]
        enhance(image)
        faded = image.data * np.float32(dim * top / 65535)
        own[:] = (faded + excess + 0.5).clip(max=top)
        image.data = own
