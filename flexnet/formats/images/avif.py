"""AVIF, through Pillow. libavif codes deeper pixels, which Pillow would cut to 8 bits."""

import itertools
import re
import struct
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
import PIL.Image
from PIL.AvifImagePlugin import AvifImageFile

from . import pillow
from .color import profile_of_codes
from .image import Image, at_depth, check_single, split_channels

HOLDS_GREY = True
_MONOCHROME = 0x10


def read(path: Path) -> Image:
    data = path.read_bytes()
    head = data[: max(data.find(b"mdat"), 0) or None]
    codes = re.search(rb"colrnclx(....)", head, re.DOTALL)
    coded = profile_of_codes(path, *struct.unpack(">HH", codes[1])) if codes else None
    with pillow.opened(path, AvifImageFile, path) as file:
        check_single(path, file.n_frames)
        image = pillow.decoded(path, file)
    flags = re.findall(rb"av1C..(.)", head, re.DOTALL)
    image.is_grey = bool(flags) and all(each[0] & _MONOCHROME for each in flags)
    if (depth := max(flags, default=b"\0")[0] >> 5 & 3) >= 2:
        image.coded_bits = 12 if depth == 3 else 10
        deep = at_depth(imagecodecs.avif_decode(data), np.uint16, 2**image.coded_bits - 1)
        image.data, image.alpha = split_channels(deep)
    image.attachments += ["gain map"] * (b"tmap" in head)
    image.icc_profile = image.icc_profile or coded
    return image


def _codes(image: Image) -> dict[str, int] | None:
    """H.273's numbers for its colour space, if some describe it."""
    for primaries, transfer in itertools.product((1, 9, 12), (13, 4, 5, 8)):
        if image.icc_profile == profile_of_codes(Path(), primaries, transfer):
            return {"primaries": primaries, "transfer": transfer}
    return None


def _can_be_deep(image: Image) -> bool:
    """libavif's binding writes no metadata."""
    return not (image.exif or image.xmp) and _codes(image) is not None


def losses(image: Image) -> list[str]:
    is_cut = image.bit_depth == 16 and not _can_be_deep(image)
    return [f"{image.coded_bits or 16} bits"] if is_cut else []


def write(target: IO[bytes], image: Image, quality: int) -> None:
    """16-bit pixels are stored in the 10 or 12 bits that they came with, or else in 12."""
    array = image.with_alpha()
    if image.bit_depth == 16 and _can_be_deep(image):
        bits: Any = {"bitspersample": image.coded_bits or 12} | (_codes(image) or {})
        levels = (array * np.float32((2 ** bits["bitspersample"] - 1) / 65535)).round()
        target.write(imagecodecs.avif_encode(levels.astype(np.uint16), quality, speed=8, **bits))
        return
    array = at_depth(array, np.uint8)
    picture = PIL.Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    chroma = "4:0:0" if image.is_grey else "4:4:4"
    picture.save(
        target, "AVIF", quality=quality, speed=8, subsampling=chroma, **pillow.metadata(image)
    )
