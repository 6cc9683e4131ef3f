"""A decoded photo."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError

MAX_PIXELS = 250_000_000
COLOR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")  # PNG's, which describe the colour space
_BAND_PIXELS = 1 << 17


@dataclass
class Companions:
    """What belongs to a photo's pixels, and is copied as it is: a gain map, a video, paths."""

    names: list[str]
    segments: list[bytes] = field(default_factory=list)  # a JPEG's, each with its marker
    trailer: bytes = b""  # what follows a JPEG's picture
    resources: bytes = b""  # Photoshop's


@dataclass
class Image:
    """Upright, in the file's own colour space. Grey and palette files are expanded to RGB."""

    data: np.ndarray  # (H, W, 3), uint8 or uint16
    alpha: np.ndarray | None = None  # (H, W), of the same dtype, not premultiplied
    icc_profile: bytes | None = None  # None stands for sRGB
    exif: bytes | None = None  # a TIFF structure, without JPEG's "Exif" prefix
    xmp: bytes | None = None
    iptc: bytes | None = None
    comment: bytes | None = None
    dpi: tuple[float, float] | None = None
    lossy: bool = False  # whether the file was
    png_chunks: list[tuple[bytes, bytes]] = field(default_factory=list)  # texts, gamma and so on
    # Of an orthophoto. They pass through unchanged, from TIFF to TIFF.
    nodata: int | None = None  # the value that marks a missing sample
    mask: np.ndarray | None = None  # (H, W) bool, true where there is a picture
    extra_bands: np.ndarray | None = None  # (H, W, n) of the same dtype, such as infrared
    alpha_place: int = 0  # among those bands
    maker_note_place: int | None = None  # in its TIFF file, from whose start its offsets count
    is_grey: bool = False  # the file had one channel, as its copy will if no colour is added
    coded_bits: int = 0  # of an AVIF or HEIC file that has more than 8
    attachments: list[str] = field(default_factory=list)  # what the file had that no copy will
    # These pass from JPEG to JPEG, or from TIFF to TIFF. They lie as the file's pixels did.
    companions: Companions | None = None
    turn: int = 1  # the EXIF orientation that was applied

    @property
    def bit_depth(self) -> int:
        return 8 * self.data.itemsize

    @property
    def pixels(self) -> np.ndarray:
        """float32 (H, W, 3) in 0..1."""
        return as_floats(self.data)

    def with_alpha(self) -> np.ndarray:
        """(H, W, channels) as a file holds them: grey has one."""
        colors = self.data[..., :1] if self.is_grey else self.data
        return np.ascontiguousarray(
            colors if self.alpha is None else np.dstack([colors, self.alpha])
        )


def as_floats(data: np.ndarray) -> np.ndarray:
    return np.divide(data, np.iinfo(data.dtype).max, dtype=np.float32)


def bands(data: np.ndarray) -> Iterator[slice]:
    """Rows in pieces small enough that floats of them stay in cache."""
    step = max(1, _BAND_PIXELS // data.shape[1])
    return (slice(top, top + step) for top in range(0, len(data), step))


def at_depth(data: np.ndarray, dtype: Any, top: int | None = None) -> np.ndarray:
    """Integers from 0 to `top`, by default their dtype's maximum, rescaled to all of `dtype`."""
    top, new_top = top or np.iinfo(data.dtype).max, np.iinfo(dtype).max
    if top == new_top:
        return data.astype(dtype, copy=False)
    table = (np.arange(top + 1) * (new_top / top)).round().astype(dtype)
    result = np.empty(data.shape, dtype)
    for rows in bands(data):
        np.take(table, data[rows], out=result[rows], mode="clip")
    return result


def split_channels(array: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey or RGB, each with or without alpha, as RGB and alpha."""
    array = array.reshape(*array.shape[:2], -1)
    alpha = array[..., -1].copy() if array.shape[2] in (2, 4) else None
    color = array[..., :3] if array.shape[2] > 2 else array[..., :1].repeat(3, axis=2)
    return np.ascontiguousarray(color), alpha


def too_large(subject: str) -> InputError:
    return InputError(
        f"{subject} above the limit of {MAX_PIXELS // 10**6} megapixels. "
        "Scale it down, or cut it into parts."
    )


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise too_large(f"{path} has {width} x {height} pixels,")


def check_single(path: Path, frames: int) -> None:
    if frames > 1:
        raise InputError(f"{path} has {frames} frames or pages. Save each as a file of its own.")
