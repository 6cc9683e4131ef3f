"""The order in which a place is worked through: large rectangles, each near the one before."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from .blocks import WIDEST_BLOCK_CELLS, cut_for
from .mosaic import Mosaic
from .outline import SQUARE_CELLS
from .tiles import Tile


@dataclass(eq=False)
class Region:
    """The cells from `low` to `high`. No two regions of a place share a cell."""

    low: np.ndarray
    high: np.ndarray
    points: int
    owners: list[Tile]  # the wanted tiles that have points in it
    needed: list[Tile]  # all that have points in it or in its margin
    finished: list[Tile] = field(default_factory=list)  # the owners that no later region has
    spent: list[Tile] = field(default_factory=list)  # those that no later region needs
    starts_a_place: bool = False
    store: Mosaic | None = None  # with its margin. None if it is empty, or could not be read.

    @property
    def owned(self) -> np.ndarray:
        """Which of its store's spans lie inside it."""
        assert self.store is not None
        owned = np.zeros(len(self.store.spans), bool)
        owned[self.store.spans_within(self.low, self.high)] = True
        return owned


def _divided(squares: np.ndarray, rows: np.ndarray, most_points: float) -> Iterator[np.ndarray]:
    places, counts = squares[rows, :2], squares[rows, 2]
    widest, span = WIDEST_BLOCK_CELLS // SQUARE_CELLS, np.ptp(places, axis=0).max()
    pieces = max(math.ceil(counts.sum() / most_points), 1 + (span > widest))
    if pieces == 1 or span == 0:
        yield rows
        return
    before = cut_for(pieces, places, counts, widest)
    yield from _divided(squares, rows[before], most_points)
    yield from _divided(squares, rows[~before], most_points)


def plan_regions(
    place: Sequence[Tile], wanted: set[Tile], most_points: float, reach: int
) -> list[Region]:
    """Those that hold points of the `wanted` tiles. They lie where they do whichever are wanted.

    `reach` is their margin, in squares.
    """
    squares = np.concatenate([tile.outline.squares for tile in place])
    if len(squares) == 0:
        nowhere = np.zeros(2, np.int64)
        return [Region(nowhere, nowhere, 0, [*place], [*place], [*place], [*place])]
    holders = np.arange(len(place)).repeat([len(tile.outline.squares) for tile in place])
    regions = []
    for rows in _divided(squares, np.arange(len(squares)), most_points):
        if owners := [place[n] for n in np.unique(holders[rows]) if place[n] in wanted]:
            low, high = squares[rows, :2].min(0), squares[rows, :2].max(0)
            is_near = ((squares[:, :2] >= low - reach) & (squares[:, :2] <= high + reach)).all(1)
            cells = low * SQUARE_CELLS, (high + 1) * SQUARE_CELLS - 1
            needed = [place[n] for n in np.unique(holders[is_near])]
            regions.append(Region(*cells, int(squares[rows, 2].sum()), owners, needed))
    if regions:
        regions[0].starts_a_place = True
    for tile, last in {tile: region for region in regions for tile in region.owners}.items():
        last.finished.append(tile)
    for tile, last in {tile: region for region in regions for tile in region.needed}.items():
        last.spent.append(tile)
    return regions
