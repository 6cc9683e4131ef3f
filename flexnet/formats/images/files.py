"""Reading and writing photos of any format."""

import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._files import PathLike, atomic, existing_file
from ...errors import InputError
from ..table import by_suffix, format_of, formats_of, handler_for
from . import exif, xmp
from .color import adobe_rgb_profile, check_profile, convert, profile_space
from .image import Image, at_depth

log = logging.getLogger(__name__)


def _reader(path: Path) -> Any:
    """By content, since files are often misnamed. By suffix for a format without a signature."""
    with path.open("rb") as file:
        head = file.read(64)
    named, formats = format_of("image", path), formats_of("image")
    if (raw := format_of("raw", path)) and not named and not head.startswith(b"\xff\xd8"):
        if missing := raw.missing_package():
            raise InputError(f"{path}: {missing}")
        return raw.load()
    if named and named.signature is None:
        return named.load()
    for entry in reversed(formats):
        if entry.matches(head):
            return entry.load()
    *names, last = (entry.name for entry in formats if entry.suffixes)
    raise InputError(f"{path} is not a {', '.join(names)} or {last} photo. Convert it to one.")


def read_image(path: PathLike) -> Image:
    """Read a JPEG, PNG, TIFF, WebP, HEIC or camera RAW file, upright and at its full depth."""
    path = existing_file(path)
    reader = _reader(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd metadata, which is passed on as is
            image = reader.read(path)
            if image.icc_profile:
                check_profile(image.icc_profile)
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = str(error).rstrip(".") or type(error).__name__
        raise InputError(f"{path} is damaged: {cause}. Copy or export it again.") from error
    if image.data.size == 0:
        raise InputError(f"{path} is damaged: it has no pixels. Copy or export it again.")
    if image.icc_profile is None and exif.says_adobe_rgb(image.exif):
        image.icc_profile = adobe_rgb_profile()
    if profile_space(image.icc_profile) not in ("RGB", "GRAY"):
        image.icc_profile = None  # left over from an earlier conversion: it cannot apply
    is_upright = getattr(reader, "READS_UPRIGHT", False)
    exif.turn_upright(image, 1 if is_upright else exif.orientation(image))
    return image


def check_writable(path: Path) -> None:
    if path.suffix.lower() not in (known := by_suffix("image")):
        raise InputError(f"{path}: a photo's name must end in one of {', '.join(known)}.")


def write_image(path: PathLike, image: Image, quality: int = 95) -> None:
    """Write a photo and its metadata, in the format that the suffix of `path` names."""
    path = Path(path)
    check_writable(path)
    if image.data.dtype not in (np.uint8, np.uint16) or image.data.shape[2:] != (3,):
        got = f"{image.data.dtype} {image.data.shape}"
        raise ValueError(f"image.data: expected uint8 or uint16 (H, W, 3), got {got}.")
    writer = handler_for("image", path)
    is_ortho = image.mask is not None or image.extra_bands is not None
    if not getattr(writer, "HOLDS_ORTHOPHOTOS", False):
        if is_ortho:
            raise InputError(
                f"{path} cannot hold the photo's mask or extra bands. Write a .tif file."
            )
        if image.nodata is not None:
            log.warning(
                f"{path} cannot mark the photo's no-data pixels. Write a .tif file for that."
            )
    image = replace(
        image, data=np.ascontiguousarray(image.data), exif=exif.without_thumbnail(image.exif)
    )
    if lost := image.attachments or xmp.listed_attachments(image.xmp):
        log.warning(f"{path} is written without the {' and '.join(lost)} that its source has.")
        image = replace(image, xmp=image.xmp and xmp.without_attachments(image.xmp))
    if profile_space(image.icc_profile) == "GRAY":  # RGB pixels need an RGB profile
        data = at_depth(convert(image.data, image.icc_profile, None), image.data.dtype)
        image = replace(image, data=data, icc_profile=None)
    with atomic(path) as partial, partial.open("wb") as target:
        try:
            writer.write(target, image, quality)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
