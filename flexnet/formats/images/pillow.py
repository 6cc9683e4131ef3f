"""What the formats that go through Pillow share."""

from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from . import photoshop
from .color import from_cmyk
from .exif import PREFIX
from .image import Image, bands, check_size, split_channels


def decoded(path: Path, file: Any) -> Image:
    """`file` is a plugin's class, not Image.open, whose pixel limit is lower and global."""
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
