"""Finds the mounds and pits in a terrain that may be blunders.

A blunder stands out against the ground on every side, and that ground does not lead up to it. A
ridge fails the first test, and a hill the second. Among knolls and crags, it must also stand out
far more than they do.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._process import thread_limit
from ...batch.overlap import overlapped
from .frame import Frame
from .grid import Layer, Window, dilated

_RADII = 2, 3, 4, 5.5, 7.5, 10, 15, 22  # metres, of the rings that a place is held against
_RING, _MOST = 24, 200
_LEAST_HEIGHTS = (2, 7, 14, 22), (0.5, 1.5, 1.7, 2.6)  # by radius. A wide, low place is land.
_UNUSUAL = 6  # times the local roughness, over the same distance
_STEEP = 0.35  # of its radius. For a place as high as that, half as much will do.


class Place(NamedTuple):
    impact: float  # cubic metres
    height: float  # metres; negative for a pit
    x: float  # in cells
    y: float
    z: float
    radius: float  # in cells
    is_serious: bool = False  # see blunders.py

    @property
    def kind(self) -> str:
        return "mound" if self.height > 0 else "pit"


def _ring(radius: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns (R, 1) of cells around one. Each has its opposite half way on."""
    angles = np.arange(_RING // 2)[:, None] * 2 * math.pi / _RING
    rows, columns = ((radius * each(angles)).round().astype(int) for each in (np.sin, np.cos))
    return np.vstack([rows, -rows]), np.vstack([columns, -columns])


def _levels(
    heights: np.ndarray, rows: np.ndarray, columns: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each cell (n): the height there of a plane through a ring around it, and how far most
    of the ring is from that plane. NaN where much of the ring lies off the survey."""
    y, x = _ring(radius)
    ring = heights[rows + y, columns + x] - heights[rows, columns]
    is_known, design = np.isfinite(ring), np.hstack([np.ones_like(x), x, y]).astype(float)
    products = (design[:, :, None] * design[:, None]).reshape(_RING, 9)
    gram = (is_known.T @ products).reshape(-1, 3, 3) + 1e-6 * np.eye(3)
    plane = np.linalg.solve(gram, (np.nan_to_num(ring).T @ design)[..., None])[..., 0]
    misses = np.sort(np.nan_to_num(np.abs(ring - design @ plane.T)), axis=0)[-_RING // 8]
    return np.where(is_known.mean(0) > 0.55, plane[:, 0], np.nan), misses


def _medians(values: np.ndarray) -> np.ndarray:
    """(n): of the numbers in each column (R, n), or 0. NumPy's `nanmedian` is slow for few rows."""
    ordered, counts = np.sort(values, axis=0), (~np.isnan(values)).sum(0)
    middles = np.take_along_axis(ordered, np.stack([(counts - 1) // 2, counts // 2]), axis=0)
    return np.nan_to_num(middles.mean(0))


def _clearance(
    heights: np.ndarray, rows: np.ndarray, columns: np.ndarray, radius: int, sign: np.ndarray
) -> np.ndarray:
    """(n): how far each cell is above nearly all of its ring, or below it for a `sign` of -1.

    The slope that is allowed for is the one underfoot along the ring, and not the plane across it.
    So the corner of a terrace has none.
    """
    y, x = _ring(radius)
    at_y, at_x = rows + y, columns + x
    north, east = (
        _medians(heights[at_y + j, at_x + i] - heights[at_y - j, at_x - i]) / 2
        for j, i in ((1, 0), (0, 1))
    )
    drops = sign * (heights[rows, columns] - heights[at_y, at_x] + north * y + east * x)
    return np.sort(drops, axis=0)[_RING // 12]


def _prominence(
    heights: np.ndarray, rows: np.ndarray, columns: np.ndarray, radius: int
) -> np.ndarray:
    """(n): by how much each cell stands out, with its sign; 0 where it does not."""
    (near, misses), (far, _) = (_levels(heights, rows, columns, r) for r in (radius, 1.5 * radius))
    # The land's own rise between the rings is carried on to the middle.
    abrupt = np.abs(near) - 2 * np.nan_to_num((far - near) * np.sign(near)).clip(0)
    is_clear = (abrupt > 0.5 * np.abs(near)) & (misses < 0.45 * np.abs(near))
    left = np.flatnonzero(is_clear)
    clearance = _clearance(heights, rows[left], columns[left], radius, -np.sign(near[left]))
    is_clear[left] = clearance > 0.35 * np.abs(near[left])
    return np.where(is_clear, -near, 0)


def _extent(
    heights: np.ndarray, row: int, column: int, radius: int, height: float
) -> tuple[float, np.ndarray, float]:
    """Of what stands out with a cell: its volume in cells times metres, its middle, its reach."""
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    around, distance = heights[row + y, column + x], np.hypot(x, y)
    is_ring = (np.abs(distance - radius) < 1) & np.isfinite(around)
    design = np.stack([np.ones_like(x), x, y], axis=-1)
    plane = np.linalg.lstsq(design[is_ring], around[is_ring], rcond=None)[0]
    excess = np.nan_to_num(around - design @ plane) * np.sign(height)
    allowed, is_part = (excess > 0.25 * abs(height)) & (distance <= radius), distance == 0
    while (grown := is_part | (dilated(is_part, 1) & allowed)).sum() > is_part.sum():
        is_part = grown
    places = np.column_stack([x[is_part], y[is_part]])
    peak = places[excess[is_part] >= 0.7 * excess[is_part].max(initial=0)]
    peak = peak if len(peak) else places
    middle = peak[np.square(peak - peak.mean(0)).sum(1).argmin()]
    return float(excess[is_part].sum()), middle, float(np.hypot(*(places - middle).T).max())


class _Tile(NamedTuple):
    """The terrain of one tile, with an `edge` of so many cells, at every `stride`-th cell."""

    heights: np.ndarray
    window: Window
    stride: int
    edge: int

    def shifted(self, y: int, x: int, step: int) -> np.ndarray:
        """Every `step`-th of its own cells, moved by so many rows and columns."""
        (rows, columns), edge = self.heights.shape, self.edge
        return self.heights[edge + y : rows - edge + y : step, edge + x : columns - edge + x : step]


def _candidates(tile: _Tile, radii: list[int], size: float) -> Iterator[Place]:
    """`radii` are in its cells, which have that `size` in metres."""
    heights, wider, stride, edge = tile
    for radius in radii:
        # A quick test along two directions leaves few cells for the whole one.
        step, least = max(1, radius // 6), float(np.interp(radius * size, *_LEAST_HEIGHTS))
        first, second = (
            tile.shifted(0, 0, step) - (tile.shifted(y, x, step) + tile.shifted(-y, -x, step)) / 2
            for y, x in ((radius, 0), (0, radius))
        )
        bends = np.abs(first + second) / 2
        if len(bends := bends[np.isfinite(bends)]):
            usual, steep = float(np.percentile(bends, 70)), _STEEP * radius * size
            least = max(least, min(_UNUSUAL * usual, max(steep, _UNUSUAL / 2 * usual)))
        is_odd = (np.fmin(first, second) > 0.7 * least) | (np.fmax(first, second) < -0.7 * least)
        rows, columns = (edge + step * each for each in np.nonzero(is_odd))
        found = _prominence(heights, rows, columns, radius) if len(rows) else np.zeros(0)
        is_left = np.abs(found) > least
        while is_left.any():
            at = np.where(is_left, np.abs(found), 0).argmax()
            volume, shift, reach = _extent(heights, rows[at], columns[at], radius, found[at])
            column, row = shift + [columns[at], rows[at]]
            x, y = (wider.corner + stride * np.array([column, row]) + 0.5).tolist()
            z = float(heights[row, column])
            yield Place(volume * size**2, float(found[at]), x, y, z, stride * (reach + 1))
            is_left[at] = False
            is_left &= np.hypot(rows - row, columns - column) > reach + 1


def places_to_review(terrain: Layer, water: Layer, frame: Frame) -> list[Place]:
    """One for each spot, with the most earth first."""
    stride = frame.cells(0.7)
    size = stride * frame.resolution
    radii = sorted({max(2, round(metres / size)) for metres in _RADII})
    edge = math.ceil(1.5 * radii[-1])
    windows = (window.grown(edge * stride) for window in terrain.windows())
    tiles = (_Tile(terrain.get(each)[::stride, ::stride], each, stride, edge) for each in windows)
    by_tile = overlapped(lambda tile: list(_candidates(tile, radii, size)), tiles, thread_limit())
    found = list(itertools.chain.from_iterable(by_tile))
    is_dry = ~water.at(np.array([place[2:4] for place in found]).reshape(-1, 2))
    found, places = list(itertools.compress(found, is_dry)), list[Place]()
    for place in sorted(found, reverse=True):
        is_new = all(
            math.dist(place[2:4], other[2:4]) > other.radius + frame.cells(1) for other in places
        )
        if is_new and place.impact > 0 and len(places) < _MOST:
            places.append(place)
    return places
