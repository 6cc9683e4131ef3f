"""A Delaunay triangulation, and its surface at the centres of cells."""

from typing import NamedTuple

import numpy as np
import startinpy

from .grid import Window


def _counted(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the `counts` numbers from each start: which start it is from, and the number."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners]


class Triangles(NamedTuple):
    points: np.ndarray  # (N, 2 + C): x and y in cells, and the values to interpolate
    corners: np.ndarray  # (T, 3) rows of them
    hull: np.ndarray  # the rows around the outside, in order

    @classmethod
    def of(cls, points: np.ndarray, band: float) -> "Triangles":
        """Of points at one place, the lowest counts. Their order does not matter.

        They are put in to and fro, in bands of this height, so that each is near the one before.
        """
        bands = np.floor(points[:, 1] / band)
        along = np.where(bands % 2, points[:, 0], -points[:, 0])
        points = points[np.lexsort((points[:, 2], points[:, 1], along, bands))]
        points = points[np.append(True, np.diff(points[:, :2], axis=0).any(1))[: len(points)]]
        if len(points) < 3:
            return cls(points, np.zeros((0, 3), np.int64), np.zeros(0, np.int64))
        mesh = startinpy.DT()
        mesh.snap_tolerance = 1e-9
        mesh.insert(np.column_stack([points[:, :2] - points[0, :2], np.zeros(len(points))]))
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

    def sampled(self, window: Window) -> np.ndarray:
        """(C, H, W) float32, with NaN for a cell whose centre no triangle holds."""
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
        values, _ = self._interpolated(crossed[lines], columns + 0.5, rows[lines] + 0.5)
        result = np.full((self.points.shape[1] - 2, *window.shape), np.nan, np.float32)
        result[:, rows[lines] - window.bottom, columns - window.left] = values.T
        return result

    def heights_at(self, places: np.ndarray) -> np.ndarray:
        """(n): the first value at a few `places` (n, 2), or NaN."""
        heights = np.full(len(places), np.nan)
        if len(places) == 0:
            return heights
        (left, right), (low, high) = ((v.min(0), v.max(0)) for v in map(self.coordinates, range(2)))
        for at, (x, y) in enumerate(places):
            rows = np.flatnonzero((left <= x) & (x <= right) & (low <= y) & (y <= high))
            values, weights = self._interpolated(rows, np.full(len(rows), x), np.full(len(rows), y))
            if len(rows) and weights.max() > -1e-6:
                heights[at] = values[weights.argmax(), 0]
        return heights
