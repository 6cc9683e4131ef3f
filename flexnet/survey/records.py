"""The first step from any file or array: uniform records, in metres with z up."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..formats.clouds import fields
from ..formats.clouds.base import CloudFile, axes_of
from ..formats.clouds.chunks import Columns
from ..formats.clouds.coordinates import UP_AXES, CoordinateSystem
from ..formats.clouds.fields import field_count
from ..formats.clouds.text_layout import is_word

MAX_POINTS = 2**32 - 1
# Between the centimetres that files round to, so that rounding moves no point into another voxel.
_FIXED_ORIGIN = np.full(3, 0.00531)
ORIGIN_POINTS = 1000  # else the origin is the median of a scan's first so many
STEPS_PER_VOXEL = 4096
ROUNDING_SHIFT = 0.1237  # keeps a file's own round coordinates away from the points of rounding
SAMPLED_VALUES = 20_000  # of an input in each chunk, for its scale


class Reading(NamedTuple):
    """What a record is to hold. A model's spec has the same three."""

    voxel_size: float
    inputs: Sequence[str]
    fixed_grid: bool  # coordinates count from the map's origin, and not from the scan's middle


def record_type(values: int) -> np.dtype:
    """A point, its row in the source, its label's code, and the raw values of its inputs."""
    return np.dtype([("xyz", "f8", 3), ("row", "u4"), ("code", "i4"), ("values", "f4", (values,))])


def take_records(records: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As plain bytes, which NumPy copies far faster than fields."""
    return records.view(f"V{records.itemsize}").take(rows).view(records.dtype)


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """One or more arrays of records as one, copied as plain bytes too."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def points_of(records: np.ndarray, axes: int = 3) -> np.ndarray:
    """A contiguous copy (N, axes) of their `xyz`, made as plain bytes too."""
    front = np.dtype({"names": ["xyz"], "formats": [f"V{8 * axes}"], "itemsize": records.itemsize})
    return records.view(front)["xyz"].copy().view(np.float64).reshape(-1, axes)


def is_withheld(columns: Columns) -> np.ndarray:
    """(N), or one False for all."""
    name = fields.find(columns, "withheld")
    return columns[name] == 1 if name and columns[name].ndim == 1 else np.zeros(1, bool)


def _count_echoes(number: np.ndarray, total: np.ndarray) -> list[int]:
    """Of the pulses with several returns: the returns numbered 0, 1, and as high as their total."""
    number, total = np.ascontiguousarray([number, total])
    return [int(np.count_nonzero((number == each) & (total >= 2))) for each in (0, 1, total)]


def _echo_shifts(zeros: int, ones: int, lasts: int) -> list[float]:
    """What to add to the return numbers, and to their totals, where a file counts them from 0."""
    is_from_zero = zeros > 0.2 * ones
    return [float(is_from_zero), float(is_from_zero and lasts > 0.2 * zeros)]


class PointReader:
    """Reads a source once. Its `rows`, `origin` and `scales` are known afterwards."""

    def __init__(
        self, file: CloudFile, spec: Reading, label: str | None, system: CoordinateSystem
    ) -> None:
        self.file, self.spec, self.label, self.system = file, spec, label, system
        self.withheld = 0
        self.words: dict[int, str] = {}  # the labels that are words, by their codes
        self.sources = {kind: fields.input_fields(file.fields, kind) for kind in spec.inputs}
        self.dtype = record_type(sum(map(field_count, spec.inputs)))
        self.origin: np.ndarray | None = _FIXED_ORIGIN if spec.fixed_grid else None
        self.rows = 0
        self.samples: dict[str, list[np.ndarray]] = {kind: [] for kind in spec.inputs}
        self.peaks = dict.fromkeys(spec.inputs, 0.0)
        self.float_colors = False
        self.echo_values: set[tuple[str, Any]] = set()
        self.echo_counts = np.zeros(3, np.int64)  # see `_count_echoes`

    def __iter__(self) -> Iterator[np.ndarray]:
        """Chunks of records, without the points that are withheld or have no coordinates."""
        return filter(len, map(self.records, self.file.chunks()))

    def _relative(self, xyz: np.ndarray) -> np.ndarray:
        """Snapped to a fine lattice, so that moving a whole scan changes no bit of the result."""
        if self.origin is None:
            self.origin = np.median(xyz[:ORIGIN_POINTS], axis=0)
        step = self.spec.voxel_size / STEPS_PER_VOXEL
        xyz -= self.origin
        xyz /= step
        xyz += ROUNDING_SHIFT
        np.floor(xyz, out=xyz).clip(-(2**45), 2**45, out=xyz)
        xyz += 0.5
        xyz *= step
        return xyz

    def _values(self, columns: Columns, records: np.ndarray, seen: Any) -> None:
        first = 0
        for kind, names in self.sources.items():
            for at, name in enumerate(names if names and names[0] in columns else ()):
                raw = columns[name]
                if raw.ndim != 1 or raw.dtype.kind not in "iuf":
                    cause = f"{name} is not one number per point"
                    raise InputError(f"{self.file.path}: {cause}. Name a numeric field.")
                records["values"][:, first + at] = raw = raw[seen]
                if kind == fields.ECHOES and len(raw):
                    self.echo_values |= {(name, raw.min()), (name, raw.max())}
                if len(raw):
                    self._note(kind, raw)
            if names and kind == fields.ECHOES:
                self.echo_counts += _count_echoes(*records["values"][:, first : first + 2].T)
            if names and kind == "normals":
                normals = records["values"][:, first : first + 3]
                normals[:] = normals[:, UP_AXES[self.system.up_axis]]
            first += field_count(kind)

    def _note(self, kind: str, raw: np.ndarray) -> None:
        self.samples[kind].append(raw[:: 1 + len(raw) // SAMPLED_VALUES].astype(np.float64))
        self.peaks[kind] = max(self.peaks[kind], float(np.nanmax(np.abs(raw), initial=0)))
        self.float_colors |= kind == "color" and raw.dtype.kind == "f"

    def records(self, columns: Columns) -> np.ndarray:
        try:
            xyz = self.system.to_metres(np.stack(axes_of(self.file, columns), dtype=np.float64).T)
        except ValueError as error:
            raise InputError(f"{self.file.path}: {error}.") from error
        if self.rows + len(xyz) > MAX_POINTS:
            raise InputError(f"{self.file.path} has over {MAX_POINTS:,} points. Cut it into tiles.")
        rows, hidden = np.arange(self.rows, self.rows + len(xyz)), is_withheld(columns)
        self.rows, self.withheld = self.rows + len(xyz), self.withheld + int(hidden.sum())
        if not np.isfinite(xyz).all():
            hidden = hidden | ~np.isfinite(xyz).all(1)
        seen = ~hidden if hidden.any() else slice(None)
        records = np.zeros(len(rows := rows[seen]), self.dtype)
        records["row"] = rows
        self._values(columns, records, seen)
        if self.label and self.label in columns:
            labels = columns[self.label]
            records["code"] = fields.class_codes(self.file.path, self.label, labels)[seen]
            if labels.dtype.kind in "UO":
                words = filter(is_word, np.unique(labels)[:1000].tolist())
                self.words = {fields.code_of(word): word for word in words} | self.words
        if len(records):
            records["xyz"] = self._relative(xyz[seen])
        return records

    def quantiles(self, kind: str) -> list[float]:
        """Of an input, at each percent. Empty if the file lacks it."""
        sample = np.concatenate([*self.samples.get(kind, ()), []])
        sample = sample[np.isfinite(sample)]
        return np.percentile(sample, range(101)).tolist() if len(sample) else []

    def scales(self) -> dict[str, list[float]]:
        """Each usable input's centre and spread in this file. Scanners share no intensity scale."""
        scales = {}
        for kind, parts in self.samples.items():
            sample = np.concatenate([*parts, []])
            sample = sample[np.isfinite(sample)]
            if not len(sample) or (self.peaks[kind] == 0 and kind in fields.INPUT_KINDS):
                continue
            if kind == fields.ECHOES and len(self.echo_values) <= 2:  # constant, so made up
                continue
            if kind == "color":
                dtype = np.dtype(float if self.float_colors else int)
                scales[kind] = [fields.color_scale(self.peaks[kind], dtype) / 2] * 2
            elif kind == "normals":
                scales[kind] = [0.0, 1.0]
            elif kind == fields.ECHOES:
                scales[kind] = _echo_shifts(*self.echo_counts)
            else:
                low, middle, high = np.percentile(sample, [10, 50, 90]).tolist()
                scales[kind] = [middle, (high - low) / 2 or float(sample.std()) or 1.0]
        return scales
