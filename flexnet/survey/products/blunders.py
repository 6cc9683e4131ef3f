"""Tells a blunder in the ground's classes from a knoll, a crag or a ditch that is really there."""

import numpy as np

from . import legend
from .grid import Layer, Window
from .review import Place
from .surface import Surface

SERIOUS = 1.5  # metres of height, from which a blunder bears on the verdict
_WALL_RUN = 1.5  # metres over which a wall drops
_WALL, _SHEER = 0.35, 0.75  # of a place's height, beyond the unevenness around it
_SLENDER = 0.25  # its height over its radius. A lower one needs sheer walls.
_CARRIED = 0.6  # of the cells on a real mound, at least so many have ground as their lowest point
_RAYS = 16


def _wall(excess: np.ndarray, radius: float, run: float) -> float:
    """The steepest drop over `run` cells on the way out from the middle, in most directions."""
    angles, ways = np.arange(_RAYS) * 2 * np.pi / _RAYS, np.arange(0, radius + 2 + run, 0.5)
    rows, columns = (
        (len(excess) // 2 + np.outer(each(angles), ways)).round().astype(int)
        for each in (np.sin, np.cos)
    )
    profiles, apart = excess[rows, columns], round(2 * run)
    return float(
        np.percentile(np.nan_to_num(profiles[:, :-apart] - profiles[:, apart:]).max(1), 20)
    )


def is_serious(place: Place, terrain: Layer, surface: Surface) -> bool:
    """It is high enough, and it is either a tent on a few points, or has walls all around."""
    if (height := abs(place.height)) < SERIOUS:
        return False
    resolution = surface.frame.resolution
    radius, width = max(place.radius, 2), max(2, 3 / resolution)
    reach = int(radius + width) + 4
    window = Window.around((place.x, place.y) * 2).grown(reach)
    heights, (y, x) = terrain.get(window), np.mgrid[-reach : reach + 1, -reach : reach + 1]
    away, design = np.hypot(x, y), np.stack([np.ones_like(x), x, y], axis=-1)
    is_ring = (away >= radius + 1) & (away < radius + 1 + width)
    is_known = is_ring & np.isfinite(heights)
    plane = np.linalg.lstsq(design[is_known], heights[is_known], rcond=None)[0]
    excess = (heights - design @ plane) * np.sign(place.height)
    lowest = surface.meaning.kinds(
        surface.low_codes.get(window)[(away <= radius) & (excess > height / 2)]
    )
    is_at_edge = is_known.sum() < 0.9 * is_ring.sum()
    is_tent = place.height > 0 and 0 < np.sum(lowest == legend.GROUND) < _CARRIED * len(lowest)
    if is_at_edge:  # it may be the end of a ridge or a ditch, or only filled in under a roof
        return bool(is_tent and np.mean(lowest == legend.BUILDING) < 0.5)
    if is_tent:
        return True
    unevenness = np.sqrt(np.mean(excess[is_known] ** 2))
    wall = (_wall(excess, radius, max(1.5, _WALL_RUN / resolution)) - unevenness) / height
    return bool(wall > (_WALL if height > _SLENDER * radius * resolution else _SHEER))
