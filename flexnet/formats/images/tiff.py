"""TIFF. tifffile reads it, and `tiff_writer` writes it."""

import math
import struct
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import tifffile

from ...errors import InputError
from . import photoshop
from .color import from_cmyk
from .exif import MAKER_NOTE, PREFIX, Exif
from .image import (
    MAX_PIXELS,
    Companions,
    Image,
    at_depth,
    bands,
    check_single,
    check_size,
    split_channels,
)
from .tiff_writer import ICC, IPTC, PHOTOSHOP, STORAGE_TAGS, XMP, write

_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_PREMULTIPLIED, _JPEG, _MASK = 1, 7, 4
_NODATA, _DNG_VERSION, _RAW_KINDS = 42113, 50706, (32803, 34892)
_NEAR_START, _LAYERS = 1 << 15, 37724

HOLDS_ORTHOPHOTOS = HOLDS_GREY = HOLDS_PATHS = True
__all__ = ["read", "write"]


def _maker_note_place(page: Any) -> int | None:
    if "ExifTag" not in page.tags or page.parent.is_bigtiff:
        return None
    file, order = page.parent.filehandle, page.parent.byteorder
    file.seek(page.tags["ExifTag"].valueoffset)
    entries = file.read(12 * struct.unpack(order + "H", file.read(2))[0])
    places = {
        tag: at for tag, _, size, at in struct.iter_unpack(order + "HHII", entries) if size > 4
    }
    return places.get(MAKER_NOTE[1])


def _exif(path: Path, page: Any, note_place: int | None) -> bytes:
    """The page's descriptive tags, as a block of their own. A maker's note keeps an early place."""
    exif = PIL.Image.Exif()
    with path.open("rb") as file:
        exif.bigtiff, exif.endian = page.parent.is_bigtiff, page.parent.byteorder
        exif.load_from_fp(file, page.offset)
        for tag in STORAGE_TAGS & set(exif):
            del exif[tag]
        exif.bigtiff, note = False, exif.get_ifd(MAKER_NOTE[0]).get(MAKER_NOTE[1])
        block = exif.tobytes().removeprefix(PREFIX)
        if not (
            isinstance(note, bytes) and note_place and 8 <= note_place < len(block) + _NEAR_START
        ):
            return block
        exif.get_ifd(MAKER_NOTE[0])[MAKER_NOTE[1]] = bytes(8)  # only its entry is needed
        start = (note_place + len(note) + 1) // 2 * 2
        directories = exif.tobytes(start).removeprefix(PREFIX)[8:]
    head = block[:4] + struct.pack(page.parent.byteorder + "I", start)
    pinned = Exif((head.ljust(note_place, b"\0") + note).ljust(start, b"\0") + directories)
    struct.pack_into(
        pinned.order + "HII", pinned.data, pinned.entry(*MAKER_NOTE) + 2, 7, len(note), note_place
    )
    return bytes(pinned.data)


def _nodata(page: Any) -> int | None:
    value = float(page.tags[_NODATA].value) if _NODATA in page.tags else -1
    is_level = 0 <= value < 2**page.bitspersample and value == int(value)
    if is_level and page.bitspersample in (8, 16) and page.photometric in (_GREY, _RGB, _YCBCR):
        return int(value)
    return None


def _check_complete(page: Any) -> None:
    """tifffile would fill in missing strips. A sparse GeoTIFF leaves out only what is no data."""
    starts, sizes = np.array(page.dataoffsets, float), np.array(page.databytecounts, float)
    is_left_out = ((sizes == 0) | (starts == 0)).any() and _NODATA not in page.tags
    if (
        is_left_out
        or len(sizes) < math.prod(page.chunked)
        or (starts + sizes).max() > page.parent.filehandle.size
    ):
        raise ValueError("a part of its picture is missing")
    if (
        math.prod(page.chunks) > 16 * MAX_PIXELS
        or math.prod(page.shape) > 16 * page.imagewidth * page.imagelength
    ):
        raise ValueError("its header has impossible sizes")


def _samples(path: Path, page: Any) -> tuple[np.ndarray, np.ndarray]:
    """The colours (H, W, 1, 3 or 4) and the extra samples (H, W, n), in all of uint8 or uint16."""
    kinds = (_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, *[_YCBCR] * (page.compression == _JPEG))
    colors = {_CMYK: 4, _RGB: 3, _YCBCR: 3}.get(page.photometric, 1)
    plain = page.dtype.kind in "ub" and page.bitspersample <= 16 and page.photometric in kinds
    if not plain or not colors <= page.samplesperpixel <= (16 if colors == 3 else colors + 1):
        raise InputError(
            f"{path} has {page.samplesperpixel} {page.dtype} channels ({page.photometric.name}). "
            "Save it as 8- or 16-bit RGB or grey, with its first three bands marked as RGB."
        )
    _check_complete(page)
    array = page.asarray()
    array = np.moveaxis(array, 0, -1) if page.axes[0] == "S" else array
    array = array.reshape(*array.shape[:2], -1).astype(
        np.uint16 if array.itemsize > 1 else np.uint8, copy=False
    )
    if page.photometric == _PALETTE:
        palette = page.colormap.T if page.colormap.max() < 256 else page.colormap.T >> 8
        return palette.astype(np.uint8)[array[..., 0]], array[..., 1:].astype(np.uint8)
    array = at_depth(array, array.dtype, 2**page.bitspersample - 1)
    if page.photometric == _WHITE_IS_ZERO:
        array[..., 0] = ~array[..., 0]
    return array[..., :colors], array[..., colors:]


def _raw_tag(page: Any, code: int) -> bytes | None:
    tag, file = page.tags.get(code), page.parent.filehandle
    if tag is None:
        return None
    file.seek(tag.valueoffset)
    return file.read(min(tag.valuebytecount, file.size))


def _pages(path: Path, file: Any) -> tuple[Any, Any]:
    """The picture, and its mask or None. Previews and overviews are passed over."""
    pages = [page.aspage() for page in islice(file.pages, 1000)]
    pages += [inner.aspage() for page in pages for inner in islice(page.pages or (), 100)]
    file.filehandle.seek(8)
    if file.filehandle.read(3) == b"CR\2" or any(
        _DNG_VERSION in p.tags or p.photometric in _RAW_KINDS for p in pages
    ):
        raise InputError(f"{path} is a camera RAW file. Give it its own suffix, such as .dng.")
    full = [page for page in pages if not page.is_reduced] or pages[:1]
    masks = [page for page in full if page.photometric == _MASK]
    pictures = [page for page in full if page.photometric != _MASK]
    check_single(path, len(pictures))
    for page in full:
        check_size(path, page.imagewidth, page.imagelength)
    return pictures[0], masks[0] if masks else None


def read(path: Path) -> Image:
    with tifffile.TiffFile(path) as file:
        page, mask = _pages(path, file)
        (array, extras), profile = _samples(path, page), _raw_tag(page, ICC)
        if page.photometric == _CMYK:
            array, profile = from_cmyk(array, profile), None
        image = Image(
            split_channels(array)[0], None, profile, None, _raw_tag(page, XMP), _raw_tag(page, IPTC)
        )
        image.is_grey = array.shape[2] == 1
        image.attachments = ["CMYK inks"] if page.photometric == _CMYK else []
        if paths := photoshop.paths_among(_raw_tag(page, PHOTOSHOP) or b""):
            image.companions = Companions(["paths"], resources=paths)
        image.attachments += ["layers"] * (_LAYERS in page.tags)
        image.maker_note_place, image.nodata = _maker_note_place(page), _nodata(page)
        image.exif = _exif(path, page, image.maker_note_place)
        # Old writers did not say that a fourth sample is alpha.
        kinds = list(page.extrasamples or [2] * (extras.shape[2] == 1))[: extras.shape[2]]
        if any(kinds):
            image.alpha_place = next(at for at, kind in enumerate(kinds) if kind)
            image.alpha = extras[..., image.alpha_place].copy()
            extras = np.delete(extras, image.alpha_place, 2)
        image.extra_bands = extras.copy() if extras.shape[2] else None
        if mask is not None:
            _check_complete(mask)
            image.mask = mask.asarray().reshape(array.shape[:2]) != 0
        if "XResolution" in page.tags and page.resolutionunit in (2, 3):
            image.dpi = page.get_resolution(tifffile.RESUNIT.INCH)
    if image.alpha is not None and _PREMULTIPLIED in page.extrasamples:
        top = np.iinfo(array.dtype).max
        for rows in bands(array):
            straight = image.data[rows] * (top / np.maximum(image.alpha[rows, :, None], 1))
            image.data[rows] = straight.round().clip(0, top)
    return image
