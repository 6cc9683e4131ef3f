"""PLY. A copy parses only the vertices: faces and all else stay byte for byte."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from ...errors import InputError
from . import lines
from .base import CloudFile, Traits
from .chunks import AXES, Columns, chunk_sizes, rows_of
from .decoding import (
    check_range,
    damaged,
    is_padding,
    native,
    parsing,
    read_records,
    with_axes,
    with_fields,
)
from .new_cloud import NewCloud
from .ply_header import CRS_COMMENT, GPS_TIME_COMMENT, TYPE_NAMES, Element, read_header

Record = list[bytes]  # one piece per property
_CORNERS = {"vertex_indices", "vertex_index"}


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


def _ascii_width(words: list[bytes], element: Element) -> int:
    """How many words a record that starts with these has."""
    width = 0
    for item in element.properties:
        width += 1 if item.length_dtype is None or width >= len(words) else 1 + int(words[width])
    return width


class PlyFile(CloudFile):
    traits = Traits("scalar_prediction", "scalar_confidence", holds_crs=True)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with parsing(self.path), path.open("rb") as file:
            self.header = read_header(file)
            self.ascii, self.crs = self.header.order == "=", self.header.crs
            self.has_standard_gps_time = self.header.has_standard_gps_time
            self._check_size(path.stat().st_size - file.tell())
            self.vertices = self._find_vertices()
            for element in self.header.elements[: self.header.elements.index(self.vertices)]:
                self._skip(file, element)
            self.start = file.tell()
            self.names = list(self.vertices.dtype.names or ())
        self.fields = with_axes(self.path, self.names)
        has_faces = any(e.has_lists and e.count for e in self.header.elements)
        self.traits = replace(self.traits, has_faces=has_faces)

    def _check_size(self, size: int) -> None:
        least = sum(
            element.count * (len(element.properties) if self.ascii else element.least_bytes)
            for element in self.header.elements
        )
        if size < least:
            raise damaged(
                self.path, f"its header needs {least:,} bytes of data, but it has {size:,}"
            )

    def _find_vertices(self) -> Element:
        for element in sorted(self.header.elements, key=lambda e: e.name.lower() != "vertex"):
            if set(AXES) <= {item.name.lower() for item in element.properties}:
                return element
        names = ", ".join(p.name for e in self.header.elements for p in e.properties)
        raise InputError(f"{self.path} has no x, y and z fields. It has: {names}.")

    def _skip(self, file: IO[bytes], element: Element) -> None:
        if not (self.ascii or element.has_lists):
            file.seek(element.count * element.least_bytes, 1)
        elif self.ascii and element.properties:
            if sum(1 for _ in islice(filter(bytes.strip, file), element.count)) < element.count:
                raise ValueError(f"it ends inside its {element.name} element")
        elif element.count and element.properties:
            self._skip_lists(file, element)

    def _skip_lists(self, file: IO[bytes], element: Element) -> None:
        """A stretch of records at a time, for as long as their lists have the same lengths."""
        left, step = element.count, 8
        while left:
            start, record = file.tell(), _binary_record(file, element)
            places = np.cumsum([0, *map(len, record)])
            lengths = [
                at + byte
                for at, item in zip(places, element.properties, strict=False)
                for byte in range(item.length_dtype.itemsize if item.length_dtype else 0)
            ]
            file.seek(start)
            data = np.frombuffer(
                file.read(min(left, step, 1 + (1 << 24) // places[-1]) * places[-1]), np.uint8
            )
            rows = data[: len(data) // places[-1] * places[-1]].reshape(-1, places[-1])[:, lengths]
            alike = int(np.append((rows != rows[0]).any(1), True).argmax())
            file.seek(start + alike * places[-1])
            left, step = left - alike, max(8, 4 * alike)

    def _check_end(self, file: IO[bytes]) -> None:
        """Bytes left over mean that the header does not describe the data."""
        later = self.header.elements[self.header.elements.index(self.vertices) + 1 :]
        later = [element for element in later if element.count and element.properties]
        if self.ascii and later:  # the rows that follow must be what they are said to be
            words = (line := lines.take_lines(file, 1)[0]).split()
            is_list = later[0].properties[0].length_dtype is not None
            if (is_list and not words[0].isdigit()) or (
                later[0].has_lists and _ascii_width(words, later[0]) != len(words)
            ):
                raise damaged(
                    self.path,
                    f"the row {line.strip()[:60]!r} follows its last vertex, "
                    f"but is no {later[0].name}",
                )
            return
        for element in later:
            self._skip(file, element)
        end, size = file.tell(), self.path.stat().st_size
        was_text = (
            not self.ascii
            and self.header.lines[0].endswith(b"\r\n")
            and file.read(3) not in (b"", b"\r\n")
        )
        file.seek(end)
        if end > size:
            raise damaged(self.path, "it is shorter than its header says")
        if was_text or not is_padding(file):
            cause = ", as if it had been sent as text" if was_text else ""
            raise damaged(
                self.path, f"{size - end:,} bytes follow the data that its header announces{cause}"
            )

    def _records(self, file: IO[bytes], element: Element, count: int) -> list[Record]:
        """The slow way, for elements with lists."""
        if self.ascii:
            return [_ascii_record(line, element) for line in lines.take_lines(file, count)]
        return [_binary_record(file, element) for _ in range(count)]

    def faces(self) -> np.ndarray | list[list[int]]:
        """The rows of each face's vertices: as (F, 3), where that is quick, and else as lists."""
        with parsing(self.path), self.path.open("rb") as file:
            for element in read_header(file).elements:
                names = [item.name.lower() for item in element.properties]
                if element.name.lower() == "face" and (found := _CORNERS.intersection(names)):
                    return self._lists(file, element, names.index(found.pop()))
                if element.name.lower() == "tristrips" and element.count:
                    raise InputError(f"{self.path} has triangle strips. Export it with faces.")
                self._skip(file, element)
        return []

    def _lists(self, file: IO[bytes], element: Element, at: int) -> np.ndarray | list[list[int]]:
        item, start = element.properties[at], file.tell()
        assert item.length_dtype is not None
        if not self.ascii and len(element.properties) == 1:
            record = np.dtype([("length", item.length_dtype), ("corners", item.dtype, 3)])
            records = np.fromfile(file, record, element.count)
            if len(records) == element.count and (records["length"] == 3).all():
                return records["corners"].astype(np.int64)
            file.seek(start)
        pieces = [record[at] for record in self._records(file, element, element.count)]
        if not self.ascii:
            skipped = item.length_dtype.itemsize
            return [np.frombuffer(piece, item.dtype, offset=skipped).tolist() for piece in pieces]
        rows = [list(map(int, piece.split())) for piece in pieces]
        if any(row[0] != len(row) - 1 for row in rows):
            raise ValueError("a face has fewer vertices than it says")
        return [row[1:] for row in rows]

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
            records = read_records(file, dtype, count)
        return [native(records[name]) for name in self.names]

    def chunks(self) -> Iterator[Columns]:
        with parsing(self.path), self.path.open("rb") as file:
            file.seek(self.start)
            for size in chunk_sizes(self.vertices.count):
                yield dict(zip(self.fields, self._read(file, size), strict=True))
            self._check_end(file)

    def check_copy(self, codes: list[int]) -> None:
        if (name := self.traits.prediction_field) in self.names:
            check_range(self.path, name, self.vertices.dtype[name], codes)

    def _copy_vertices(self, file: IO[bytes], count: int, added: Columns) -> bytes:
        order, dtype = self.header.order, self.vertices.dtype
        places = {item.name: place for place, item in enumerate(self.vertices.properties)}
        if not self.vertices.has_lists:
            if self.ascii:
                return b"".join(lines.with_values(lines.take_lines(file, count), added, places))
            return with_fields(read_records(file, dtype, count), added, order).tobytes()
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
        with parsing(self.path), self.path.open("rb") as file:
            size = file.seek(sum(map(len, header)))
            target.write(file.read(self.start - size))
            first = 0
            for size in chunk_sizes(self.vertices.count):
                target.write(self._copy_vertices(file, size, rows_of(added, first, size)))
                first += size
            shutil.copyfileobj(file, target)

    @classmethod
    def write_new(cls, target: IO[bytes], cloud: NewCloud) -> None:
        for number, columns in enumerate(cloud.chunks()):
            for name in (n for n, v in columns.items() if v.dtype.str[1:] in ("i8", "u8")):
                if max(map(abs, cloud.ranges.get(name, [0]))) >= 2**53:
                    raise InputError(
                        f"{cloud.path}: PLY would round the long numbers in {name}. "
                        f"Write another format."
                    )
            if cloud.color_scale == 255 and not cloud.fractional & set(cloud.colors):
                columns |= {name: columns[name].astype(np.uint8) for name in cloud.colors}
            # PLY has no 64-bit integers.
            codes = [
                v.dtype.str[1:] if v.dtype.str[1:] in TYPE_NAMES else "f8" for v in columns.values()
            ]
            if number == 0:
                header = ["ply", "format binary_little_endian 1.0"]
                header += [CRS_COMMENT + " ".join(cloud.crs.split())] if cloud.crs else []
                header += [GPS_TIME_COMMENT] if cloud.has_standard_gps_time else []
                header += [f"element vertex {cloud.count}"]
                header += [
                    f"property {TYPE_NAMES[c]} {n}" for n, c in zip(columns, codes, strict=True)
                ]
                target.write("\n".join([*header, "end_header\n"]).encode())
                dtype = np.dtype([(n, "<" + c) for n, c in zip(columns, codes, strict=True)])
            target.write(np.rec.fromarrays(list(columns.values()), dtype).tobytes())
