"""The two 8-bit formats, through Pillow."""

import struct
from pathlib import Path
from typing import IO, Any

import numpy as np
import PIL.Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.WebPImagePlugin import WebPImageFile

from ...errors import InputError
from .color import from_cmyk
from .exif import PREFIX
from .image import Image, at_depth, bands, check_single, check_size, split_channels

_IPTC_RESOURCE = 0x0404
_LARGEST_SEGMENT = 65500


def _decoded(path: Path, file: Any) -> Image:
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
        iptc=info.get("photoshop", {}).get(_IPTC_RESOURCE),
        comment=info.get("comment"),
        dpi=(float(info["dpi"][0]), float(info["dpi"][1])) if info.get("jfif_unit") else None,
        lossy=True,
    )


def read_jpeg(path: Path) -> Image:
    with JpegImageFile(path) as file:
        return _decoded(path, file)


def read_webp(path: Path) -> Image:
    with WebPImageFile(path) as file:
        check_single(path, file.n_frames)
        image = _decoded(path, file)
    data, at = path.read_bytes(), 12
    while data[at : at + 3] != b"VP8" or data[at + 3 : at + 4] == b"X":
        at += 8 + (struct.unpack_from("<I", data, at + 4)[0] + 1) // 2 * 2
    image.lossy = data[at : at + 4] != b"VP8L"
    return image


def _metadata(image: Image) -> dict[str, Any]:
    exif = image.exif and PREFIX + image.exif
    found = {"icc_profile": image.icc_profile, "exif": exif, "xmp": image.xmp}
    return {key: value for key, value in found.items() if value}


def _check_sides(image: Image, name: str, most: int) -> None:
    if max(image.data.shape[:2]) > most:
        raise InputError(f"{name} holds at most {most} pixels a side. Write PNG or TIFF.")


def write_jpeg(target: IO[bytes], image: Image, quality: int) -> None:
    _check_sides(image, "JPEG", 65500)
    if image.alpha is not None and image.alpha.min() < np.iinfo(image.alpha.dtype).max:
        raise InputError("JPEG cannot hold the photo's transparency. Write PNG, TIFF or WebP.")
    if any(
        len(block or b"") > _LARGEST_SEGMENT + 27 for block in (image.exif, image.xmp, image.iptc)
    ):
        raise InputError("JPEG cannot hold the photo's metadata, of over 64 kB. Write PNG or TIFF.")
    settings = _metadata(image) | {"comment": image.comment, "dpi": image.dpi or (0, 0)}
    if image.iptc:
        block = b"Photoshop 3.0\x008BIM" + struct.pack(">HHI", _IPTC_RESOURCE, 0, len(image.iptc))
        block += image.iptc + bytes(len(image.iptc) % 2)
        settings["extra"] = b"\xff\xed" + struct.pack(">H", len(block) + 2) + block
    picture = PIL.Image.fromarray(at_depth(image.data, np.uint8))
    picture.save(target, "JPEG", quality=quality, subsampling=0 if quality >= 90 else 2, **settings)


def write_webp(target: IO[bytes], image: Image, quality: int) -> None:
    _check_sides(image, "WebP", 16383)
    picture = PIL.Image.fromarray(at_depth(image.with_alpha(), np.uint8))
    effort = {"quality": quality} if image.lossy else {"lossless": True, "quality": 30}
    picture.save(target, "WEBP", exact=True, **effort, **_metadata(image))
