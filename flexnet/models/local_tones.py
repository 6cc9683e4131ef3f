"""Tone curves that follow the histogram around each place, as local contrast filters' do."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

BINS, _HIDDEN = 32, 32
FINE_BINS = 8 * (BINS - 1) + 1  # in which a flat area is a far narrower spike than a soft one
WIDTHS = 1.0, 2.5, 6.0, 15.0  # of the surroundings, in cells
CAP = 2.5  # times an even histogram's height. The fine bins are also seen cut off there.
GREY_SCALE = 0.15  # of the grey histograms, as the layers see them
_HISTOGRAMS = 2 * len(WIDTHS) * 2  # of grey and of the brightest colour, whole and capped
_GREYS = BINS * (1 + len(WIDTHS))
_SPEED = 10.0  # so that one epoch is enough for the shared weights


def bilinear_shares(places: Tensor, size: int) -> Tensor:
    """(..., size): what each of `size` cells gives to `places` (...) in 0..1.

    Products with these have a deterministic gradient on a GPU, which `grid_sample` has not.
    """
    cells = torch.arange(size, device=places.device)
    return F.relu(1 - ((places * size - 0.5).clamp(0, size - 1)[..., None] - cells).abs())


def resized(values: Tensor, size: int) -> Tensor:
    """(B, C, G, G) bilinearly."""
    middles = (torch.arange(size, device=values.device) + 0.5) / size
    shares = bilinear_shares(middles, values.shape[2]).to(values.dtype)
    return shares @ values @ shares.T


def _histograms(thumbnail: Tensor, size: int, bins: int) -> Tensor:
    """(B, 3, S, S) -> (B, 2 bins, size, size), for each cell. An even one is all 1.

    The first is of grey, and the second of each pixel's brightest colour.
    """
    step = thumbnail.shape[2] // size
    values = torch.stack([thumbnail.mean(1), thumbnail.amax(1)], 1).flatten(2).clamp(0, 1)
    lower = (values * (bins - 1)).floor().clamp(max=bins - 2)
    upper_share = values * (bins - 1) - lower
    lines = torch.arange(size, device=values.device)[:, None].expand(size, step).flatten()
    places = lower.long() * size**2 + (lines[:, None] * size + lines).flatten()
    counts = values.new_zeros(values.shape[0], 2, bins * size**2)
    counts = counts.scatter_add(2, places, 1 - upper_share)
    counts = counts.scatter_add(2, places + size**2, upper_share)
    return counts.reshape(-1, 2 * bins, size, size) * (bins / step**2)


def blurred(planes: Tensor, width: float) -> Tensor:
    """(B, C, G, G), by a Gaussian of `width` cells."""
    cells = torch.arange(planes.shape[2], dtype=planes.dtype, device=planes.device)
    weights = (-0.5 * ((cells[:, None] - cells) / width) ** 2).softmax(1)
    return weights @ planes @ weights.T


def _merging() -> Tensor:
    """(BINS, FINE_BINS): how fine bins add up to coarse ones."""
    apart = torch.linspace(0, BINS - 1, FINE_BINS) - torch.arange(BINS)[:, None]
    return F.relu(1 - apart.abs()) * BINS / FINE_BINS


def _readings(depth: int) -> Tensor:
    """(2, depth, BINS): how far a histogram exceeds an even one, below each depth and near it."""
    apart = (torch.arange(depth)[:, None] + 0.5) / depth - torch.arange(BINS) / (BINS - 1)
    below, near = (apart * (BINS - 1) + 0.5).clamp(0, 1), F.relu(1 - apart.abs() * depth)
    readings = torch.stack([4 * below / BINS, 0.2 * near * depth / BINS])
    return readings - readings.mean(2, keepdim=True)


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
    """Adds to a grid of `size` x `size` x `depth` cells. It sees no shapes, and has few weights,
    so it carries over from a dozen photos to others.

    One part has weights that all depths share, and can equalise a histogram. The other part is
    two small layers on the grey histograms.
    """

    basis: Tensor
    merging: Tensor
    readings: Tensor

    def __init__(self, size: int, depth: int) -> None:
        super().__init__()
        self.size, self.depth = size, depth
        self.fine_size = size if size % 2 else size // 2  # fine bins need more pixels, and time
        self.shared = nn.Parameter(torch.zeros(3, _HISTOGRAMS, 2))
        self.hidden = nn.Conv2d(_GREYS, _HIDDEN, 1)
        self.leave = nn.Conv2d(_GREYS + _HIDDEN, depth * 3, 1)
        for weights in self.leave.parameters():
            nn.init.zeros_(weights)
        self.register_buffer("basis", _basis(depth), persistent=False)
        self.register_buffer("merging", _merging(), persistent=False)
        self.register_buffer("readings", _readings(depth), persistent=False)

    def equalising(self) -> Tensor:
        """(3 depth, _HISTOGRAMS BINS): the shared weights, as one layer."""
        parts = self.shared[None, :, :, :, None] * self.readings.transpose(0, 1)[:, None, None]
        return _SPEED * parts.sum(3).flatten(2).flatten(0, 1)

    def _capped(self, thumbnail: Tensor) -> Iterator[Tensor]:
        """For each of the WIDTHS: (B, 2 BINS, size, size), without what exceeds the CAP."""
        size = self.fine_size
        fine = _histograms(thumbnail, size, FINE_BINS)
        for width in WIDTHS:
            capped = blurred(fine, width * size / self.size).clamp(max=CAP)
            merged = self.merging @ capped.reshape(-1, FINE_BINS, size**2)
            yield resized(merged.reshape(-1, 2 * BINS, size, size), self.size)

    def forward(self, thumbnail: Tensor) -> Tensor:
        """(B, 3, S, S) in 0..1 -> (B, size, size, depth, 3, 4)."""
        own = _histograms(thumbnail, self.size, BINS)
        whole = [blurred(own, width) for width in WIDTHS]
        greys = GREY_SCALE * (torch.cat([each[:, :BINS] for each in (own, *whole)], 1) - 1)
        amounts = self.leave(torch.cat([greys, self.hidden(greys).relu()], 1))
        both = zip(whole, self._capped(thumbnail), strict=True)
        around = torch.cat([each for pair in both for each in pair], 1)
        amounts = amounts + F.conv2d(around, self.equalising()[:, :, None, None])
        matrices = amounts.permute(0, 2, 3, 1) @ self.basis
        return matrices.unflatten(3, (self.depth, 3, 4))
