"""Divides a scene into tiles that fit in memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .scene import Scene, cells_of, cut
from .store import CELL_VOXELS, Store

# float32 positions still resolve a five-hundredth of a voxel across a tile this wide.
_WIDEST_TILE_CELLS = 2048
_SPARSE_CELL_POINTS = 400


def _sparse_shares(store: Store, runs: np.ndarray) -> np.ndarray:
    """The share of each run that leaves its cell with few points. `runs` are sorted."""
    chosen = store.runs[runs]
    cell = np.append(0, (np.diff(chosen["x"]) != 0) | (np.diff(chosen["y"]) != 0)).cumsum()
    return np.minimum(1, _SPARSE_CELL_POINTS / np.bincount(cell, chosen["count"]))[cell]


@dataclass
class Tile:
    """The cells from `low` to `high`, read with `margin` more on every side.

    Beyond `dense_margin`, if that is set, only a sample is read. Where it still would not fit in
    memory, a tile is one of `parts` interleaved samples.
    """

    low: np.ndarray
    high: np.ndarray
    margin: int
    part: int = 0
    parts: int = 1
    dense_margin: int | None = None

    def shares(self, store: Store) -> tuple[np.ndarray, np.ndarray]:
        """The runs that it reads, and what share of each."""
        runs = store.runs_within(self.low - self.margin, self.high + self.margin)
        if self.dense_margin is None:
            return runs, np.ones(len(runs))
        near = store.runs_within(self.low - self.dense_margin, self.high + self.dense_margin)
        return runs, np.where(np.isin(runs, near), 1, _sparse_shares(store, runs))

    def size(self, store: Store) -> float:
        runs, shares = self.shares(store)
        return float(store.runs["count"][runs] @ shares)

    def read(self, scene: Scene) -> tuple[np.ndarray, int]:
        """The records, not to be changed, and how many at the front are the tile's own."""
        store, (runs, shares) = scene.store, self.shares(scene.store)
        own = np.isin(runs, store.runs_within(self.low, self.high)) & scene.owns(runs)
        own &= store.runs["start"][runs] < store.own_points
        order, sample = np.argsort(~own, kind="stable"), slice(self.part, None, self.parts)
        counts, rows = store.runs["count"][runs], sample
        if self.dense_margin is not None:
            odds = np.random.default_rng(0).random(counts.sum(), np.float32)
            rows = np.flatnonzero(odds < np.float32(shares[order]).repeat(counts[order]))[sample]  # type: ignore[assignment]
        is_whole = self.parts == 1 and self.dense_margin is None
        records = store.view(runs[order]) if is_whole else store.read(runs[order], part=rows)
        return records, len(range(int(counts[own].sum()))[sample])


def plan_tiles(
    scene: Scene,
    tile_points: int,
    overlap: float,
    most_points: int,
    context: float = 0,
    within: Tile | None = None,
) -> list[Tile]:
    """Tiles of about `tile_points`, and at most `most_points` with their `overlap`, in voxels.

    A wider `context` is read too: whole where it fits, and else as a sample. With `within`, they
    share out the points of that tile.
    """
    if within and within.parts > 1:
        parts = within.part, within.part + within.parts
        return [replace(within, part=part, parts=2 * within.parts) for part in parts]
    store, margin = scene.store, math.ceil(overlap / CELL_VOXELS)
    wide = max(margin, math.ceil(context / CELL_VOXELS))
    cells, counts = cells_of(store.runs), store.runs["count"].astype(np.int64)
    is_neighbors = store.runs["start"] >= store.own_points

    def divide(runs: np.ndarray) -> Iterator[Tile]:
        low, high = cells[runs].min(0), cells[runs].max(0)
        tile, inside = Tile(low, high, wide), store.runs_within(low, high)
        if wide > margin and tile.size(store) > min(most_points, tile_points):
            tile.dense_margin = margin
        outer, span = tile.size(store), (high - low).max()
        pieces = math.ceil(counts[inside][~is_neighbors[inside]].sum() / tile_points)
        if span > margin:  # a narrower tile would be nearly all overlap
            pieces = max(pieces, math.ceil(outer / most_points), 1 + (span > _WIDEST_TILE_CELLS))
        if pieces == 1 or span == 0:
            parts = math.ceil(outer / most_points)
            yield from (replace(tile, part=part, parts=parts) for part in range(parts))
            return
        before = cut(cells[runs], counts[runs], pieces // 2 / pieces)
        if span > _WIDEST_TILE_CELLS and pieces == 2:  # halving the span sheds an outlier at once
            axis = (high - low).argmax()
            before = cells[runs, axis] <= (low[axis] + high[axis]) // 2
        yield from divide(runs[before])
        yield from divide(runs[~before])

    own = np.flatnonzero(scene.owns(np.arange(len(counts))) & ~is_neighbors)
    own = np.intersect1d(own, store.runs_within(within.low, within.high)) if within else own
    return list(divide(own)) if len(own) else []
