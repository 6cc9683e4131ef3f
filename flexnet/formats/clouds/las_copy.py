"""Copies a LAS, LAZ or COPC file with other point records, and all else byte for byte."""

import struct
from collections.abc import Callable, Iterator, Mapping
from typing import IO

import laspy
import numpy as np

from . import laz
from .las_layout import (
    COMPRESSED,
    COPC_INFO,
    DESCRIPTOR_SIZE,
    EXTRA_BYTES,
    GEOKEYS,
    LASZIP,
    WKT,
    Layout,
    Record,
    described_size,
)
from .units import plane_of

_WKT_BIT = 16
# A new field's type and options. Ids declare 0 as no data, which lidR then reads as NA.
_KINDS: dict[type, tuple[int, int]] = {np.float32: (9, 0), np.uint32: (5, 1)}
NewFields = Mapping[str, tuple[type, str]]  # each one's type and description
_ROOT_PAGE = 40  # where COPC's info record has the place and size of the first page of its index
_NODE = np.dtype([("key", "<i4", 4), ("start", "<u8"), ("size", "<i4"), ("points", "<i4")])


def _descriptor(kind: int, options: int, name: str, description: str) -> bytes:
    return struct.pack("<2xBB32s124x32s", kind, options, name.encode(), description.encode())


def _add_fields(layout: Layout, new: NewFields) -> None:
    """Appends them to the first extra-bytes record."""
    descriptors = layout.descriptors()
    extra_bytes = layout["point_size"] - laspy.PointFormat(layout.point_format).size
    unnamed = extra_bytes - described_size(descriptors)
    for first in range(0, unnamed, 255):
        descriptors.append(_descriptor(0, min(255, unnamed - first), f"unnamed_{first}", ""))
    descriptors += [_descriptor(*_KINDS[kind], name, text) for name, (kind, text) in new.items()]
    body = b"".join(descriptors)
    if len(body) > 65535 - DESCRIPTOR_SIZE:
        raise ValueError("it has no room for another extra field")
    _set_record(layout, EXTRA_BYTES, body)
    layout["point_size"] += 4 * len(new)


def _set_record(layout: Layout, key: tuple[bytes, int], body: bytes) -> None:
    for at, record in enumerate(layout.records):
        if record.key == key:
            layout.records[at] = record.with_body(body)
            return
    layout.records.append(Record.new(key, body))


def set_crs(layout: Layout, wkt: str) -> None:
    """As WKT; and before LAS 1.4, whose readers may know nothing else, as GeoTIFF's keys too."""
    _set_record(layout, WKT, wkt.encode() + b"\0")
    if layout.has("count"):
        layout["encoding"] |= _WKT_BIT
    elif (plane := plane_of(wkt)).to_epsg() and not layout.bodies(GEOKEYS):
        for record in laspy.vlrs.geotiff.create_geotiff_projection_vlrs(plane):
            _set_record(layout, (GEOKEYS[0], record.record_id), record.record_data_bytes())


def _copy_bytes(source: IO[bytes], target: IO[bytes], start: int, end: int) -> None:
    source.seek(start)
    for first in range(start, end, 1 << 24):
        target.write(source.read(min(1 << 24, end - first)))


def _record_starts(layout: Layout) -> list[int]:
    sizes = [len(record.head) + len(record.body) for record in layout.records]
    return np.cumsum([len(layout.header), *sizes]).tolist()


def _mend_index(
    target: IO[bytes],
    info: bytes,
    moved: Callable[[int], int],
    chunks: Mapping[int, tuple[int, int]],
) -> None:
    """Points the pages of a COPC index, which are already copied, at the new `chunks`."""
    pages, seen, end = [struct.unpack_from("<QQ", info, _ROOT_PAGE)], set(), target.seek(0, 2)
    while pages:
        start, size = pages.pop()
        if start in seen or not 0 <= size <= end - moved(start):
            raise ValueError("its COPC index is broken")
        seen.add(start)
        target.seek(moved(start))
        nodes = np.frombuffer(target.read(size), _NODE).copy()
        for node in nodes:
            if node["points"] < 0:  # a further page
                pages.append((int(node["start"]), int(node["size"])))
                node["start"] = moved(int(node["start"]))
            elif node["points"] > 0:
                if int(node["start"]) not in chunks:
                    raise ValueError("its COPC index does not match its chunks")
                node["start"], node["size"] = chunks[int(node["start"])]
        target.seek(moved(start))
        target.write(nodes.tobytes())


class LasCopy:
    """`chunks` are those of a compressed source. `used_end` is where its points end."""

    def __init__(
        self, source: IO[bytes], old: Layout, chunks: laz.Chunks | None, used_end: int
    ) -> None:
        self.source, self.old, self.chunks, self.used_end = source, old, chunks, used_end

    def _new_layout(self, new: NewFields, compressed: bool, is_copc: bool) -> Layout:
        layout = self.old.copy()
        unwanted = [] if compressed else [LASZIP[0]]
        unwanted += [] if is_copc else [COPC_INFO[0]]  # its index would point at nothing
        layout.records = [record for record in layout.records if record.key[0] not in unwanted]
        layout.extended = [record for record in layout.extended if record.key[0] not in unwanted]
        if new:
            _add_fields(layout, new)
        layout["format"] = layout.point_format | COMPRESSED * compressed
        layout["extended_count"] = len(layout.extended)
        return layout

    def _copy_tail(self, target: IO[bytes], layout: Layout) -> Callable[[int], int]:
        """Returns where each place outside the points has moved to."""
        pieces, at = [], self.used_end  # the old and new start of each stretch that is copied
        dropped = [record for record in self.old.extended if record not in layout.extended]
        for start, end in [*((r.start, r.end) for r in dropped), (self.source.seek(0, 2), 0)]:
            pieces.append((at, target.tell()))
            _copy_bytes(self.source, target, at, start)
            at = end
        if len(layout.records) >= len(self.old.records):
            pieces += zip(_record_starts(self.old), _record_starts(layout), strict=False)

        def moved(place: int) -> int:
            old, new = max((piece for piece in pieces if piece[0] <= place), default=(0, 0))
            return place - old + new

        return moved

    def write(
        self,
        target: IO[bytes],
        parts: Iterator[np.ndarray],
        new: NewFields,
        compressed: bool,
    ) -> None:
        """`parts` are the records, with the `new` fields at their ends."""
        info = self.old.bodies(COPC_INFO)[:1] if compressed and self.chunks else []
        layout, sizes = self._new_layout(new, compressed, bool(info)), None
        if info and self.chunks:  # only classes change, so each node keeps its points
            sizes = [points for points, _ in self.chunks.table if points]
        if compressed:
            extra_bytes = layout["point_size"] - laspy.PointFormat(layout.point_format).size
            vlr = laz.compression(layout.point_format, extra_bytes, bool(info))
            _set_record(layout, LASZIP, bytes(vlr.record_data()))
        target.write(layout.front())
        if compressed:
            written = laz.compress(target, vlr, parts, sizes)
        else:
            target.writelines(records.view(np.uint8).data for records in parts)
        moved = self._copy_tail(target, layout)
        layout["extended_start"] = moved(layout.extended[0].start) if layout.extended else 0
        if layout["waveform_start"] >= self.used_end:
            layout["waveform_start"] = moved(layout["waveform_start"])
        target.seek(0)
        if not (info and self.chunks):
            target.write(layout.header)
            return
        root = struct.pack("<Q", moved(struct.unpack_from("<Q", info[0], _ROOT_PAGE)[0]))
        _set_record(layout, COPC_INFO, info[0][:_ROOT_PAGE] + root + info[0][_ROOT_PAGE + 8 :])
        target.write(layout.front())
        table = np.array(self.chunks.table, np.int64).reshape(-1, 2)
        old_starts = self.old["points_start"] + 8 + table[:, 1].cumsum() - table[:, 1]
        old_starts = old_starts[table[:, 0] > 0]
        starts = layout["points_start"] + 8 + np.cumsum([0, *written])
        chunks = dict(
            zip(old_starts.tolist(), zip(starts.tolist(), written, strict=False), strict=False)
        )
        _mend_index(target, info[0], moved, chunks)
