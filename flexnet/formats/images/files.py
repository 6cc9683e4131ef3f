"""Reading and writing photos of any format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._files import PathLike, atomic, existing_file
from ..._shared import quiet
from ...errors import InputError, refuse_loss
from ..sidecars import write_sidecars
from ..table import by_suffix, format_of, formats_of, handler_for
from . import exif, xmp
from .color import adobe_rgb_profile, check_profile, convert, profile_space
from .image import Image, at_depth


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
        with quiet:  # of odd metadata, which is passed on as is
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


def _holds(path: Path, what: str) -> bool:
    return getattr(handler_for("image", path), f"HOLDS_{what}", False)


def _keeps_companions(image: Image, path: Path) -> bool:
    if image.companions is None or _holds(path, "COMPANIONS"):
        return True
    return image.companions.names == ["paths"] and _holds(path, "PATHS")


def losses(image: Image, path: Path) -> list[str]:
    """What a photo came with, and a copy of it at `path` would lack."""
    lost = [*image.attachments, *getattr(handler_for("image", path), "losses", lambda _: [])(image)]
    if image.companions and not _keeps_companions(image, path):
        lost += image.companions.names
    if not _holds(path, "ORTHOPHOTOS"):
        layers = {
            "mask": image.mask,
            "extra bands": image.extra_bands,
            "no-data mark": image.nodata,
        }
        lost += [name for name, layer in layers.items() if layer is not None]
    return lost


def without_losses(image: Image, path: Path) -> Image:
    """The photo without those."""
    image = replace(image, attachments=[])
    if not _keeps_companions(image, path):
        image.companions = None
    if not _holds(path, "ORTHOPHOTOS"):
        image.mask = image.extra_bands = image.nodata = None
    if losses(image, path):  # its depth
        image.data, image.coded_bits = at_depth(image.data, np.uint8), 0
        image.alpha = None if image.alpha is None else at_depth(image.alpha, np.uint8)
    return image


def _in_its_own_colors(image: Image, path: Path) -> Image:
    """Grey stays grey, where the format has that. RGB pixels need an RGB profile."""
    has_grey_profile, dtype = profile_space(image.icc_profile) == "GRAY", image.data.dtype
    if image.is_grey and _holds(path, "GREY") and (image.data == image.data[..., :1]).all():
        return replace(image, icc_profile=image.icc_profile if has_grey_profile else None)
    if has_grey_profile:
        data = at_depth(convert(image.data, image.icc_profile, None), dtype)
        image = replace(image, data=data, icc_profile=None)
    return replace(image, is_grey=False)


def write_image(
    path: PathLike,
    image: Image,
    quality: int = 95,
    discard: bool = False,
    sidecars: Mapping[str, bytes] | None = None,
) -> None:
    """Write a photo and its metadata, in the format that the suffix of `path` names.

    Unless it may `discard` that, it refuses a photo with anything that the file would lack.
    `sidecars` are written beside it.
    """
    path = Path(path)
    check_writable(path)
    if image.data.dtype not in (np.uint8, np.uint16) or image.data.shape[2:] != (3,):
        got = f"{image.data.dtype} {image.data.shape}"
        raise ValueError(f"image.data: expected uint8 or uint16 (H, W, 3), got {got}.")
    image = without_losses(image, path) if discard else image
    refuse_loss("its source", path, losses(image, path))
    image = replace(
        image, data=np.ascontiguousarray(image.data), exif=exif.without_thumbnail(image.exif)
    )
    image = _in_its_own_colors(image, path)
    if image.companions:
        exif.turn_back(image)
    elif xmp.listed_attachments(image.xmp):
        image.xmp = xmp.without_attachments(image.xmp or b"")
    with atomic(path) as partial, partial.open("wb") as target:
        try:
            handler_for("image", path).write(target, image, quality)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        write_sidecars(path, sidecars or {})
