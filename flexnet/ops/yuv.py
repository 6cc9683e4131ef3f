"""Between a video's planes and RGB, on a CPU. It is not public.

FFmpeg's own conversion either darkens a frame by a level, or takes as long as enhancing it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ._internal.backends import backend_for


class Coding(NamedTuple):
    red: float  # the shares of red and blue in luma
    blue: float
    depth: int  # planes and RGB are uint8 for 8 bits, and else uint16
    is_full_range: bool
    shifts: tuple[int, int]  # 1 where chroma is halved: along x, and along y

    def matrix(self) -> Tensor:
        """(4, 4), from RGB levels and a 1 to those of Y, Cb and Cr, as in ITU-T H.273."""
        unit = 2 ** (self.depth - 8)
        top = 2**self.depth - 1
        eye = torch.eye(4, device="cpu").double()
        luma = eye.new_tensor([self.red, 1 - self.red - self.blue, self.blue, 0])
        chroma = [(eye[2] - luma) / (2 - 2 * self.blue), (eye[0] - luma) / (2 - 2 * self.red)]
        spans = [top] * 3 if self.is_full_range else [219 * unit, 224 * unit, 224 * unit]
        matrix = torch.stack([luma, *chroma]) * eye.new_tensor(spans)[:, None]
        matrix /= 255 if self.depth == 8 else 65535
        matrix[:, 3] = unit * eye.new_tensor([0 if self.is_full_range else 16, 128, 128])
        return torch.cat([matrix, eye[3:]])

    def _check(self, planes: Sequence[Tensor], rgb: Tensor) -> None:
        sides = rgb.shape[0] / 2 ** self.shifts[1], rgb.shape[1] / 2 ** self.shifts[0]
        for plane, (rows, columns) in zip(planes, [rgb.shape[:2], sides, sides], strict=True):
            if plane.shape[0] != rows or plane.shape[1] < columns or columns % 1:
                raise ValueError(f"planes: expected {rows} x {columns}, got {tuple(plane.shape)}.")

    def to_rgb(self, planes: Sequence[Tensor], out: Tensor) -> None:
        self._check(planes, out)
        inverse = self.matrix().inverse().float()
        backend_for(out).run("planes_to_rgb", *planes, *self.shifts, inverse, out)

    def to_planes(self, rgb: Tensor, out: Sequence[Tensor]) -> None:
        self._check(out, rgb)
        settings = *self.shifts, self.matrix().float(), 2**self.depth - 1
        backend_for(rgb).run("rgb_to_planes", rgb, *settings, *out)
