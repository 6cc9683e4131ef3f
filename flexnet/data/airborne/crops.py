"""Training samples for any airborne survey: real crops, altered ones and generated land."""

import numpy as np
import torch
from torch import Tensor

from ..scans.crops import Crops
from ..scans.labels import IGNORED
from ..scans.strays import find_strays
from . import plants
from .pulses import (
    BUILDING,
    GROUND,
    HIGH_NOISE,
    LOW_NOISE,
    VEGETATION,
    Patch,
    Pulses,
    footprints,
    with_gaps,
)
from .relief import Random, Relief, Waves, heading, log_uniform
from .towns import Town

_SPARSEST = 0.12  # pulses per square metre
_FOREST_SHARE, _TOWN_SHARE, _BARE_SHARE = 0.19, 0.22, 0.06  # the rest is real


def _slope(random: Random, flat_share: float, steepest: float) -> float:
    if random.random() < flat_share:
        return random.uniform(0, 0.06)
    return random.uniform(0.05, steepest)


def forest(random: Random, count: int) -> Patch:
    xy, reach = footprints(random, log_uniform(random, 0.25, 12), int(0.7 * count))
    relief = Relief(random, _slope(random, 0.15, 1.2), reach, breaks=0.3)
    pulses = Pulses(random, xy, relief(xy))
    plants.add_trees(
        pulses, relief, reach, log_uniform(random, 0.15, 1.5), log_uniform(random, 5, 38)
    )
    if random.random() < 0.5:
        plants.add_trees(pulses, relief, reach, log_uniform(random, 0.1, 1), random.uniform(2, 7))
    if random.random() < 0.85:
        plants.add_undergrowth(pulses, random.uniform(0.2, 1.1))
    return pulses.returns()


def town(random: Random, count: int, built: bool) -> Patch:
    """Without buildings: quarries, banks and bare mountains, with a few bushes."""
    xy, reach = footprints(
        random,
        log_uniform(random, _SPARSEST, 2) if random.random() < 0.6 else log_uniform(random, 2, 70),
        count,
    )
    slope = _slope(random, 0.4, 0.65) if built else _slope(random, 0.25, 1.1)
    relief = Relief(random, slope, reach, breaks=0.35 if built else 0.85)
    pulses = Pulses(random, xy, relief(xy))
    streets = Town(pulses, relief, reach)
    if random.random() < 0.25:
        streets.add_bridge()
    if built:
        streets.add_buildings()
        streets.add_clutter()
    plants.add_trees(pulses, relief, reach, log_uniform(random, 0.01, 0.4), random.uniform(5, 20))
    plants.add_trees(
        pulses, relief, reach, log_uniform(random, 0.005, 0.15), random.uniform(1.5, 5)
    )
    if random.random() < 0.4:
        plants.add_undergrowth(pulses, random.uniform(0, 0.4))
    return pulses.returns()


def with_noise(random: Random, patch: Patch) -> Patch:
    """Low and high points, alone and in clumps."""
    ground, parts = np.flatnonzero(patch.candidates[:, GROUND] & (patch.candidates.sum(1) == 1)), []
    for _ in range(int(log_uniform(random, 1, 60)) if len(ground) else 0):
        is_low = random.random() < 0.85
        size = 1 if random.random() < 0.7 else int(log_uniform(random, 2, 30))
        anchor, gap = patch.xyz[random.choice(ground)], log_uniform(random, 1.2, 50)
        spread = min(log_uniform(random, 0.1, 2.5), gap / 4) * np.array(
            [1, 1, random.uniform(0.1, 1)]
        )
        height = anchor[2] - gap if is_low else patch.xyz[:, 2].max() + 8 + 3 * gap
        xyz = np.append(anchor[:2], height) + spread * random.standard_normal((size, 3)).clip(-2, 2)
        echoes = np.tile([False, is_low and random.random() < 0.3], (size, 1))
        parts.append(Patch.of(xyz, LOW_NOISE if is_low else HIGH_NOISE, echoes))
    return patch.joined(*parts)


def as_surveyed(random: Random, patch: Patch, rough: bool) -> Patch:
    """What instruments and deliveries do to a scan."""
    kind = random.random()
    if kind < 0.2:  # only last returns; only first ones, as in photogrammetry; or those two
        unwanted = [patch.echoes[:, 0], patch.echoes[:, 1], patch.echoes.all(1)][int(kind * 15)]
        patch = patch.take(~np.asarray(unwanted)) if not unwanted.all() else patch
    if random.random() < 0.15:
        patch = with_gaps(random, patch)
    if random.random() < 0.3:  # the edge of the survey
        patch = patch.take(
            patch.xyz[:, :2] @ heading(random)[0]
            <= max(random.uniform(0, 30), np.hypot(*patch.xyz[:, :2].T).min())
        )
    if random.random() < 0.15:  # a second flight line, or first and last returns listed apart
        again = patch.take(random.random(len(patch.xyz)) < random.uniform(0.1, 0.5))
        shift = log_uniform(random, 0.02, 0.3)
        scatter = random.normal(0, [shift, shift, 0.03], (len(again.xyz), 3))
        again.xyz[:] += scatter + [0, 0, random.normal(0, 0.04)]
        patch = patch.joined(again)
    error = log_uniform(random, 0.01, 0.09) if rough else 0.05 * random.random() ** 3
    noise = error * random.standard_normal(patch.xyz.shape, np.float32)
    patch.xyz[:] += noise * np.array([2, 2, 1], np.float32)
    return with_noise(random, patch) if random.random() < 0.35 else patch


class AirborneCrops(Crops):
    """Sample i is the same whenever and wherever it is drawn."""

    def _real(self, random: Random) -> Patch:
        scene, center = self._center(random)
        records = self._with_rim(scene, center, random, 3 * _SPARSEST)
        xyz = ((records["xyz"] - center) @ self.augmentation.linear_map(random).T).astype(
            np.float32
        )
        echoes = scene.features(self.spec, records) > 0
        patch = Patch(xyz, self._labels(scene).candidates(records["code"]), echoes)
        ground = patch.candidates[:, GROUND] & (patch.candidates.sum(1) == 1)
        if random.random() < 0.25 and patch.candidates[:, VEGETATION].mean() > 0.1:
            patch = _overgrown(random, patch, ground)
        if random.random() < 0.6:
            built = patch.candidates[:, BUILDING].mean() > 0.1
            reach = float(np.abs(xyz[:, :2]).max())
            relief = Relief(random, random.uniform(0.02, 0.4 if built else 1), reach, breaks=0.2)
            patch.xyz[:, 2] += relief(patch.xyz[:, :2])
        return patch

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self.seed, index])
        kind = np.searchsorted(
            np.cumsum([_FOREST_SHARE, _TOWN_SHARE, _BARE_SHARE]), random.random()
        )
        if kind == 3:
            patch = self._real(random)
        else:
            patch = (
                forest(random, self.points) if kind == 0 else town(random, self.points, kind == 1)
            )
        patch = as_surveyed(random, patch, rough=kind != 3)
        if random.random() < 0.7:  # as in prediction; else the network is left to find all noise
            patch = patch.take(find_strays(patch.xyz.astype(np.float64), self.spec.voxel_size) == 0)
        xyz = patch.xyz - np.median(patch.xyz[::50], axis=0) + random.uniform(0, 64, 3)
        echoes = patch.echoes & (random.random() >= self.input_dropout)
        sole = patch.candidates.sum(1) == 1
        sample = {
            "points": xyz.astype(np.float32),
            "features": echoes.astype(np.float32),
            "labels": np.where(sole, patch.candidates.argmax(1), IGNORED),
            "candidates": patch.candidates,
        }
        return {name: torch.from_numpy(values) for name, values in sample.items()}


def _overgrown(random: Random, patch: Patch, ground: np.ndarray) -> Patch:
    """With few ground points under the plants, as in summer."""
    cells = np.floor(patch.xyz[:, :2] / random.uniform(2, 5)) @ [1, 1e4]
    plants_only = patch.candidates[:, VEGETATION] & ~patch.candidates[:, GROUND]
    shaded = ground & np.isin(cells, cells[plants_only])
    thick = Waves(random, 5, 40)(patch.xyz[:, :2]) > -1
    return patch.take(
        ~(shaded & thick & (random.random(len(cells)) > log_uniform(random, 0.01, 0.4)))
    )
