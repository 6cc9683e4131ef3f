"""Divides a body of water where its level drops at once, as at a weir or a dam."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from .levels import Soundings
from .shapes import masks_of, parts_of, polygons_of

_LEAST_DROP = 0.5  # metres
_FEWEST = 3  # samples on each side


def _drop(heights: np.ndarray) -> float | None:
    """A height in the widest gap among these, which one sample on the weir itself may lie in."""
    ordered = np.sort(heights)
    below = ordered[_FEWEST - 1 : -_FEWEST - 1]
    above = ordered[_FEWEST + 1 : len(ordered) - _FEWEST + 1]
    if len(ordered) <= 2 * _FEWEST or (above - below).max() < _LEAST_DROP:
        return None
    widest = (above - below).argmax()
    return float(below[widest] + above[widest]) / 2


def split_at_weirs(
    shape: Any, soundings_of: Callable[[Any], Soundings], resolution: float, floor: float = -np.inf
) -> list[tuple[Any, Soundings]]:
    """The parts of a polygon in cells, with their soundings. Banks under `floor` are another's.

    Without returns, only a neck divides it: a pond may have a low shore here and a quay there.
    """
    water = soundings_of(shape)
    water = water._replace(banks=water.banks[water.banks[:, 2] > floor])
    whole = [(shape, water)]
    if len(water.nodes) == 0 or (drop := _drop(water.samples(resolution)[:, 2])) is None:
        return whole
    from scipy.spatial import cKDTree

    known, pieces = water.known, []
    finder = cKDTree(known[:, :2])
    for window, mask in masks_of(shape):
        nearest = finder.query(window.centers(mask), [1, 2, 3, 4, 5])[1]
        mask[mask] = (known[nearest, 2] > drop).mean(1) > 0.5
        pieces += polygons_of(mask, window)
    found = parts_of(shapely.union_all(pieces).intersection(shape))
    if not found:
        return whole
    upper = shapely.Polygon(max(found, key=shapely.area).exterior).intersection(shape)
    cut = upper.boundary.difference(shape.boundary.buffer(0.5)).length
    lower = [part for part in parts_of(shape.difference(upper)) if part.area > 0.02 * shape.area]
    is_sizeable = bool(lower) and upper.area > 0.02 * shape.area
    if not is_sizeable or not (water.has_returns or cut < 0.7 * upper.area**0.5):
        return whole
    parts = [(part, drop) for part in parts_of(shape.difference(shapely.union_all(lower)))]
    parts += [(part, floor) for part in lower]
    return [
        pool for part, low in parts for pool in split_at_weirs(part, soundings_of, resolution, low)
    ]
