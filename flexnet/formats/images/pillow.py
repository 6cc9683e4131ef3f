"""What the formats that go through Pillow share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from ..._shared import SharedContext
from ...errors import InputError
from . import photoshop
from .color import from_cmyk
from .exif import PREFIX
from .image import MAX_PIXELS, Image, bands, check_size, split_channels, too_large


@contextlib.contextmanager
def _raised_limit() -> Iterator[None]:
    """Pillow's limit is global, and lower than ours. Its AVIF decoder allows only half of it."""
    usual, PIL.Image.MAX_IMAGE_PIXELS = PIL.Image.MAX_IMAGE_PIXELS, 2 * MAX_PIXELS
    try:
        yield
    finally:
        PIL.Image.MAX_IMAGE_PIXELS = usual


_our_limit = SharedContext(_raised_limit)


@contextlib.contextmanager
def opened(path: Path, plugin: Any, source: Any) -> Iterator[Any]:
    """`source`, as the class `plugin` reads it."""
    try:
        with _our_limit, plugin(source) as file:
            yield file
    except PIL.Image.DecompressionBombError:
        raise too_large(f"{path} is") from None


def decoded(path: Path, file: Any) -> Image:
    check_size(path, *file.size)
    array = np.empty((file.height, file.width, len(file.getbands())), np.uint8)
    for rows in bands(array):  # np.asarray of the whole would hold two more copies
        band = file.crop((0, rows.start, file.width, min(rows.stop, file.height)))
        array[rows] = np.asarray(band).reshape(array[rows].shape)
    info, profile = file.info, file.info.get("icc_profile")
    if file.mode == "CMYK":
        array, profile = from_cmyk(array, profile), None
    return Image(
        *split_channels(array),
        icc_profile=profile,
        exif=info.get("exif", b"").removeprefix(PREFIX) or None,
        xmp=info.get("xmp"),
        iptc=info.get("photoshop", {}).get(photoshop.IPTC),
        comment=info.get("comment"),
        dpi=(float(info["dpi"][0]), float(info["dpi"][1])) if info.get("jfif_unit") else None,
        lossy=True,
        is_grey=array.shape[2] < 3,
        attachments=["CMYK inks"] if file.mode == "CMYK" else [],
    )


def metadata(image: Image) -> dict[str, Any]:
    exif = image.exif and PREFIX + image.exif
    found = {"icc_profile": image.icc_profile, "exif": exif, "xmp": image.xmp}
    return {key: value for key, value in found.items() if value}


def check_sides(image: Image, name: str, most: int) -> None:
    if max(image.data.shape[:2]) > most:
        raise InputError(f"{name} holds at most {most} pixels a side. Write PNG or TIFF.")
