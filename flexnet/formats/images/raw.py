"""Camera RAW, through the optional rawpy."""

import contextlib
import io
from pathlib import Path
from typing import Any

from ...errors import InputError
from .exif import PREFIX
from .image import Image, check_size

READS_UPRIGHT = True
# Description, make, model, date, artist and copyright. The other tags describe the RAW data.
_OF_THE_PICTURE = 270, 271, 272, 306, 315, 33432
_EXIF, _GPS, _MAKER_NOTE, _INTEROPERABILITY = 34665, 34853, 37500, 40965


def _exif(path: Path, raw: Any) -> bytes | None:
    """From the file, if it is built like a TIFF, or else from its preview."""
    import PIL.Image

    found, kept = PIL.Image.Exif(), PIL.Image.Exif()
    with path.open("rb") as file, contextlib.suppress(Exception):  # the picture is whole without
        if file.read(4) in (b"II*\0", b"MM\0*"):
            file.seek(0)
            found.load_from_fp(file)
        else:
            found = PIL.Image.open(io.BytesIO(raw.extract_thumb().data)).getexif()
        kept.update({tag: found[tag] for tag in _OF_THE_PICTURE if tag in found})
        for group in {_EXIF, _GPS} & set(found):
            tags = found.get_ifd(group).items()
            kept[group] = {k: v for k, v in tags if k not in (_MAKER_NOTE, _INTEROPERABILITY)}
        return kept.tobytes().removeprefix(PREFIX) if kept else None
    return None


def read(path: Path) -> Image:
    """Developed to 16-bit sRGB, with the camera's white balance and no change of exposure."""
    import rawpy

    library: Any = rawpy
    try:
        with path.open("rb") as file, library.imread(file) as raw:
            check_size(path, raw.sizes.width, raw.sizes.height)
            data = raw.postprocess(
                use_camera_wb=True,
                no_auto_bright=True,
                adjust_maximum_thr=0,  # or white would follow each photo's brightest pixel
                gamma=(2.4, 12.92),
                output_bps=16,
            )
            return Image(data.repeat(3, 2) if data.shape[2] == 1 else data, exif=_exif(path, raw))
    except library.LibRawError as error:
        raise InputError(
            f"{path} is damaged, or is a camera RAW file of a kind that LibRaw does not know. "
            "Develop it in another program, and export it as TIFF."
        ) from error
