"""A small U-Net that takes the noise out of a brightened photo."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..ops.reference.bilateral import tone_curve
from .lighting import ramp

STRIDE = 8  # of its coarsest level
REACH = 40  # in pixels, beyond which nothing changes a result
NOISE_SQUARES, NOISE_SIDE = 64, 2  # along each axis; in pixels, since neighbours share their noise
GREY_SHARE, USUAL_NOISE, LEAST_NOISE = 0.25, 0.05, 0.002
# The change fades out only if the noise is this low both after the gain and before it.
QUIET_AFTER, QUIET_BEFORE = (0.008, 0.03), (0.0001, 0.0004)


def _square_sides(length: int, device: torch.device) -> Tensor:
    """(2 NOISE_SQUARES): both sides of each, along one axis."""
    firsts = (2 * torch.arange(NOISE_SQUARES, device=device) + 1) * length // (2 * NOISE_SQUARES)
    return torch.stack([firsts, firsts + NOISE_SIDE], 1).flatten().clamp(max=length - 1)


def noise_of(images: Tensor, gain: Tensor) -> Tensor:
    """(B): the noise in the dark parts of `images` (B, 3, H, W), after the tone curve of `gain`.

    It is the mean mixed difference of the corners of small squares, which plain slopes and
    straight edges do not have. Texture has it in grey, but hardly in colour, so grey counts for
    less. The images may be integers.
    """
    rows, columns = (_square_sides(length, images.device) for length in images.shape[2:])
    if images.dtype == torch.uint16:  # which torch cannot index
        corners = images.view(torch.int16)[:, :, rows[:, None], columns].view(torch.uint16)
    else:
        corners = images[:, :, rows[:, None], columns]
    if not images.is_floating_point():
        corners = corners.float() / torch.iinfo(images.dtype).max
    corners = tone_curve(corners, gain[:, None, None, None])
    down = corners[:, :, 1::2] - corners[:, :, ::2]
    mixed = down[..., 1::2] - down[..., ::2]
    grey = mixed.mean(1, True)
    mixed = (mixed - grey).abs() + GREY_SHARE * grey.abs()
    darkness = 1.01 - F.avg_pool2d(corners, 2)
    return (mixed * darkness).sum((1, 2, 3)) / darkness.sum((1, 2, 3))


class Denoiser(nn.Module):
    """Works at half, a quarter and an eighth of the size, on blocks of 2 x 2 pixels.

    It is told each photo's gain, and its noise too if it `measures_noise`.
    """

    def __init__(self, width: int, measures_noise: bool = False) -> None:
        super().__init__()
        self.width, self.measures_noise = width, measures_noise
        half, quarter, eighth = width, 2 * width, 3 * width

        def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, 3, stride, 1)

        self.enter = nn.Conv2d(3, half, 4, stride=2, padding=1)
        self.noise_level = nn.Linear(1 + measures_noise, quarter)
        self.down = nn.ModuleList([conv(half, quarter, 2), conv(quarter, eighth, 2)])
        self.coarse, self.middle = conv(eighth, eighth), conv(quarter, quarter)
        self.up = nn.ModuleList([nn.Conv2d(eighth, quarter, 1), nn.Conv2d(quarter, half, 1)])
        self.fine, self.leave = conv(half, half), nn.Conv2d(half, 12, 1)
        self.linear = nn.Conv2d(3, 12, 4, stride=2, padding=1, bias=False)
        for weights in (*self.leave.parameters(), self.linear.weight):
            nn.init.zeros_(weights)

    def layers(self, level: Tensor | float, share: Tensor | float) -> list[tuple[Tensor, Tensor]]:
        """For kernels and shaders: each convolution's weights (size, size, inputs, outputs) and
        bias, in the order of `forward`, with what it is `told` of one photo.

        The outputs of the last two are a block of 2 x 2 pixels, with the colours last.
        """
        hidden: Any = *self.down, self.coarse, self.up[0], self.middle, self.up[1], self.fine
        enter, leave, linear = cast(Any, (self.enter, self.leave, self.linear))
        order = torch.arange(12, device=leave.weight.device).view(3, 4).T.flatten()
        pairs = [
            (4 * enter.weight, 4 * enter.bias),
            (hidden[0].weight, hidden[0].bias + level),
            *((layer.weight, layer.bias) for layer in hidden[1:]),
            (0.25 * share * leave.weight[order], 0.25 * share * leave.bias[order]),
            (share * linear.weight[order], torch.zeros_like(leave.bias)),
        ]
        return [(weight.permute(2, 3, 1, 0), bias) for weight, bias in pairs]

    def told(self, gain: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """What the second layer adds (B, C), and the share (B) of the change that is made."""
        lift = gain.log() / 2 - 1
        if not self.measures_noise or noise is None:
            return self.noise_level(lift[:, None]), torch.ones_like(gain)
        level = ((noise + LEAST_NOISE) / USUAL_NOISE).log()
        share = ramp(noise, QUIET_AFTER).maximum(ramp(noise / gain, QUIET_BEFORE))
        return self.noise_level(torch.stack([lift, level], 1)), share

    def forward(self, images: Tensor, gain: Tensor, noise: Tensor | None = None) -> Tensor:
        """(B, 3, H, W) in 0..1, which were brightened by `gain` (B) -> the same, unclipped."""
        height, width = images.shape[2:]
        sides = 0, (STRIDE - width % STRIDE) % STRIDE, 0, (STRIDE - height % STRIDE) % STRIDE
        padded = F.pad(images - 0.5, sides, "replicate")
        padded = padded.contiguous(memory_format=torch.channels_last)
        half = self.enter(padded).mul_(4).relu_()
        level, share = self.told(gain, noise)
        quarter = self.down[0](half).add_(level[:, :, None, None]).relu_()
        eighth = self.coarse(self.down[1](quarter).relu_()).relu_()
        quarter = self.middle(_doubled(self.up[0](eighth)).add_(quarter)).relu_()
        half = self.fine(_doubled(self.up[1](quarter)).add_(half)).relu_()
        change = F.pixel_shuffle(self.leave(half).mul_(0.25).add_(self.linear(padded)), 2)
        return images + share[:, None, None, None] * change[:, :, :height, :width]


def _doubled(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2.0, mode="nearest")
