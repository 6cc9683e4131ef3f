"""Between a clip's own pixel format and RGB."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from av.video.reformatter import Interpolation, VideoReformatter

from ..._shared import quiet
from ...errors import InputError
from ...ops.yuv import Coding
from ..images.color import profile_of_codes
from .hdr import HLG, PQ, HdrView

_EXACT = Interpolation.POINT | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# The shares of red and blue in luma, by the matrix's number in ITU-T H.273.
_MATRICES = {
    1: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    6: (0.299, 0.114),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
}
_RGB, _UNTAGGED = 0, 2
_LIMITED, _FULL = 1, 2


def _encoder_format(first: Any, offered: list[str]) -> str:
    """The nearest YUV to the clip's own format. Subsampling needs even sides."""
    own = first.format
    depth, is_odd = own.components[0].bits, first.width % 2 or first.height % 2
    across, down = own.chroma_width(4) < 4, own.chroma_height(4) < 4
    layout = "444" if is_odd or not across else "420" if down else "422"
    depths = [depth, *(bits for bits in (10, 12, 16) if bits > depth), *[10] * (depth > 10)]
    names = [
        f"yuv{each}p{'' if bits == 8 else f'{bits}le'}"
        for bits in ([8, *depths] if depth < 8 else depths)
        for each in (layout, "444", "422", "420")
    ]
    fitting = (name for name in names if "444" in name or not is_odd)
    return next((name for name in fitting if name in offered), "")


def _planes(frame: Any, dtype: Any) -> list[torch.Tensor]:
    with quiet:  # of a decoder's frame, which is only read
        return [
            torch.from_numpy(np.frombuffer(p, dtype).reshape(p.height, -1)) for p in frame.planes
        ]


class Converter:
    """Set up by a clip's `first` frame, for an encoder. `lost` lists what its copy would lack."""

    def __init__(self, path: Path, first: Any, codec: Any, is_own_codec: bool) -> None:
        own, self.lost = first.format, list[str]()
        if any(part.is_alpha for part in own.components) and not own.has_palette:
            raise InputError(f"{path} has transparency, which would be lost. Export it as frames.")
        self.is_rgb, self.reformatter = own.is_rgb or own.has_palette, VideoReformatter()
        offered = [each.name for each in codec.video_formats or [own]]
        self.stays_rgb = is_own_codec and own.is_rgb and own.name in offered
        self.format = _encoder_format(first, [name.replace("yuvj", "yuv") for name in offered])
        if not (self.format or self.stays_rgb):
            raise InputError(f"codec={codec.name} cannot hold {path}'s {own.name}. Pick another.")
        layout = own if self.stays_rgb else av.VideoFormat(self.format)
        depth = layout.components[0].bits
        # ProRes 4444 always decodes to 12 bits, and FFmpeg writes it from 10.
        if own.components[0].bits > depth and codec.name != "prores_ks":
            self.lost.append(f"{own.components[0].bits} bits")
        red, blue = self._set_colors(path, first)
        self.coding = Coding(
            red,
            blue,
            depth,
            self.range == _FULL,
            (int(layout.chroma_width(2) == 1), int(layout.chroma_height(2) == 1)),
        )
        self.dtype = np.uint8 if depth <= 8 else np.uint16
        if self.hdr and depth <= 8:
            raise InputError(
                f"{path} is HDR, which needs 10 bits. Export it so, or in standard range."
            )
        is_jpeg = self.format.replace("yuv", "yuvj") in (
            own.name if is_own_codec else "",
            *offered[:1],
        )
        self.encoded_format = layout.name.replace("yuv", "yuvj") if is_jpeg else layout.name

    def _set_colors(self, path: Path, first: Any) -> tuple[float, float]:
        """Returns the shares of red and blue in luma."""
        is_made_yuv = self.is_rgb and not self.stays_rgb
        if not self.is_rgb and first.colorspace not in (*_MATRICES, _RGB, _UNTAGGED, 3):
            raise InputError(f"{path} has an unusual colour matrix. Convert it to BT.709.")
        # As players guess for a clip without tags.
        guess = 1 if first.width >= 1280 or first.height > 576 or self.is_rgb else 6
        is_full = first.color_range == _FULL or first.format.name.startswith("yuvj")
        self.range = _FULL if is_full and not is_made_yuv else _LIMITED
        self.tags = {
            "colorspace": guess if is_made_yuv else first.colorspace,
            "color_range": self.range if is_made_yuv or is_full else first.color_range,
            "color_primaries": first.color_primaries,
            "color_trc": first.color_trc,
        }
        self.profile, self.hdr = profile_of_codes(path, first.color_primaries, None), None
        if first.color_trc in (PQ, HLG):
            primaries = 9 if first.color_primaries == _UNTAGGED else first.color_primaries
            self.hdr = HdrView(first.color_trc, profile_of_codes(path, primaries, None))
            self.profile = None
        return _MATRICES.get(self.tags["colorspace"], _MATRICES[guess])

    def _as_working_format(self, frame: Any) -> Any:
        if self.is_rgb or frame.format.name.replace("yuvj", "yuv") == self.format:
            return frame
        ranges = {"src_color_range": self.range, "dst_color_range": self.range}
        return self.reformatter.reformat(frame, format=self.format, interpolation=_EXACT, **ranges)

    @property
    def _packed(self) -> str:
        return "rgb24" if self.dtype == np.uint8 else "rgb48le"

    def to_rgb(self, frame: Any) -> np.ndarray:
        """Its signal, (H, W, 3)."""
        if self.is_rgb:
            return self.reformatter.reformat(frame, format=self._packed).to_ndarray().copy()
        pixels = np.empty((frame.height, frame.width, 3), self.dtype)
        planes = _planes(self._as_working_format(frame), self.dtype)
        self.coding.to_rgb(planes, torch.from_numpy(pixels))
        return pixels

    def _from_rgb(self, pixels: np.ndarray) -> Any:
        if self.stays_rgb:
            packed = av.VideoFrame.from_ndarray(pixels, self._packed)
            return packed.reformat(format=self.encoded_format, interpolation=_EXACT)
        frame = av.VideoFrame(pixels.shape[1], pixels.shape[0], self.format)
        self.coding.to_planes(torch.from_numpy(pixels), _planes(frame, self.dtype))
        return frame

    def _add_change(self, frame: Any, before: Any, after: Any) -> None:
        """So that what RGB cannot hold stays, such as levels above white."""
        frame.make_writable()
        planes = (_planes(each, self.dtype) for each in (frame, before, after))
        for width, *sides in zip((plane.width for plane in frame.planes), *planes, strict=True):
            own, old, new = (side.numpy()[:, :width] for side in sides)
            levels = np.subtract(new, old, dtype=np.int16 if self.coding.depth < 15 else np.int32)
            levels += own.view(np.int16) if 8 < self.coding.depth < 15 else own
            own[:] = levels.clip(0, 2**self.coding.depth - 1, out=levels)

    def edited(self, frame: Any, edit: Callable[[np.ndarray], None]) -> Any:
        """A frame to encode. `edit` changes RGB of standard range in place."""
        pixels = self.to_rgb(frame := self._as_working_format(frame))
        before = None if self.is_rgb else self._from_rgb(pixels)
        if self.hdr:
            edit(picture := self.hdr.shown(pixels))
            pixels = self.hdr.restored(pixels, picture)
        else:
            edit(pixels)
        if before is None:
            frame = self._from_rgb(pixels)
        else:  # the decoder's own frame has its captions and its order of fields
            self._add_change(frame, before, self._from_rgb(pixels))
            frame.pict_type = av.video.frame.PictureType.NONE
        for name, value in self.tags.items():
            setattr(frame, name, value)
        return frame
