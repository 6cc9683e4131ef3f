"""Where the parts of a LAS file lie, so that a copy can keep them byte for byte."""

import io
import struct
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import laspy

# The place and type of each header field that a copy may have to change.
_FIELDS = {
    "encoding": (6, "<H"),
    "header_size": (94, "<H"),
    "points_start": (96, "<I"),
    "record_count": (100, "<I"),
    "format": (104, "<B"),
    "point_size": (105, "<H"),
    "legacy_count": (107, "<I"),
    "waveform_start": (227, "<Q"),
    "extended_start": (235, "<Q"),
    "extended_count": (243, "<I"),
    "count": (247, "<Q"),
}
_HEADER_SIZES = (227, 227, 227, 235, 375)  # by minor version
_RECORD = struct.Struct("<2x16sHH32x")
_EXTENDED_RECORD = struct.Struct("<2x16sHQ32x")
DESCRIPTOR_SIZE = 192  # of one field in an extra-bytes record
COMPRESSED = 0x80

LASZIP, EXTRA_BYTES = (b"laszip encoded", 22204), (b"LASF_Spec", 4)
COPC_INFO, WKT, GEOKEYS = (b"copc", 1), (b"LASF_Projection", 2112), (b"LASF_Projection", 34735)


class Record(NamedTuple):
    """A variable-length record."""

    head: bytes
    body: bytes

    @classmethod
    def new(cls, key: tuple[bytes, int], body: bytes) -> "Record":
        return cls(_RECORD.pack(*key, len(body)), body)

    @property
    def key(self) -> tuple[bytes, int]:
        user, number, _ = _RECORD.unpack(self.head)
        return user.partition(b"\0")[0], number

    def with_body(self, body: bytes) -> "Record":
        return Record(self.head[:20] + struct.pack("<H", len(body)) + self.head[22:], body)


class ExtendedRecord(NamedTuple):
    """One of those after the points. Its body may be huge, and stays in the file."""

    key: tuple[bytes, int]
    start: int  # of its head
    end: int

    def body(self, file: IO[bytes]) -> bytes:
        file.seek(self.start + _EXTENDED_RECORD.size)
        return file.read(self.end - file.tell())


@dataclass
class Layout:
    header: bytearray
    records: list[Record]
    gap: bytes  # between the records and the points
    extended: list[ExtendedRecord]
    points_end: int  # where what follows the points begins

    def has(self, name: str) -> bool:
        return _FIELDS[name][0] < _HEADER_SIZES[min(self.header[25], 4)]

    def __getitem__(self, name: str) -> int:
        place, kind = _FIELDS[name]
        return struct.unpack_from(kind, self.header, place)[0] if self.has(name) else 0

    def __setitem__(self, name: str, value: int) -> None:
        if self.has(name):
            struct.pack_into(_FIELDS[name][1], self.header, _FIELDS[name][0], value)

    @property
    def is_compressed(self) -> bool:
        return self["format"] >= 64

    @property
    def point_format(self) -> int:
        return self["format"] & 63

    def bodies(self, key: tuple[bytes, int]) -> list[bytes]:
        return [record.body for record in self.records if record.key == key]

    def front(self) -> bytes:
        """All that comes before the points."""
        records = b"".join(record.head + record.body for record in self.records)
        self["record_count"] = len(self.records)
        self["points_start"] = len(self.header) + len(records) + len(self.gap)
        return bytes(self.header) + records + self.gap

    def copy(self) -> "Layout":
        return Layout(
            bytearray(self.header), list(self.records), self.gap, self.extended, self.points_end
        )

    def descriptors(self) -> list[bytes]:
        """Of the extra fields. A second record is used if it describes the bytes that follow."""
        spare = self["point_size"] - laspy.PointFormat(self.point_format).size
        found: list[bytes] = []
        for body in self.bodies(EXTRA_BYTES):
            more = [
                body[at : at + DESCRIPTOR_SIZE] for at in range(0, len(body) - 191, DESCRIPTOR_SIZE)
            ]
            if described_size(found + more) <= spare and not set(more) & set(found):
                found += more
        return found

    def parsed(self) -> Any:
        """As laspy's header, with a name of its own for each extra field, and no other record."""
        plain, descriptors = self.copy(), []
        names = {
            name.encode()
            for name in (*laspy.PointFormat(self.point_format).dimension_names, *"xyz")
        }
        for descriptor in self.descriptors():
            name = given = (
                descriptor[4:36].partition(b"\0")[0].decode(errors="replace").encode()[:32]
                or b"extra"
            )
            while name in names:
                name = b"%s_%d" % (given[:26], len(names))
            names.add(name)
            descriptors.append(descriptor[:4] + name.ljust(32, b"\0") + descriptor[36:])
        plain.records = [Record.new(EXTRA_BYTES, b"".join(descriptors))][: len(descriptors)]
        plain.gap = b""
        plain.header[90:94] = bytes(4)  # a date that does not exist is no reason to refuse a file
        return laspy.LasHeader.read_from(io.BytesIO(plain.front()))


def described_size(descriptors: list[bytes]) -> int:
    """In bytes per point. Type 0 has its size in the options, and types above 10 are arrays."""
    sizes = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8)
    return sum(
        d[3] if d[2] == 0 else sizes[(d[2] - 1) % 10] * ((d[2] + 9) // 10) for d in descriptors
    )


def _extended_records(file: IO[bytes], start: int, count: int, size: int) -> list[ExtendedRecord]:
    found = []
    for _ in range(count):
        if start + _EXTENDED_RECORD.size > size:
            raise ValueError("it is shorter than its header says")
        file.seek(start)
        user, number, length = _EXTENDED_RECORD.unpack(file.read(_EXTENDED_RECORD.size))
        end = start + _EXTENDED_RECORD.size + length
        if end > size:
            raise ValueError("it ends inside one of its records")
        found.append(ExtendedRecord((user.partition(b"\0")[0], number), start, start := end))
    return found


def read_layout(file: IO[bytes]) -> Layout:
    size, _, head = file.seek(0, 2), file.seek(0), file.read(375)
    if head[:4] != b"LASF" or len(head) < 227 or head[24] != 1:
        raise ValueError("it has no LAS header")
    layout = Layout(bytearray(head.ljust(375, b"\0")), [], b"", [], size)
    least, start = _HEADER_SIZES[min(head[25], 4)], layout["points_start"]
    if not least <= layout["header_size"] <= start <= size:
        raise ValueError("it is shorter than its header says")
    file.seek(0)
    front, at = file.read(start), layout["header_size"]
    layout.header = bytearray(front[:at])
    for _ in range(layout["record_count"]):
        body = at + _RECORD.size
        if body > start or (end := body + _RECORD.unpack(front[at:body])[2]) > start:
            raise ValueError("its records do not fit before its points")
        layout.records.append(Record(front[at:body], front[body : (at := end)]))
    layout.gap = front[at:]
    layout.extended = _extended_records(
        file, layout["extended_start"], layout["extended_count"], size
    )
    ends = [record.start for record in layout.extended[:1]]
    ends += [layout["waveform_start"]] if start < layout["waveform_start"] <= size else []
    layout.points_end = min([*ends, size])
    if layout.points_end < start:
        raise ValueError("its extended records start before its points")
    return layout
