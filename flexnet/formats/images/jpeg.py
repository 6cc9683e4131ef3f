"""JPEG, through Pillow."""

import struct
from pathlib import Path
from typing import IO

import numpy as np
import PIL.Image
from PIL.JpegImagePlugin import JpegImageFile

from ...errors import InputError
from . import pillow
from .image import Image, at_depth

_LARGEST_SEGMENT = 65500


def read(path: Path) -> Image:
    with JpegImageFile(path) as file:
        return pillow.decoded(path, file)


def write(target: IO[bytes], image: Image, quality: int) -> None:
    pillow.check_sides(image, "JPEG", 65500)
    if image.alpha is not None and image.alpha.min() < np.iinfo(image.alpha.dtype).max:
        raise InputError("JPEG cannot hold the photo's transparency. Write PNG, TIFF or WebP.")
    if any(
        len(block or b"") > _LARGEST_SEGMENT + 27 for block in (image.exif, image.xmp, image.iptc)
    ):
        raise InputError("JPEG cannot hold the photo's metadata, of over 64 kB. Write PNG or TIFF.")
    settings = pillow.metadata(image) | {"comment": image.comment, "dpi": image.dpi or (0, 0)}
    if image.iptc:
        block = b"Photoshop 3.0\x008BIM" + struct.pack(
            ">HHI", pillow.IPTC_RESOURCE, 0, len(image.iptc)
        )
        block += image.iptc + bytes(len(image.iptc) % 2)
        settings["extra"] = b"\xff\xed" + struct.pack(">H", len(block) + 2) + block
    picture = PIL.Image.fromarray(at_depth(image.data, np.uint8))
    picture.save(target, "JPEG", quality=quality, subsampling=0 if quality >= 90 else 2, **settings)
