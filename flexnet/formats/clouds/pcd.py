"""PCD, the Point Cloud Library's format."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np

from ..._files import decoded
from . import base, lines
from .base import AXES, CloudFile, Columns
from .writing import NewCloud

_LZF_MOST_EXPANSION = 90


def _unpack_color(packed: np.ndarray) -> Columns:
    if packed.dtype.kind == "f":
        # Some writers print the integer, with its alpha of 255, under a float's type.
        printed = packed.dtype.itemsize == 8 and np.all((packed >= 255 << 24) & (packed < 1 << 32))
        packed = packed.astype(np.uint32) if printed else packed.astype(np.float32).view(np.uint32)
    shifts = {"red": 16, "green": 8, "blue": 0}
    return {name: (packed >> shift).astype(np.uint8) for name, shift in shifts.items()}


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
        with self.parsing(), path.open("rb") as file:
            while "DATA" not in self.header:
                self._add_line(file.readline(1 << 20))
            self.start = file.tell()
            self._read_layout()
        self.fields = list(self._columns(np.empty(0, self.dtype)))

    def _add_line(self, line: bytes) -> None:
        words = decoded(line)[0].split()
        if not line or len(self.header) > 20:
            raise self.damaged("it has no PCD header")
        if words and words[0].startswith("#"):
            self.comments += line
        elif words:
            self.header[words[0].upper().replace("COLUMNS", "FIELDS")] = words[1:]

    def _read_layout(self) -> None:
        header = self.header
        if "FIELDS" not in header or not ("POINTS" in header or "WIDTH" in header):
            raise self.damaged("its header lacks FIELDS or POINTS")
        for key, default in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1")):
            header.setdefault(key, [default] * len(header["FIELDS"]))
        names = [f"_{at}" if name == "_" else name for at, name in enumerate(header["FIELDS"])]
        self.padding = set(names) - set(header["FIELDS"])
        layout = zip(
            self.with_axes(names), header["TYPE"], header["SIZE"], header["COUNT"], strict=True
        )
        self.dtype = np.dtype(
            [(n, f"<{t.lower()}{s}", () if c == "1" else (int(c),)) for n, t, s, c in layout]
        )
        self.names = list(self.dtype.names or ())
        self.places = np.cumsum([0, *map(int, header["COUNT"])]).tolist()
        sizes = header.get("POINTS") or header["WIDTH"] + header.get("HEIGHT", [])
        self.count, self.encoding = math.prod(map(int, sizes)), header["DATA"][0].lower()
        record = self.dtype.itemsize
        least = {"ascii": 1, "binary": record, "binary_compressed": record / _LZF_MOST_EXPANSION}
        if self.encoding not in least:
            raise self.damaged(f"its DATA is {self.encoding}")
        if not 0 <= self.count * least[self.encoding] <= self.path.stat().st_size - self.start:
            raise self.damaged(f"it is too short for the {self.count:,} points in its header")

    def _decompress(self, file: IO[bytes]) -> np.ndarray:
        records, at = np.empty(self.count, self.dtype), 0
        if self.count:
            packed, plain = struct.unpack("<II", file.read(8))
            if plain != records.nbytes:
                raise self.damaged("its compressed size does not match its header")
            data = imagecodecs.lzf_decode(file.read(packed), out=bytearray(plain))
            for name in self.names:  # stored field by field
                records[name] = np.frombuffer(data, self.dtype[name], self.count, at)
                at += records[name].nbytes
        return records

    def _columns(self, records: np.ndarray | Columns) -> Columns:
        columns = {name: records[name].copy() for name in self.names if name not in self.padding}
        packed = next((name for name in columns if name.lower() in ("rgb", "rgba")), None)
        if packed and columns[packed].ndim == 1:
            return {**columns, **_unpack_color(columns[packed])}
        return columns

    def _parse(self, rows: list[bytes]) -> Columns:
        table, columns = lines.parse(rows, self.places[-1]), {}
        for name, first, last in zip(self.names, self.places, self.places[1:], strict=False):
            values = table[:, first:last] if self.dtype[name].shape else table[:, first]
            exact = name in AXES or (name.lower() == "rgb" and self.dtype[name].kind == "f")
            columns[name] = values if exact else lines.as_declared(values, self.dtype[name].base)
        return columns

    def chunks(self) -> Iterator[Columns]:
        with self.parsing(), self.path.open("rb") as file:
            file.seek(self.start)
            if self.encoding == "binary_compressed":
                yield self._columns(self._decompress(file))
                return
            for size in base.chunk_sizes(self.count):
                if self.encoding == "ascii":
                    yield self._columns(self._parse(lines.take_lines(file, size)))
                else:
                    yield self._columns(base.read_records(file, self.dtype, size))

    def check_codes(self, codes: list[int]) -> None:
        if (name := self.prediction_field) in self.names:
            base.check_range(self.path, name, self.dtype[name], codes)

    def write_with(self, target: IO[bytes], added: Columns, suffix: str) -> None:
        header, first = dict(self.header), 0
        _describe(header, {name: v for name, v in added.items() if name not in self.names})
        target.write(self.comments + _header_bytes(header))
        with self.parsing(), self.path.open("rb") as file:
            file.seek(self.start)
            if self.encoding == "binary_compressed":
                records = base.with_fields(self._decompress(file), added, "<")
                plain = b"".join(records[name].tobytes() for name in records.dtype.names or ())
                packed = imagecodecs.lzf_encode(plain) if plain else b""
                target.write(struct.pack("<II", len(packed), len(plain)) + packed)
                return
            for size in base.chunk_sizes(self.count):
                part, first = base.rows_of(added, first, size), first + size
                if self.encoding == "ascii":
                    places = dict(zip(self.names, self.places, strict=False))
                    target.writelines(lines.with_values(lines.take_lines(file, size), part, places))
                else:
                    records = base.read_records(file, self.dtype, size)
                    target.write(base.with_fields(records, part, "<").tobytes())

    @classmethod
    def write_new(cls, target: IO[bytes], cloud: NewCloud) -> None:
        for number, columns in enumerate(cloud.chunks()):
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
