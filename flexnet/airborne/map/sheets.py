"""A survey's cells, sheet by sheet. Every block needs those far around it, so they are kept."""

import itertools
from collections.abc import Sequence

import numpy as np

from ...inference.blocks import Area
from ...models.map_cells import CELL, STATISTICS, summarise
from ...survey.records import points_of
from ...survey.store import Store

_SHEET = 32  # cells across
_MOST_SHEETS = 2048  # of 29 kB each
_POINTS_AT_ONCE = 1_000_000
_EMPTY = summarise([], np.zeros(2), (1, 1))


class _Chunks(Sequence[np.ndarray]):
    """The points of some spans, read when they are asked for. A dense sheet may not fit whole."""

    def __init__(self, store: Store, spans: np.ndarray) -> None:
        spans = spans[np.argsort(store.spans["start"][spans])]
        batch = store.spans["count"][spans].cumsum() // _POINTS_AT_ONCE
        self.store, self.batches = store, np.split(spans, np.flatnonzero(np.diff(batch)) + 1)

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, number: int) -> np.ndarray:  # type: ignore[override]
        return points_of(self.store.read(self.batches[number]))


def _sheet(area: Area, corner: np.ndarray) -> np.ndarray | None:
    store, edges = area.store, np.array([corner, corner + _SHEET]) * CELL / area.store.cell_size
    if len(spans := store.spans_within(np.floor(edges[0]), np.ceil(edges[1]) - 1)) == 0:
        return None
    # At a region's outer edge, only part of a sheet may be at hand. The count tells that apart.
    key = "map sheet", *corner.tolist(), int(store.spans["count"][spans].sum())
    if (cells := area.memo.get(key)) is None:
        area.memo[key] = cells = summarise(_Chunks(store, spans), corner, (_SHEET, _SHEET))
    return cells


def cells_in(area: Area, bounds: np.ndarray, corner: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """(STATISTICS, *shape), from the cell `corner` (2) on. Those outside `bounds` are left empty.

    Args:
        bounds: (2, 2), the first cell that matters, and the one after the last.
    """
    cells = np.broadcast_to(_EMPTY, (STATISTICS, *shape)).copy()
    low, high = np.maximum(corner, bounds[0]), np.minimum(corner + shape, bounds[1])
    for start in itertools.product(*map(range, low // _SHEET * _SHEET, high, [_SHEET] * 2)):
        if (sheet := _sheet(area, place := np.array(start))) is not None:
            first, last = np.maximum(place, low), np.minimum(place + _SHEET, high)
            (x, y), (u, v) = (map(slice, first - at, last - at) for at in (corner, place))
            cells[:, x, y] = sheet[:, u, v]
    for key in list(area.memo)[:-_MOST_SHEETS]:
        area.memo.pop(key, None)
    return cells
