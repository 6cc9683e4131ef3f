"""Points that lie far above or below all around them, and that are not classified as noise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from . import legend
from .grid import Layer, Window
from .surface import Surface

_BLOCK = 3  # metres. A block is held against the ring of blocks one further out than its own.
SPIKE, PIT = 35, 10  # metres above and below that ring
_TALLEST_PLANT, _TALLEST_BUILDING = 120, 850
_TOWER = 15


class Outlier(NamedTuple):
    height: float  # metres above the terrain, or below the terrain around it
    x: float  # in cells
    y: float


def _highest_around(values: np.ndarray, block: int) -> np.ndarray:
    """For each cell: the highest of the ring around its block. Two blocks of margin are cut off."""
    rows, columns = (side // block for side in values.shape)
    tops = np.fmax.reduce(values.reshape(rows, block, -1), 1).reshape(rows, columns, block)
    tops = np.fmax.reduce(tops, 2)
    ring = [(y, x) for y in range(5) for x in range(5) if {y, x} & {0, 4}]
    highest = np.fmax.reduce([tops[y : rows - 4 + y, x : columns - 4 + x] for y, x in ring])
    return highest.repeat(block, 0).repeat(block, 1)


def outliers_in(surface: Surface, terrain: Layer) -> Iterator[Outlier]:
    """The worst spike and the worst pit of each tile."""
    block, kinds_of = surface.frame.cells(_BLOCK), surface.meaning.kinds
    for tile in terrain.windows():
        side = -(-tile.shape[0] // block) * block
        wider = Window(tile.left, tile.bottom, tile.left + side, tile.bottom + side).grown(
            2 * block
        )
        own, front = tile.within(wider), (slice(tile.shape[0]),) * 2
        ground, tops = terrain.get(wider), surface.tops.get(wider)
        heights, codes = (tops - ground)[own], surface.top_codes.get(tile)
        is_spike = heights > SPIKE
        if is_spike.any():
            rise = tops[own] - _highest_around(np.fmax(tops, ground), block)[front]
            is_built = (kinds_of(codes) == legend.BUILDING) | (codes == _TOWER)
            is_spike &= np.where(
                is_built,
                (heights > _TALLEST_BUILDING) | (rise > _TALLEST_PLANT),
                (heights > _TALLEST_PLANT) | (rise > SPIKE),
            )
        depths = surface.lows.get(tile) + _highest_around(-ground, block)[front]
        is_floor = np.isin(kinds_of(surface.low_codes.get(tile)), (legend.GROUND, legend.WATER))
        is_pit = is_floor & (depths < -PIT) & np.isfinite(ground[own])
        for mask, values in ((is_spike, heights), (is_pit, depths)):
            if mask.any():
                worst = np.abs(values[mask]).argmax()
                yield Outlier(float(values[mask][worst]), *tile.centers(mask)[worst].tolist())
