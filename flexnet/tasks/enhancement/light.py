"""Setting a result's exposure: one gain on its linear light, with a shoulder for the highlights."""

import logging
import math
from typing import Any

import torch
from torch import Tensor

from ...formats.images import color

_SAMPLE_PIXELS, _MOST_STOPS, _TOP = 40_000, 16, 65535
_KNEE = 0.35  # in linear light. Below it, a gain is exact.

log = logging.getLogger(__name__)


def gained(linear: Tensor, stops: Tensor) -> Tensor:
    """A gain above 1 bends towards white from the knee on, and only white itself reaches it."""
    gain = 2**stops
    light = linear * gain
    over = (light - _KNEE).relu()
    bend = 1 / (1 - _KNEE) - 1 / (gain.clamp(min=1) - _KNEE)
    return light - over + over / (1 + bend * over)


def sample_places(count: Any) -> Tensor:
    """Spread over so many pixels, in a way that no pattern in them follows."""
    places = torch.arange(_SAMPLE_PIXELS, dtype=torch.float64, device="cpu") * 0.6180339887
    return ((places - places.floor()) * count).long()


def _sample(pixels: Tensor) -> Tensor:
    """(3, n) in 0..1, of `pixels` (H, W, 3)."""
    flat = pixels.flatten(0, 1)
    if len(flat) > _SAMPLE_PIXELS:
        flat = flat.cpu()[sample_places(len(flat))]
    top = 1 if flat.is_floating_point() else torch.iinfo(flat.dtype).max
    return flat.T.cpu().float() / top


class Light:
    """For pixels in the colour space `profile`. Brightness is always that of sRGB values."""

    def __init__(self, profile: bytes | None) -> None:
        self.space, self.srgb = color.plain_space(profile), color.plain_space(None)
        self.to_srgb = color.matrix_between(self.space, self.srgb)

    def mean_at(self, linear: Tensor, stops: Tensor) -> Tensor:
        return self.srgb.encoded(self.to_srgb @ gained(linear, stops)).mean()

    def _mean(self, linear: Tensor, stops: float) -> float:
        return float(self.mean_at(linear, linear.new_tensor(stops)))

    def tables(self, stops: Tensor) -> Tensor:
        """(3, levels): what that exposure makes of each level, in 0..1."""
        return self.space.encoded(gained(self.space.curves, stops))

    def brightness(self, pixels: Tensor) -> float:
        return self._mean(self.space.decoded(_sample(pixels)), 0)

    def stops_to(self, brightness: float, pixels: Tensor, warn: bool) -> float:
        """The exposure that gives `pixels` (H, W, 3) that brightness, or comes nearest."""
        linear, low, high = self.space.decoded(_sample(pixels)), -_MOST_STOPS, float(_MOST_STOPS)
        stops = 0.0
        for step in range(24):  # Newton's steps for a gamma of 2.2, and then halving
            mean = self._mean(linear, stops)
            if abs(mean - brightness) < 2e-4:
                break
            low, high = (stops, high) if mean < brightness else (low, stops)  # type: ignore[assignment]
            stops += 2.2 * math.log2(brightness / max(mean, 1e-9))
            stops = stops if step < 4 and low < stops < high else (low + high) / 2
        if warn and abs(mean - brightness) > 0.01:
            log.warning(f"A result has so much pure black that its brightness ends at {mean:.2f}.")
        return stops

    def exposed(self, values: Tensor, stops: float) -> Tensor:
        """Floats (3, N) in 0..1."""
        linear = self.space.decoded(values.cpu())
        return self.space.encoded(gained(linear, linear.new_tensor(stops))).to(values)

    def expose(self, pixels: Tensor, stops: float, out: Tensor) -> None:
        """From uint16 `pixels` (H, W, 3) to integers of any depth, on the CPU."""
        levels = self.tables(self.space.curves.new_tensor(stops)) * torch.iinfo(out.dtype).max
        tables, starts = levels.add_(0.5).int().flatten(), torch.arange(3).int() * (_TOP + 1)
        step = max(1, 100_000 // pixels.shape[1])
        for band, target in zip(pixels.split(step), out.split(step), strict=True):
            target.copy_(tables.index_select(0, band.int().add_(starts).flatten()).view(band.shape))
