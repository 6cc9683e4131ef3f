"""Writes TIFF. tifffile cannot write EXIF, so this builds a file around the EXIF block."""

import contextlib
import struct
import zlib
from typing import IO, Any

import numpy as np

from ...errors import InputError
from .exif import MAKER_NOTE, Exif
from .image import Image, bands

XMP, IPTC, PHOTOSHOP, ICC = 700, 33723, 34377, 34675
# The tags that say how pixels are stored, or that have a field of their own in `Image`.
STORAGE_TAGS = {*range(254, 267), 273, *range(277, 282), 284, 292, 293, 297, 317, 320, 330, 332}
STORAGE_TAGS |= {*range(322, 326), *range(338, 342), 347, *range(512, 522), *range(529, 533)}
STORAGE_TAGS |= {XMP, IPTC, ICC, PHOTOSHOP, 37724}  # the last is Photoshop's layers
_BYTE, _ASCII, _SHORT, _LONG, _RATIONAL, _UNDEFINED = 1, 2, 3, 4, 5, 7
_DEFLATE, _GREY, _RGB, _MASK, _NODATA = 8, 1, 2, 4, 42113


def _exif_start(image: Image) -> tuple[Exif, dict[int, bytes]]:
    """The block that opens the file, and the entries of its directory that carry over."""
    with contextlib.suppress(struct.error):
        exif = Exif(image.exif or b"")
        entries = {tag: bytes(exif.data[at : at + 12]) for tag, at in exif.entries(exif.first)}
        return exif, {tag: entry for tag, entry in entries.items() if tag not in STORAGE_TAGS}
    return Exif(b"II*\0\0\0\0\0"), {}


class _File:
    """Appends to a file, and leaves a maker's note at the place where its offsets expect it."""

    def __init__(self, target: IO[bytes], exif: Exif, note_place: int | None) -> None:
        self.target, self.order = target, exif.order
        self.note, self.note_place = b"", note_place or 0
        with contextlib.suppress(struct.error, KeyError):
            if self.note_place >= len(exif.data):
                size, start = struct.unpack_from(
                    self.order + "II", exif.data, (entry := exif.entry(*MAKER_NOTE)) + 4
                )
                self.note = bytes(exif.data[start : start + size])
                struct.pack_into(self.order + "I", exif.data, entry + 8, self.note_place)
        target.write(exif.data)

    def place_note(self) -> None:
        if self.note:
            self.target.seek(self.note_place)
            self.target.write(self.note)
            self.note = b""

    def append(self, data: bytes) -> int:
        if self.target.tell() + len(data) + 1 > self.note_place:
            self.place_note()
        self.target.write(bytes(self.target.tell() % 2))
        if (start := self.target.tell()) + len(data) >= 2**32:
            raise InputError("TIFF holds at most 4 GB. Cut the photo into parts.")
        self.target.write(data)
        return start

    def entry(self, tag: int, kind: int, values: Any) -> bytes:
        code = {_SHORT: "u2", _LONG: "u4", _RATIONAL: "u4"}.get(kind)
        data = np.array(values, self.order + code).tobytes() if code else values
        if len(data) <= 4:
            value = data.ljust(4, b"\0")
        else:
            value = struct.pack(self.order + "I", self.append(data))
        return struct.pack(self.order + "HHI", tag, kind, len(values)) + value

    def page(
        self,
        array: np.ndarray,
        shorts: dict[int, list[int]],
        others: dict[int, bytes],
        following: int,
    ) -> int:
        """Writes pixels (H, W, channels) and their directory, whose place it returns."""
        starts, sizes = [], []
        for rows in bands(array):
            if array.dtype == bool:
                packed = np.packbits(array[rows], axis=1)
            else:
                steps = np.diff(array[rows], axis=1, prepend=array.dtype.type(0))
                packed = steps.astype(self.order + array.dtype.str[1:])
            starts.append(self.append(strip := zlib.compress(packed.tobytes(), 1)))
            sizes.append(len(strip))
        height, width, channels = array.shape
        longs = {
            256: [width],
            257: [height],
            273: starts,
            278: [next(bands(array)).stop],
            279: sizes,
        }
        shorts = shorts | {259: [_DEFLATE], 277: [channels], 284: [1]}
        entries = others | {tag: self.entry(tag, _LONG, values) for tag, values in longs.items()}
        entries |= {
            tag: self.entry(tag, _SHORT, values) for tag, values in shorts.items() if values
        }
        listing = b"".join(entries[tag] for tag in sorted(entries))
        return self.append(
            struct.pack(self.order + "H", len(entries))
            + listing
            + struct.pack(self.order + "I", following)
        )


def write(target: IO[bytes], image: Image, _quality: int) -> None:
    exif, entries = _exif_start(image)
    file, following = _File(target, exif, image.maker_note_place), 0
    if image.mask is not None:
        is_mask = {254: file.entry(254, _LONG, [4])}
        following = file.page(
            image.mask[..., None].astype(bool), {258: [1], 262: [_MASK]}, is_mask, 0
        )
    if image.extra_bands is None:
        extras = []
    else:
        extras = [(0, band) for band in image.extra_bands.transpose(2, 0, 1)]
    if image.alpha is not None:
        extras.insert(image.alpha_place, (2, image.alpha))
    colors = image.data[..., :1] if image.is_grey else image.data
    array = np.dstack([colors, *(band for _, band in extras)]) if extras else colors
    # Bits, RGB, horizontal differences, and what the extra samples are.
    shorts = {
        258: [image.bit_depth] * array.shape[2],
        262: [_GREY if image.is_grey else _RGB],
        317: [2],
        338: [kind for kind, _ in extras],
    }
    if image.dpi and 282 not in entries:
        shorts[296] = [2]
        for tag, dpi in zip((282, 283), image.dpi, strict=True):
            entries[tag] = file.entry(tag, _RATIONAL, [(round(min(dpi, 1e7) * 100), 100)])
    blocks = {XMP: image.xmp, IPTC: image.iptc, ICC: image.icc_profile}
    blocks[PHOTOSHOP] = image.companions.resources if image.companions else None
    for tag, block in blocks.items():
        if block:
            entries[tag] = file.entry(tag, _BYTE if tag in (XMP, PHOTOSHOP) else _UNDEFINED, block)
    if image.nodata is not None:
        entries[_NODATA] = file.entry(_NODATA, _ASCII, b"%d\0" % image.nodata)
    directory = file.page(array, shorts, entries, following)
    file.place_note()
    target.seek(4)
    target.write(struct.pack(file.order + "I", directory))
