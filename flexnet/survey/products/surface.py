"""The highest surface, and the height of its vegetation."""

import numpy as np

from . import legend
from .frame import Frame
from .grid import NO_CLASS, Layer, TileCache, Window, box_sums, closed, dilated, neighbors_of
from .legend import Legend
from .patches import Measures, Patch

_PIT = 1.0  # metres below most of the cells around
_AMID = 2 / 3  # of the cells around


def _median_around(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For the `cells` of a mask: the upper median of the values in and around each."""
    rows, columns = np.nonzero(cells)
    padded = np.pad(values, 1, constant_values=np.nan)
    around = np.sort([padded[rows + y, columns + x] for y in range(3) for x in range(3)], axis=0)
    return np.take_along_axis(around, (~np.isnan(around)).sum(0, keepdims=True) // 2, axis=0)[0]


def _without_gaps(tops: np.ndarray, reach: int) -> np.ndarray:
    """Empty cells within `reach` of a point get the height of those around, and so do pits."""
    tops = tops.copy()
    for _ in range(reach):
        is_empty = np.isnan(tops) & dilated(~np.isnan(tops), 1)
        tops[is_empty] = _median_around(tops, is_empty)
    for _ in range(2):
        is_pit = (neighbors_of(tops) > tops + _PIT).sum(0, np.uint8) >= 6
        tops[is_pit] = _median_around(tops, is_pit)
    return tops


class Surface:
    """With `guesses_plants`, unclassified points among pulses with several returns are plants."""

    def __init__(
        self, frame: Frame, cache: TileCache, meaning: Legend, guesses_plants: bool
    ) -> None:
        self.frame, self.meaning, self.guesses_plants = frame, meaning, guesses_plants
        self.tops, self.lows, self.plants = (Layer(cache, np.float32("nan")) for _ in range(3))
        self.top_codes, self.low_codes, self.wire_codes = (
            Layer(cache, np.int32(NO_CLASS)) for _ in range(3)
        )
        self.reach = frame.cells(2 * frame.spacing)

    def _is_plant(self, patch: Patch) -> np.ndarray:
        if not self.guesses_plants:
            return patch.kinds == legend.PLANT
        is_open = patch.kinds == legend.UNCLASSIFIED
        reach = self.frame.cells(3 + 2 * self.frame.spacing)
        split, every = (
            box_sums(patch.counts(is_open & each), reach) for each in (patch.returns > 1, True)
        )
        return is_open & (split > 0.1 * every).ravel()[patch.cells]

    def measure(self, patch: Patch) -> Measures:
        is_seen, is_wire = patch.kinds != legend.WIRE, patch.kinds == legend.WIRE
        (tops, top_codes), (lows, low_codes) = patch.highest(is_seen), patch.highest(is_seen, -1)
        plants = patch.highest(self._is_plant(patch))[0]
        plants[plants < tops - 0.5] = np.nan  # under a roof, a deck or a tower
        layers = {"tops": tops, "lows": lows, "plants": plants}
        layers |= {"top_codes": top_codes, "low_codes": low_codes}
        layers["wire_codes"] = patch.highest(is_wire)[1]
        return {name: patch.own(values) for name, values in layers.items()}

    def take(self, window: Window, measures: Measures) -> None:
        for name in ("tops", "lows", "plants", "top_codes", "low_codes", "wire_codes"):
            getattr(self, name).put(window, measures[name])

    def highest(self, window: Window, terrain: Layer, water: Layer) -> np.ndarray:
        """Of the cells that have `terrain`. Open `water` has its level."""
        wider = window.grown(self.reach + 2)
        tops, ground = self.tops.get(wider), terrain.get(wider)
        kinds = self.meaning.kinds(self.top_codes.get(wider))
        is_level = water.get(wider) & (
            np.isnan(tops) | (kinds == legend.WATER) | (kinds == legend.GROUND)
        )
        is_wide = is_level & (~np.isnan(tops) | ~closed(~np.isnan(tops) & ~is_level, self.reach))
        tops[is_wide] = ground[is_wide]
        tops = np.maximum(np.fmax(_without_gaps(tops, self.reach), ground), ground)
        return tops[window.within(wider)]

    def canopy(self, window: Window, terrain: Layer) -> np.ndarray:
        wider = window.grown(2 * self.reach + 2)
        ground, tops, plants = terrain.get(wider), self.tops.get(wider), self.plants.get(wider)
        heights = np.where(np.isnan(tops), np.nan, np.nan_to_num(plants - ground))
        # Amid a crown, a cell without it only shows where a pulse slipped through.
        leafy, seen = (box_sums(~np.isnan(each), self.reach) for each in (plants, tops))
        heights[np.isnan(plants) & (leafy > _AMID * seen)] = np.nan
        filled = np.nan_to_num(_without_gaps(heights, self.reach)).clip(0)
        return np.where(np.isnan(ground), np.nan, filled)[window.within(wider)]
