"""The built-in losses, of an output and a target (B, 3, H, W). None is negative."""

import functools
from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F


def _psnr_loss(output: Tensor, target: Tensor) -> Tensor:
    """Each photo counts alike, however hard it is. 0 is perfect, and 1 more is 4.3 dB less."""
    return (1e6 * (output - target).square().mean((1, 2, 3))).log1p().mean()


def _charbonnier_loss(output: Tensor, target: Tensor) -> Tensor:
    return ((output - target).square() + 1e-4).sqrt().mean()


def _mse_loss(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).square().mean()


def _chroma(images: Tensor) -> Tensor:
    red, green, blue = images.unbind(1)
    return ((red - green).square() + ((red + green) / 2 - blue).square() + 1e-5).sqrt()


def _structure_loss(output: Tensor, target: Tensor, ssim_share: float = 0.25) -> Tensor:
    """The RMS error, plus a share of 1 - SSIM in blocks of 8 x 8. For adjoining pixels.

    A last term holds the mean chroma, since grey is the safest guess for an uncertain colour.
    """
    products = output, target, output * target, output.square() + target.square()
    ours, theirs, mixed, squares = (F.avg_pool2d(each, 8, ceil_mode=True) for each in products)
    both, apart = 2 * ours * theirs, ours.square() + theirs.square()
    ssim = (both + 1e-4) * (2 * mixed - both + 9e-4) / ((apart + 1e-4) * (squares - apart + 9e-4))
    fading = (_chroma(ours) - _chroma(target).mean((1, 2), keepdim=True)).mean((1, 2))
    color = 0.2 * fading.abs().mean() + 0.3 * fading.mean().abs()
    errors = (output - target).square().mean((1, 2, 3)).add(1e-5).sqrt()
    return errors.mean() + ssim_share * (1 - ssim).mean() + color


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "psnr": _psnr_loss,
    "charbonnier": _charbonnier_loss,
    "mse": _mse_loss,
    "structure": _structure_loss,
    "ssim": functools.partial(_structure_loss, ssim_share=1.0),
}
