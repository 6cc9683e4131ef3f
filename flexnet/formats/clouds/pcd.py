"""PCD, the Point Cloud Library's format."""

import logging
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ..._files import decoded
from . import lines
from .base import CloudFile
from .chunks import AXES, Columns, chunk_sizes, rows_of
from .decoding import (
    check_range,
    damaged,
    is_padding,
    parsing,
    read_records,
    with_axes,
    with_fields,
)
from .new_cloud import NewCloud

_LZF_MOST_EXPANSION = 90
_MOST_VALUES = 100_000
_EXACT = {axis: f"{axis}_float64" for axis in AXES}

log = logging.getLogger(__name__)


def _unpack_color(packed: np.ndarray) -> Columns:
    if packed.dtype.kind == "f":
        # Some writers print the integer, with its alpha of 255, under a float's type.
        printed = packed.dtype.itemsize == 8 and np.all((packed >= 255 << 24) & (packed < 1 << 32))
        packed = packed.astype(np.uint32) if printed else packed.astype(np.float32).view(np.uint32)
    shifts = {"red": 16, "green": 8, "blue": 0}
    return {name: (packed >> shift).astype(np.uint8) for name, shift in shifts.items()}


def _fits_float32(cloud: NewCloud) -> bool:
    """Whether that would round no point by over a ten-thousandth, or a millionth of the cloud."""
    low, high = np.nan_to_num([cloud.ranges.get(axis, (0, 0)) for axis in AXES]).T
    rounding = np.maximum(np.abs(low), np.abs(high)) * 2.0**-24
    return bool(
        (rounding <= np.minimum(1e-4, 1e-6 * np.maximum(high - low, (high - low)[:2].max()))).all()
    )


def _in_pcl_types(cloud: NewCloud) -> Iterator[Columns]:
    """With float32 coordinates and a packed `rgb`. What those would round is kept beside them."""
    with np.errstate(over="ignore"):
        is_exact = all(
            np.array_equal(np.float32(c[a]), c[a], True) for c in cloud.chunks() for a in AXES
        )
    if not (is_narrow := is_exact or _fits_float32(cloud)):
        log.warning(
            f"{cloud.path} needs double coordinates, which PCL and Open3D may misread. Prefer .ply."
        )
    for columns in cloud.chunks():
        if is_narrow:
            if not is_exact:
                columns |= {_EXACT[axis]: columns[axis].astype(np.float64) for axis in AXES}
            columns |= {axis: columns[axis].astype(np.float32) for axis in AXES}
        if cloud.colors and not {"rgb", "rgba"} & set(columns):
            exact = [
                np.nan_to_num(columns[name]) * (255 / cloud.color_scale) for name in cloud.colors
            ]
            red, green, blue = (values.round().clip(0, 255).astype(np.uint32) for values in exact)
            columns["rgb"] = (red << 16 | green << 8 | blue).view(np.float32)
        if cloud.color_scale == 255 and not cloud.fractional & set(cloud.colors):
            columns = {name: v for name, v in columns.items() if name not in cloud.colors}
        yield columns


def _describe(header: dict[str, list[str]], columns: Columns) -> None:
    for name, values in columns.items():
        entry = name, str(values.dtype.itemsize), values.dtype.kind.upper(), "1"
        for key, word in zip(("FIELDS", "SIZE", "TYPE", "COUNT"), entry, strict=True):
            header[key] = [*header.get(key, []), word]


def _header_bytes(header: dict[str, list[str]]) -> bytes:
    order = "VERSION FIELDS SIZE TYPE COUNT WIDTH HEIGHT VIEWPOINT POINTS DATA"
    return "".join(f"{k} {' '.join(header[k])}\n" for k in order.split() if k in header).encode()


class PcdFile(CloudFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.header: dict[str, list[str]] = {}
        self.comments = b""
        with parsing(self.path), path.open("rb") as file:
            while "DATA" not in self.header:
                self._add_line(file.readline(1 << 20))
            self.start = file.tell()
            self._read_layout()
        self.fields = list(self._columns(np.empty(0, self.dtype)))

    def _add_line(self, line: bytes) -> None:
        words = decoded(line)[0].split()
        if not line or len(self.header) > 20:
            raise damaged(self.path, "it has no PCD header")
        if words and words[0].startswith("#"):
            self.comments += line
        elif words:
            self.header[words[0].upper().replace("COLUMNS", "FIELDS")] = words[1:]

    def _read_layout(self) -> None:
        header = self.header
        if "FIELDS" not in header or not ("POINTS" in header or "WIDTH" in header):
            raise damaged(self.path, "its header lacks FIELDS or POINTS")
        for key, default in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1")):
            header.setdefault(key, [default] * len(header["FIELDS"]))
        names = [f"_{at}" if name == "_" else name for at, name in enumerate(header["FIELDS"])]
        self.padding = set(names) - set(header["FIELDS"])
        layout = zip(
            with_axes(self.path, names),
            header["TYPE"],
            header["SIZE"],
            header["COUNT"],
            strict=True,
        )
        if not 0 < min(map(int, header["COUNT"])) <= sum(map(int, header["COUNT"])) <= _MOST_VALUES:
            raise damaged(
                self.path, f"its COUNT is not from 1 to {_MOST_VALUES:,} values per point"
            )
        if not {kind.upper() for kind in header["TYPE"]} <= set("FIU"):
            raise damaged(self.path, "its TYPE is not F, I or U")
        self.dtype = np.dtype(
            [(n, f"<{t.lower()}{s}", () if c == "1" else (int(c),)) for n, t, s, c in layout]
        )
        self.names = list(self.dtype.names or ())
        self.places = np.cumsum([0, *map(int, header["COUNT"])]).tolist()
        sizes = header.get("POINTS") or header["WIDTH"] + header.get("HEIGHT", [])
        self.count, self.encoding = math.prod(map(int, sizes)), header["DATA"][0].lower()
        grid = math.prod(map(int, header.get("WIDTH", []) + header.get("HEIGHT", [])))
        if "WIDTH" in header and grid > self.count:
            raise damaged(
                self.path, f"its POINTS is {self.count:,}, but WIDTH x HEIGHT is {grid:,}"
            )
        record = self.dtype.itemsize
        least = {
            "ascii": self.places[-1],
            "binary": record,
            "binary_compressed": record / _LZF_MOST_EXPANSION,
        }
        if self.encoding not in least:
            raise damaged(self.path, f"its DATA is {self.encoding}")
        if not 0 <= self.count * least[self.encoding] <= self.path.stat().st_size - self.start:
            raise damaged(self.path, f"it is too short for the {self.count:,} points in its header")

    def _decompress(self, file: IO[bytes]) -> np.ndarray:
        import imagecodecs

        records, at = np.empty(self.count, self.dtype), 0
        if self.count:
            packed, plain = struct.unpack("<II", file.read(8))
            if plain != records.nbytes or packed > self.path.stat().st_size:
                raise damaged(self.path, "its compressed size does not match its header")
            data = imagecodecs.lzf_decode(file.read(packed), out=bytearray(plain))
            if len(data) != plain:
                raise damaged(self.path, "its compressed data is shorter than its header says")
            for name in self.names:  # stored field by field
                records[name] = np.frombuffer(data, self.dtype[name], self.count, at)
                at += records[name].nbytes
        return records

    def _columns(self, records: np.ndarray | Columns) -> Columns:
        columns = {name: records[name].copy() for name in self.names if name not in self.padding}
        for axis in AXES if set(_EXACT.values()) <= set(columns) else ():
            exact = columns.pop(_EXACT[axis])  # unless another program has moved the points since
            columns[axis] = np.where(
                exact.astype(np.float32) == columns[axis], exact, columns[axis]
            )
        packed = next((name for name in columns if name.lower() in ("rgb", "rgba")), None)
        if packed and columns[packed].ndim == 1:
            # Colours of their own are finer than the packed ones.
            return columns | {
                k: v for k, v in _unpack_color(columns[packed]).items() if k not in columns
            }
        return columns

    def _parse(self, rows: list[bytes]) -> Columns:
        table, columns = lines.parse(rows, self.places[-1]), {}
        for name, first, last in zip(self.names, self.places, self.places[1:], strict=False):
            values = table[:, first:last] if self.dtype[name].shape else table[:, first]
            exact = name in AXES or (name.lower() == "rgb" and self.dtype[name].kind == "f")
            columns[name] = values if exact else lines.as_declared(values, self.dtype[name].base)
        return columns

    def chunks(self) -> Iterator[Columns]:
        with parsing(self.path), self.path.open("rb") as file:
            file.seek(self.start)
            if self.encoding == "binary_compressed":
                yield self._columns(self._decompress(file))
                return
            for size in chunk_sizes(self.count):
                if self.encoding == "ascii":
                    yield self._columns(self._parse(lines.take_lines(file, size)))
                else:
                    yield self._columns(read_records(file, self.dtype, size))
            if not is_padding(file):
                raise damaged(
                    self.path, f"it holds more than the {self.count:,} points in its header"
                )

    def check_copy(self, codes: list[int]) -> None:
        if (name := self.traits.prediction_field) in self.names:
            check_range(self.path, name, self.dtype[name], codes)

    def write_with(self, target: IO[bytes], added: Columns, suffix: str) -> None:
        import imagecodecs

        header, first = dict(self.header), 0
        _describe(header, {name: v for name, v in added.items() if name not in self.names})
        target.write(self.comments + _header_bytes(header))
        with parsing(self.path), self.path.open("rb") as file:
            file.seek(self.start)
            if self.encoding == "binary_compressed":
                records = with_fields(self._decompress(file), added, "<")
                plain = b"".join(records[name].tobytes() for name in records.dtype.names or ())
                packed = imagecodecs.lzf_encode(plain) if plain else b""
                target.write(struct.pack("<II", len(packed), len(plain)) + packed)
                return
            for size in chunk_sizes(self.count):
                part, first = rows_of(added, first, size), first + size
                if self.encoding == "ascii":
                    places = dict(zip(self.names, self.places, strict=False))
                    target.writelines(lines.with_values(lines.take_lines(file, size), part, places))
                else:
                    records = read_records(file, self.dtype, size)
                    target.write(with_fields(records, part, "<").tobytes())

    @classmethod
    def write_new(cls, target: IO[bytes], cloud: NewCloud) -> None:
        for number, columns in enumerate(_in_pcl_types(cloud)):
            if number == 0:
                header = {"VERSION": ["0.7"], "WIDTH": [str(cloud.count)], "HEIGHT": ["1"]}
                header |= {
                    "VIEWPOINT": list("0001000"),
                    "POINTS": [str(cloud.count)],
                    "DATA": ["binary"],
                }
                _describe(header, columns)
                target.write(_header_bytes(header))
                dtype = np.dtype([(name, "<" + v.dtype.str[1:]) for name, v in columns.items()])
            target.write(np.rec.fromarrays(list(columns.values()), dtype).tobytes())
