"""Tone curves that follow the histogram around each place, as local contrast filters' do."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

BINS, _HIDDEN = 16, 32
WIDTHS = 1.0, 2.5, 6.0, 15.0  # of the surroundings, in cells
_INPUTS = BINS * (1 + len(WIDTHS))


def resized(values: Tensor, size: int) -> Tensor:
    """(B, C, G, G) bilinearly. As products, which have a deterministic gradient on a GPU."""
    cells = torch.arange(values.shape[2], device=values.device)
    places = (torch.arange(size, device=values.device) + 0.5) * len(cells) / size - 0.5
    shares = F.relu(1 - (places.clamp(0, len(cells) - 1)[:, None] - cells).abs()).to(values.dtype)
    return shares @ values @ shares.T


def _histograms(thumbnail: Tensor, size: int) -> Tensor:
    """(B, 3, S, S) -> (B, C, size, size): of each cell, and of ever wider surroundings."""
    places = thumbnail.mean(1, keepdim=True) * (BINS - 1)
    bins = torch.arange(BINS, dtype=places.dtype, device=places.device)[:, None, None]
    counts = F.avg_pool2d((places - bins).abs_().neg_().add_(1).relu_(), thumbnail.shape[2] // size)
    scales, cells = [counts], torch.arange(size, dtype=places.dtype, device=places.device)
    for width in WIDTHS:
        weights = (-0.5 * ((cells[:, None] - cells) / width) ** 2).softmax(1)
        scales.append(weights @ counts @ weights.T)
    return torch.cat(scales, 1)


def _basis(depth: int) -> Tensor:
    """(3 depth, 12 depth): what raises a depth's contrast, that of its grey, and its level."""
    middles = (torch.arange(depth) + 0.5)[:, None, None] / depth
    level = F.pad(torch.ones(3, 1), (3, 0))
    contrast = torch.eye(3, 4) - middles * level
    grey = F.pad(torch.ones(3, 3) / 3, (0, 1)) - middles * level
    return torch.block_diag(
        *torch.stack([2 * contrast, 2 * grey, 0.3 * level.expand_as(grey)], 1).flatten(2)
    )


class LocalTones(nn.Module):
    """Adds to a grid of `size` x `size` x `depth` cells. It sees no shapes or colours, and has few
    weights, so it carries over from a dozen photos to others."""

    basis: Tensor

    def __init__(self, size: int, depth: int) -> None:
        super().__init__()
        self.size, self.depth = size, depth
        self.hidden = nn.Conv2d(_INPUTS, _HIDDEN, 1)
        self.leave = nn.Conv2d(_INPUTS + _HIDDEN, depth * 3, 1)
        for weights in self.leave.parameters():
            nn.init.zeros_(weights)
        self.register_buffer("basis", _basis(depth), persistent=False)

    def forward(self, thumbnail: Tensor) -> Tensor:
        """(B, 3, S, S) in 0..1 -> (B, size, size, depth, 3, 4)."""
        counts = 4 * _histograms(thumbnail, self.size) - 4 / BINS
        amounts = self.leave(torch.cat([counts, self.hidden(counts).relu()], 1))
        matrices = amounts.permute(0, 2, 3, 1) @ self.basis
        return matrices.unflatten(3, (self.depth, 3, 4))
