"""HEIC, through the optional pillow-heif."""

from pathlib import Path
from typing import IO, Any

import numpy as np

from ...errors import InputError
from .color import profile_of_codes
from .exif import PREFIX
from .image import Image, at_depth, check_size, split_channels

HOLDS_GREY = True
READS_UPRIGHT = True  # the decoder applies the file's rotation


def _library() -> Any:
    try:
        import pillow_heif
    except ImportError as error:
        raise InputError("HEIC needs an extra package. Run: pip install pillow-heif") from error
    return pillow_heif


def _profile(path: Path, info: dict[str, Any]) -> bytes | None:
    codes = info.get("nclx_profile") or {}
    coded = profile_of_codes(
        path, codes.get("color_primaries"), codes.get("transfer_characteristics")
    )
    return info.get("icc_profile") or coded


def read(path: Path) -> Image:
    file = _library().open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_size(path, *file.size)
    info, array = file.info, np.asarray(file)
    array = at_depth(array, array.dtype, 2 ** info["bit_depth"] - 1)
    exif = (info.get("exif") or b"").removeprefix(PREFIX) or None
    data, alpha = split_channels(np.require(array, requirements="W"))
    others = {
        "gain map or matte": info.get("aux"),
        "depth map": info.get("depth_images"),
        "further pictures": len(file) > 1,
    }
    attachments = [name for name, present in others.items() if present]
    return Image(
        data,
        alpha,
        _profile(path, info),
        exif,
        info.get("xmp"),
        lossy=True,
        attachments=attachments,
        is_grey=array.ndim == 2,
        coded_bits=info["bit_depth"] if info["bit_depth"] > 8 else 0,
    )


def losses(image: Image) -> list[str]:
    return ["12 bits"] if image.coded_bits > 10 else []


def write(target: IO[bytes], image: Image, quality: int) -> None:
    """16-bit pixels are stored in 10 bits."""
    array = image.with_alpha()
    mode = ("L" if image.is_grey else "RGB") + "A" * (image.alpha is not None)
    mode += ";16" if image.bit_depth == 16 else ""
    file = _library().from_bytes(mode, (array.shape[1], array.shape[0]), array.tobytes())
    metadata = {"icc_profile": image.icc_profile, "xmp": image.xmp}
    file.info.update({key: value for key, value in metadata.items() if value})
    # x265 takes ten times as long at its default preset, for files that are no better.
    effort = {"enc_params": {"preset": "ultrafast"}, "quality": min(quality, 90)}
    file.save(target, exif=image.exif and PREFIX + image.exif, **effort)
