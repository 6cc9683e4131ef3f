"""A Delaunay triangulation, and its surface at the centres of cells."""

from typing import NamedTuple

import numpy as np
from flexnet_native import survey as kernels

from .grid import Window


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
    hull: np.ndarray  # the rows around the outside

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
        is_sampled = np.arange(len(points)) % 16 == 0
        points = np.concatenate([points[::16], points.compress(~is_sampled, axis=0)])
        corners, is_on_hull = np.empty((2 * len(points), 3), np.int32), np.zeros(len(points), "u1")
        count = kernels.triangulate(1, 0, points, corners, is_on_hull)
        return cls(points, corners[:count], np.flatnonzero(is_on_hull))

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

    def covering(self, window: Window) -> np.ndarray:
        """(H, W): the triangle that holds each cell's centre, or -1."""
        holders = np.full(window.shape, -1, np.int32)
        points, corners = map(np.ascontiguousarray, (self.points, self.corners))
        kernels.cover_cells(1, 0, points, corners, int(window.left), int(window.bottom), holders)
        return holders

    def sampled(self, window: Window) -> np.ndarray:
        """(C, H, W) float32, with NaN for a cell whose centre no triangle holds."""
        holders = self.covering(window)
        rows, columns = np.nonzero(holders >= 0)
        x, y = columns + (window.left + 0.5), rows + (window.bottom + 0.5)
        result = np.full((self.points.shape[1] - 2, *window.shape), np.nan, np.float32)
        result[:, rows, columns] = self._interpolated(holders[rows, columns], x, y)[0].T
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
