"""A scan on disk, arranged so that any region of it can be read without the rest.

Each chunk of the file is sorted by ground cell and appended to `points.bin`. `runs.npy` lists, by
cell, where each chunk's share of it lies. Training, evaluation and prediction all read this.
"""

import bisect
import functools
import hashlib
import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from ... import ops
from ..._files import content_hash, write_json
from ...errors import InputError
from ..cloud_files import fields
from ..cloud_files.base import CloudFile, Columns
from .spec import ScanSpec, field_count

CELL_VOXELS = 16
MAX_POINTS = 2**32 - 1
_LAYOUT_VERSION = 1  # part of the cache key
_STEPS_PER_VOXEL = 4096
_RUN = np.dtype([("x", "i4"), ("y", "i4"), ("start", "i8"), ("count", "i4"), ("thinned", "i4")])
_TALLY = np.dtype([("run", "i4"), ("code", "i4"), ("count", "i4")])
UP_AXES = {"z": [0, 1, 2], "y": [2, 0, 1], "x": [1, 2, 0]}


def _record(values: int) -> np.dtype:
    return np.dtype([("xyz", "f8", 3), ("row", "u4"), ("code", "i4"), ("values", "f4", (values,))])


@functools.lru_cache(maxsize=128)
def _table(path: Path) -> np.ndarray:
    return np.load(path)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        summary = json.loads((folder / "summary.json").read_text())
        self.rows: int = summary["rows"]  # of the file, points without coordinates included
        self.origin = np.array(summary["origin"])
        self.scales: dict[str, list[float]] = summary["scales"]
        self.code_counts = {int(code): count for code, count in summary["code_counts"].items()}
        self.cell_size: float = summary["cell_size"]
        self.dtype = _record(summary["values"])

    @property
    def runs(self) -> np.ndarray:
        """Sorted by cell. A run's first `thinned` points cover it at half a voxel."""
        return _table(self.folder / "runs.npy")

    @property
    def tallies(self) -> np.ndarray:
        """How many thinned points of each code each run has."""
        return _table(self.folder / "tallies.npy")

    def runs_within(self, low: Any, high: Any) -> np.ndarray:
        """The numbers of the runs whose cells lie from `low` to `high`, inclusive."""
        first, last = (bisect.bisect_left(self.runs["x"], x) for x in (low[0], high[0] + 1))
        y = self.runs["y"][first:last]
        return first + np.flatnonzero((y >= low[1]) & (y <= high[1]))

    def read(
        self, runs: np.ndarray, thinned: bool = False, part: slice = slice(None)
    ) -> np.ndarray:
        """Records whose `xyz` is relative to `origin`, with z up."""
        chosen = self.runs[runs]
        counts = chosen["thinned" if thinned else "count"].astype(np.int64)
        total = int(counts.sum())
        rows = np.repeat(chosen["start"] - counts.cumsum() + counts, counts) + np.arange(total)
        if total == 0:
            return np.empty(0, self.dtype)
        # Mapped anew each time, so that pages already read do not count as this process's memory.
        points = np.memmap(self.folder / "points.bin", f"V{self.dtype.itemsize}", "r")
        return np.take(np.asarray(points), rows[part]).view(self.dtype)


class _Builder:
    def __init__(self, file: CloudFile, spec: ScanSpec, label: str | None, thin: bool) -> None:
        self.file, self.spec, self.label, self.thin = file, spec, label, thin
        self.sources = {kind: fields.input_fields(file.fields, kind) for kind in spec.inputs}
        self.dtype = _record(sum(map(field_count, spec.inputs)))
        self.origin: np.ndarray | None = None
        self.rows = self.stored = 0
        self.runs, self.tallies = [np.empty(0, _RUN)], [np.empty(0, _TALLY)]
        self.samples: dict[str, list[np.ndarray]] = {kind: [] for kind in spec.inputs}
        self.peaks = dict.fromkeys(spec.inputs, 0.0)
        self.float_colors = False

    def _relative(self, xyz: np.ndarray) -> np.ndarray:
        """Snapped to a fine lattice, so that moving a whole scan changes no bit of the result."""
        if self.origin is None:
            self.origin = np.median(xyz[:1000], axis=0)
        step = self.spec.voxel_size / _STEPS_PER_VOXEL
        # The odd shift keeps a file's own round coordinates away from the points of rounding.
        steps = torch.from_numpy(xyz).sub_(torch.from_numpy(self.origin)).div_(step).add_(0.1237)
        relative = steps.floor_().clamp_(-(2**45), 2**45).add_(0.5).mul_(step).numpy()
        return relative if self.spec.up_axis == "z" else relative[:, UP_AXES[self.spec.up_axis]]

    def _values(self, columns: Columns, records: np.ndarray) -> None:
        first = 0
        for kind, names in self.sources.items():
            for at, name in enumerate(names or ()):
                raw = columns[name]
                if raw.ndim != 1 or raw.dtype.kind not in "iuf":
                    raise InputError(f"{self.file.path}: {name} is not one number per point.")
                records["values"][:, first + at] = raw
                self.samples[kind].append(raw[:: 1 + len(raw) // 20_000].astype(np.float64))
                self.peaks[kind] = max(self.peaks[kind], float(np.nanmax(np.abs(raw), initial=0)))
                self.float_colors |= kind == "color" and raw.dtype.kind == "f"
            if names and kind == "normals":
                normals = records["values"][:, first : first + 3]
                normals[:] = normals[:, UP_AXES[self.spec.up_axis]]
            first += field_count(kind)

    def _is_spare(self, xyz: np.ndarray) -> np.ndarray:
        """All but one point, drawn at random, of each half voxel."""
        cells, offsets = ops.voxel_clusters(torch.from_numpy(xyz), self.spec.voxel_size / 2)
        shuffled = np.random.default_rng(0).permutation(len(xyz))
        drawn, spare = np.empty(int(offsets[-1]), np.int64), np.ones(len(xyz), bool)
        drawn[cells.numpy()[shuffled]] = shuffled
        spare[drawn] = False
        return spare

    def add(self, columns: Columns) -> np.ndarray:
        """Returns the chunk's records in storage order."""
        xyz = self.file.coordinates(columns)
        records = np.zeros(len(xyz), self.dtype)
        if self.rows + len(xyz) > MAX_POINTS:
            raise InputError(f"{self.file.path} has over {MAX_POINTS:,} points. Cut it into tiles.")
        records["row"] = np.arange(self.rows, self.rows + len(xyz))
        self.rows += len(xyz)
        self._values(columns, records)
        if self.label:
            records["code"] = fields.class_codes(self.file, self.label, columns[self.label])
        if not np.isfinite(xyz).all():
            finite = np.isfinite(xyz).all(1)
            xyz, records = xyz[finite], records[finite]
        if len(xyz) == 0:
            return records
        records["xyz"] = xyz = self._relative(xyz)
        return self._sorted(records, xyz)

    def _sorted(self, records: np.ndarray, xyz: np.ndarray) -> np.ndarray:
        size = self.spec.voxel_size * CELL_VOXELS
        cells = ops.voxel_clusters(torch.from_numpy(xyz[:, :2]), size)[0].numpy()
        counts = np.bincount(cells)
        keys = 2 * cells + self._is_spare(xyz) if self.thin else 2 * cells
        order = np.argsort(keys.astype(np.uint16) if len(counts) < 2**15 else keys, kind="stable")
        runs, starts = np.empty(len(counts), _RUN), counts.cumsum() - counts
        runs["x"], runs["y"] = np.floor(xyz[order[starts], :2] / size).T
        runs["start"], runs["count"] = self.stored + starts, counts
        runs["thinned"] = np.bincount(keys, minlength=2 * len(counts))[::2]
        if self.label:
            kept = keys % 2 == 0
            pairs = cells[kept].astype(np.int64) << 32 | records["code"][kept].view(np.uint32)
            pairs, amounts = np.unique(pairs, return_counts=True)
            numbers = (pairs >> 32) + sum(map(len, self.runs))
            self.tallies.append(np.rec.fromarrays([numbers, pairs.astype("i4"), amounts], _TALLY))
        self.runs.append(runs)
        self.stored += len(records)
        return np.take(records.view(f"V{self.dtype.itemsize}"), order)

    def _scales(self) -> dict[str, list[float]]:
        """Each usable input's centre and spread in this file. Scanners share no intensity scale."""
        scales = {}
        for kind, parts in self.samples.items():
            sample = np.concatenate([*parts, []])
            sample = sample[np.isfinite(sample)]
            if not len(sample) or (self.peaks[kind] == 0 and kind in fields.INPUT_KINDS):
                continue
            low, middle, high = np.percentile(sample, [10, 50, 90]).tolist()
            scales[kind] = [middle, (high - low) / 2 or float(sample.std()) or 1.0]
            if kind == "color":
                dtype = np.dtype(float if self.float_colors else int)
                scales[kind] = [fields.color_scale(self.peaks[kind], dtype) / 2] * 2
            elif kind == "normals":
                scales[kind] = [0.0, 1.0]
        return scales

    def finish(self, folder: Path) -> None:
        runs, tallies = np.concatenate(self.runs), np.concatenate(self.tallies)
        order = np.lexsort((runs["y"], runs["x"]))
        tallies["run"] = np.argsort(order)[tallies["run"]]
        np.save(folder / "runs.npy", runs[order])
        np.save(folder / "tallies.npy", tallies)
        summary = {
            "rows": self.rows,
            "origin": [0, 0, 0] if self.origin is None else self.origin.tolist(),
            "scales": self._scales(),
            "code_counts": count_codes(tallies),
            "cell_size": self.spec.voxel_size * CELL_VOXELS,
            "values": self.dtype["values"].shape[0],
        }
        write_json(folder / "summary.json", summary)


def count_codes(tallies: np.ndarray) -> Counter[int]:
    codes, places = np.unique(tallies["code"], return_inverse=True)
    counts = np.bincount(places, tallies["count"]).astype(np.int64)
    return Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))


def build_store(
    file: CloudFile, spec: ScanSpec, folder: Path, label: str | None = None, thin: bool = False
) -> Store:
    _table.cache_clear()  # or the tables of scans that are finished would pile up
    builder = _Builder(file, spec, label, thin)
    with (folder / "points.bin").open("wb") as points:
        for columns in file.chunks():
            points.write(builder.add(columns).view(np.uint8).data)
    builder.finish(folder)
    return Store(folder)


def cached_store(file: CloudFile, spec: ScanSpec, cache: Path, label: str, thin: bool) -> Store:
    """Built once for this content and these settings, however many processes ask for it."""
    contents = [content_hash(path, cache) for path in file.sources]
    names = [path.name for path in file.sources] if len(contents) > 1 else file.path.suffix
    settings = [_LAYOUT_VERSION, spec.voxel_size, spec.inputs, spec.up_axis, label, thin]
    key = hashlib.sha256(json.dumps([contents, names, settings]).encode()).hexdigest()[:32]
    folder, partial = cache / "scans" / key, cache / "scans" / f"{key}.partial"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                try:
                    partial.mkdir(exist_ok=True)
                    build_store(file, spec, partial, label, thin)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return Store(folder)
