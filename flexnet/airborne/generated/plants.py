"""Generated trees and undergrowth."""

import math

import numpy as np
import torch

from ... import ops
from .pulses import BRIDGE, GROUND, WATER, Pulses
from .relief import Relief, Waves, log_uniform, ramp


def _crowns(
    pulses: Pulses, relief: Relief, reach: float, cover: float, height: float
) -> tuple[np.ndarray, np.ndarray]:
    """The top and the depth of the highest crown over each pulse. NaN where there is none."""
    random = pulses.random
    radius = np.clip(height * random.uniform(0.12, 0.35), 0.7, 7)
    stems = random.uniform(
        -reach, reach, (min(int(5 * reach**2 / (math.pi * radius**2)) + 3, 6000), 2)
    )
    stands = Waves(random, 15, 200)(stems) * random.uniform(0, 0.7)
    stems = np.asarray(
        stems[random.random(len(stems)) < cover * (1 + stands) + 0.3 * stands * cover**0.5],
        np.float32,
    )
    stems = stems[~np.isin(pulses.classes[pulses.nearest(stems)[:, 0]], (WATER, BRIDGE))]
    if len(stems) < 3:
        return np.full((2, len(pulses.xy)), np.nan, np.float32)  # type: ignore[return-value]
    size = random.lognormal(0, 0.28, len(stems)).astype(np.float32)
    squares, nearest, _ = (
        t.numpy().T
        for t in ops.KnnIndex(torch.from_numpy(stems)).query(torch.from_numpy(pulses.xy), 3)
    )
    outline = 1 + 0.15 * Waves(random, 0.5 * radius, 2 * radius, 5)(pulses.xy)
    out = np.sqrt(squares) / (radius * size[nearest] * outline)
    depth = height * size[nearest] * random.uniform(0.35, 0.85)
    is_conifer = (random.random(len(stems)) < random.choice([0, 0, 0.5, 1]))[nearest]
    drop = np.where(is_conifer, out, 0.6 * (1 - np.sqrt(ramp(1 - out**2))))
    tops = np.where(out < 1, (relief(stems) + height * size)[nearest] - depth * drop, -np.inf)
    best = tops.argmax(0)[None]
    top, left = (np.take_along_axis(v, best, 0)[0] for v in (tops, depth * (1.05 - drop)))
    return np.where(np.isfinite(top), top + (outline - 1) * 0.6 * radius, np.nan), left


def add_trees(pulses: Pulses, relief: Relief, reach: float, cover: float, height: float) -> None:
    random, count = pulses.random, len(pulses.xy)
    top, depth = _crowns(pulses, relief, reach, cover, height)
    # Few trees stand on roofs, but many lean over their edges.
    top[(pulses.classes != GROUND) & (top < pulses.surface + random.uniform(1, 6))] = np.nan
    leafiness, stopping = random.uniform(0.55, 1), random.uniform(0.2, 0.85)
    first = top - random.exponential(log_uniform(random, 0.1, 1.5) * min(1, height / 10), count)
    second = top - depth * random.random(count)
    third = (
        pulses.ground + (top - pulses.ground) * random.random(count) ** 1.3
    )  # stems and saplings
    for layer, share in (
        (first, leafiness),
        (second, 0.6 * leafiness),
        (third, random.uniform(0, 0.4)),
    ):
        pulses.add_plants(np.where(random.random(count) < share, layer, np.nan), stopping)


def add_undergrowth(pulses: Pulses, cover: float) -> None:
    """Thickets and ferns, which stop most pulses a little above the ground."""
    random, count = pulses.random, len(pulses.xy)
    patches = Waves(random, log_uniform(random, 1.5, 6), log_uniform(random, 8, 60), 10, 0.4)
    thick = ramp((patches(pulses.xy) + 4 * (cover - 0.5)) * random.uniform(0.7, 3))
    top = (
        log_uniform(random, 0.5, 5)
        * thick**0.5
        * (1 + 0.25 * Waves(random, 1, 7, 6, 0.3)(pulses.xy))
    )
    heights = pulses.ground + top * random.random(count) ** random.uniform(0.2, 1.2)
    hit = (random.random(count) < thick * random.uniform(0.5, 0.97)) & (pulses.classes == GROUND)
    pulses.add_plants(np.where(hit, heights, np.nan), random.uniform(0.5, 1))
