"""Generated ponds, rivers, canals and cuttings, with what crosses them and what floats on them."""

from typing import NamedTuple

import numpy as np

from .bridges import lay_deck
from .pulses import GROUND, OTHER, WATER, Pulses
from .relief import Random, Waves, heading, log_uniform, ramp
from .waters import Level, flood

_QUAY = 30.0  # the slope of a wall


class Banks(NamedTuple):
    height: float  # of the lowest, above the water
    slope: float

    @classmethod
    def natural(cls, random: Random) -> "Banks":
        height = log_uniform(random, 0.08, 3)
        return cls(height, log_uniform(random, 0.02 + 0.05 * height, 1.5))

    @classmethod
    def built(cls, random: Random) -> "Banks":
        return cls(log_uniform(random, 0.4, 4), random.choice([0.4, 0.7, 1.2, _QUAY, _QUAY, _QUAY]))


def dig(pulses: Pulses, inside: np.ndarray, level: Level, banks: Banks, is_wet: bool) -> None:
    """Lowers the land to `level` where it is `inside` (N), in metres from the shore.

    A dry floor is nearly as even as water, but it drains or is a little uneven.
    """
    random, out = pulses.random, (-inside).clip(0)
    dyke = 0.5 * banks.height - 0.3 * (out - random.uniform(3, 15)).clip(0)
    above = np.maximum(pulses.ground - level, dyke)
    unevenness = Waves(random, log_uniform(random, 2, 10), 80, 6, 0.6)(pulses.xy)
    slope = banks.slope * np.exp(random.uniform(0, 0.7) * unevenness)
    share = np.tanh(slope * out / np.abs(above).clip(0.01))
    if is_wet:
        floor = -(0.02 + min(banks.slope, 0.4) * inside).clip(0, 3) * (inside > 0)
    else:
        floor = log_uniform(random, 0.025, 0.2) * unevenness
        floor -= random.choice([0, log_uniform(random, 0.005, 0.1)]) * inside.clip(0, 20)
    rubble = log_uniform(random, 0.005, 0.04) * random.standard_normal(len(out), np.float32)
    rubble *= (inside < 0) | (not is_wet)
    pulses.set_ground(level + above * share + (floor + rubble) * (1 - share))
    if is_wet:
        flood(pulses, level, inside > 0, is_sheltered=banks.slope == _QUAY)
        _excuse_if_bright(pulses, inside, banks)
        if banks.slope < _QUAY and random.random() < 0.35:
            _add_reeds(pulses, inside, unevenness)


def _excuse_if_bright(pulses: Pulses, inside: np.ndarray, banks: Banks) -> None:
    """Water that returns every pulse, with no clear bank in sight, may pass for a field."""
    if (is_wet := inside > 0).any() and pulses.is_dark[is_wet].mean() < 0.2:
        pulses.is_borderline |= is_wet & ((inside > 40) | (banks.height < 0.2))


def _add_reeds(pulses: Pulses, inside: np.ndarray, patches: np.ndarray) -> None:
    random, count = pulses.random, len(inside)
    thick = ramp(1 + 0.7 * patches - np.abs(inside) / log_uniform(random, 1, 10))
    heights = pulses.surface + log_uniform(random, 0.3, 2.5) * random.random(count)
    pulses.add_plants(np.where(random.random(count) < 0.8 * thick, heights, np.nan), 0.8)


def _is_free(pulses: Pulses, inside: np.ndarray) -> bool:
    return bool((inside > 0).sum() >= 10 and (pulses.classes[inside > -5] == GROUND).all())


def add_basin(pulses: Pulses, is_wet: bool) -> None:
    """A pond, a lake with islands, a harbour or a reservoir; or a dry hollow."""
    random, radius = pulses.random, log_uniform(pulses.random, 5, 300 if is_wet else 50)
    center = random.choice(pulses.xy) + random.normal(0, 0.4 * radius, 2).astype(np.float32)
    u, v = np.abs(heading(random) @ (pulses.xy - center).T)
    narrowing = random.uniform(0.3, 1)
    if random.random() < 0.25:
        inside, banks = np.minimum(radius - u, narrowing * radius - v), Banks.built(random)
    else:
        bays = Waves(random, log_uniform(random, 4, 30), 3 * min(radius, 100), 8)(pulses.xy)
        inside = narrowing * radius - np.hypot(narrowing * u, v)
        inside += random.uniform(0.05, 0.5) * narrowing * min(radius, 100) * bays
        banks = Banks.natural(random)
    if _is_free(pulses, inside):
        level = float(np.quantile(pulses.ground[inside > -5], 0.05)) - banks.height
        dig(pulses, inside, level, banks, is_wet)


class Channel:
    """A strip that winds through the land. Each pulse lies `along` it, and `across` from it."""

    def __init__(self, pulses: Pulses, half_width: float, is_built: bool) -> None:
        random = pulses.random
        self.pulses, self.half_width = pulses, half_width
        self.banks = Banks.built(random) if is_built else Banks.natural(random)
        center = random.choice(pulses.xy) * random.uniform(0.3, 1)
        self.along, across = heading(random) @ (pulses.xy - center).T
        wavelength = (25 + 14 * half_width) * log_uniform(random, 0.6, 3)
        bend = random.uniform(0, 0.15 if is_built else 1) * wavelength / 8
        phase = 2 * np.pi * self.along / wavelength + random.uniform(0, 7)
        across += bend * (np.sin(phase) + 0.7 * np.sin(0.43 * phase + random.uniform(0, 7)))
        self.across = across / np.hypot(1, 2 * np.pi * bend / wavelength * np.cos(phase))
        swelling = Waves(random, 3 + half_width, wavelength, 5, 0.7)(pulses.xy)
        widths = half_width * (1 + random.uniform(0, 0.03 if is_built else 0.3) * swelling)
        self.inside = widths - np.abs(self.across)

    def dig(self, is_wet: bool) -> bool:
        """Whether there was room. A stream may fall as the land does, but a river hardly falls."""
        pulses, random = self.pulses, self.pulses.random
        if not _is_free(pulses, self.inside):
            return False
        along, ground = self.along[self.inside > -5], pulses.ground[self.inside > -5]
        steepest = log_uniform(random, 0.0003, 0.05) / (1 + self.half_width) ** 1.5
        steepest = steepest if is_wet else 0.05
        fall = np.cov(along, ground)[0, 1] / max(float(along.var()), 1)
        fall = np.copysign(np.clip(abs(fall), 0 if is_wet else 0.002, steepest), fall)
        lowest, usual = np.quantile(ground - fall * along, [0.02, 0.5])
        if usual - lowest > 6:  # water would not have come this way
            return False
        self.level = (lowest - self.banks.height + fall * self.along).astype(np.float32)
        dig(pulses, self.inside, self.level, self.banks, is_wet)
        return True

    def add_crossing(self) -> None:
        """A road at about the level of the land: on a deck, or on a dam with a culvert in it."""
        pulses, random = self.pulses, self.pulses.random
        bank = min(1.3 * self.banks.height / self.banks.slope, 12)
        brink, width = self.half_width + bank, log_uniform(random, 0.9, 10)
        skew = random.choice([0, random.normal(0, 0.4)]) * self.across
        edge = width - np.abs(self.along + skew - random.choice(self.along[self.inside > 0]))
        is_near = (edge > -4) & (np.abs(self.across) < brink + 4)
        on_road = is_near & (edge > -1) & (np.abs(self.across) > brink)
        ends = [pulses.ground[on_road & (side * self.across > 0)] for side in (-1, 1)]
        if min(map(len, ends)) < 2 or (pulses.classes[is_near] > WATER).any():
            return
        road = np.interp(self.across, [-brink, brink], [np.median(end) for end in ends])
        hump = random.choice([0, 1]) * min(random.uniform(0.1, 2), 0.2 + 0.3 * brink)
        hump = max(hump, 0.5 - float(np.median((road - self.level)[is_near])))
        onward = np.abs(self.across) - brink
        road += hump * np.cos(np.pi / 2 * ramp(np.abs(self.across) / (brink + 12 * hump))) ** 2
        road += 0.015 * edge.clip(0)  # its camber
        is_dam = random.random() < (0.85 if self.half_width < 1.5 else 0.25)
        is_dam &= self.banks.slope < _QUAY
        side_slope = random.uniform(0.4, 1) if is_dam else random.choice([0.7, _QUAY])
        # The street along a quay rises to a hump too.
        side_slope = np.where(onward > 0, random.choice([0.08, 0.2, side_slope]), side_slope)
        fill = road + side_slope * edge.clip(max=0) - 0.1 * (onward - 12 * hump).clip(0)
        span = random.uniform(0.8 * self.half_width, brink)
        inward = np.full(len(edge), -1.0) if is_dam else span - np.abs(self.across)
        rows = np.flatnonzero((inward <= 0) & (fill > pulses.surface) & (onward < 5 + 12 * hump))
        pulses.ground[rows] = pulses.surface[rows] = fill[rows]
        pulses.classes[rows], pulses.is_dark[rows] = GROUND, False
        lay_deck(pulses, np.flatnonzero((edge > 0) & (inward > 0)), road, edge, inward)

    def add_boats(self) -> None:
        """Moored along a bank; and jetties, which unlike a deck end in the water."""
        pulses, random = self.pulses, self.pulses.random
        wet = np.flatnonzero(pulses.classes == WATER)
        for place in random.choice(self.along, random.integers(1, 12)):
            is_jetty = random.random() < 0.2
            length = random.uniform(1, 4) if is_jetty else log_uniform(random, 4, 35)
            beam = random.uniform(3, 15) if is_jetty else 1.2 + length * random.uniform(0.1, 0.2)
            afloat = self.half_width - random.choice([-1, 1]) * self.across[wet]
            is_under = (afloat < min(beam, 0.8 * self.half_width)) & (self.inside[wet] > 0)
            rows = wet[is_under & (np.abs(self.along[wet] - place) < length / 2)]
            clutter = random.choice([0, 0.3]) * random.random(len(rows))
            pulses.cover(rows, self.level[rows] + log_uniform(random, 0.3, 3) + clutter, OTHER)
            pulses.is_dark[rows] = False
