"""Shows an HDR frame as a picture of standard range, and takes the edit back to HDR.

The curves are those of ITU-R BT.2100, and white is the 203 cd/m2 of BT.2408.
"""

import functools

import numpy as np
import torch
from torch import Tensor

from ..images import color
from ..images.image import bands

PQ, HLG = 16, 18  # their numbers in ITU-T H.273
_TOP, _WHITE, _HLG_PEAK, _SDR_GAMMA = 65535, 203, 1000, 2.4
_LUMA = [[0.2627, 0.678, 0.0593]]


def _light_of(signal: np.ndarray, transfer: int) -> np.ndarray:
    """In 0..1 of the curve's peak. For HLG, that is the scene's light."""
    if transfer == PQ:
        root = signal ** (32 / 2523)
        return ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright)


@functools.cache
def _tables(transfer: int) -> tuple[Tensor, Tensor]:
    """From a level to light; and from the fourth root of light, in as many steps, to a level."""
    steps = np.linspace(0, 1, _TOP + 1)
    light = _light_of(steps, transfer)
    levels = np.interp(steps, light**0.25, steps * _TOP).round()
    return torch.from_numpy(light).float(), torch.from_numpy(levels).int()


class HdrView:
    """For frames (H, W, 3) of uint16. What standard range cannot hold is set aside, and restored.

    A highlight is shown at white, in its own hue, and gets its brightness back afterwards.
    """

    def __init__(self, transfer: int, profile: bytes | None) -> None:
        self.transfer, (self.light, self.levels) = transfer, _tables(transfer)
        own, srgb = color.plain_space(profile), color.plain_space(None)
        peak = (10_000 if transfer == PQ else _HLG_PEAK) / _WHITE
        self.to_standard = color.matrix_between(own, srgb) * peak
        self.from_standard = self.to_standard.inverse()

    def _displayed(self, light: Tensor, exponent: float) -> Tensor:
        """HLG's system gamma, or its inverse."""
        if self.transfer == PQ:
            return light
        return light * (light.new_tensor(_LUMA) @ light).clamp_(min=1e-12).pow_(exponent)

    def _parts(self, pixels: np.ndarray) -> tuple[Tensor, Tensor]:
        """Linear BT.709 (3, N) with 1 for white at most, and what it was divided by (N)."""
        levels = torch.from_numpy(pixels).reshape(-1, 3).T.int()
        linear = self.to_standard @ self._displayed(self.light[levels], 0.2)
        scale = linear.amax(0).clamp_(min=1)
        return linear.div_(scale), scale

    def shown(self, pixels: np.ndarray) -> np.ndarray:
        picture = np.empty_like(pixels)
        for rows in bands(pixels):
            levels = self._parts(pixels[rows])[0].clamp_(min=0).pow_(1 / _SDR_GAMMA).mul_(_TOP)
            torch.from_numpy(picture[rows]).view(-1, 3).copy_(levels.add_(0.5).int().T)
        return picture

    def restored(self, pixels: np.ndarray, edited: np.ndarray) -> np.ndarray:
        """`edited` is what became of `shown(pixels)`."""
        result = np.empty_like(pixels)
        for rows in bands(pixels):
            before, scale = self._parts(pixels[rows])
            after = (
                torch.from_numpy(edited[rows]).reshape(-1, 3).T.float().div_(_TOP).pow_(_SDR_GAMMA)
            )
            light = self.from_standard @ after.add_(before.clamp_(max=0)).mul_(scale)
            light = self._displayed(light.clamp_(min=0), -0.2 / 1.2).clamp_(max=1)
            steps = light.sqrt_().sqrt_().mul_(_TOP).add_(0.5).int()
            torch.from_numpy(result[rows]).view(-1, 3).copy_(self.levels[steps].T)
        return result
