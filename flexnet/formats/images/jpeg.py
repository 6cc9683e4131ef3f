"""JPEG, through Pillow."""

import contextlib
import io
import re
from pathlib import Path
from typing import IO

import numpy as np
import PIL.Image
from PIL.JpegImagePlugin import JpegImageFile

from ...errors import InputError
from . import pillow
from .image import Image, at_depth
from .jpeg_companions import companions_of, extra_segments, with_companions

HOLDS_GREY = HOLDS_PATHS = HOLDS_COMPANIONS = True
_LARGEST_SEGMENT = 65500
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_FRAMES, _SCAN, _END = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA), 0xDA, 0xD9


def _scans(data: bytes) -> tuple[int, bool]:
    """Where the last scan's data ends, and whether the scans together have every coefficient."""
    at, end, wanted, coded = 2, len(data), set[tuple[int, int]](), set[tuple[int, int]]()
    while not (wanted and wanted <= coded) and (marker := _MARKER.search(data, at)):
        kind, start = marker[0][1], marker.end() + 2
        if kind == _END or start > len(data):
            break
        at = marker.end() + int.from_bytes(data[marker.end() : start])
        body = data[start:at]
        if kind in _FRAMES:
            wanted = {(component, k) for component in body[6::3] for k in range(64)}
            is_progressive = kind % 4 == 2
        elif kind == _SCAN and wanted and len(body) > 4:
            first, last, bits = body[-3:] if is_progressive else (0, 63, 0)
            span = range(first, last + 1) if bits & 15 == 0 else ()
            coded |= {(component, k) for component in body[1:-3:2] for k in span}
            end = at = following.start() if (following := _MARKER.search(data, at)) else len(data)
    return end, wanted <= coded


def _decoded(path: Path, data: bytes) -> tuple[Image, bool]:
    """With whether it is progressive."""
    with pillow.opened(path, JpegImageFile, io.BytesIO(data)) as file:
        image = pillow.decoded(path, file)
    return image, "progressive" in file.info


def _complete(path: Path, data: bytes) -> Image:
    """The decoder fills in what a file lacks, in grey, and only warns. So that is checked here."""
    with contextlib.suppress(OSError):
        image, is_progressive = _decoded(path, data)
        ends_in_grey = np.abs(image.data[-1, -1] - 128.0).max() <= 2
        if not ends_in_grey and (not is_progressive or _scans(data)[1]):
            return image
    end, has_all_scans = _scans(data)
    # A complete picture is the same whatever follows its data.
    image, other = (
        _decoded(path, data[:end] + filler + b"\xff\xd9")[0] for filler in (b"", b"\xaa\x55" * 2048)
    )
    if not (has_all_scans and np.array_equal(image.data, other.data)):
        raise ValueError("a part of its picture is missing")
    return image


def read(path: Path) -> Image:
    image = _complete(path, data := path.read_bytes())
    image.companions = companions_of(data, image.xmp)
    return image


def write(target: IO[bytes], image: Image, quality: int) -> None:
    pillow.check_sides(image, "JPEG", 65500)
    if image.alpha is not None and image.alpha.min() < np.iinfo(image.alpha.dtype).max:
        raise InputError("JPEG cannot hold the photo's transparency. Write PNG, TIFF or WebP.")
    if any(
        len(block or b"") > _LARGEST_SEGMENT + 27 for block in (image.exif, image.xmp, image.iptc)
    ):
        raise InputError("JPEG cannot hold the photo's metadata, of over 64 kB. Write PNG or TIFF.")
    settings = pillow.metadata(image) | {"comment": image.comment, "dpi": image.dpi or (0, 0)}
    settings["extra"] = extra_segments(image.iptc, image.companions)
    colors = at_depth(image.data, np.uint8)
    picture = PIL.Image.fromarray(colors[..., 0] if image.is_grey else colors)
    packed = io.BytesIO()
    picture.save(packed, "JPEG", quality=quality, subsampling=0 if quality >= 90 else 2, **settings)
    data = packed.getvalue()
    target.write(with_companions(data, image.companions) if image.companions else data)
