"""A scan's records, arranged so that any region can be read without the rest.

Each chunk is sorted by ground cell. A span is one chunk's points in one cell, and a table says
where each lies. Training, evaluation and prediction all read this, from memory or from disk.
"""

import abc
import bisect
import functools
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ... import ops
from ..._files import write_json
from ...formats.clouds.base import CloudFile
from ...formats.clouds.chunks import Columns
from ...formats.clouds.coordinates import CoordinateSystem
from .points import PointReader, points_of, record_type, take_records
from .spec import ScanSpec

CELL_VOXELS = 16
_SPAN = np.dtype([("x", "i4"), ("y", "i4"), ("start", "i8"), ("count", "i4"), ("thinned", "i4")])
_TALLY = np.dtype([("span", "i4"), ("code", "i4"), ("count", "i4")])


class Store(abc.ABC):
    def __init__(self, summary: dict[str, Any]) -> None:
        self.rows: int = summary["rows"]  # of the file, points without coordinates included
        self.origin = np.array(summary["origin"])
        self.words = {int(code): word for code, word in summary["words"].items()}
        self.withheld: int = summary["withheld"]
        self.own_points: int = summary["own_points"]  # those after them are a neighbour's
        self.scales: dict[str, list[float]] = summary["scales"]
        self.code_counts = {int(code): count for code, count in summary["code_counts"].items()}
        self.cell_size: float = summary["cell_size"]
        self.dtype = record_type(summary["values"])

    @property
    @abc.abstractmethod
    def spans(self) -> np.ndarray:
        """Sorted by cell. A span's first `thinned` points cover it at half a voxel."""

    @property
    @abc.abstractmethod
    def tallies(self) -> np.ndarray:
        """How many thinned points of each code each span has."""

    @abc.abstractmethod
    def _records(self) -> np.ndarray: ...

    def ground_places(self, cells: np.ndarray) -> np.ndarray:
        """(..., 2) in cells, as x and y in metres."""
        return self.origin[:2] + cells * self.cell_size

    def spans_within(self, low: Any, high: Any) -> np.ndarray:
        """The numbers of the spans whose cells lie from `low` to `high`, inclusive."""
        first, last = (bisect.bisect_left(self.spans["x"], x) for x in (low[0], high[0] + 1))
        y = self.spans["y"][first:last]
        return first + np.flatnonzero((y >= low[1]) & (y <= high[1]))

    def sample(self, count: int) -> np.ndarray:
        """At most `count` of its own records, drawn at random but always the same."""
        if self.own_points == 0:
            return np.empty(0, self.dtype)
        rows = np.random.default_rng(0).choice(self.own_points, min(count, self.own_points), False)
        return take_records(self._records(), np.sort(rows))

    def read(
        self, spans: np.ndarray, thinned: bool = False, part: slice | np.ndarray = slice(None)
    ) -> np.ndarray:
        """Records whose `xyz` is relative to `origin`, with z up."""
        chosen = self.spans[spans]
        counts = chosen["thinned" if thinned else "count"].astype(np.int64)
        if (total := int(counts.sum())) == 0:
            return np.empty(0, self.dtype)
        shifts = chosen["start"] - counts.cumsum() + counts
        return take_records(self._records(), (shifts.repeat(counts) + np.arange(total))[part])

    def view(self, spans: np.ndarray) -> np.ndarray:
        """`read`, for a caller that changes nothing: a single stretch is not copied."""
        starts = self.spans["start"][spans]
        ends = starts + self.spans["count"][spans]
        if len(spans) and np.array_equal(starts[1:], ends[:-1]):
            return self._records()[starts[0] : ends[-1]]
        return self.read(spans)


class MemoryStore(Store):
    def __init__(
        self, summary: dict[str, Any], tables: dict[str, np.ndarray], records: np.ndarray
    ) -> None:
        super().__init__(summary)
        self.tables, self.records = tables, records

    @property
    def spans(self) -> np.ndarray:
        return self.tables["spans"]

    @property
    def tallies(self) -> np.ndarray:
        return self.tables["tallies"]

    def _records(self) -> np.ndarray:
        return self.records


@functools.lru_cache(maxsize=128)
def _table(path: Path) -> np.ndarray:
    return np.load(path)


class DiskStore(Store):
    def __init__(self, folder: Path) -> None:
        super().__init__(json.loads((folder / "summary.json").read_text()))
        self.folder = folder

    @property
    def spans(self) -> np.ndarray:
        return _table(self.folder / "spans.npy")

    @property
    def tallies(self) -> np.ndarray:
        return _table(self.folder / "tallies.npy")

    def _records(self) -> np.ndarray:
        # Mapped anew each time, so that pages already read do not count as this process's memory.
        return np.asarray(np.memmap(self.folder / "points.bin", self.dtype, "r"))


class _Sorter:
    def __init__(self, reader: PointReader, thin: bool) -> None:
        self.reader, self.spec, self.thin, self.stored = reader, reader.spec, thin, 0
        self.spans, self.tallies = [np.empty(0, _SPAN)], [np.empty(0, _TALLY)]

    def _is_spare(self, xyz: np.ndarray) -> np.ndarray:
        """All but one point, drawn at random, of each half voxel."""
        cells, offsets = ops.voxel_clusters(torch.from_numpy(xyz), self.spec.voxel_size / 2)
        shuffled = np.random.default_rng(0).permutation(len(xyz))
        drawn, spare = np.empty(int(offsets[-1]), np.int64), np.ones(len(xyz), bool)
        drawn[cells.numpy()[shuffled]] = shuffled
        spare[drawn] = False
        return spare

    def sorted(self, records: np.ndarray) -> np.ndarray:
        flat, size = points_of(records, 2), self.spec.voxel_size * CELL_VOXELS
        cells = ops.voxel_clusters(torch.from_numpy(flat), size)[0].numpy()
        # They are numbered as they appear, so each first appears where the running peak rises.
        peaks = np.maximum.accumulate(cells)
        x, y = np.floor(flat[peaks.searchsorted(np.arange(peaks[-1] + 1, dtype="i4"))] / size).T
        # Training draws its crops by this order, which a resumed run relies on.
        by_place = np.arange(len(x)) if self.thin else np.lexsort((y, x))
        cells = by_place.argsort().astype(np.uint16 if len(x) < 2**15 else np.int64).take(cells)
        keys = 2 * cells + self._is_spare(points_of(records)) if self.thin else 2 * cells
        amounts = np.bincount(keys, minlength=2 * len(x)).reshape(-1, 2)
        spans, counts = np.empty(len(x), _SPAN), amounts.sum(1)
        spans["x"], spans["y"], spans["thinned"] = x[by_place], y[by_place], amounts[:, 0]
        spans["start"], spans["count"] = self.stored + counts.cumsum() - counts, counts
        if self.reader.label:
            kept = keys % 2 == 0
            pairs = cells[kept].astype(np.int64) << 32 | records["code"][kept].view(np.uint32)
            pairs, amounts = np.unique(pairs, return_counts=True)
            numbers = (pairs >> 32) + sum(map(len, self.spans))
            self.tallies.append(np.rec.fromarrays([numbers, pairs.astype("i4"), amounts], _TALLY))
        self.spans.append(spans)
        self.stored += len(records)
        return take_records(records, np.argsort(keys, kind="stable"))

    def finish(self, own_points: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The summary and the tables."""
        spans = np.concatenate(self.spans)
        tallies = np.concatenate(self.tallies)
        reader = self.reader
        order = np.lexsort((spans["y"], spans["x"]))
        tallies["span"] = np.argsort(order)[tallies["span"]]
        summary = {
            "rows": reader.rows,
            "origin": [0, 0, 0] if reader.origin is None else reader.origin.tolist(),
            "withheld": reader.withheld,
            "words": reader.words,
            "own_points": own_points,
            "scales": reader.scales(),
            "code_counts": count_codes(tallies),
            "cell_size": self.spec.voxel_size * CELL_VOXELS,
            "values": reader.dtype["values"].shape[0],
        }
        return summary, {"spans": spans[order], "tallies": tallies}


def count_codes(tallies: np.ndarray) -> Counter[int]:
    codes, places = np.unique(tallies["code"], return_inverse=True)
    counts = np.bincount(places, tallies["count"]).astype(np.int64)
    return Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))


def build_store(
    file: CloudFile,
    spec: ScanSpec,
    folder: Path | None = None,
    label: str | None = None,
    thin: bool = False,
    system: CoordinateSystem | None = None,
    margin: Iterable[Columns] = (),
    most_in_memory: int = -1,
) -> Store:
    """On disk in `folder`, if there is one and the points are over `most_in_memory`.

    `margin` has points of adjoining files.
    """
    reader = PointReader(
        file, spec, label, system or CoordinateSystem.of(file, None, spec.up_axis, spec.metric)
    )
    sorter, own_points = _Sorter(reader, thin), 0

    def chunks() -> Iterator[np.ndarray]:
        nonlocal own_points
        yield from map(sorter.sorted, reader)
        own_points = sorter.stored
        others = (reader.records(columns, own=False) for columns in margin)
        yield from map(sorter.sorted, filter(len, others) if own_points else ())

    parts, held = (chunk.view(np.uint8) for chunk in chunks()), []
    for part in parts:
        held.append(part)
        if folder and sorter.stored > most_in_memory:
            break
    if folder is None or sorter.stored <= most_in_memory:
        whole = held[0] if len(held) == 1 else np.concatenate([np.empty(0, np.uint8), *held])
        return MemoryStore(*sorter.finish(own_points), whole.view(reader.dtype))
    _table.cache_clear()  # or the tables of scans that are finished would pile up
    with (folder / "points.bin").open("wb") as points:
        points.writelines(part.data for part in held)
        held.clear()
        points.writelines(part.data for part in parts)
    summary, tables = sorter.finish(own_points)
    for name, table in tables.items():
        np.save(folder / f"{name}.npy", table)
    write_json(folder / "summary.json", summary)
    return DiskStore(folder)
