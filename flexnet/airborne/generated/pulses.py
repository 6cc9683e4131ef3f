"""Laser pulses over generated land, and what each of them meets on its way down."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import torch

from ... import ops
from .relief import Random, Waves, heading, log_uniform

CLASS_NAMES = ["other", "ground", "vegetation", "building", "low noise", "high noise"]
CLASS_NAMES += ["water", "wire", "tower", "bridge deck"]
OTHER, GROUND, VEGETATION, BUILDING, LOW_NOISE, HIGH_NOISE, WATER, WIRE, TOWER, BRIDGE = range(10)


def count_true(flags: np.ndarray) -> np.ndarray:
    """`flags.sum(1)` for a few columns, but several times as fast."""
    return functools.reduce(np.add, flags.view(np.uint8).T)


class Patch(NamedTuple):
    """A piece of a survey, in metres around its centre."""

    xyz: np.ndarray  # (N, 3) float32
    candidates: np.ndarray  # (N, classes): whether a point may be of each class
    echoes: np.ndarray  # (N, 2): whether a later return followed it, and an earlier one preceded it

    @classmethod
    def of(
        cls, xyz: np.ndarray, classes: np.ndarray | int, echoes: np.ndarray | None = None
    ) -> "Patch":
        candidates = np.eye(len(CLASS_NAMES), dtype=bool).take(np.full(len(xyz), classes), axis=0)
        echoes = np.zeros((len(xyz), 2), bool) if echoes is None else echoes
        return cls(xyz.astype(np.float32), candidates, echoes)

    def surely(self, kind: int) -> np.ndarray:
        """(N): the points that can be of this class only."""
        return self.candidates[:, kind] & (count_true(self.candidates) == 1)

    def take(self, chosen: np.ndarray) -> "Patch":
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Patch(*(values.take(rows, axis=0) for values in self))

    def joined(self, *others: "Patch") -> "Patch":
        return Patch(*map(np.concatenate, zip(self, *others, strict=True)))


def nearest(points: np.ndarray, places: np.ndarray, count: int | np.integer) -> np.ndarray:
    """(n, count): the rows of the `points` around each of the `places`, nearest first."""
    known, asked = (torch.tensor(each, dtype=torch.float32) for each in (points, places))
    return ops.KnnIndex(known).query(asked, min(int(count), len(points)))[1].numpy()


def scan_pattern(random: Random, density: float, length: float, width: float) -> np.ndarray:
    """Places (N, 2) in a rectangle around 0: in scan lines, or in no pattern at all."""
    if random.random() < 0.35:
        xy = random.random((int(length * width * density), 2), np.float32) - 0.5
        return xy * np.array([length, width], np.float32)
    spacing, stretch = density**-0.5, log_uniform(random, 1, 2.2)
    x, y = np.meshgrid(
        np.arange(-length / 2, length / 2, spacing * stretch, dtype=np.float32),
        np.arange(-width / 2, width / 2, spacing / stretch, dtype=np.float32),
    )
    y += spacing * random.random(x.shape[1], np.float32)
    xy = np.stack([x.ravel(), y.ravel()], axis=1)
    scatter = spacing * log_uniform(random, 0.02, 0.3)
    return xy + scatter * random.standard_normal(xy.shape, np.float32)


def _disc(random: Random, density: float, radius: float) -> np.ndarray:
    xy = scan_pattern(random, density, 2 * radius, 2 * radius)
    return xy.compress(np.hypot(*xy.T) < radius, axis=0) @ heading(random)


def footprints(random: Random, density: float, count: int) -> tuple[np.ndarray, float]:
    """About `count` places (N, 2), and how far they reach.

    A dense scan would cover too little to hold a large roof, so it gets a sparse rim.
    """
    radius, wanted = math.sqrt(count / density / math.pi), random.uniform(30, 75)
    if radius >= wanted:
        return _disc(random, density, radius), radius
    inner = radius * math.sqrt(0.65)
    rim = _disc(random, 0.35 * count / (math.pi * (wanted**2 - inner**2)), wanted)
    return np.concatenate(
        [_disc(random, density, inner), rim[np.square(rim).sum(1) > inner**2]]
    ), wanted


class Pulses:
    """Each pulse ends on a hard surface, and may be reflected or stopped by plants above that."""

    def __init__(self, random: Random, xy: np.ndarray, ground: np.ndarray) -> None:
        self.random, self.xy, self.ground = random, xy, ground
        self.surface, self.classes = ground.copy(), np.full(len(xy), GROUND)
        self.plants: list[tuple[np.ndarray, float]] = []
        self.is_followed = np.zeros(len(xy), bool)  # by a return among the extras
        self.is_dark = np.zeros(len(xy), bool)  # its surface sends nothing back
        self.is_borderline = np.zeros(len(xy), bool)  # water or deck that may be called ground
        self.extras: list[Patch] = []

    def cover(self, rows: np.ndarray, heights: np.ndarray | float, kind: int) -> None:
        """Puts a hard surface over these pulses, where it is higher than what they have."""
        heights = np.broadcast_to(heights, len(rows))
        higher = heights > self.surface[rows] + 0.1
        self.surface[rows[higher]], self.classes[rows[higher]] = heights[higher], kind

    def set_ground(self, heights: np.ndarray) -> None:
        """Reshapes the land to these `heights` (N), where nothing stands or lies on it yet."""
        is_bare = self.classes == GROUND
        np.copyto(self.ground, heights, where=is_bare)
        np.copyto(self.surface, heights, where=is_bare)

    @functools.cached_property
    def _index(self) -> ops.KnnIndex:
        return ops.KnnIndex(torch.from_numpy(self.xy))

    def nearest(self, xy: np.ndarray) -> np.ndarray:
        """(n, 4): the pulses around each place."""
        places = torch.tensor(xy, dtype=torch.float32)
        return self._index.query(places, min(4, len(self.xy)))[1].numpy()

    def add_plants(self, heights: np.ndarray, stopping: float) -> None:
        """A return at each of `heights` (N), or none for NaN, which ends a share of its pulses."""
        self.plants.append((heights, stopping))

    def returns(self) -> Patch:
        random, count = self.random, len(self.xy)
        alive, last = np.ones(count, bool), np.full(count, np.inf, np.float32)
        heights, dead_zone = [], log_uniform(random, 0.4, 2.5)  # nearer returns merge into one
        for layer, stopping in self.plants:
            hit = alive & (layer > self.surface + 0.05) & (layer < last - dead_zone)
            heights.append(np.where(hit, layer, np.nan))
            last = np.where(hit, layer, last)
            alive &= ~(hit & (random.random(count) < stopping))
        arrives = alive & ~self.is_dark & (self.surface < last - dead_zone)
        heights.append(np.where(arrives, self.surface, np.nan))
        hits = ~np.isnan(stacked := np.stack(heights))
        running = np.stack(list(itertools.accumulate(hits.view(np.uint8))))
        found = np.flatnonzero(hits)  # those of the plants come first
        pulse, order, on_plants = found % count, running.take(found), hits[:-1].sum()
        is_followed = (order < running[-1].take(pulse)) | self.is_followed.take(pulse)
        xyz = np.column_stack([self.xy.take(pulse, axis=0), stacked.take(found)])
        # Pulses are not upright.
        xyz[:on_plants, :2] += 0.12 * random.standard_normal((on_plants, 2), np.float32)
        classes, is_borderline = self.classes.take(pulse), self.is_borderline.take(pulse)
        is_grass = (xyz[:, 2] - self.ground.take(pulse) < 0.2) & (classes != WATER)
        classes[:on_plants], is_borderline[:on_plants] = VEGETATION, False
        patch = Patch.of(xyz, classes, np.stack([is_followed, order > 1], axis=1))
        patch.candidates[:, GROUND] |= is_grass | is_borderline
        return patch.joined(*self.extras)


def with_gaps(random: Random, patch: Patch) -> Patch:
    """Water and dark roofs return nothing."""
    wet = Waves(random, 10, 150)(patch.xyz[:, :2]) > random.uniform(0.8, 2)
    return patch.take(~wet) if wet.mean() < 0.5 else patch
