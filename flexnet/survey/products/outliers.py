"""Points that lie far above or below all around them, and that are not classified as noise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from . import legend
from .grid import TILE, Layer, Window
from .surface import Surface

_BLOCK = 3  # metres. A block is held against the ring of blocks one further out than its own.
SPIKE, PIT = 45, 10  # metres above that ring; and for ground, above or below it
_FLOCK = 75  # metres above the ring's median, since spikes may stand side by side
_TALLEST_PLANT = 120
_MAST, _TALLEST_BUILDING = 120, 450  # the same two for what is built
_TOWER = 15


class Outlier(NamedTuple):
    height: float  # metres above the terrain, or below the terrain around it
    x: float  # in cells
    y: float


def _ring(values: np.ndarray, block: int) -> np.ndarray:
    """(16, rows, columns): the tops of the blocks around each. Two blocks of margin are cut off."""
    rows, columns = (side // block for side in values.shape)
    tops = np.fmax.reduce(values.reshape(rows, block, -1), 1).reshape(rows, columns, block)
    tops = np.fmax.reduce(tops, 2)
    ring = [(y, x) for y in range(5) for x in range(5) if {y, x} & {0, 4}]
    return np.stack([tops[y : rows - 4 + y, x : columns - 4 + x] for y, x in ring])


def _by_cell(values: np.ndarray, block: int) -> np.ndarray:
    return values.repeat(block, 0).repeat(block, 1)[:TILE, :TILE]


def outliers_in(surface: Surface, terrain: Layer) -> Iterator[Outlier]:
    """The worst of each kind in each tile."""
    block, kinds_of = surface.frame.cells(_BLOCK), surface.meaning.kinds
    for tile in terrain.windows():
        side = -(-tile.shape[0] // block) * block
        wider = Window(tile.left, tile.bottom, tile.left + side, tile.bottom + side).grown(
            2 * block
        )
        own, ground, tops = tile.within(wider), terrain.get(wider), surface.tops.get(wider)
        heights, codes = (tops - ground)[own], surface.top_codes.get(tile)
        if (is_spike := heights > SPIKE).any():
            ring = _ring(np.fmax(tops, ground), block)
            median = np.sort(np.nan_to_num(ring, nan=-np.inf), 0)[len(ring) // 2]
            lone, flock = (
                tops[own] - _by_cell(each, block) for each in (np.fmax.reduce(ring), median)
            )
            flock = np.minimum(flock, heights)
            is_spike &= np.where(
                (kinds_of(codes) == legend.BUILDING) | (codes == _TOWER),
                (lone > _MAST) | (flock > _TALLEST_BUILDING),
                (lone > SPIKE) | (flock > _FLOCK) | (heights > _TALLEST_PLANT),
            )
        highest, lowest = (
            sign * _by_cell(np.fmax.reduce(_ring(sign * ground, block)), block) for sign in (1, -1)
        )
        rises, depths = tops[own] - highest, surface.lows.get(tile) - lowest
        is_known, floors = np.isfinite(ground[own]), (legend.GROUND, legend.WATER)
        is_peak = is_known & np.isin(kinds_of(codes), floors) & (rises > PIT)
        is_pit = is_known & np.isin(kinds_of(surface.low_codes.get(tile)), floors) & (depths < -PIT)
        for mask, values in ((is_spike, heights), (is_peak, rises), (is_pit, depths)):
            if mask.any():
                worst = np.abs(values[mask]).argmax()
                yield Outlier(float(values[mask][worst]), *tile.centers(mask)[worst].tolist())
