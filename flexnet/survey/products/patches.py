"""A region's points, a few hundred metres at a time, as products are given them."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ...formats.clouds.chunks import OVERLAP_FIELD
from ...formats.clouds.fields import ECHOES
from ..outline import SQUARE_CELLS
from ..regions import Region
from ..tiles import Tile
from . import legend
from .frame import CELL, SQUARE, Frame
from .grid import Window
from .legend import Legend
from .overlap_class import unmarked

INPUTS = ["point_source_id", ECHOES, OVERLAP_FIELD]
_NO_ECHOES = -np.inf, -np.inf
Measures = dict[str, np.ndarray]
Box = tuple[np.ndarray, np.ndarray]  # the first and the last stored cell of a patch


class Unfiltered(NamedTuple):
    """All points of a patch, with its noise."""

    xyz: np.ndarray  # (M, 3) in metres
    files: np.ndarray  # (M): their numbers in the site
    lines: np.ndarray  # (M)
    kinds: np.ndarray  # (M)


def _among(chosen: np.ndarray, *arrays: np.ndarray) -> Sequence[np.ndarray]:
    """`array[..., chosen]` of each, for a mask, but several times as fast."""
    if chosen.all():
        return arrays
    rows = np.flatnonzero(chosen)
    return [array.take(rows, axis=-1) for array in arrays]


@dataclass
class Patch:
    """Its own cells are `window`. Its points reach as far as `wider`, and include no noise."""

    window: Window
    wider: Window
    unfiltered: Unfiltered
    xyz: np.ndarray  # (N, 3): x and y in cells, and z in metres
    codes: np.ndarray  # (N) as the files have them
    kinds: np.ndarray  # (N), see legend.py
    lines: np.ndarray  # (N): the flight line
    returns: np.ndarray  # (N): how many its pulse gave
    is_first: np.ndarray  # (N): whether it is the first of them

    @cached_property
    def cells(self) -> np.ndarray:
        """(N): each point's place in a flat array of `wider`."""
        x, y = (np.floor(self.xyz[:, axis]).astype(np.intp) for axis in range(2))
        return (y - self.wider.bottom) * self.wider.shape[1] + (x - self.wider.left)

    @cached_property
    def _heights(self) -> np.ndarray:
        return self.xyz[:, 2].astype(np.float32)

    def counts(self, chosen: np.ndarray) -> np.ndarray:
        """(H, W) of `wider`: how many of the `chosen` points (N) each cell has."""
        (cells,), shape = _among(chosen, self.cells), self.wider.shape
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)

    def highest(self, chosen: np.ndarray, sign: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """(H, W) of `wider`: each cell's highest z, or NaN, and its code; or its lowest."""
        cells, z, own_codes = _among(chosen, self.cells, self._heights, self.codes)
        tops = np.full(math.prod(self.wider.shape), -sign * np.inf, np.float32)
        (np.maximum if sign > 0 else np.minimum).at(tops, cells, z)
        codes, is_top = np.full(len(tops), -1, np.int32), np.flatnonzero(z == tops.take(cells))
        np.maximum.at(codes, cells[is_top], own_codes[is_top])
        tops[np.isinf(tops)] = np.nan
        return tops.reshape(self.wider.shape), codes.reshape(self.wider.shape)

    def own(self, values: np.ndarray) -> np.ndarray:
        """Its own part of an array of `wider`."""
        return values[self.window.within(self.wider)]

    def holds(self, places: np.ndarray) -> np.ndarray:
        """(n): whether each of `places` (n, 2 or more) lies in its own cells."""
        (left, bottom, right, top), (x, y) = self.window, places.T[:2]
        return (x >= left) & (x < right) & (y >= bottom) & (y < top)


class Product(Protocol):
    def measure(self, patch: Patch) -> Measures:
        """On any thread. The arrays are stored, so that a job that was stopped can go on."""

    def take(self, window: Window, measures: Measures) -> None:
        """What all products measured in the patch that has these cells."""


def margin_of(frame: Frame) -> float:
    """In metres. It is twice the largest triangle that a patch settles by itself."""
    return min(SQUARE - 2, max(12, 12 * frame.spacing, 4 * frame.resolution))


def boxes_of(region: Region, frame: Frame) -> Iterator[Box]:
    """Of each of its patches that has points in or near it."""
    assert region.store is not None
    squares = min(8, max(1, min(600 * frame.resolution, 700 * frame.spacing) // SQUARE))
    step, spans = int(squares * SQUARE_CELLS), region.store.spans
    near = set()
    for shift in itertools.product((-1, 1), repeat=2):
        x, y = (
            (spans[axis] + by - low) // step
            for axis, by, low in zip("xy", shift, region.low, strict=True)
        )
        near |= set(map(tuple, np.unique(np.stack([x, y], 1), axis=0).tolist()))
    for place in sorted(near):
        low = region.low + step * np.array(place)
        if (low >= region.low).all() and (low <= region.high).all():
            yield low, np.minimum(low + step - 1, region.high)


def patch_of(
    region: Region,
    box: Box,
    frame: Frame,
    meaning: Legend,
    numbers: Mapping[Tile, int],
) -> Patch | None:
    """None if it has no cell near a point. `numbers` are those of the site's files."""
    store, (low, high), reach = region.store, box, math.ceil(margin_of(frame) / CELL)
    assert store is not None
    spans = store.spans_within(low - reach, high + reach)
    records = store.read(spans[np.argsort(store.spans["start"][spans])])
    if len(records) == 0:
        return None
    # Each field is made contiguous. Storing has moved some points off a cell's very edge.
    axes = np.add(records["xyz"].T, (store.origin + [1e-4, 1e-4, 0])[:, None], order="C")
    lines, number, total = np.ascontiguousarray(records["values"][:, :3].T)
    files = np.empty(len(records), np.int32)
    for tile, part in store.stretches_by_tile(records["row"]):
        files[part] = numbers[tile]
        # Some files count their returns from 0. In those that make them up, each point is a pulse.
        for values, shift in zip((number, total), tile.scales.get(ECHOES, _NO_ECHOES), strict=True):
            values[part] += shift
    codes = unmarked(
        axes.T, np.ascontiguousarray(records["code"]), records["values"][:, 3], meaning
    )
    kinds = meaning.kinds(codes)
    unfiltered = Unfiltered(axes.T, files, lines, kinds)
    axes, *fields = _among(kinds != legend.NOISE, axes, codes, kinds, lines, total, number <= 1)
    if axes.size == 0:
        return None
    if frame.resolution != 1:
        axes = axes * np.array([[1 / frame.resolution], [1 / frame.resolution], [1]])
    edges = np.ceil(store.ground_places(np.stack([low, high + 1])) / frame.resolution - 0.5)
    wider = Window.around((*axes[:2].min(1), *axes[:2].max(1)))
    window = Window(*edges.astype(int).ravel().tolist()).overlap(wider)
    return None if 0 in window.shape else Patch(window, wider, unfiltered, axes.T, *fields)
