"""The report's cross-sections, as values for its page to draw."""

from typing import Any

import numpy as np

from .grid import Window
from .maps import WIDTH, ticks
from .review import Place
from .site import Site


def section_of(site: Site, place: Place) -> dict[str, Any]:
    """From west to east: the terrain, and the highest and lowest point of each cell along it."""
    frame, surface, height = site.frame, site.surface, 200
    reach, depth = max(frame.cells(12), int(3 * place.radius)), frame.cells(0.75)
    window = Window.around((place.x - reach, place.y - depth, place.x + reach, place.y + depth))
    terrain = site.whole_dtm.get(window)[depth] / frame.height_unit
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
        "pointer": round((place.x - window.left) * across, 1),
        "line": np.column_stack([(known + 0.5) * across, (high - terrain[known]) * up])
        .round(1)
        .tolist(),
        "dots": [
            (float(x), float(y), site.meaning.color(code)) for x, y, code in sorted(set(dots))
        ],
    }
