"""Between a clip's own pixel format and RGB."""

import logging
import warnings
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from av.video.reformatter import Interpolation, VideoReformatter

from ...errors import InputError
from ...ops.yuv import Coding
from ..images.color import profile_of_codes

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
_RGB, _UNTAGGED, _HDR_TRANSFERS = 0, 2, (16, 18)
_LIMITED, _FULL = 1, 2

log = logging.getLogger(__name__)


def _encoder_format(first: Any, offered: list[str]) -> str:
    """The nearest to the clip's own that loses no depth. Subsampling needs even sides."""
    own = first.format
    depth, is_odd = own.components[0].bits, first.width % 2 or first.height % 2
    across, down = own.chroma_width(4) < 4, own.chroma_height(4) < 4
    layout = "444" if is_odd or not across else "420" if down else "422"
    names = [
        f"yuv{each}p{'' if bits == 8 else f'{bits}le'}"
        for bits in (8, 10, 12, 16)
        if bits >= min(depth, 10)
        for each in (layout, "444", "422", "420")
    ]
    names.insert(0, f"yuv{layout}p{depth}le")
    fitting = (name for name in names if "444" in name or not is_odd)
    return next((name for name in fitting if name in offered), "")


def _planes(frame: Any, dtype: Any) -> list[torch.Tensor]:
    with warnings.catch_warnings(action="ignore"):  # of a decoder's frame, which is only read
        return [
            torch.from_numpy(np.frombuffer(p, dtype).reshape(p.height, -1)) for p in frame.planes
        ]


class Converter:
    """Set up by a clip's `first` frame, for an encoder."""

    def __init__(self, path: Path, first: Any, codec: Any) -> None:
        own = first.format
        if any(part.is_alpha for part in own.components) and not own.has_palette:
            raise InputError(f"{path} has transparency, which would be lost. Export it as frames.")
        depth = own.components[0].bits
        self.format = _encoder_format(first, [each.name for each in codec.video_formats or ()])
        if not self.format:
            raise InputError(f"codec={codec.name} cannot hold {path}'s {own.name}. Pick another.")
        if depth > av.VideoFormat(self.format).components[0].bits:
            log.warning(f"{path} has {depth} bits, of which {codec.name} keeps 10.")
        is_rgb = own.is_rgb or own.has_palette
        if not is_rgb and first.colorspace not in (*_MATRICES, _RGB, _UNTAGGED, 3):
            raise InputError(f"{path} has an unusual colour matrix. Convert it to BT.709.")
        # As players guess for a clip without tags.
        guess = 1 if first.width >= 1280 or first.height > 576 or is_rgb else 6
        is_full = first.color_range == _FULL or own.name.startswith("yuvj")
        self.range = _FULL if is_full and not is_rgb else _LIMITED
        self.tags = {
            "colorspace": guess if is_rgb else first.colorspace,
            "color_range": self.range if is_rgb or is_full else first.color_range,
            "color_primaries": first.color_primaries,
            "color_trc": first.color_trc,
        }
        self.profile = profile_of_codes(path, first.color_primaries, None)
        if first.color_trc in _HDR_TRANSFERS:
            self.profile = None
            log.warning(f"{path} is HDR. Its values are edited as if they were those of a photo.")
        layout = av.VideoFormat(self.format)
        self.coding = Coding(
            *_MATRICES.get(self.tags["colorspace"], _MATRICES[guess]),
            layout.components[0].bits,
            self.range == _FULL,
            (int(layout.chroma_width(2) == 1), int(layout.chroma_height(2) == 1)),
        )
        self.dtype = np.uint8 if self.coding.depth == 8 else np.uint16
        self.is_rgb, self.reformatter = is_rgb, VideoReformatter()
        self.path, self.may_clip = path, self.range == _LIMITED

    def to_rgb(self, frame: Any) -> np.ndarray:
        if self.is_rgb:
            format = "rgb24" if self.coding.depth == 8 else "rgb48le"
            return self.reformatter.reformat(frame, format=format).to_ndarray().copy()
        if frame.format.name.replace("yuvj", "yuv") != self.format:
            ranges = {"src_color_range": self.range, "dst_color_range": self.range}
            frame = self.reformatter.reformat(
                frame, format=self.format, interpolation=_EXACT, **ranges
            )
        pixels = np.empty((frame.height, frame.width, 3), self.dtype)
        planes = _planes(frame, self.dtype)
        self._warn_of_clipping(planes[0].numpy()[::16, : frame.width : 16])
        self.coding.to_rgb(planes, torch.from_numpy(pixels))
        return pixels

    def _warn_of_clipping(self, luma: np.ndarray) -> None:
        """Once. White is 235 in 8 bits, and compression overshoots it a little."""
        if self.may_clip and (luma > 240 << self.coding.depth - 8).mean() > 0.02:
            self.may_clip = False
            log.warning(
                f"{self.path} has highlights above its nominal white, which are clipped. "
                "To keep them, lower its levels first, or tag it as full range."
            )

    def from_rgb(self, pixels: np.ndarray) -> Any:
        frame = av.VideoFrame(pixels.shape[1], pixels.shape[0], self.format)
        self.coding.to_planes(torch.from_numpy(pixels), _planes(frame, self.dtype))
        for name, value in self.tags.items():
            setattr(frame, name, value)
        return frame
