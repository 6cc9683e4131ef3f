"""PLY. Only the vertices are parsed: faces and all else are copied byte for byte."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ...errors import InputError
from . import base, lines
from .base import AXES, CloudFile, Columns
from .ply_header import CRS_COMMENT, TYPE_NAMES, Element, read_header
from .writing import NewCloud

Record = list[bytes]  # one piece per property


def _binary_record(file: IO[bytes], element: Element) -> Record:
    record = []
    for item in element.properties:
        prefix, length = b"", 1
        if item.length_dtype is not None:
            prefix = file.read(item.length_dtype.itemsize)
            length = int(np.frombuffer(prefix, item.length_dtype, 1)[0])
        if not 0 <= length < 1 << 28 or len(data := file.read(length * item.dtype.itemsize)) < (
            length * item.dtype.itemsize
        ):
            raise ValueError(f"it ends inside its {element.name} element")
        record.append(prefix + data)
    return record


def _ascii_record(line: bytes, element: Element) -> Record:
    words, record = line.split(), []
    for item in element.properties:
        size = 1 if item.length_dtype is None else 1 + int(words[0])
        record.append(b" ".join(words[:size]))
        del words[:size]
    return record


class PlyFile(CloudFile):
    prediction_field, confidence_field = "scalar_prediction", "scalar_confidence"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self.parsing(), path.open("rb") as file:
            self.header = read_header(file)
            self.ascii, self.crs = self.header.order == "=", self.header.crs
            self._check_size(path.stat().st_size - file.tell())
            self.vertices = self._find_vertices()
            for element in self.header.elements[: self.header.elements.index(self.vertices)]:
                self._skip(file, element)
            self.start = file.tell()
            self.names = list(self.vertices.dtype.names or ())
        self.fields = self.with_axes(self.names)
        self.has_faces = any(e.has_lists and e.count for e in self.header.elements)

    def _check_size(self, size: int) -> None:
        least = sum(
            element.count * (len(element.properties) if self.ascii else element.least_bytes)
            for element in self.header.elements
        )
        if size < least:
            raise self.damaged(f"its header needs {least:,} bytes of data, but it has {size:,}")

    def _find_vertices(self) -> Element:
        for element in sorted(self.header.elements, key=lambda e: e.name.lower() != "vertex"):
            if set(AXES) <= {item.name.lower() for item in element.properties}:
                return element
        names = ", ".join(p.name for e in self.header.elements for p in e.properties)
        raise InputError(f"{self.path} has no x, y and z fields. It has: {names}.")

    def _skip(self, file: IO[bytes], element: Element) -> None:
        if not (self.ascii or element.has_lists):
            file.seek(element.count * element.least_bytes, 1)
        elif element.properties:
            for size in base.chunk_sizes(element.count):
                self._records(file, element, size)

    def _records(self, file: IO[bytes], element: Element, count: int) -> list[Record]:
        """The slow way, for elements with lists."""
        if self.ascii:
            return [_ascii_record(line, element) for line in lines.take_lines(file, count)]
        return [_binary_record(file, element) for _ in range(count)]

    def _scalars(self, file: IO[bytes], count: int) -> list[bytes]:
        scalar = [item.length_dtype is None for item in self.vertices.properties]
        join = (b" " if self.ascii else b"").join
        records = self._records(file, self.vertices, count)
        return [join(piece for piece, keep in zip(r, scalar, strict=True) if keep) for r in records]

    def _read(self, file: IO[bytes], count: int) -> list[np.ndarray]:
        dtype, lists = self.vertices.dtype, self.vertices.has_lists
        if self.ascii:
            rows = self._scalars(file, count) if lists else lines.take_lines(file, count)
            table = lines.parse(rows, len(self.names))
            return [
                values if name in AXES else lines.as_declared(values, dtype[column])
                for column, (name, values) in enumerate(zip(self.fields, table.T, strict=True))
            ]
        if lists:
            records = np.frombuffer(b"".join(self._scalars(file, count)), dtype)
        else:
            records = base.read_records(file, dtype, count)
        return [base.native(records[name]) for name in self.names]

    def chunks(self) -> Iterator[Columns]:
        with self.parsing(), self.path.open("rb") as file:
            file.seek(self.start)
            for size in base.chunk_sizes(self.vertices.count):
                yield dict(zip(self.fields, self._read(file, size), strict=True))

    def check_codes(self, codes: list[int]) -> None:
        if (name := self.prediction_field) in self.names:
            base.check_range(self.path, name, self.vertices.dtype[name], codes)

    def _copy_vertices(self, file: IO[bytes], count: int, added: Columns) -> bytes:
        order, dtype = self.header.order, self.vertices.dtype
        places = {item.name: place for place, item in enumerate(self.vertices.properties)}
        if not self.vertices.has_lists:
            if self.ascii:
                return b"".join(lines.with_values(lines.take_lines(file, count), added, places))
            return base.with_fields(base.read_records(file, dtype, count), added, order).tobytes()
        records = self._records(file, self.vertices, count)
        for name, values in added.items():
            stored = dtype[name] if name in places else values.dtype.newbyteorder(order)  # type: ignore[arg-type]
            for row, record in enumerate(records):
                value = values[row : row + 1].astype(stored)
                place = places.get(name, len(record))
                text = lines.as_text(value)[0].encode() if self.ascii else value.tobytes()
                record[place : place + 1] = [text]
        return b"".join(b" ".join(r) + b"\n" if self.ascii else b"".join(r) for r in records)

    def write_with(self, target: IO[bytes], added: Columns, suffix: str) -> None:
        header, at = self.header.lines, self.vertices.last_line
        ending = "\r\n" if header[0].endswith(b"\r\n") else "\n"
        new = [
            f"property {TYPE_NAMES[values.dtype.str[1:]]} {name}{ending}".encode()
            for name, values in added.items()
            if name not in self.names
        ]
        target.writelines([*header[:at], *new, *header[at:]])
        with self.parsing(), self.path.open("rb") as file:
            size = file.seek(sum(map(len, header)))
            target.write(file.read(self.start - size))
            first = 0
            for size in base.chunk_sizes(self.vertices.count):
                target.write(self._copy_vertices(file, size, base.rows_of(added, first, size)))
                first += size
            shutil.copyfileobj(file, target)

    @classmethod
    def write_new(cls, target: IO[bytes], cloud: NewCloud) -> None:
        for number, columns in enumerate(cloud.chunks()):
            if cloud.color_scale == 255:
                columns |= {name: columns[name].astype(np.uint8) for name in cloud.colors}
            # PLY has no 64-bit integers.
            codes = [
                v.dtype.str[1:] if v.dtype.str[1:] in TYPE_NAMES else "f8" for v in columns.values()
            ]
            if number == 0:
                header = ["ply", "format binary_little_endian 1.0"]
                header += [CRS_COMMENT + " ".join(cloud.crs.split())] if cloud.crs else []
                header += [f"element vertex {cloud.count}"]
                header += [
                    f"property {TYPE_NAMES[c]} {n}" for n, c in zip(columns, codes, strict=True)
                ]
                target.write("\n".join([*header, "end_header\n"]).encode())
                dtype = np.dtype([(n, "<" + c) for n, c in zip(columns, codes, strict=True)])
            target.write(np.rec.fromarrays(list(columns.values()), dtype).tobytes())
