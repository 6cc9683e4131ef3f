"""Contour lines for a drawing: smooth, without scraps, and within a third of their interval."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import contourpy
import numpy as np
import shapely

from ...errors import InputError
from .grid import Layer, Window

# As shares of the interval. Off the level, level ground that lies just at it gets no line.
_TOLERANCE, _OFF_LEVEL = 0.28, 0.01
_SMOOTHING = 4.0  # metres: the longest step over which heights are averaged
_SHORTEST_LOOP = 8  # cells. A shorter one rings a stone, or noise.
# A line of under so many metres must cut off something that stands out by so many intervals.
_SCRAPS = (30, 0.5), (100, _TOLERANCE)
_BLUNDER = 300  # metres beyond nearly all of a tile, past which nothing is traced
_MOST_IN_A_TILE = 5000  # levels
_MOST_HELD = 2_000_000  # vertices


def _smoothed(heights: np.ndarray, steps: list[int], tolerance: float) -> np.ndarray:
    """Each cell moves by at most `tolerance`. A plane stays as it is, also beside no-data."""
    smooth = heights.copy()
    for step in steps:
        for view in (smooth, smooth.T):
            bend = (view[: -2 * step] + view[2 * step :]) / 4 - view[step:-step] / 2
            view[step:-step] += np.nan_to_num(bend, copy=False)
        smooth = smooth.clip(heights - tolerance, heights + tolerance)
    return smooth


class Contours:
    """Of a `terrain` with cells of `resolution` metres. None is drawn on `lakes`."""

    def __init__(self, terrain: Layer, lakes: Layer, resolution: float, interval: float) -> None:
        self.terrain, self.lakes = terrain, lakes
        self.resolution, self.interval = resolution, interval
        self.steps = [
            step for step in (1, 1, 2, 4, 8, 16) if step <= max(1, _SMOOTHING / resolution)
        ]

    def _heights(self, window: Window) -> np.ndarray:
        """In intervals."""
        heights = self.terrain.get(window).astype(float) / self.interval - _OFF_LEVEL
        heights[self.lakes.get(window)] = np.nan
        return heights

    def _pieces(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Within each tile, by level: the vertices (n, 2) of its lines, and where each starts."""
        for tile in self.terrain.windows():
            window = tile._replace(right=tile.right + 1, top=tile.top + 1)
            wider = window.grown(sum(self.steps))
            heights = _smoothed(self._heights(wider), self.steps, _TOLERANCE)[window.within(wider)]
            if len(known := heights[np.isfinite(heights)]) == 0:
                continue
            low, high, spare = known.min(), known.max(), _BLUNDER / self.interval
            if high - low > spare:
                low, high = (np.percentile(known, [2, 98]) + [-spare, spare]).clip(low, high)
            if high - low > _MOST_IN_A_TILE:
                raise InputError(
                    f"contours: {self.interval:g} m is too close for this terrain. Pass more."
                )
            tracer = contourpy.contour_generator(
                z=heights, line_type="ChunkCombinedOffset", corner_mask=False
            )
            for level in range(int(np.ceil(low)), int(high // 1) + 1):
                # Not on the level, so that lines do not meet where a cell lies exactly on it.
                traced: Any = tracer.lines(level + 1e-6)
                (vertices,), (starts,) = traced
                if vertices is not None:
                    vertices = (vertices + window.corner + 0.5).round(8)
                    yield level, vertices, np.asarray(starts, np.int64)

    def _is_scrap(self, line: Any, level: int) -> bool:
        """Whether all that a short line rings, or cuts off at the edge, is nearly at its level."""
        least = next(height for most, height in _SCRAPS if line.length * self.resolution < most)
        corners = shapely.get_coordinates(line)
        chord = corners[-1] - corners[0]
        window = Window.around(line.bounds).grown(int(np.hypot(*chord)) + 2 * bool(chord.any()))
        is_known = np.isfinite(heights := self._heights(window))
        places, is_off = window.centers(is_known), np.abs(heights[is_known] - level) > least
        if chord.any():
            is_left = (places - corners[0]) @ [-chord[1], chord[0]] > 0
            is_beyond = is_left == (is_left.mean() < 0.5)
            if is_beyond.mean() > 0.25 or is_off[is_beyond].any():  # it crosses a strip of land
                return False
        return (
            len(corners) < 3
            or not shapely.contains_xy(shapely.Polygon(corners), places[is_off]).any()
        )

    def _joined(self, parts: list[np.ndarray], level: int) -> np.ndarray:
        """From rows of x, y and the number of a line."""
        rows = np.concatenate(parts)
        numbers = np.append(0, np.diff(rows[:, 2]) != 0).cumsum()
        pieces = shapely.multilinestrings(shapely.linestrings(rows[:, :2], indices=numbers))
        lines = shapely.get_parts(shapely.line_merge(pieces, directed=True))
        lengths = shapely.length(lines)
        is_kept = lengths > np.where(shapely.is_closed(lines), _SHORTEST_LOOP, 2)
        for at in np.flatnonzero(is_kept & (lengths * self.resolution < _SCRAPS[-1][0])):
            is_kept[at] = not self._is_scrap(lines[at], level)
        return lines[is_kept]

    def lines(self, scratch: Path) -> Iterator[tuple[int, Any]]:
        """Each level, in intervals, with its lines in cells. They are joined across tiles."""
        held, size, count = defaultdict[int, list[np.ndarray]](list), 0, 0
        for level, vertices, starts in self._pieces():
            numbers = count + np.arange(len(starts) - 1).repeat(np.diff(starts))
            held[level].append(np.column_stack([vertices, numbers]))
            size, count = size + len(vertices), count + len(starts)
            if size > _MOST_HELD:
                for each, parts in held.items():
                    with (scratch / f"contour_{each}").open("ab") as file:
                        file.writelines(part.data for part in parts)
                    parts.clear()
                size = 0
        for level in sorted(held):
            path = scratch / f"contour_{level}"
            earlier = [np.fromfile(path).reshape(-1, 3)] if path.exists() else []
            yield level, self._joined(earlier + held.pop(level), level)
