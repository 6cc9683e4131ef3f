"""Tells a photo's lit parts from its shade, and holds the gain back in them.

It is Durand and Dorsey's tone mapping in a bilateral grid: a pixel's gain follows the light around
it, and not its own value, so textures keep their contrast. Levels are compared as log odds, which
the tone curve shifts by the log of its gain.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .hdrnet import log_odds
from .local_tones import bilinear_shares, blurred, resized

CELLS, DEPTH = 16, 16  # of the grid
# Ramps: the value at which a share is 0, and the one at which it is 1.
SHADE, DEEP_SHADE = (0.4, 0.22), (0.18, 0.11)  # of the envelope
LIT, WASHED_OUT = (0.22, 0.35), (1.6, 2.3)  # of the envelope; of its log odds after the gain
HELD_BACK = 0.8, 0.5  # of a pixel's gain over the shade's
BACKLIT, HAS_LIT_PARTS = (0.21, 0.31), (0.0, 0.03)  # of the photo's area
SKY_ROWS, SKY_WEIGHT = 0.4, 0.4  # a dark top edge is mostly a night sky, and counts for less
CEILINGS = 2.0, 0.2  # log odds above which light is compressed, without lit parts and with them
KNEE, COMPRESSION = 3.0, 0.85  # how sharply that sets in, and how much of the excess it takes
REACH_IN_CELLS, REACH_IN_LEVEL = 1.0, 0.6  # of the Gaussians by which light is averaged
LIT_REACH_IN_CELLS = 0.5  # of the colour grid
ALIKE_ABOVE, LIKENESS = -0.85, 0.25  # above the first, differences of level count so much
# Unlike levels count a little, so that a screen's dark pixels are held and a small glint is not.
FROM_BRIGHTER, FROM_DARKER = 0.04, 0.003
LEAST_SLOPE = 0.2  # of any cell's curve, so that no edge is reversed


class Shade(NamedTuple):
    weights: Tensor  # (B, 1, S, S), with a mean of 1: what counts as the photo's shade
    mean: Tensor  # (B), its mean value
    share: Tensor  # (B), of the photo's area
    backlit: Tensor  # (B), from 0 to 1: whether much of the photo lies in deep shade
    envelope: Tensor  # (B, 1, S, S): the brightest colour, without small dark things


def ramp(values: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((values - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)


def shade_of(thumbnail: Tensor) -> Shade:
    """For (B, 3, S, S)."""
    envelope = -F.max_pool2d(-F.max_pool2d(thumbnail.amax(1, True), 5, 1, 2), 5, 1, 2)
    in_shade, size = ramp(envelope, SHADE), thumbnail.shape[2]
    weights = (in_shade + 1e-3) / (in_shade + 1e-3).mean((1, 2, 3), True)
    mean = (weights * thumbnail).mean((1, 2, 3))
    down = (torch.arange(size, device=thumbnail.device)[:, None] + 0.5) / size
    rows = SKY_WEIGHT + (1 - SKY_WEIGHT) * ramp(down, (0, SKY_ROWS))
    deep = (ramp(envelope, DEEP_SHADE) * rows).mean((1, 2, 3)) / rows.mean()
    return Shade(weights, mean, in_shade.mean((1, 2, 3)), ramp(deep, BACKLIT), envelope)


def guide_of(images: Tensor) -> Tensor:
    """(B, 3, H, W) -> (B, H, W), the depth at which each pixel reads the grid."""
    return images.amax(1).clamp(min=0).sqrt()


def _depth_levels(like: Tensor) -> Tensor:
    return log_odds(((torch.arange(DEPTH, device=like.device) + 0.5) / DEPTH).square()).to(like)


def _depth_shares(thumbnail: Tensor) -> Tensor:
    """(B, DEPTH, S, S)."""
    return bilinear_shares(guide_of(thumbnail), DEPTH).permute(0, 3, 1, 2)


def excess_light(thumbnail: Tensor, shade: Shade, lift: Tensor) -> Tensor:
    """(B, G, G, DEPTH): by how much the light at each place and level exceeds the ceiling.

    That is lower where a log gain of about `lift` (B) would wash lit parts out.
    """
    counts = F.avg_pool2d(_depth_shares(thumbnail), max(1, thumbnail.shape[2] // CELLS))
    counts = blurred(counts, REACH_IN_CELLS).permute(0, 2, 3, 1)
    levels = _depth_levels(thumbnail)
    warped = levels - (1 - LIKENESS) * (levels - ALIKE_ABOVE).relu()
    brighter = (warped[:, None] - warped) / REACH_IN_LEVEL  # by the level that is averaged
    likeness = (-0.5 * brighter.square()).exp()
    likeness = likeness + torch.where(brighter > 0, FROM_BRIGHTER, FROM_DARKER)
    light = (counts * levels) @ likeness / (counts @ likeness)
    lifted = log_odds(shade.envelope) + lift[:, None, None, None]
    lit = (ramp(shade.envelope, LIT) * ramp(lifted, WASHED_OUT)).mean((1, 2, 3))
    ceiling = CEILINGS[0] + (CEILINGS[1] - CEILINGS[0]) * ramp(lit, HAS_LIT_PARTS)
    return light - ceiling[:, None, None, None]


def on_thumbnail(excess: Tensor, thumbnail: Tensor) -> Tensor:
    """(B, 1, S, S): that grid's value for each pixel."""
    planes = resized(excess.permute(0, 3, 1, 2), thumbnail.shape[2])
    return (planes * _depth_shares(thumbnail)).sum(1, True)


def held_gains(excess: Tensor, gain: Tensor) -> Tensor:
    """Log gains in the shape of `excess` (B, ., ., .), where the shade gets `gain` (B)."""
    whole = gain.log()[:, None, None, None]
    return whole - (COMPRESSION * F.softplus(excess + whole, KNEE)).minimum(whole.relu())


def lit_shares(thumbnail: Tensor, gains: Tensor, toned: Tensor, size: int, depth: int) -> Tensor:
    """(B, size, size, depth): how much of each cell of the colour grid is lit, and held back.

    Args:
        gains: (B, 1, S, S), of each pixel over the shade's.
        toned: (B, 3, S, S), the thumbnail after its gains.
    """
    is_lit = ramp(thumbnail.amax(1, True), LIT) * ramp(gains, HELD_BACK)
    counts = bilinear_shares(toned.mean(1), depth).permute(0, 3, 1, 2) + 1e-3
    step = thumbnail.shape[2] // size
    lit, every = (
        blurred(F.avg_pool2d(each, step), LIT_REACH_IN_CELLS) for each in (counts * is_lit, counts)
    )
    return (lit / every).permute(0, 2, 3, 1)


def inverse_gains(excess: Tensor, gain: Tensor) -> Tensor:
    """(B, G, G, DEPTH): the grid of 1 / gain that pixels read."""
    gains, levels = held_gains(excess, gain), _depth_levels(excess)
    steps = levels - levels[:, None]  # from each level up to each other
    least = gains[..., None] - torch.where(steps < 0, 1e3, (1 - LEAST_SLOPE) * steps)
    return (-least.amax(3)).exp()
