"""A scan's records, arranged so that any piece of ground can be read without the rest.

Each chunk is sorted by ground cell. A span is one chunk's points in one cell, and a table says
where each lies. Training, evaluation, prediction and products all read this.
"""

import abc
import bisect
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .records import joined, take_records

CELL_VOXELS = 16
_LONG_RUN = 64  # records, from which it is quicker to copy slices than to gather rows
SPAN = np.dtype([("x", "i4"), ("y", "i4"), ("start", "i8"), ("count", "i4"), ("thinned", "i4")])

Scales = dict[str, list[float]]  # for each input that a file has: its centre and its spread


def cells_of(spans: np.ndarray) -> np.ndarray:
    return np.stack([spans["x"], spans["y"]], axis=1, dtype=np.int64)


def grouped(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For whole numbers (N): the distinct pairs (M, 2) in order, and the row (N) of each there."""
    left, bottom = int(x.min()), int(y.min())
    width, height = int(x.max()) - left + 1, int(y.max()) - bottom + 1
    keys = (x - left).astype(np.int64) * height + (y - bottom).astype(np.int64)
    if width * height <= 4 * len(keys):  # a table is much quicker than sorting
        is_used = np.bincount(keys) > 0
        used, rows = np.flatnonzero(is_used), (is_used.cumsum() - 1).take(keys)
    else:
        used, rows = np.unique(keys, return_inverse=True)
    return np.stack([used // height + left, used % height + bottom], axis=1), rows


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Of numbers from 0. NumPy sorts those of 16 bits in linear time."""
    return np.argsort(keys.astype(np.uint16) if keys.max() < 2**16 else keys, kind="stable")


class Store(abc.ABC):
    dtype: np.dtype
    origin: np.ndarray  # (3) in metres. The records' `xyz` count from it, with z up.
    cell_size: float
    rows: int  # of the file, withheld points and those without coordinates included
    scales: Scales

    @property
    @abc.abstractmethod
    def spans(self) -> np.ndarray:
        """Sorted by cell."""

    @abc.abstractmethod
    def stretches(self, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The records of some spans, or of their fronts. They must not be changed."""

    def read(self, spans: np.ndarray, thinned: bool = False) -> np.ndarray:
        chosen = self.spans[spans]
        counts = chosen["thinned" if thinned else "count"].astype(np.int64)
        return self.stretches(chosen["start"], counts) if counts.any() else np.empty(0, self.dtype)

    def scale_groups(self, records: np.ndarray) -> Iterator[tuple[Any, Scales]]:
        """Which of its `records` have which scales."""
        yield slice(None), self.scales

    def ground_places(self, cells: np.ndarray) -> np.ndarray:
        """(..., 2) in cells, as x and y in metres."""
        return self.origin[:2] + cells * self.cell_size

    def spans_within(self, low: Any, high: Any) -> np.ndarray:
        """The numbers of the spans whose cells lie from `low` to `high`, inclusive."""
        first, last = (bisect.bisect_left(self.spans["x"], x) for x in (low[0], high[0] + 1))
        y = self.spans["y"][first:last]
        return first + np.flatnonzero((y >= low[1]) & (y <= high[1]))


def _read_runs(path: Path, runs: Iterable[tuple[int, int]], size: int) -> np.ndarray:
    """The `size` bytes that lie from each first to each last."""
    data, filled = np.empty(size, np.uint8), 0
    with path.open("rb") as file:
        for first, last in runs:
            file.seek(first)
            filled += file.readinto(data.data[filled : filled + last - first])
    if filled < size:
        raise InputError(f"{path} was cut short while it was in use. Run this again.")
    return data


def stretches_of(
    source: np.ndarray | Path, dtype: np.dtype, starts: Any, counts: Any
) -> np.ndarray:
    """Of records in memory or in a file. A single stretch in memory is not copied."""
    ends, total = starts + counts, counts.sum()
    breaks = np.flatnonzero(starts[1:] != ends[:-1])
    if total < _LONG_RUN * len(breaks):
        if isinstance(source, Path):  # mapped anew, or its pages would count as this process's
            source = np.asarray(np.memmap(str(source), dtype, "r"))
        return take_records(source, (ends - counts.cumsum()).repeat(counts) + np.arange(total))
    firsts, lasts = starts[np.append(0, breaks + 1)], ends[np.append(breaks, -1)]
    runs = zip((firsts * dtype.itemsize).tolist(), (lasts * dtype.itemsize).tolist(), strict=True)
    if isinstance(source, Path):
        return _read_runs(source, runs, total * dtype.itemsize).view(dtype)
    data = source.view(np.uint8)
    parts = [data[first:last] for first, last in runs]
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).view(dtype)


class Sorter:
    """Sorts each chunk by cell, and notes its spans."""

    def __init__(self, cell_size: float) -> None:
        self.cell_size, self.points, self.parts = cell_size, 0, [np.empty(0, SPAN)]

    def cells(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        xyz = records["xyz"]
        return grouped(*(np.floor(xyz[:, axis] / self.cell_size) for axis in range(2)))

    def note(self, cells: np.ndarray, counts: np.ndarray, thinned: np.ndarray) -> None:
        spans = np.empty(len(cells), SPAN)
        spans["x"], spans["y"], spans["count"], spans["thinned"] = *cells.T, counts, thinned
        spans["start"] = self.points + counts.cumsum() - counts
        self.parts.append(spans)
        self.points += int(counts.sum())

    def sorted(self, records: np.ndarray) -> np.ndarray:
        cells, numbers = self.cells(records)
        self.note(cells, counts := np.bincount(numbers), counts)
        return take_records(records, stable_order(numbers))

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """The spans by cell, and which of those that were noted each one is."""
        spans = np.concatenate(self.parts)
        order = np.lexsort((spans["y"], spans["x"]))
        return spans[order], order


def collected(
    chunks: Iterator[np.ndarray], dtype: np.dtype, most_bytes: float, path: Path | None
) -> np.ndarray | Path:
    """All records in one array; or at `path`, if there is one and they are over `most_bytes`."""
    parts, held, size = (chunk.view(np.uint8) for chunk in chunks), [], 0
    for part in parts:
        held.append(part)
        if (size := size + len(part)) > most_bytes and path:
            with path.open("wb") as file:
                file.writelines(each.data for each in held)
                held.clear()
                file.writelines(each.data for each in parts)
            return path
    return (held[0] if len(held) == 1 else joined([np.empty(0, np.uint8), *held])).view(dtype)
