"""WebP, through Pillow."""

import struct
from pathlib import Path
from typing import IO

import numpy as np
import PIL.Image
from PIL.WebPImagePlugin import WebPImageFile

from . import pillow
from .image import Image, at_depth, check_single


def read(path: Path) -> Image:
    with pillow.opened(path, WebPImageFile, path) as file:
        check_single(path, file.n_frames)
        image = pillow.decoded(path, file)
    data, at = path.read_bytes(), 12
    while data[at : at + 3] != b"VP8" or data[at + 3 : at + 4] == b"X":
        at += 8 + (struct.unpack_from("<I", data, at + 4)[0] + 1) // 2 * 2
    image.lossy = data[at : at + 4] != b"VP8L"
    return image


def write(target: IO[bytes], image: Image, quality: int) -> None:
    pillow.check_sides(image, "WebP", 16383)
    picture = PIL.Image.fromarray(at_depth(image.with_alpha(), np.uint8))
    effort = {"quality": quality} if image.lossy else {"lossless": True, "quality": 30}
    picture.save(target, "WEBP", exact=True, **effort, **pillow.metadata(image))
