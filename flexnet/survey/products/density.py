"""How many first returns fell on each square metre."""

from typing import NamedTuple

import numpy as np

from .frame import Frame
from .grid import TILE, Layer, TileCache, Window
from .patches import Measures, Patch

_SQUARE = 20  # metres, about, in which thin cover is looked for


class Densities(NamedTuple):
    pulses: int
    area: float  # square metres
    squares: np.ndarray  # (n, 3): x and y in cells, and the density, of those that are all land


class Density:
    def __init__(self, frame: Frame, cache: TileCache) -> None:
        self.frame, self.counts = frame, Layer(cache, np.int32(0))

    def measure(self, patch: Patch) -> Measures:
        return {"pulses": patch.own(patch.counts(patch.is_first)).astype(np.int32)}

    def take(self, window: Window, measures: Measures) -> None:
        self.counts.put(window, measures["pulses"])

    def over(self, covered: Layer, water: Layer) -> Densities:
        """Of the land that a mask has `covered`, without its `water`."""
        side = min(TILE, 2 ** round(np.log2(self.frame.cells(_SQUARE))))
        blocks, cell_area = (TILE // side, side, TILE // side, side), self.frame.resolution**2
        pulses, cells, squares = 0, 0, [np.zeros((0, 3))]
        for window in covered.windows():
            is_land = covered.get(window) & ~water.get(window)
            counts = self.counts.get(window) * is_land
            pulses, cells = pulses + int(counts.sum()), cells + int(is_land.sum())
            is_full = is_land.reshape(blocks).all((1, 3))
            places = window.corner + (np.argwhere(is_full)[:, ::-1] + 0.5) * side
            densities = counts.reshape(blocks).mean((1, 3))[is_full] / cell_area
            squares.append(np.column_stack([places, densities]))
        return Densities(pulses, cells * cell_area, np.concatenate(squares))
