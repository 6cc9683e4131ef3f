"""Divides ground into blocks that fit in memory, each with a margin around it.

The division follows from how many points each cell has, and not from the files that hold them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .records import joined, take_records
from .store import CELL_VOXELS, Store, cells_of

# float32 positions still resolve a five-hundredth of a voxel across a block this wide.
WIDEST_BLOCK_CELLS = 2048
SPARSE_CELL_POINTS = 64
_SAMPLED_AT_ONCE = 1_000_000


def cut(cells: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    """Which of `cells` (R, 2), not all equal, lie before a cut across their longer side."""
    along = cells[:, np.ptp(cells, axis=0).argmax()]
    order = np.argsort(along, kind="stable")
    reached = weights[order].cumsum()
    last = along[order[np.searchsorted(reached, share * reached[-1])]]
    return along <= min(last, along.max() - 1)


def cut_for(pieces: int, cells: np.ndarray, weights: np.ndarray, widest: float) -> np.ndarray:
    """The first `cut` on the way to that many pieces, of which none is wider than `widest`."""
    low, high = cells.min(0), cells.max(0)
    if (high - low).max() > widest and pieces <= 2:  # halving the span sheds an outlier at once
        axis = (high - low).argmax()
        return cells[:, axis] <= (low[axis] + high[axis]) // 2
    return cut(cells, weights, pieces // 2 / pieces)


def _cell_points(store: Store, spans: np.ndarray) -> np.ndarray:
    """For each of the sorted `spans`, how many points its cell has."""
    chosen = store.spans[spans]
    cell = np.append(0, (np.diff(chosen["x"]) != 0) | (np.diff(chosen["y"]) != 0)).cumsum()
    return np.bincount(cell, chosen["count"])[cell]


def lots_of(xyz: np.ndarray) -> np.ndarray:
    """(N) in 0..1, as if drawn at random, but the same for a point in whichever file it comes."""
    mixed = 7919.137 * xyz[:, 0] + 4391.571 * xyz[:, 1] + 6151.913 * xyz[:, 2]
    return mixed - np.floor(mixed)


def _sample(
    store: Store, spans: np.ndarray, shares: np.ndarray, part: int = 0, parts: int = 1
) -> Iterator[np.ndarray]:
    counts = store.spans["count"][spans]
    batches = np.flatnonzero(np.diff(counts.cumsum() // _SAMPLED_AT_ONCE)) + 1
    for batch in np.split(np.arange(len(spans)), batches):
        records = store.read(spans[batch])
        # By the lots' leading digits. At map coordinates, they have only five.
        lots = lots_of(records["xyz"]) / shares[batch].repeat(counts[batch])
        is_drawn = (part / parts <= lots) & (lots < (part + 1) / parts)
        yield take_records(records, np.flatnonzero(is_drawn))


@dataclass
class Block:
    """The cells from `low` to `high`, read with `margin` more on every side.

    Beyond `dense_margin`, if that is set, only a sample is read. Where it still would not fit in
    memory, a block is one of `parts` interleaved samples.
    """

    low: np.ndarray
    high: np.ndarray
    margin: int
    part: int = 0
    parts: int = 1
    dense_margin: int | None = None

    def shares(self, store: Store) -> tuple[np.ndarray, np.ndarray]:
        """The spans that it reads, and what share of each."""
        spans = store.spans_within(self.low - self.margin, self.high + self.margin)
        if self.dense_margin is None:
            return spans, np.ones(len(spans))
        near = store.spans_within(self.low - self.dense_margin, self.high + self.dense_margin)
        sparse = np.minimum(1, SPARSE_CELL_POINTS / _cell_points(store, spans))
        return spans, np.where(np.isin(spans, near), 1, sparse)

    def load(self, store: Store) -> float:
        """Its points, with sparse ones counted several times, as a network's memory counts them.

        Dense points merge in the coarser levels. Sparse ones are there in every level.
        """
        spans, shares = self.shares(store)
        weights = 1 + 4 / (1 + _cell_points(store, spans) / 40)
        return float(np.sum(store.spans["count"][spans] * shares * weights))

    def read(self, store: Store, owned: np.ndarray | None = None) -> tuple[np.ndarray, int]:
        """The records, not to be changed, and how many at the front are the block's own.

        Only the spans that are `owned` can be that, if it is given.
        """
        spans, shares = self.shares(store)
        is_own = np.isin(spans, store.spans_within(self.low, self.high))
        is_own &= True if owned is None else owned[spans]
        order = np.lexsort((store.spans["start"][spans], shares < 1, ~is_own))
        spans, shares = spans[order], shares[order]
        is_own, is_whole = is_own[order], shares == 1
        if self.parts > 1:
            own, margin = (
                joined([*_sample(store, spans[each], shares[each], self.part, self.parts)])
                for each in (is_own, ~is_own)
            )
            return joined([own, margin]), len(own)
        count = int(store.spans["count"][spans[is_own]].sum())
        if is_whole.all():
            return store.read(spans), count
        sampled = _sample(store, spans[~is_whole], shares[~is_whole])
        return joined([store.read(spans[is_whole]), *sampled]), count


class Limits(NamedTuple):
    own_points: int  # about how many a block has, without its margin
    most_load: float  # see `Block.load`
    overlap: float  # the margin, in voxels
    context: float = 0  # a wider one, of which a sample is read


def plan_blocks(
    store: Store, limits: Limits, owned: np.ndarray | None = None, within: Block | None = None
) -> list[Block]:
    """For the spans that are `owned`, or else for all. `within` a block, they share its points."""
    if within and within.parts > 1:
        parts = 2 * within.part, 2 * within.part + 1
        return [replace(within, part=part, parts=2 * within.parts) for part in parts]
    margin = math.ceil(limits.overlap / CELL_VOXELS)
    wide = max(margin, math.ceil(limits.context / CELL_VOXELS))
    cells, counts = cells_of(store.spans), store.spans["count"].astype(np.int64)

    def divide(spans: np.ndarray) -> Iterator[Block]:
        low, high = cells[spans].min(0), cells[spans].max(0)
        block = Block(low, high, wide, dense_margin=margin if wide > margin else None)
        inside = store.spans_within(low, high)
        parts, span = math.ceil(block.load(store) / limits.most_load), (high - low).max()
        pieces = math.ceil(counts[inside].sum() / limits.own_points)
        if span > margin:  # a narrower block would be nearly all overlap
            pieces = max(pieces, parts, 1 + (span > WIDEST_BLOCK_CELLS))
        if pieces == 1 or span == 0:
            yield from (replace(block, part=part, parts=parts) for part in range(parts))
            return
        before = cut_for(pieces, cells[spans], counts[spans], WIDEST_BLOCK_CELLS)
        yield from divide(spans[before])
        yield from divide(spans[~before])

    own = np.arange(len(counts)) if owned is None else np.flatnonzero(owned)
    own = np.intersect1d(own, store.spans_within(within.low, within.high)) if within else own
    return list(divide(own)) if len(own) else []
