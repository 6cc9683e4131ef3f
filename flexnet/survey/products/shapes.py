"""Between masks and polygons. Coordinates are in cells."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from rasterio import Affine, features

from .grid import TILE, Layer, Window


def polygons_of(mask: np.ndarray, window: Window) -> list[Any]:
    if not mask.any():
        return []
    if mask.all():
        return [shapely.box(*window)]
    place = Affine.translation(window.left, window.bottom)
    found = features.shapes(mask.view(np.uint8), mask, transform=place)
    polygons = [
        shapely.Polygon(each["coordinates"][0], each["coordinates"][1:]) for each, _ in found
    ]
    return parts_of(shapely.make_valid(polygons))


def parts_of(shapes: Any) -> list[Any]:
    """The polygons in some geometries."""
    parts = shapely.get_parts(shapely.get_parts(shapes))
    return [part for part in parts if part.geom_type == "Polygon" and not part.is_empty]


def polygons_in(layer: Layer) -> list[Any]:
    """Of a mask, joined across its tiles."""
    whole, cut = list[Any](), list[Any]()
    for window in layer.windows():
        inside = shapely.box(*window.grown(-1))
        for polygon in polygons_of(layer.get(window), window):
            (whole if inside.covers(polygon.envelope) else cut).append(polygon)
    return whole + parts_of(shapely.simplify(shapely.union_all(cut), 0))


def masks_of(shape: Any) -> Iterator[tuple[Window, np.ndarray]]:
    """The cells whose centres a shape holds, in windows no larger than a tile."""
    bounds = Window.around(shape.bounds)
    waiting = [(bounds, shape)]
    while waiting:  # halving keeps a long diagonal shape from costing its whole box
        window, part = waiting.pop()
        if part.is_empty:
            continue
        rows, columns = window.shape
        if max(rows, columns) <= TILE:
            place = Affine.translation(window.left, window.bottom)
            mask = features.rasterize([part], window.shape, transform=place, dtype="uint8")
            yield window, mask.view(bool)
            continue
        middle = {"x": window.left + columns // 2, "y": window.bottom + rows // 2}
        halves = (
            (window._replace(right=middle["x"]), window._replace(left=middle["x"]))
            if columns > rows
            else (window._replace(top=middle["y"]), window._replace(bottom=middle["y"]))
        )
        waiting += [(half, shapely.clip_by_rect(part, *half.grown(1))) for half in halves]


def along(line: Any, step: float) -> np.ndarray:
    """(n, 2): points on a line, at most `step` apart."""
    return shapely.get_coordinates(shapely.segmentize(line, step))
