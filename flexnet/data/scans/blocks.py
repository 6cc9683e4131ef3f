"""Divides a scene into blocks of ground that fit in memory, each with a margin around it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .scene import Scene, cells_of, cut
from .store import CELL_VOXELS, Store

# float32 positions still resolve a five-hundredth of a voxel across a block this wide.
_WIDEST_BLOCK_CELLS = 2048
_SPARSE_CELL_POINTS = 400


def _sparse_shares(store: Store, spans: np.ndarray) -> np.ndarray:
    """The share of each span that leaves its cell with few points. `spans` are sorted."""
    chosen = store.spans[spans]
    cell = np.append(0, (np.diff(chosen["x"]) != 0) | (np.diff(chosen["y"]) != 0)).cumsum()
    return np.minimum(1, _SPARSE_CELL_POINTS / np.bincount(cell, chosen["count"]))[cell]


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
        return spans, np.where(np.isin(spans, near), 1, _sparse_shares(store, spans))

    def size(self, store: Store) -> float:
        spans, shares = self.shares(store)
        return float(store.spans["count"][spans] @ shares)

    def read(self, scene: Scene) -> tuple[np.ndarray, int]:
        """The records, not to be changed, and how many at the front are the block's own."""
        store, (spans, shares) = scene.store, self.shares(scene.store)
        own = np.isin(spans, store.spans_within(self.low, self.high)) & scene.owns(spans)
        own &= store.spans["start"][spans] < store.own_points
        order, sample = np.argsort(~own, kind="stable"), slice(self.part, None, self.parts)
        counts, rows = store.spans["count"][spans], sample
        if self.dense_margin is not None:
            odds = np.random.default_rng(0).random(counts.sum(), np.float32)
            rows = np.flatnonzero(odds < np.float32(shares[order]).repeat(counts[order]))[sample]  # type: ignore[assignment]
        is_whole = self.parts == 1 and self.dense_margin is None
        records = store.view(spans[order]) if is_whole else store.read(spans[order], part=rows)
        return records, len(range(int(counts[own].sum()))[sample])


def plan_blocks(
    scene: Scene,
    own_points: int,
    overlap: float,
    most_points: int,
    context: float = 0,
    within: Block | None = None,
) -> list[Block]:
    """Blocks of about `own_points`, and at most `most_points` with their `overlap`, in voxels.

    A wider `context` is read too: whole where it fits, and else as a sample. With `within`, they
    share out the points of that block.
    """
    if within and within.parts > 1:
        parts = within.part, within.part + within.parts
        return [replace(within, part=part, parts=2 * within.parts) for part in parts]
    store, margin = scene.store, math.ceil(overlap / CELL_VOXELS)
    wide = max(margin, math.ceil(context / CELL_VOXELS))
    cells, counts = cells_of(store.spans), store.spans["count"].astype(np.int64)
    is_neighbors = store.spans["start"] >= store.own_points

    def divide(spans: np.ndarray) -> Iterator[Block]:
        low, high = cells[spans].min(0), cells[spans].max(0)
        block, inside = Block(low, high, wide), store.spans_within(low, high)
        if wide > margin and block.size(store) > min(most_points, own_points):
            block.dense_margin = margin
        outer, span = block.size(store), (high - low).max()
        pieces = math.ceil(counts[inside][~is_neighbors[inside]].sum() / own_points)
        if span > margin:  # a narrower block would be nearly all overlap
            pieces = max(pieces, math.ceil(outer / most_points), 1 + (span > _WIDEST_BLOCK_CELLS))
        if pieces == 1 or span == 0:
            parts = math.ceil(outer / most_points)
            yield from (replace(block, part=part, parts=parts) for part in range(parts))
            return
        before = cut(cells[spans], counts[spans], pieces // 2 / pieces)
        if span > _WIDEST_BLOCK_CELLS and pieces == 2:  # halving the span sheds an outlier at once
            axis = (high - low).argmax()
            before = cells[spans, axis] <= (low[axis] + high[axis]) // 2
        yield from divide(spans[before])
        yield from divide(spans[~before])

    own = np.flatnonzero(scene.owns(np.arange(len(counts))) & ~is_neighbors)
    own = np.intersect1d(own, store.spans_within(within.low, within.high)) if within else own
    return list(divide(own)) if len(own) else []
