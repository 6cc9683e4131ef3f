"""A piece of ground from several files, which reads as one store."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from .records import MAX_POINTS, joined
from .store import Scales, Store
from .tiles import FileStore, Tile

_START_BITS = 40  # a span's `start` has the number of its tile above these
_FEW_TILES = 32  # up to so many, comparing with each is quicker than a search


class Mosaic(Store):
    """The cells from `low` to `high` of `tiles` that are held. Rows run on from tile to tile."""

    def __init__(self, tiles: Sequence[Tile], low: np.ndarray, high: np.ndarray) -> None:
        self.tiles = tiles
        self.stores: list[FileStore] = [tile.store for tile in tiles if tile.store]
        first = self.stores[0]
        self.dtype, self.origin, self.cell_size = first.dtype, first.origin, first.cell_size
        *self.first_rows, self.rows = itertools.accumulate((s.rows for s in self.stores), initial=0)
        if self.rows > MAX_POINTS:
            raise InputError(
                f"{tiles[0].path} and the files that it meets have over {MAX_POINTS:,} points "
                "together. Cut them into tiles."
            )
        parts = [store.spans[store.spans_within(low, high)] for store in self.stores]
        for number, part in enumerate(parts):
            part["start"] += number << _START_BITS
        spans = np.concatenate(parts)
        self._spans = spans[np.lexsort((spans["y"], spans["x"]))]

    @property
    def spans(self) -> np.ndarray:
        return self._spans

    def stretches(self, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        numbers, starts = np.divmod(starts, 1 << _START_BITS)
        runs = np.split(np.arange(len(starts)), np.flatnonzero(np.diff(numbers)) + 1)
        parts = [self.stores[numbers[run[0]]].stretches(starts[run], counts[run]) for run in runs]
        if len(self.stores) == 1:
            return parts[0]
        records = joined(parts)
        shifts = np.array(self.first_rows, np.uint32)[[numbers[run[0]] for run in runs]]
        records["row"] += shifts.repeat(list(map(len, parts)))
        return records

    def tile_numbers(self, rows: np.ndarray) -> np.ndarray:
        """(N): which of the `tiles` each of its `rows` is from."""
        if len(self.tiles) > _FEW_TILES:
            return np.searchsorted(np.array(self.first_rows, np.uint32), rows, "right") - 1
        numbers, rows = np.zeros(len(rows), np.uint8), np.ascontiguousarray(rows)
        for first in self.first_rows[1:]:
            numbers += rows >= first
        return numbers

    def _stretches_of(self, rows: np.ndarray) -> Iterator[tuple[int, slice]]:
        numbers = self.tile_numbers(rows)
        borders = [0, *np.flatnonzero(numbers[1:] != numbers[:-1]) + 1, len(rows)]
        for start, end in itertools.pairwise(borders if len(rows) else []):
            yield numbers[start], slice(start, end)

    def stretches_by_tile(self, rows: np.ndarray) -> Iterator[tuple[Tile, slice]]:
        """Each stretch of `rows` that is from one tile."""
        return ((self.tiles[number], part) for number, part in self._stretches_of(rows))

    def by_tile(self, rows: np.ndarray) -> Iterator[tuple[Tile, slice, np.ndarray]]:
        """The same, each with its `rows` as rows of its file."""
        for number, part in self._stretches_of(rows):
            yield self.tiles[number], part, rows[part].astype(np.intp) - self.first_rows[number]

    def scale_groups(self, records: np.ndarray) -> Iterator[tuple[Any, Scales]]:
        distinct = list({repr(tile.scales): tile.scales for tile in self.tiles}.values())
        if len(distinct) == 1:
            yield slice(None), distinct[0]
            return
        groups = np.array([distinct.index(tile.scales) for tile in self.tiles])
        groups = groups[self.tile_numbers(records["row"])]
        yield from ((groups == number, scales) for number, scales in enumerate(distinct))
