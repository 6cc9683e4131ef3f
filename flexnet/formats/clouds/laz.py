"""LAZ compression, through lazrs. Sizes are checked first: lazrs aborts if it cannot allocate."""

import io
import os
import struct
from collections.abc import Iterator
from typing import IO, Any

import laspy
import lazrs
import numpy as np

from .las_layout import LASZIP, Layout

_UNCHUNKED, _LAYERED = 1, 3
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}  # of each kind of item. Extra bytes have one layer each.
_PARALLEL_BYTES = 1 << 28  # the parallel decoder holds a whole chunk
_MOST_POINTS_PER_BYTE = 1000  # a run of equal points packs very well, but not better than this


class _Threads:
    """lazrs starts its threads once. A forked child has none of them, and would wait for ever."""

    owner: int | None = None  # the process that has them

    @classmethod
    def are_usable(cls) -> bool:
        cls.owner = cls.owner or os.getpid()
        return cls.owner == os.getpid()


class Chunks:
    """The checked chunk table of a LAZ file that claims `count` points."""

    def __init__(self, file: IO[bytes], layout: Layout, count: int) -> None:
        if not layout.bodies(LASZIP):
            raise ValueError("it is marked as compressed, but does not say how")
        self.layout, self.record = layout, layout.bodies(LASZIP)[0]
        self.kind = self.record[0]
        if self.kind == _UNCHUNKED:  # its chunk size means nothing, but lazrs would heed it
            self.record = self.record[:12] + struct.pack("<I", 2**32 - 2) + self.record[16:]
        self.vlr = lazrs.LazVlr(self.record)
        self.start, self.end = layout["points_start"], layout.points_end
        self.table: list[tuple[int, int]] = []  # the points and bytes of each chunk
        self.count = count
        if self.vlr.item_size() != layout["point_size"]:
            raise ValueError("its header and its compression disagree on the size of a point")
        if count > _MOST_POINTS_PER_BYTE * (self.end - self.start):
            raise ValueError(f"it is too short for the {count:,} points in its header")
        if self.kind != _UNCHUNKED and (count or self.end - self.start > 16):
            self._read_table(file)
            self._count_again(file)

    def _read_table(self, file: IO[bytes]) -> None:
        file.seek(self.start)
        (place,) = struct.unpack("<q", file.read(8))
        if place == -1:  # written to a pipe, with the place at the very end
            file.seek(-8, 2)
            (place,) = struct.unpack("<q", file.read(8))
        if not self.start + 8 <= place <= self.end - 8:
            raise ValueError("it ends before its table of chunks")
        room, _ = place - self.start - 8, file.seek(place + 4)
        if struct.unpack("<I", file.read(4))[0] > room // self.layout["point_size"] + 1:
            raise ValueError("its table lists more chunks than the file can hold")
        file.seek(self.start)
        self.table = lazrs.read_chunk_table(file, self.vlr)
        if sum(size for _, size in self.table) > room:
            raise ValueError("its table lists more bytes than the file holds")

    def _layered_count(self, file: IO[bytes], start: int, size: int) -> int:
        items = list(struct.iter_unpack("<HHH", self.record[34 : 34 + 6 * self.record[32]]))
        layers = sum(_LAYERS.get(kind, item_size) for kind, item_size, _ in items)
        file.seek(start + self.layout["point_size"])
        count, *sizes = struct.unpack(f"<{1 + layers}I", file.read(4 + 4 * layers))
        if sum(sizes) > size or count > _MOST_POINTS_PER_BYTE * size:
            raise ValueError("one of its chunks claims more than it holds")
        return count

    def _count_again(self, file: IO[bytes]) -> None:
        """Sets `count` to what the chunks hold, where they say."""
        starts = self.start + 8 + np.cumsum([0, *(size for _, size in self.table)])
        if self.kind == _LAYERED:
            counts = [
                self._layered_count(file, int(at), size) if size else 0
                for at, (_, size) in zip(starts, self.table, strict=False)
            ]
            listed = [points for points, _ in self.table]
            if counts[:-1] != listed[:-1] or counts[-1:] > listed[-1:]:
                raise ValueError("its chunks and their table disagree on the number of points")
            self.table = [
                (count, size) for count, (_, size) in zip(counts, self.table, strict=True)
            ]
        held = sum(points for points, size in self.table if size)
        is_exact = self.kind == _LAYERED or self.vlr.uses_variable_size_chunks()
        least = held if is_exact or not held else held - self.vlr.chunk_size() + 1
        if is_exact and held > self.count:
            self.count = held
        elif not least <= self.count <= held and (self.count or self.table[0][1] > 8):
            raise ValueError(
                f"its header has {self.count:,} points, but its chunks hold another number"
            )
        if self.count > _MOST_POINTS_PER_BYTE * (self.end - self.start):
            raise ValueError(f"it is too short for the {self.count:,} points in its chunks")

    def decoded(
        self, file: IO[bytes], sizes: Iterator[int], dtype: np.dtype
    ) -> Iterator[np.ndarray]:
        if self.count == 0:
            yield np.empty(0, dtype)
            return
        if not self.vlr.uses_variable_size_chunks():
            largest = self.vlr.chunk_size()
        else:
            largest = max((n for n, _ in self.table), default=0)
        in_parallel = self.table and largest * dtype.itemsize < _PARALLEL_BYTES
        in_parallel = in_parallel and _Threads.are_usable()
        file.seek(self.start)
        kind = lazrs.ParLasZipDecompressor if in_parallel else lazrs.LasZipDecompressor
        decoder = kind(file, self.record)
        for size in sizes:
            records = np.empty(size, dtype)
            decoder.decompress_many(records.view(np.uint8))
            yield records

    def hides_points(self, file: IO[bytes], dtype: np.dtype) -> bool:
        """Whether the last chunk has more bytes than the points that the header leaves it need.

        Before LAS 1.4, a chunk does not say how many points it has.
        """
        if self.kind == _LAYERED or (self.vlr.uses_variable_size_chunks() and self.table):
            return False
        first = (len(self.table) - 1) * self.vlr.chunk_size() if self.table else 0
        size = self.table[-1][1] if self.table else self.end - self.start
        if (self.count - first) * dtype.itemsize > _PARALLEL_BYTES:
            return False
        records, packed = np.empty(self.count - first, dtype), io.BytesIO()
        if len(records):
            file.seek(self.start)
            decoder = lazrs.LasZipDecompressor(file, self.record)
            if first:
                decoder.seek(first)
            decoder.decompress_many(records.view(np.uint8))
            encoder = lazrs.LasZipCompressor(packed, self.vlr)
            encoder.compress_many(records.view(np.uint8))
            encoder.done()
        return packed.tell() + 16 < size


def laspy_backend() -> laspy.LazBackend:
    return laspy.LazBackend.LazrsParallel if _Threads.are_usable() else laspy.LazBackend.Lazrs


def compression(point_format: int, extra_bytes: int, variable_chunks: bool) -> Any:
    return lazrs.LazVlr.new_for_compression(point_format, extra_bytes, variable_chunks)


def compress(
    target: IO[bytes], vlr: Any, parts: Iterator[np.ndarray], sizes: list[int] | None
) -> list[int]:
    """Writes records, in chunks of `sizes` points if given. Returns each chunk's bytes."""
    kind = lazrs.ParLasZipCompressor if _Threads.are_usable() else lazrs.LasZipCompressor
    start, encoder = target.tell(), kind(target, vlr)
    encoder.reserve_offset_to_chunk_table()
    ends, written = np.cumsum(sizes or [], dtype=np.int64) * vlr.item_size(), 0
    waiting = np.empty(0, np.uint8)
    for records in parts:
        if sizes is None:
            encoder.compress_many(records.view(np.uint8))
            continue
        waiting = np.concatenate([waiting, records.view(np.uint8)])
        complete = ends[(ends > written) & (ends <= written + len(waiting))] - written
        *chunks, waiting = np.split(waiting, complete)
        encoder.compress_chunks(chunks)
        written += sum(map(len, chunks))
    encoder.done()
    target.seek(start)
    table = lazrs.read_chunk_table(target, vlr) if sizes else []
    target.seek(0, 2)
    return [size for _, size in table]
