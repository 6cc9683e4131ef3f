"""Generated trees and undergrowth."""

import math

import numpy as np
import torch

from ... import ops
from .pulses import BRIDGE, GROUND, WATER, Pulses
from .relief import Waves, log_uniform, ramp


def _crowns(
    pulses: Pulses, reach: float, cover: float, height: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pulses that meet a crown, and the top and the depth of the highest over each."""
    random = pulses.random
    radius = min(max(height * random.uniform(0.12, 0.35), 0.7), 7 + height / 15)
    stems = random.uniform(
        -reach, reach, (min(int(5 * reach**2 / (math.pi * radius**2)) + 3, 6000), 2)
    )
    stands = Waves(random, 15, 200)(stems) * random.uniform(0, 0.7)
    stems = np.asarray(
        stems[random.random(len(stems)) < cover * (1 + stands) + 0.3 * stands * cover**0.5],
        np.float32,
    )
    feet = pulses.nearest(stems)[:, 0]
    is_dry = ~np.isin(pulses.classes[feet], (WATER, BRIDGE))
    stems, feet = stems[is_dry], feet[is_dry]
    if len(stems) < 3:
        return feet[:0], pulses.ground[:0], pulses.ground[:0]
    size = random.lognormal(0, 0.28, len(stems)).astype(np.float32)
    index, places = ops.KnnIndex(torch.from_numpy(stems)), torch.from_numpy(pulses.xy)
    squares, nearest, _ = (each.numpy() for each in index.query(places, 3))
    rows = np.flatnonzero(squares[:, 0] < np.square(1.3 * radius * size.max()))
    squares, nearest = (each.take(rows, axis=0).T.copy() for each in (squares, nearest))
    outline = 1 + 0.15 * Waves(random, 0.5 * radius, 2 * radius, 5)(pulses.xy.take(rows, axis=0))
    out = np.sqrt(squares) / (radius * size.take(nearest) * outline)
    depth = height * size.take(nearest) * random.uniform(0.35, 0.85)
    is_conifer = (random.random(len(stems)) < random.choice([0, 0, 0.5, 1])).take(nearest)
    drop = np.where(is_conifer, out, 0.6 * (1 - np.sqrt(ramp(1 - out**2))))
    summits = (pulses.ground[feet] + height * size).take(nearest)
    tops = np.where(out < 1, summits - depth * drop, -np.inf)
    top = tops.max(0)
    left = ((tops == top) * depth * (1.05 - drop)).max(0)
    is_met = np.isfinite(top)
    return rows[is_met], (top + (outline - 1) * 0.6 * radius)[is_met], left[is_met]


def add_trees(pulses: Pulses, reach: float, cover: float, height: float) -> None:
    random = pulses.random
    rows, top, depth = _crowns(pulses, reach, cover, height)
    count, ground = len(rows), pulses.ground[rows]
    # Few trees stand on roofs, but many lean over their edges.
    is_low = top < pulses.surface[rows] + random.uniform(1, 6)
    top[(pulses.classes[rows] != GROUND) & is_low] = np.nan
    is_bare = random.random() < 0.15  # the thin twigs of winter must not pass for wires
    leafiness = random.uniform(0.08, 0.55) if is_bare else random.uniform(0.55, 1)
    stopping = random.uniform(0.2, 0.85)
    first = top - random.exponential(log_uniform(random, 0.1, 1.5) * min(1, height / 10), count)
    second = top - depth * random.random(count)
    stems_and_saplings = ground + (top - ground) * random.random(count) ** 1.3
    for layer, share in (
        (first, leafiness),
        (second, 0.6 * leafiness),
        (stems_and_saplings, random.uniform(0, 0.4) * leafiness),
    ):
        heights = np.full(len(pulses.xy), np.nan, np.float32)
        heights[rows] = np.where(random.random(count) < share, layer, np.nan)
        pulses.add_plants(heights, stopping)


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


def add_scattered_plants(pulses: Pulses, reach: float) -> None:
    random = pulses.random
    add_trees(pulses, reach, log_uniform(random, 0.01, 0.4), random.uniform(5, 20))
    add_trees(pulses, reach, log_uniform(random, 0.005, 0.15), random.uniform(1.5, 5))
    if random.random() < 0.4:
        add_undergrowth(pulses, random.uniform(0, 0.4))


def add_forest(pulses: Pulses, reach: float) -> None:
    random = pulses.random
    height = log_uniform(random, 5, 38)
    if random.random() < 0.12:  # the giants that rise from a rainforest
        add_trees(pulses, reach, log_uniform(random, 0.02, 0.2), height * random.uniform(1.3, 1.8))
    add_trees(pulses, reach, log_uniform(random, 0.15, 1.5), height)
    if random.random() < 0.5:
        add_trees(pulses, reach, log_uniform(random, 0.1, 1), random.uniform(2, 7))
    if random.random() < 0.85:
        add_undergrowth(pulses, random.uniform(0.2, 1.1))
