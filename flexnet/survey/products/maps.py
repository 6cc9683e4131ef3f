"""The maps and cross-sections of the report, as values for its page to draw."""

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
from .review import Place
from .site import Site

_PIXELS, _MOST_PANELS = 900, 8
Marks = dict[int, Any]  # numbered places, as x and y in cells
WIDTH = 600  # of a drawing, in its own units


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
    """In 0..1, from the north-west."""
    if min(heights.shape) < 2:
        return np.full(heights.shape, 0.7)
    north, east = (np.nan_to_num(each) for each in np.gradient(heights, spacing))
    return ((0.54 * (east - north) + 0.64) / np.sqrt(east**2 + north**2 + 1)).clip(0, 1)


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
            is_water[..., None], [120, 170, 230], 20 + 280 * _light(2 * ground, spacing)[..., None]
        )
        pictures["Terrain"] = _picture(shade, ~np.isnan(ground))
    return pictures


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
        "marks": {
            n: placed(np.array([p]))[0] for n, p in marks.items() if box.covers(shapely.Point(p))
        },
    }


def maps_of(site: Site, marks: Marks) -> list[dict[str, Any]]:
    """If there are several panels, a key to them comes first."""
    panels = list(_panels(site))
    maps = [
        _drawing(site, each, marks, []) | {"pictures": _pictures(site, each)} for each in panels
    ]
    if len(panels) > 1:
        whole = Window(*np.min(panels, 0)[:2].tolist(), *np.max(panels, 0)[2:].tolist())
        whole = whole.grown(max(whole.shape) // 20)
        middles = {n: np.add(p[:2], p[2:]) / 2 for n, p in enumerate(panels, 1)}
        for number, each in enumerate(maps, 1):
            each["pictures"] = {
                f"Part {number}: {k.lower()}": v for k, v in each["pictures"].items()
            }
        maps.insert(
            0, _drawing(site, whole, middles, panels) | {"pictures": {"Where the parts lie": None}}
        )
    return maps


def section_of(site: Site, place: Place) -> dict[str, Any]:
    """From west to east: the terrain, and the highest and lowest point of each cell along it."""
    frame, surface, height = site.frame, site.surface, 200
    reach, depth = max(frame.cells(12), int(3 * place.radius)), frame.cells(0.75)
    window = Window.around((place.x - reach, place.y - depth, place.x + reach, place.y + depth))
    terrain = site.dtm.get(window)[depth] / frame.height_unit
    layers = (surface.tops, surface.top_codes), (surface.lows, surface.low_codes)
    z, codes = (
        np.concatenate([layer.get(window) for layer in pair]) for pair in zip(*layers, strict=True)
    )
    z, spare = z / frame.height_unit, max(abs(place.height), 1) / frame.height_unit
    low, high = np.nanmin(terrain) - spare / 2, np.nanmax(terrain) + 1.5 * spare
    across, up = WIDTH / window.shape[1], height / (high - low)
    rows, columns = np.nonzero((z > low) & (z < high))
    dots = zip(
        ((columns + 0.5) * across).round(1),
        ((high - z[rows, columns]) * up).round(1),
        codes[rows, columns].tolist(),
        strict=True,
    )
    known = np.flatnonzero(~np.isnan(terrain))
    return {
        "width": WIDTH,
        "height": height,
        "x_ticks": [
            (v, (v / frame.cell - window.left) * across)
            for v in ticks(window.left * frame.cell, window.right * frame.cell)
        ],
        "y_ticks": [(v, (high - v) * up) for v in ticks(float(low), float(high), 4)],
        "line": np.column_stack([(known + 0.5) * across, (high - terrain[known]) * up])
        .round(1)
        .tolist(),
        "dots": [
            (float(x), float(y), site.meaning.color(code)) for x, y, code in sorted(set(dots))
        ],
    }
