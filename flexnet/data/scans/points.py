"""The first step from any file or array: uniform records, with z up and a near origin."""

from collections.abc import Iterator

import numpy as np
import torch

from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile, Columns
from .spec import ScanSpec, field_count

MAX_POINTS = 2**32 - 1
UP_AXES = {"z": [0, 1, 2], "y": [2, 0, 1], "x": [1, 2, 0]}
_STEPS_PER_VOXEL = 4096


def record_type(values: int) -> np.dtype:
    """A point, its row in the source, its label's code, and the raw values of its inputs."""
    return np.dtype([("xyz", "f8", 3), ("row", "u4"), ("code", "i4"), ("values", "f4", (values,))])


def take_records(records: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As plain bytes, which NumPy copies far faster than fields."""
    return records.view(f"V{records.itemsize}").take(rows).view(records.dtype)


class PointReader:
    """Reads a source once. Its `rows`, `origin` and `scales` are known afterwards."""

    def __init__(self, file: CloudFile, spec: ScanSpec, label: str | None = None) -> None:
        self.file, self.spec, self.label = file, spec, label
        self.sources = {kind: fields.input_fields(file.fields, kind) for kind in spec.inputs}
        self.dtype = record_type(sum(map(field_count, spec.inputs)))
        self.origin: np.ndarray | None = None
        self.rows = 0
        self.samples: dict[str, list[np.ndarray]] = {kind: [] for kind in spec.inputs}
        self.peaks = dict.fromkeys(spec.inputs, 0.0)
        self.float_colors = False

    def __iter__(self) -> Iterator[np.ndarray]:
        """Chunks of records, without the points that have no coordinates."""
        return filter(len, map(self._records, self.file.chunks()))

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

    def _records(self, columns: Columns) -> np.ndarray:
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
        if len(xyz):
            records["xyz"] = self._relative(xyz)
        return records

    def scales(self) -> dict[str, list[float]]:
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
