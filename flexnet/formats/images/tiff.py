"""TIFF. tifffile reads it. It cannot write EXIF, so the writer builds a file around it."""

import contextlib
import struct
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import PIL.Image
import tifffile

from ...errors import InputError
from .color import from_cmyk
from .exif import PREFIX, Exif
from .image import Image, at_depth, bands, check_single, check_size, split_channels

_XMP, _IPTC, _ICC = 700, 33723, 34675
# The tags that say how pixels are stored, or that have a field of their own in `Image`.
_STORAGE_TAGS = {*range(254, 267), 273, *range(277, 282), 284, 292, 293, 297, 317, 320, 330, 332}
_STORAGE_TAGS |= {*range(322, 326), *range(338, 342), 347, *range(512, 522), *range(529, 533)}
_STORAGE_TAGS |= {_XMP, _IPTC, _ICC, 34377, 37724}  # the last two are Photoshop's layers
_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_PREMULTIPLIED, _JPEG = 1, 7
_BYTE, _SHORT, _LONG, _RATIONAL, _UNDEFINED = 1, 3, 4, 5, 7


def _exif(path: Path) -> bytes:
    exif = PIL.Image.Exif()
    with path.open("rb") as file:
        order, version = file.read(2), file.read(2)
        exif.bigtiff, exif.endian = 43 in version, "<" if order == b"II" else ">"
        file.seek(8 if exif.bigtiff else 4)
        exif.load_from_fp(
            file, struct.unpack_from(exif.endian + "IQ"[exif.bigtiff], file.read(8))[0]
        )
        for tag in _STORAGE_TAGS & set(exif):
            del exif[tag]
        exif.bigtiff = False
        return exif.tobytes().removeprefix(PREFIX)


def _samples(path: Path, page: Any) -> np.ndarray:
    """(H, W, channels), scaled to all of uint8 or uint16."""
    kinds = (_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, *[_YCBCR] * (page.compression == _JPEG))
    colors = {_CMYK: 4, _RGB: 3, _YCBCR: 3}.get(page.photometric, 1)
    plain = page.dtype.kind in "ub" and page.bitspersample <= 16 and page.photometric in kinds
    if not plain or page.samplesperpixel > colors + 1:
        raise InputError(
            f"{path} has {page.samplesperpixel} {page.dtype} channels ({page.photometric.name}). "
            "Save it as 8- or 16-bit RGB or grey, with one alpha channel at most."
        )
    array = page.asarray()
    array = np.moveaxis(array, 0, -1) if page.axes[0] == "S" else array
    array = array.reshape(*array.shape[:2], -1).astype(
        np.uint16 if array.itemsize > 1 else np.uint8, copy=False
    )
    if page.photometric == _PALETTE:
        palette = page.colormap.T if page.colormap.max() < 256 else page.colormap.T >> 8
        return np.dstack([palette.astype(np.uint8)[array[..., 0]], array[..., 1:].astype(np.uint8)])
    array = at_depth(array, array.dtype, 2**page.bitspersample - 1)
    if page.photometric == _WHITE_IS_ZERO:
        array[..., 0] = ~array[..., 0]
    return array


def _raw_tag(file: Any, code: int) -> bytes | None:
    tag = file.pages.first.tags.get(code)
    if tag is None:
        return None
    file.filehandle.seek(tag.valueoffset)
    return file.filehandle.read(tag.valuebytecount)


def read(path: Path) -> Image:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        check_size(path, page.imagewidth, page.imagelength)
        check_single(path, sum(not each.aspage().is_reduced for each in file.pages))
        array, profile = _samples(path, page), _raw_tag(file, _ICC)
        if page.photometric == _CMYK:
            array, profile = np.dstack([from_cmyk(array[..., :4], profile), array[..., 4:]]), None
        image = Image(
            *split_channels(array),
            profile,
            _exif(path),
            _raw_tag(file, _XMP),
            _raw_tag(file, _IPTC),
        )
        if "XResolution" in page.tags and page.resolutionunit in (2, 3):
            image.dpi = page.get_resolution(tifffile.RESUNIT.INCH)  # type: ignore[assignment]
    if image.alpha is not None and _PREMULTIPLIED in page.extrasamples:
        top = np.iinfo(array.dtype).max
        for rows in bands(array):
            straight = image.data[rows] * (top / np.maximum(image.alpha[rows, :, None], 1))
            image.data[rows] = straight.round().clip(0, top)
    return image


def _exif_start(image: Image) -> tuple[Exif, dict[int, bytes]]:
    """The block that opens the file, and the entries of its directory that carry over."""
    with contextlib.suppress(struct.error):
        exif = Exif(image.exif or b"")
        entries = {tag: bytes(exif.data[at : at + 12]) for tag, at in exif.entries(exif.first)}
        return exif, {tag: entry for tag, entry in entries.items() if tag not in _STORAGE_TAGS}
    return Exif(b"II*\0\0\0\0\0"), {}


def write(target: IO[bytes], image: Image, _quality: int) -> None:
    (exif, entries), array = _exif_start(image), image.with_alpha()
    order, (height, width, channels) = exif.order, array.shape

    def append(data: bytes) -> int:
        target.write(bytes(target.tell() % 2))
        start = target.tell()
        target.write(data)
        return start

    def add(tag: int, kind: int, values: Any) -> None:
        code = {_SHORT: "u2", _LONG: "u4", _RATIONAL: "u4"}.get(kind)
        data = np.array(values, order + code).tobytes() if code else values
        value = data.ljust(4, b"\0") if len(data) <= 4 else struct.pack(order + "I", append(data))
        entries[tag] = struct.pack(order + "HHI", tag, kind, len(values)) + value

    target.write(exif.data)
    starts, sizes = [], []
    for rows in bands(array):
        steps = np.diff(array[rows], axis=1, prepend=array.dtype.type(0))
        strip = zlib.compress(steps.astype(order + array.dtype.str[1:]).tobytes(), 1)
        starts.append(append(strip))
        sizes.append(len(strip))
    longs = {256: [width], 257: [height], 273: starts, 278: [next(bands(array)).stop], 279: sizes}
    # Bits, Deflate, RGB, channels, interleaved, horizontal differences.
    shorts = {
        258: [image.bit_depth] * channels,
        259: [8],
        262: [_RGB],
        277: [channels],
        284: [1],
        317: [2],
    }
    shorts |= {338: [2]} if channels == 4 else {}
    if image.dpi and 282 not in entries:
        shorts[296] = [2]
        for tag, dpi in zip((282, 283), image.dpi, strict=True):
            add(tag, _RATIONAL, [(round(dpi * 100), 100)])
    blocks = {_XMP: image.xmp, _IPTC: image.iptc, _ICC: image.icc_profile}
    for kind, tags in ((_LONG, longs), (_SHORT, shorts), (_UNDEFINED, blocks)):
        for tag, values in tags.items():
            if values:
                add(tag, _BYTE if tag == _XMP else kind, values)
    listing = b"".join(entries[tag] for tag in sorted(entries))
    directory = append(struct.pack(order + "H", len(entries)) + listing + bytes(4))
    target.seek(4)
    target.write(struct.pack(order + "I", directory))
