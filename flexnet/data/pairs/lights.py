"""Lamps, beams, windows and backlighting, for generated scenes. Masks are (S, S, 1) in 0..1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from .camera import log_uniform


class LitPart(NamedTuple):
    mask: np.ndarray
    shows_another_scene: bool  # as a window does. Otherwise it falls on the scene itself.


def _around_a_point(side: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two axes, in sides of the picture, turned by a small angle."""
    y, x = np.indices((side, side, 1))[:2] / side - random.uniform(0.15, 0.85, (2, 1, 1, 1))
    angle = random.normal(0, 0.15)
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _edged(is_inside: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return gaussian_filter(is_inside.astype(np.float32), random.uniform(0.3, 1), axes=(0, 1))


def _window(side: int, random: np.random.Generator) -> LitPart:
    x, y = _around_a_point(side, random)
    width, height = random.uniform(0.06, 0.3, 2)
    is_inside = (abs(x) < width) & (abs(y) < height)
    if random.random() < 0.4:  # its bars
        is_inside &= np.minimum(abs(x), abs(y)) > random.uniform(0.003, 0.015)
    return LitPart(_edged(is_inside, random), True)


def _backlight(side: int, random: np.random.Generator) -> LitPart:
    """The sky behind a skyline or a figure."""
    x, y = _around_a_point(side, random)
    outline = gaussian_filter(random.normal(size=x.shape), log_uniform(random, 4, 30), axes=(0, 1))
    height = -y if random.random() < 0.5 else np.hypot(x, 0.5 * y)
    height = height + 0.08 * outline / outline.std()
    return LitPart(_edged(height > np.quantile(height, random.uniform(0.35, 0.8)), random), True)


def _beam(side: int, random: np.random.Generator) -> LitPart:
    x, y = _around_a_point(side, random)
    distance = np.hypot(x, y * log_uniform(random, 0.5, 2)) / random.uniform(0.08, 0.3)
    return LitPart(np.exp(-(distance ** log_uniform(random, 2, 10))), False)


def _lamp(side: int, random: np.random.Generator) -> LitPart:
    distance = np.hypot(*_around_a_point(side, random)) / log_uniform(random, 0.03, 0.12)
    return LitPart((1 + distance**2) ** -1.5, False)


KINDS: dict[str, Callable[[int, np.random.Generator], LitPart]] = {
    "window": _window,
    "backlight": _backlight,
    "beam": _beam,
    "lamp": _lamp,
}
