"""AVIF, through Pillow. libavif codes deeper pixels, which Pillow would cut to 8 bits."""

import logging
import re
import struct
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
import PIL.Image
from PIL.AvifImagePlugin import AvifImageFile

from . import pillow
from .color import profile_of_codes
from .image import Image, at_depth, check_single, split_channels

log = logging.getLogger(__name__)


def read(path: Path) -> Image:
    data = path.read_bytes()
    head = data[: max(data.find(b"mdat"), 0) or None]
    codes = re.search(rb"colrnclx(....)", head, re.DOTALL)
    coded = profile_of_codes(path, *struct.unpack(">HH", codes[1])) if codes else None
    with AvifImageFile(path) as file:
        check_single(path, file.n_frames)
        image = pillow.decoded(path, file)
    flags = max(re.findall(rb"av1C..(.)", head, re.DOTALL), default=b"\0")[0] >> 5 & 3
    if flags >= 2:
        deep = imagecodecs.avif_decode(data)
        image.data, image.alpha = split_channels(
            at_depth(deep, np.uint16, 4095 if flags == 3 else 1023)
        )
    image.icc_profile = image.icc_profile or coded
    return image


def write(target: IO[bytes], image: Image, quality: int) -> None:
    """16-bit pixels are stored in 10 bits, unless that would lose the metadata."""
    metadata, array = pillow.metadata(image), image.with_alpha()
    if image.bit_depth == 16 and not metadata:
        levels = (array * np.float32(1023 / 65535)).round().astype(np.uint16)
        target.write(imagecodecs.avif_encode(levels, quality, speed=8, bitspersample=10))
        return
    if image.bit_depth == 16:
        log.warning(
            "An AVIF with metadata is written at 8 bits. To keep the depth, write PNG or TIFF."
        )
    picture = PIL.Image.fromarray(at_depth(array, np.uint8))
    picture.save(target, "AVIF", quality=quality, speed=8, subsampling="4:4:4", **metadata)
