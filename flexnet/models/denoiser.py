"""A small U-Net that takes the noise out of a brightened photo."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STRIDE = 8  # of its coarsest level
REACH = 40  # in pixels, beyond which nothing changes a result


class Denoiser(nn.Module):
    """Works at half, a quarter and an eighth of the size, on blocks of 2 x 2 pixels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half, quarter, eighth = width, 2 * width, 3 * width

        def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, 3, stride, 1)

        self.enter = nn.Conv2d(3, half, 4, stride=2, padding=1)
        self.noise_level = nn.Linear(1, quarter)
        self.down = nn.ModuleList([conv(half, quarter, 2), conv(quarter, eighth, 2)])
        self.coarse, self.middle = conv(eighth, eighth), conv(quarter, quarter)
        self.up = nn.ModuleList([nn.Conv2d(eighth, quarter, 1), nn.Conv2d(quarter, half, 1)])
        self.fine, self.leave = conv(half, half), nn.Conv2d(half, 12, 1)
        self.linear = nn.Conv2d(3, 12, 4, stride=2, padding=1, bias=False)
        for weights in (*self.leave.parameters(), self.linear.weight):
            nn.init.zeros_(weights)

    def forward(self, images: Tensor, gain: Tensor) -> Tensor:
        """(B, 3, H, W) in 0..1, which were brightened by `gain` (B) -> the same, unclipped."""
        height, width = images.shape[2:]
        sides = 0, (STRIDE - width % STRIDE) % STRIDE, 0, (STRIDE - height % STRIDE) % STRIDE
        padded = F.pad(images - 0.5, sides, "replicate")
        padded = padded.contiguous(memory_format=torch.channels_last)
        half = self.enter(padded).mul_(4).relu_()
        level = self.noise_level(gain.log()[:, None] / 2 - 1)[:, :, None, None]
        quarter = self.down[0](half).add_(level).relu_()
        eighth = self.coarse(self.down[1](quarter).relu_()).relu_()
        quarter = self.middle(_doubled(self.up[0](eighth)).add_(quarter)).relu_()
        half = self.fine(_doubled(self.up[1](quarter)).add_(half)).relu_()
        change = F.pixel_shuffle(self.leave(half).mul_(0.25).add_(self.linear(padded)), 2)
        return images + change[:, :, :height, :width]


def _doubled(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2.0, mode="nearest")
