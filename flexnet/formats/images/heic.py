"""HEIC, through the optional pillow-heif."""

from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np

from ...errors import InputError
from .exif import PREFIX
from .image import Image, at_depth, check_size, split_channels

# The xy of red, green and blue, by their number in ITU-T H.273: BT.2020 and Display P3.
_PRIMARIES = {
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    12: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
_HDR_TRANSFERS = (16, 18)
READS_UPRIGHT = True  # the decoder applies the file's rotation


def _library() -> Any:
    try:
        import pillow_heif
    except ImportError as error:
        raise InputError("HEIC needs an extra package. Run: pip install pillow-heif") from error
    return pillow_heif


def _profile(path: Path, info: dict[str, Any]) -> bytes | None:
    codes = info.get("nclx_profile") or {}
    if codes.get("transfer_characteristics") in _HDR_TRANSFERS:
        raise InputError(f"{path} is an HDR (PQ or HLG) photo. Export it in standard range.")
    if info.get("icc_profile") or codes.get("color_primaries") not in _PRIMARIES:
        return info.get("icc_profile") or None
    x = np.linspace(0, 1, 1024, dtype=np.float32)
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=(0.3127, 0.3290),
        primaries=_PRIMARIES[codes["color_primaries"]],
        transferfunction=np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4),
    )


def read(path: Path) -> Image:
    file = _library().open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_size(path, *file.size)
    info, array = file.info, np.asarray(file)
    array = at_depth(array, array.dtype, 2 ** info["bit_depth"] - 1)
    exif = (info.get("exif") or b"").removeprefix(PREFIX) or None
    data, alpha = split_channels(np.require(array, requirements="W"))
    return Image(data, alpha, _profile(path, info), exif, info.get("xmp"), lossy=True)


def write(target: IO[bytes], image: Image, quality: int) -> None:
    """16-bit pixels are stored in 10 bits."""
    array = image.with_alpha()
    mode = "RGB" + "A" * (image.alpha is not None) + ";16" * (image.bit_depth == 16)
    file = _library().from_bytes(mode, (array.shape[1], array.shape[0]), array.tobytes())
    metadata = {"icc_profile": image.icc_profile, "xmp": image.xmp}
    file.info.update({key: value for key, value in metadata.items() if value})
    # x265 takes ten times as long at its default preset, for files that are no better.
    effort = {"enc_params": {"preset": "ultrafast"}, "quality": min(quality, 90)}
    file.save(target, exif=image.exif and PREFIX + image.exif, **effort)
