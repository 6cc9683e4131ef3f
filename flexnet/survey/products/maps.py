"""The maps of the report, as values for its page to draw."""

import base64
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import PIL.Image
import shapely

from ..blocks import cut
from .frame import SQUARE
from .grid import NO_CLASS, Layer, Window
from .site import Site

_PIXELS, _MOST_PANELS = 900, 8
Marks = dict[str, Any]  # places by their labels, as x and y in cells
WIDTH = 600  # of a drawing, in its own units
_LABEL = 14  # the radius of a mark's label, with some room


def ticks(low: float, high: float, most: int = 5) -> list[float]:
    """Round numbers between two others."""
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(each * power for each in (1, 2, 5, 10) if (high - low) / (each * power) <= most)
    return [round(n * step, 9) for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _extent(site: Site, box: Window) -> Window | None:
    """Of the cells in a box that have points."""
    corners = []
    for tile in site.terrain.seen.windows():
        if (
            0 not in (part := tile.overlap(box)).shape
            and (seen := site.terrain.seen.get(part)).any()
        ):
            x, y = np.flatnonzero(seen.any(0)), np.flatnonzero(seen.any(1))
            corners += [part.corner + [x[0], y[0]], part.corner + [x[-1], y[-1]]]
    return (
        Window(*np.min(corners, 0).tolist(), *(np.max(corners, 0) + 1).tolist())
        if corners
        else None
    )


def _panels(site: Site) -> Iterator[Window]:
    """One, or several where one would be mostly empty, as for a corridor or for sites far apart."""
    squares = np.unique(
        np.concatenate([tile.outline.squares for tile in site.tiles])[:, :2], axis=0
    )
    groups = [squares]

    def emptiness(group: np.ndarray) -> float:
        return float((np.ptp(group, axis=0).max() + 1) ** 2 / max(len(group), 16))

    while len(groups) < _MOST_PANELS and emptiness(max(groups, key=emptiness)) > 6:
        group = groups.pop(max(range(len(groups)), key=lambda at: emptiness(groups[at])))
        along = group[:, np.ptp(group, axis=0).argmax()]
        steps = np.unique(along)
        widest = np.diff(steps).argmax()
        has_gap = steps[widest + 1] - steps[widest] > 4
        before = along <= steps[widest] if has_gap else cut(group, np.ones(len(group)), 0.5)
        groups += [group[before], group[~before]]
    for group in sorted(groups, key=lambda group: group.min(0).tolist()):
        box = np.concatenate([group.min(0), group.max(0) + 1]) * SQUARE / site.frame.resolution
        if window := _extent(site, Window.around(tuple(box))):
            yield window


def _thinned(layer: Layer, window: Window, step: int) -> np.ndarray:
    """Every `step`-th cell."""
    values = np.full([-(-side // step) for side in window.shape], layer.blank)
    for tile in layer.windows():
        if 0 not in (part := tile.overlap(window)).shape:
            x, y = -((window.corner - part.corner) // step)
            first_x, first_y = window.corner + step * np.array([x, y]) - part.corner
            cells = layer.get(part)[first_y::step, first_x::step]
            values[y : y + len(cells), x : x + cells.shape[1]] = cells
    return values


def _light(heights: np.ndarray, spacing: float) -> np.ndarray:
    """In 0..1, from the north-west. Steep land is flattened and lit from above too, so that no
    slope is black. Level land has 0.7."""
    if min(heights.shape) < 2:
        return np.full(heights.shape, 0.7)
    north, east = (np.nan_to_num(each) for each in np.gradient(heights, spacing))
    scale = max(1, 2 * float(np.percentile(np.hypot(north, east), 80)))
    north, east = north / scale, east / scale
    sun = ((0.54 * (east - north) + 0.64) / np.sqrt(east**2 + north**2 + 1)).clip(0, 1)
    return 0.19 + 0.8 * sun


def _picture(colors: np.ndarray, is_shown: np.ndarray) -> str:
    buffer = io.BytesIO()
    pixels = np.where(is_shown[..., None], colors.clip(0, 255), 255).astype(np.uint8)[::-1]
    PIL.Image.fromarray(pixels).save(buffer, "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _pictures(site: Site, window: Window) -> dict[str, str]:
    step, surface = math.ceil(max(window.shape) / _PIXELS), site.surface
    codes, wires, tops, ground, is_water = (
        _thinned(layer, window, step)
        for layer in (
            surface.top_codes,
            surface.wire_codes,
            surface.tops,
            site.dtm,
            site.water.mask,
        )
    )
    codes = np.where(is_water & (codes == NO_CLASS), 9, codes)
    for view in (codes, codes.T, codes[::-1], codes.T[::-1]):  # cells that no point fell in
        np.copyto(view[1:], view[:-1].copy(), where=view[1:] == NO_CLASS)
    codes = np.where(wires != NO_CLASS, wires, codes)
    present, places = np.unique(codes, return_inverse=True)
    palette = np.array([list(bytes.fromhex(site.meaning.color(code))) for code in present.tolist()])
    spacing, is_seen = step * site.frame.resolution, _thinned(site.terrain.seen, window, step)
    relief = 0.72 + 0.42 * _light(np.fmax(tops, ground), 3 * spacing)
    colors = palette[places.reshape(codes.shape)] * relief[..., None]
    pictures = {"Classes, from above": _picture(colors, (codes != NO_CLASS) & (is_seen | is_water))}
    if site.has_ground:
        shade = np.where(
            is_water[..., None], [120, 170, 230], 20 + 255 * _light(2 * ground, spacing)[..., None]
        )
        is_filled = _thinned(site.terrain.spanned, window, step)
        shade = np.where(is_filled[..., None], shade * [1.1, 1, 0.7], shade)
        pictures["Terrain"] = _picture(shade, ~np.isnan(ground))
    return pictures


def _labelled(places: dict[str, list[float]], size: np.ndarray) -> dict[str, list[float]]:
    """Each place, followed by that of its label: within the drawing, and clear of all others."""
    angles = np.arange(12) * np.pi / 6 - np.pi / 3
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    taken, found = list(places.values()), {}
    for name, place in places.items():
        options = place + np.concatenate([reach * ring for reach in (32, 56, 80)])
        options = options.clip(np.minimum(_LABEL, size / 2), np.maximum(size - _LABEL, size / 2))
        room = np.linalg.norm(options[:, None] - np.array(taken), axis=2).min(1)
        taken.append(options[room.clip(max=2 * _LABEL).argmax()].round(1).tolist())
        found[name] = [*place, *taken[-1]]
    return found


def _drawing(site: Site, window: Window, marks: Marks, others: list[Window]) -> dict[str, Any]:
    """All but its pictures."""
    scale, cell = WIDTH / max(window.shape), site.frame.cell

    def placed(xy: np.ndarray) -> list[list[float]]:
        return ((xy - [window.left, window.top]) * [scale, -scale]).round(1).tolist()

    rims = [np.array(tile.outline.rim) / site.frame.resolution for tile in site.tiles]
    hulls = (
        [shapely.multipoints(rim).convex_hull for rim in rims]
        if not others
        else [shapely.box(*w) for w in others]
    )
    box, (height, width) = shapely.box(*window), (side * scale for side in window.shape)
    rings = shapely.get_parts(site.boundary.boundary.simplify(1 / scale)) if site.boundary else []
    most = max(2, round(5 * width / WIDTH))
    return {
        "width": width,
        "height": height,
        "x_ticks": [
            (v, (v / cell - window.left) * scale)
            for v in ticks(window.left * cell, window.right * cell, most)
        ],
        "y_ticks": [
            (v, (window.top - v / cell) * scale)
            for v in ticks(
                window.bottom * cell, window.top * cell, max(2, round(6 * height / WIDTH))
            )
        ],
        "outlines": [
            placed(shapely.get_coordinates(hull)) for hull in hulls if hull.intersects(box)
        ],
        "boundary": [placed(shapely.get_coordinates(ring)) for ring in rings],
        "marks": _labelled(
            {n: placed(np.array([p]))[0] for n, p in marks.items() if box.covers(shapely.Point(p))},
            np.array([width, height]),
        ),
    }


def maps_of(site: Site, marks: Marks) -> list[dict[str, Any]]:
    """If there are several panels, a key to them comes first."""
    panels = list(_panels(site))
    for place in np.array(list(marks.values())).reshape(-1, 2) if panels else ():
        # One may mark what the survey lacks, and so lie beyond its points.
        boxes = np.array(panels)
        at = np.abs(place - place.clip(boxes[:, :2], boxes[:, 2:])).sum(1).argmin()
        around = Window.around((*place, *place)).grown(max(panels[at].shape) // 50)
        panels[at] = Window(
            *map(min, panels[at][:2], around[:2]), *map(max, panels[at][2:], around[2:])
        )
    maps = [
        _drawing(site, each, marks, []) | {"pictures": _pictures(site, each)} for each in panels
    ]
    if len(panels) > 1:
        whole = Window(*np.min(panels, 0)[:2].tolist(), *np.max(panels, 0)[2:].tolist())
        whole = whole.grown(max(whole.shape) // 20)
        middles = {str(n): np.add(p[:2], p[2:]) / 2 for n, p in enumerate(panels, 1)}
        for number, each in enumerate(maps, 1):
            each["pictures"] = {
                f"Part {number}: {k.lower()}": v for k, v in each["pictures"].items()
            }
        maps.insert(
            0, _drawing(site, whole, middles, panels) | {"pictures": {"Where the parts lie": None}}
        )
    return maps
