"""A plan view by class and a hillshade of the ground, for a survey's quality report."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.colors import LightSource
from matplotlib.figure import Figure

from ...report.pictures import drawn
from .overview import EMPTY, Overview

_MOST_PIXELS = 1500
# From ground (M, 3), points (N, 3) and a cell size to the points' heights (N) above that ground.
HeightsAbove = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def _merged(views: Sequence[Overview]) -> Overview:
    low = np.min([np.multiply(view.corner, view.pixel) for view in views], axis=0)
    high = np.max([np.add(view.corner, view.ground.shape) * view.pixel for view in views], axis=0)
    pixel = max(view.pixel for view in views)
    while (high - low).max() / pixel > _MOST_PIXELS:
        pixel *= 2
    corner = np.floor(low / pixel).astype(int)
    size = np.ceil(high / pixel).astype(int) - corner
    whole = Overview("", pixel, corner.tolist(), np.full(size, EMPTY), np.full(size, np.nan))
    for view in views:
        for part, raster, has_value in (
            (view.top_codes, whole.top_codes, view.top_codes != EMPTY),
            (view.ground, whole.ground, ~np.isnan(view.ground)),
        ):
            places = np.floor((np.argwhere(has_value) + view.corner + 0.5) * view.pixel / pixel)
            raster[tuple((places.astype(int) - corner).T)] = part[has_value]
    return _tidied(whole)


def _tidied(view: Overview) -> Overview:
    """Without its empty border, and without the lone pixels that no point happened to fall in."""
    shown = np.argwhere(view.top_codes != EMPTY)
    (left, bottom), (right, top) = shown.min(0), shown.max(0) + 1
    codes = view.top_codes[left:right, bottom:top]
    padded = np.pad(codes, 1, constant_values=EMPTY)
    beside = np.sort(
        [padded[2:, 1:-1], padded[:-2, 1:-1], padded[1:-1, 2:], padded[1:-1, :-2]], axis=0
    )
    codes = np.where(codes == EMPTY, beside[2], codes)
    corner = np.add(view.corner, [left, bottom]).tolist()
    return Overview("", view.pixel, corner, codes, view.ground[left:right, bottom:top])


def _hillshade(view: Overview, heights_above: HeightsAbove) -> np.ndarray:
    """Lit from the north-west, with the ground carried on under roofs and trees."""
    known, heights = ~np.isnan(view.ground), view.ground.copy()
    if known.sum() < 3 or min(known.shape) < 2:
        return np.full(known.shape[::-1], np.nan)
    ground = np.column_stack([np.argwhere(known) * view.pixel, heights[known]])
    gaps = np.column_stack([np.argwhere(~known) * view.pixel, np.zeros((~known).sum())])
    heights[~known] = -heights_above(ground, gaps, view.pixel / 2)
    east, north = np.gradient(heights, view.pixel)
    normals = np.stack([-east, -north, np.ones_like(east)], axis=2)
    light = (normals @ LightSource(315, 40).direction) / np.linalg.norm(normals, axis=2)
    return np.where(view.top_codes == EMPTY, np.nan, light).T


def survey_picture(
    views: Sequence[Overview],
    colors: Mapping[int, np.ndarray],
    marks: Mapping[int, Sequence[float]],
    heights_above: HeightsAbove,
) -> np.ndarray:
    """`marks` are numbered places, in metres."""
    view = _merged(views)
    plan = np.full((*view.top_codes.T.shape, 3), 255, np.uint8)
    for code, color in colors.items():
        plan[code == view.top_codes.T] = color
    rows, columns = plan.shape[:2]
    is_wide = columns > 2 * rows
    tall = 2 * 13 * rows / columns if is_wide else min(6.5 * rows / columns, 11)
    figure = Figure((14, tall + 1 + is_wide), layout="constrained")
    left, right = figure.subplots(*((2, 1) if is_wide else (1, 2)))
    extent = (0, columns * view.pixel, 0, rows * view.pixel)
    left.imshow(plan, origin="lower", extent=extent, interpolation="nearest")
    shade = _hillshade(view, heights_above)
    right.imshow(shade, "gray", vmin=0, vmax=1.1, origin="lower", extent=extent)
    for axes, title in ((left, "Class of the highest point"), (right, "Ground")):
        axes.set(title=title, xlabel="Metres")
    ring = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": "crimson"}
    for number, place in marks.items():
        x, y = np.subtract(place, np.multiply(view.corner, view.pixel))
        left.annotate(str(number), (x, y), ha="center", va="center", size=9, bbox=ring)
    return drawn(figure)
