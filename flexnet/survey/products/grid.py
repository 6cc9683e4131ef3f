"""Rasters of any extent, of which only the tiles that hold something take room."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

TILE = 256
NO_CLASS = -1


class Window(NamedTuple):
    """Cells, counted from the map's origin. Arrays are indexed [y, x], with the south first."""

    left: int
    bottom: int
    right: int  # beyond its last
    top: int

    @classmethod
    def of_tile(cls, column: int, row: int) -> "Window":
        return cls(column * TILE, row * TILE, (column + 1) * TILE, (row + 1) * TILE)

    @classmethod
    def around(cls, bounds: tuple[float, float, float, float]) -> "Window":
        """The cells that a box touches, which is given in cells too."""
        return cls(
            *(int(v) for v in np.floor(bounds[:2])), *(int(v) + 1 for v in np.floor(bounds[2:]))
        )

    @property
    def shape(self) -> tuple[int, int]:
        return max(0, self.top - self.bottom), max(0, self.right - self.left)

    @property
    def corner(self) -> np.ndarray:
        return np.array(self[:2])

    def grown(self, cells: int) -> "Window":
        return Window(self.left - cells, self.bottom - cells, self.right + cells, self.top + cells)

    def overlap(self, other: "Window") -> "Window":
        return Window(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Its part of an array of the `outer` one."""
        (rows, columns), x, y = self.shape, self.left - outer.left, self.bottom - outer.bottom
        return slice(y, y + rows), slice(x, x + columns)

    def tiles(self) -> Iterator[tuple[int, int]]:
        across = range(self.left // TILE, (self.right - 1) // TILE + 1)
        return itertools.product(across, range(self.bottom // TILE, (self.top - 1) // TILE + 1))

    def centers(self, mask: np.ndarray) -> np.ndarray:
        """(n, 2): x and y of the cells that its `mask` has."""
        return np.argwhere(mask)[:, ::-1] + self.corner + 0.5


class TileCache:
    """Holds the latest tiles of some layers in `memory` bytes, and the rest in a folder."""

    def __init__(self, folder: Path, memory: float) -> None:
        self.folder, self.room, self.names = folder, memory, itertools.count()
        self.held: OrderedDict[str, np.ndarray] = OrderedDict()
        self.changed: set[str] = set()
        self._lock = threading.Lock()

    def get(self, key: str) -> np.ndarray:
        with self._lock:
            if key not in self.held:
                self._hold(key, np.load(self.folder / f"{key}.npy"))
            self.held.move_to_end(key)
            return self.held[key]

    def put(self, key: str, tile: np.ndarray) -> None:
        with self._lock:
            self.changed.add(key)
            if key not in self.held:
                self._hold(key, tile)

    def _hold(self, key: str, tile: np.ndarray) -> None:
        while self.room < tile.nbytes and self.held:
            oldest, leaving = self.held.popitem(last=False)
            if oldest in self.changed:
                np.save(self.folder / f"{oldest}.npy", leaving)
                self.changed.remove(oldest)
            self.room += leaving.nbytes
        self.held[key], self.room = tile, self.room - tile.nbytes


class Layer:
    """A raster that is `blank` wherever nothing was put. Threads may share one only to read."""

    def __init__(self, cache: TileCache, blank: np.generic) -> None:
        self.cache, self.blank, self.name = cache, blank, next(cache.names)
        self.tiles: set[tuple[int, int]] = set()

    def _key(self, tile: tuple[int, int]) -> str:
        return f"{self.name}_{tile[0]}_{tile[1]}"

    def get(self, window: Window) -> np.ndarray:
        values = np.full(window.shape, self.blank)
        for tile in self.tiles.intersection(window.tiles()):
            part = window.overlap(whole := Window.of_tile(*tile))
            values[part.within(window)] = self.cache.get(self._key(tile))[part.within(whole)]
        return values

    def put(self, window: Window, values: np.ndarray) -> None:
        for tile in window.tiles():
            part = window.overlap(whole := Window.of_tile(*tile))
            new, key = values[part.within(window)], self._key(tile)
            if tile in self.tiles or not ((new == self.blank) | (new != new)).all():
                held = (
                    self.cache.get(key) if tile in self.tiles else np.full(whole.shape, self.blank)
                )
                held[part.within(whole)] = new
                self.cache.put(key, held)
                self.tiles.add(tile)

    def windows(self) -> list[Window]:
        return [Window.of_tile(*tile) for tile in sorted(self.tiles)]

    def at(self, places: np.ndarray) -> np.ndarray:
        """(n): the values of the cells that hold `places` (n, 2)."""
        tiles = np.floor(places).astype(np.int64) // TILE
        x, y = np.floor(places).astype(np.int64).T % TILE
        values = np.full(len(places), self.blank)
        order = np.lexsort(tiles.T)
        for rows in np.split(order, np.flatnonzero(np.diff(tiles[order], axis=0).any(1)) + 1):
            if (
                len(rows)
                and (tile := (int(tiles[rows[0], 0]), int(tiles[rows[0], 1]))) in self.tiles
            ):
                values[rows] = self.cache.get(self._key(tile))[y[rows], x[rows]]
        return values


def box_sums(values: np.ndarray, reach: int) -> np.ndarray:
    """Over the square that reaches so many cells each way. Beyond the array there is nothing."""
    for _ in range(2):
        running = np.pad(values, ((reach + 1, reach), (0, 0))).cumsum(
            0, np.result_type(values, np.int32)
        )
        values = (running[2 * reach + 1 :] - running[: -2 * reach - 1]).T
    return values


def dilated(mask: np.ndarray, reach: int) -> np.ndarray:
    """By a square. `scipy.ndimage` takes ten times as long, and 0.2 s to import."""
    mask = mask.copy()
    for view in (mask, mask.T):
        done = 0
        while done < reach:  # each step may be as long as all before it, and one more
            step = min(done + 1, reach - done)
            before, done = view.copy("K"), done + step
            view[step:] |= before[:-step]
            view[:-step] |= before[step:]
    return mask


def closed(mask: np.ndarray, reach: int) -> np.ndarray:
    """Without its gaps of up to twice `reach` cells."""
    grown = dilated(np.pad(mask, reach + 1), reach)
    return ~dilated(~grown, reach)[reach + 1 : -reach - 1, reach + 1 : -reach - 1]


def neighbors_of(values: np.ndarray) -> np.ndarray:
    """(9, H, W) of floats: each cell's own value and those around it, with NaN beyond the array."""
    padded, (rows, columns) = np.pad(values, 1, constant_values=np.nan), values.shape
    return np.stack([padded[y : y + rows, x : x + columns] for y in range(3) for x in range(3)])
