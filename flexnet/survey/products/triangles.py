"""A Delaunay triangulation, and its surface at the centres of cells."""

import time
from typing import NamedTuple

import numpy as np
import startinpy

from .grid import Window

_INSERTED_AT_ONCE = 1000


def _counted(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the `counts` numbers from each start: which start it is from, and the number."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners]


def _sorting(bands: np.ndarray, along: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """`lexsort`, by these keys in turn. One quick sort leaves it only the few ties to settle."""
    key = bands * (2 * np.abs(along).max(initial=0) + 1) + along
    order = np.argsort(key)
    is_tied = np.append(False, np.diff(key.take(order)) == 0)[: len(order)]
    places = np.flatnonzero(is_tied | np.roll(is_tied, -1))
    tied = order[places]
    order[places] = tied[np.lexsort([each[tied] for each in (*others[::-1], along, key)])]
    return order


class Triangles(NamedTuple):
    points: np.ndarray  # (N, 2 + C): x and y in cells, and the values to interpolate
    corners: np.ndarray  # (T, 3) rows of them
    hull: np.ndarray  # the rows around the outside, in order

    @classmethod
    def of(cls, points: np.ndarray, band: float) -> "Triangles":
        """Of points at one place, the lowest counts. Their order does not matter.

        They are put in to and fro, in bands of this height, so that each is near the one before.
        A thin sample goes first, since a point outside the hull so far takes many more flips.
        """
        bands = np.floor(points[:, 1] / band)
        along = np.where(bands % 2, points[:, 0], -points[:, 0])
        points = points.take(_sorting(bands, along, points[:, 1], points[:, 2]), axis=0)
        points = points[np.append(True, np.diff(points[:, :2], axis=0).any(1))[: len(points)]]
        if len(points) < 3:
            return cls(points, np.zeros((0, 3), np.int64), np.zeros(0, np.int64))
        is_sampled = np.arange(len(points)) % 16 == 0
        points = np.concatenate([points[is_sampled], points.compress(~is_sampled, axis=0)])
        mesh = startinpy.DT()
        mesh.snap_tolerance = 1e-9
        flat = np.column_stack([points[:, :2] - points[0, :2], np.zeros(len(points))])
        for first in range(0, len(flat), _INSERTED_AT_ONCE):
            mesh.insert(flat[first : first + _INSERTED_AT_ONCE])
            time.sleep(0)  # startinpy holds the GIL, which other patches' NumPy needs now and then
        if mesh.number_of_triangles() == 0:  # all on one line
            return cls(points, np.zeros((0, 3), np.int64), np.zeros(0, np.int64))
        # Its vertex 0 stands for infinity.
        return cls(
            points, mesh.triangles.astype(np.int64) - 1, mesh.convex_hull().astype(np.int64) - 1
        )

    def where(self, chosen: np.ndarray) -> "Triangles":
        return self._replace(corners=self.corners.compress(chosen, axis=0))

    def coordinates(self, axis: int) -> np.ndarray:
        """(3, T)."""
        return np.ascontiguousarray(self.points[:, axis]).take(self.corners.T)

    def radii(self) -> np.ndarray:
        """(T): of the circles through their corners."""
        x, y = (each - each[[1, 2, 0]] for each in map(self.coordinates, range(2)))
        doubled_area = np.abs(x[0] * y[1] - x[1] * y[0])
        return np.sqrt((x * x + y * y).prod(0)) / (2 * doubled_area).clip(1e-12)

    def sides(self) -> np.ndarray:
        """(T): the longer side of the box around each."""
        return np.maximum(*(np.ptp(self.coordinates(axis), axis=0) for axis in range(2)))

    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """(3, T) twice: x, y and the first value of their other corners, less the first's."""
        first, second, third = (self.points[each, :3].T for each in self.corners.T)
        return second - first, third - first

    def centers(self) -> np.ndarray:
        """(T, 2): of the circles through their corners."""
        (x, y, _), (u, v, _) = self._edges()
        area = 2 * (x * v - u * y)
        shift = [
            v * (x * x + y * y) - y * (u * u + v * v),
            x * (u * u + v * v) - u * (x * x + y * y),
        ]
        shift = (shift / np.where(area == 0, 1e-12, area)).clip(-1e9, 1e9)
        return self.points[self.corners[:, 0], :2] + np.transpose(shift)

    def fans(self, chosen: np.ndarray) -> np.ndarray:
        """(n, 3) for the `chosen` points (N). Over the triangles around each: the sums of their
        two slopes times their areas, and of the areas."""
        touching = self.where(chosen[self.corners].any(1))
        (x, y, z), (u, v, w) = touching._edges()
        parts = np.array([z * v - w * y, w * x - z * u, x * v - u * y]) / 2
        corners, parts = touching.corners.ravel(), (parts * np.sign(parts[2])).repeat(3, axis=1)
        return np.stack([np.bincount(corners, each, len(chosen))[chosen] for each in parts], 1)

    def _interpolated(
        self, rows: np.ndarray, x: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(n, C) on the planes of those triangles, and the least weight (n) of their corners."""
        first, second, third = (self.points.take(each, axis=0) for each in self.corners[rows].T)
        second, third, x, y = second - first, third - first, x - first[:, 0], y - first[:, 1]
        area = second[:, 0] * third[:, 1] - third[:, 0] * second[:, 1]
        area[area == 0] = np.inf
        u = (x * third[:, 1] - third[:, 0] * y) / area
        v = (second[:, 0] * y - x * second[:, 1]) / area
        values = first[:, 2:] + u[:, None] * second[:, 2:] + v[:, None] * third[:, 2:]
        return values, np.where(np.isfinite(area), np.minimum(np.minimum(u, v), 1 - u - v), -1)

    def _cells(self, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each cell whose centre a triangle holds: that triangle, its column and its row."""
        x, y = self.coordinates(0), self.coordinates(1)
        lowest = np.ceil(y.min(0) - 0.5).clip(window.bottom, window.top).astype(np.int64)
        beyond = np.floor(y.max(0) + 0.5).clip(window.bottom, window.top).astype(np.int64)
        is_near = (x.max(0) > window.left) & (x.min(0) < window.right)
        crossed, rows = _counted(lowest, (beyond - lowest).clip(0) * is_near)
        x, y = x[:, crossed], y[:, crossed] - (rows + 0.5)
        # Where each row of centres enters and leaves each triangle.
        next_x, next_y = x[[1, 2, 0]], y[[1, 2, 0]]
        with np.errstate(invalid="ignore", divide="ignore"):
            cuts = np.where(y * next_y <= 0, x + (next_x - x) * y / (y - next_y), np.nan)
        left = np.ceil(np.fmin.reduce(cuts) - 0.5 - 1e-7).clip(window.left, window.right)
        right = np.floor(np.fmax.reduce(cuts) + 0.5 + 1e-7).clip(window.left, window.right)
        counts = np.nan_to_num(right - left).clip(0).astype(np.int64)
        lines, columns = _counted(np.nan_to_num(left).astype(np.int64), counts)
        return crossed[lines], columns, rows[lines]

    def sampled(self, window: Window) -> np.ndarray:
        """(C, H, W) float32, with NaN for a cell whose centre no triangle holds."""
        triangles, columns, rows = self._cells(window)
        values, _ = self._interpolated(triangles, columns + 0.5, rows + 0.5)
        result = np.full((self.points.shape[1] - 2, *window.shape), np.nan, np.float32)
        result[:, rows - window.bottom, columns - window.left] = values.T
        return result

    def covering(self, window: Window) -> np.ndarray:
        """(H, W): the triangle that holds each cell's centre, or -1."""
        (triangles, columns, rows), result = self._cells(window), np.full(window.shape, -1)
        result[rows - window.bottom, columns - window.left] = triangles
        return result

    def holding(self, places: np.ndarray) -> np.ndarray:
        """(n): the same for a few `places` (n, 2)."""
        found = np.full(len(places), -1)
        if len(places) == 0:
            return found
        (left, right), (low, high) = ((v.min(0), v.max(0)) for v in map(self.coordinates, range(2)))
        for at, (x, y) in enumerate(places):
            rows = np.flatnonzero((left <= x) & (x <= right) & (low <= y) & (y <= high))
            _, weights = self._interpolated(rows, np.full(len(rows), x), np.full(len(rows), y))
            if len(rows) and weights.max() > -1e-6:
                found[at] = rows[weights.argmax()]
        return found

    def heights_at(self, places: np.ndarray) -> np.ndarray:
        """(n): the first value at a few `places` (n, 2), or NaN."""
        heights, rows = np.full(len(places), np.nan), self.holding(places)
        heights[rows >= 0] = self._interpolated(rows[rows >= 0], *places[rows >= 0].T)[0][:, 0]
        return heights
