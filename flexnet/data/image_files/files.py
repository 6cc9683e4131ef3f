"""Reading and writing photos of any format."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np

from ..._files import PathLike, atomic, existing_file
from ...errors import InputError
from . import exif
from .color import convert, profile_space
from .heic import read_heic, write_heic
from .image import Image, at_depth
from .jpeg_webp import read_jpeg, read_webp, write_jpeg, write_webp
from .png import read_png, write_png
from .tiff import read_tiff, write_tiff

WRITERS: dict[str, Callable[[IO[bytes], Image, int], None]] = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), write_jpeg),
    **dict.fromkeys((".tif", ".tiff"), write_tiff),
    **dict.fromkeys((".heic", ".heif"), write_heic),
    ".png": write_png,
    ".webp": write_webp,
}


def _reader(path: Path) -> Callable[[Path], Image]:
    """By content, since files are often misnamed."""
    with path.open("rb") as file:
        head = file.read(12)
    for start, signature, reader in [
        (0, b"\xff\xd8", read_jpeg),
        (0, b"\x89PNG", read_png),
        (0, (b"II*", b"II+", b"MM\0*", b"MM\0+"), read_tiff),
        (8, b"WEBP", read_webp),
        (4, b"ftyp", read_heic),
    ]:
        if head.startswith(signature, start):  # type: ignore[arg-type]
            return reader
    raise InputError(f"{path} is not a JPEG, PNG, TIFF, WebP or HEIC photo. Convert it to one.")


def read_image(path: PathLike) -> Image:
    """Read a JPEG, PNG, TIFF, WebP or HEIC file, upright and at its full depth."""
    path = existing_file(path)
    reader = _reader(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd metadata, which is passed on as is
            image = reader(path)
        if image.icc_profile:
            imagecodecs.cms_profile_validate(image.icc_profile)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged: {error}. Copy or export it again.") from error
    if profile_space(image.icc_profile) not in ("RGB", "GRAY"):
        image.icc_profile = None  # left over from an earlier conversion: it cannot apply
    exif.turn_upright(image, 1 if reader is read_heic else exif.orientation(image))
    return image


def check_writable(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: a photo's name must end in one of {', '.join(WRITERS)}.")


def write_image(path: PathLike, image: Image, quality: int = 95) -> None:
    """Write a photo and its metadata, in the format that the suffix of `path` names."""
    path = Path(path)
    check_writable(path)
    if image.data.dtype not in (np.uint8, np.uint16) or image.data.shape[2:] != (3,):
        got = f"{image.data.dtype} {image.data.shape}"
        raise ValueError(f"image.data: expected uint8 or uint16 (H, W, 3), got {got}.")
    image = replace(image, exif=exif.without_thumbnail(image.exif))
    if profile_space(image.icc_profile) == "GRAY":  # RGB pixels need an RGB profile
        data = at_depth(convert(image.data, image.icc_profile, None), image.data.dtype)
        image = replace(image, data=data, icc_profile=None)
    with atomic(path) as partial, partial.open("wb") as target:
        try:
            WRITERS[path.suffix.lower()](target, image, quality)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
