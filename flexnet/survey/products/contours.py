"""Contour lines of the terrain."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import contourpy
import numpy as np
import shapely

from ...errors import InputError
from .grid import Layer

_SHORTEST_LOOP = 8  # cells. A shorter one rings a stone, or noise.
_MOST_IN_A_TILE = 5000  # levels
_MOST_HELD = 2_000_000  # vertices


def _lines(terrain: Layer, interval: float) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Within each tile, by level: the vertices (n, 2) of its lines, and where each starts."""
    for tile in terrain.windows():
        window = tile._replace(right=tile.right + 1, top=tile.top + 1)
        heights = terrain.get(window).astype(float) / interval
        levels = range(int(np.ceil(np.nanmin(heights))), int(np.nanmax(heights) // 1) + 1)
        if len(levels) > _MOST_IN_A_TILE:
            raise InputError(f"contours: {interval:g} m is too close for this terrain. Pass more.")
        tracer = contourpy.contour_generator(
            z=heights, line_type="ChunkCombinedOffset", corner_mask=False
        )
        for level in levels:
            # Just off the level, so that lines do not meet where a cell lies exactly on it.
            traced: Any = tracer.lines(level + 1e-6)
            (vertices,), (starts,) = traced
            if vertices is not None:
                yield level, (vertices + window.corner + 0.5).round(8), np.asarray(starts, np.int64)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """From rows of x, y and the number of a line."""
    rows = np.concatenate(parts)
    numbers = np.append(0, np.diff(rows[:, 2]) != 0).cumsum()
    pieces = shapely.multilinestrings(shapely.linestrings(rows[:, :2], indices=numbers))
    lines = shapely.get_parts(shapely.line_merge(pieces, directed=True))
    return lines[shapely.length(lines) > np.where(shapely.is_closed(lines), _SHORTEST_LOOP, 2)]


def contours_of(terrain: Layer, interval: float, scratch: Path) -> Iterator[tuple[float, Any]]:
    """Each level in metres, with its lines in cells. They are joined across tiles."""
    held, size, count = defaultdict[int, list[np.ndarray]](list), 0, 0
    for level, vertices, starts in _lines(terrain, interval):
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
        yield level * interval, _joined(earlier + held.pop(level))
