"""The store of a labelled scan. It is on disk, and tallies the codes of each span."""

import functools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from ... import ops
from ..._files import write_json
from ...formats.clouds.base import CloudFile
from ...formats.clouds.coordinates import CoordinateSystem
from ...formats.clouds.fields import UNLABELLED, find
from ...survey.blocks import Limits, plan_blocks
from ...survey.records import PointReader, points_of, record_type, take_records
from ...survey.store import CELL_VOXELS, Sorter, Store, stable_order, stretches_of
from .markers import likely_marker
from .objects import ObjectNumbers
from .spec import ScanSpec
from .strays import find_strays

_TALLY = np.dtype([("span", "i4"), ("code", "i4"), ("count", "i4")])
_STRAY_BLOCKS = Limits(own_points=1_000_000, most_load=8e6, overlap=2 * CELL_VOXELS)


@functools.lru_cache(maxsize=192)
def _table(path: Path) -> np.ndarray:
    return np.load(path)


class LabelledStore(Store):
    """A span's first `thinned` points cover it at half a voxel."""

    def __init__(self, folder: Path) -> None:
        summary, self.folder = json.loads((folder / "summary.json").read_text("utf-8")), folder
        self.rows, self.points = summary["rows"], summary["points"]
        self.origin, self.cell_size = np.array(summary["origin"]), summary["cell_size"]
        self.scales, self.dtype = summary["scales"], record_type(summary["values"])
        # For each target and each chunk of the file: the count, mean and variance.
        self.target_moments = summary.get("target_moments", [])
        self.markers: dict[str, float] = summary.get("markers", {})  # see markers.py
        # How many objects it has, and the width in voxels that nearly none of them exceeds.
        self.objects, self.object_width = summary.get("objects", (0, 0))
        self.words = {int(code): word for code, word in summary["words"].items()}
        self.code_counts = {int(code): count for code, count in summary["code_counts"].items()}

    @property
    def spans(self) -> np.ndarray:
        return _table(self.folder / "spans.npy")

    @property
    def tallies(self) -> np.ndarray:
        """How many thinned points of each code each span has."""
        return _table(self.folder / "tallies.npy")

    @property
    def strays(self) -> np.ndarray:
        """The rows of the points that inference keeps from the network, and so training too."""
        return _table(self.folder / "strays.npy")

    def stretches(self, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return stretches_of(self.folder / "points.bin", self.dtype, starts, counts)

    def pick(self, spans: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`read(spans)[rows]`, without reading the rest."""
        starts, counts = (self.spans[name][spans].astype(np.int64) for name in ("start", "count"))
        places = (starts - counts.cumsum() + counts).repeat(counts)[rows] + rows
        return self.stretches(places, np.ones(len(rows), np.int64))

    def sample(self, count: int) -> np.ndarray:
        """At most `count` records, drawn at random but always the same."""
        if self.points == 0:
            return np.empty(0, self.dtype)
        rows = np.random.default_rng(0).choice(self.points, min(count, self.points), False)
        return self.stretches(np.sort(rows), np.ones(len(rows), np.int64))


class _TallyingSorter(Sorter):
    def __init__(self, voxel_size: float, thin: bool) -> None:
        super().__init__(voxel_size * CELL_VOXELS)
        self.voxel_size, self.thin, self.tallies = voxel_size, thin, [np.empty(0, _TALLY)]

    def _is_spare(self, xyz: np.ndarray) -> np.ndarray:
        """All but one point, drawn at random, of each half voxel."""
        cells, offsets = ops.voxel_clusters(torch.from_numpy(xyz), self.voxel_size / 2)
        shuffled = np.random.default_rng(0).permutation(len(xyz))
        drawn, spare = np.empty(int(offsets[-1]), np.int64), np.ones(len(xyz), bool)
        drawn[cells.numpy()[shuffled]] = shuffled
        spare[drawn] = False
        return spare

    def sorted(self, records: np.ndarray) -> np.ndarray:
        cells, numbers = self.cells(records)
        keys = 2 * numbers
        if self.thin:
            # Cells lie in the order in which the file first has them.
            firsts = np.empty(len(cells), np.int64)
            firsts[numbers[::-1]] = np.arange(len(numbers))[::-1]
            order = firsts.argsort()
            cells, numbers = cells[order], order.argsort().take(numbers)
            keys = 2 * numbers + self._is_spare(points_of(records))
        kept = keys % 2 == 0
        pairs = numbers[kept] << 32 | records["code"][kept].view(np.uint32)
        pairs, amounts = np.unique(pairs, return_counts=True)
        spans = (pairs >> 32) + sum(map(len, self.parts))
        self.tallies.append(np.rec.fromarrays([spans, pairs.astype("i4"), amounts], _TALLY))
        self.note(cells, np.bincount(numbers), np.bincount(numbers[kept], minlength=len(cells)))
        return take_records(records, stable_order(keys))


def count_codes(tallies: np.ndarray) -> Counter[int]:
    codes, places = np.unique(tallies["code"], return_inverse=True)
    counts = np.bincount(places, tallies["count"]).astype(np.int64)
    return Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))


def _stray_rows(store: Store, voxel_size: float) -> np.ndarray:
    rows = [np.empty(0, np.uint32)]
    for block in plan_blocks(store, _STRAY_BLOCKS):
        records, own = block.read(store)
        rows.append(records["row"][:own][find_strays(points_of(records), voxel_size)[:own] != 0])
    return np.sort(np.concatenate(rows))


def build_store(
    file: CloudFile,
    spec: ScanSpec,
    folder: Path,
    label: str | None,
    thin: bool,
    system: CoordinateSystem,
) -> None:
    """Writes what a `LabelledStore` reads."""
    reading = spec.reading._replace(inputs=[*spec.inputs, *spec.learnt_fields])
    reader = PointReader(file, reading, label, system)
    objects = spec.instance_field and ObjectNumbers(file, spec.instance_field, spec.no_instance)
    columns = map(objects.numbered, file.chunks()) if objects else file.chunks()
    sorter = _TallyingSorter(spec.voxel_size, thin)
    moments: list[list[list[float]]] = [[] for _ in spec.targets]
    markers: dict[str, float] = {}
    declared = [file.no_data(find(file.fields, name) or name) for name in spec.targets]
    with (folder / "points.bin").open("wb") as points:
        for chunk in filter(len, map(reader.records, columns)):
            spec.blank_no_data(chunk, declared)
            is_known = np.isfinite(targets := spec.targets_of(chunk))
            for at, name in enumerate(spec.targets):
                if len(values := targets[is_known[:, at], at]):
                    moments[at].append([len(values), values.mean(0, float), values.var(0, float)])
                    if (marker := likely_marker(values)) is not None:
                        markers[name] = marker
            if objects:
                objects.measure(chunk["xyz"], numbers := spec.objects_of(chunk), spec.voxel_size)
                is_known = numbers[:, None] > 0
            if label is None:  # so that crops and splits follow the points that teach something
                chunk["code"][~is_known.any(1)] = UNLABELLED
            points.write(sorter.sorted(chunk).view(np.uint8).data)
    (spans, order), tallies = sorter.finish(), np.concatenate(sorter.tallies)
    tallies["span"] = np.argsort(order)[tallies["span"]]
    np.save(folder / "spans.npy", spans)
    np.save(folder / "tallies.npy", tallies)
    widths = objects.widths() if objects else np.zeros(0)
    summary = {
        "rows": reader.rows,
        "points": sorter.points,
        "origin": [0, 0, 0] if reader.origin is None else reader.origin.tolist(),
        "words": reader.words,
        "scales": reader.scales(),
        "target_moments": moments,
        "markers": markers,
        "objects": [len(widths), float(np.percentile(widths, 99)) if len(widths) else 0],
        "code_counts": count_codes(tallies),
        "cell_size": sorter.cell_size,
        "values": reader.dtype["values"].shape[0],
    }
    write_json(folder / "summary.json", summary)
    _table.cache_clear()  # which may hold the tables of a store that this one replaces
    np.save(folder / "strays.npy", _stray_rows(LabelledStore(folder), spec.voxel_size))
