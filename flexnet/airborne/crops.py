"""Training samples for any airborne survey: real crops, altered ones and generated land."""

import numpy as np
import torch
from torch import Tensor

from ..data.clouds.crops import Crops
from ..data.clouds.labels import IGNORED
from ..data.clouds.strays import find_strays
from .generated import lands
from .generated.crags import as_crags
from .generated.instruments import as_surveyed
from .generated.power_lines import with_power_line
from .generated.pulses import (
    BRIDGE,
    BUILDING,
    CLASS_NAMES,
    GROUND,
    OTHER,
    TOWER,
    VEGETATION,
    WATER,
    WIRE,
    Patch,
)
from .generated.relief import Random, Relief, Rocks, Waves, log_uniform

_REAL_SHARE, _POWER_LINE_SHARE = 0.52, 0.2
# What stands for a class in a resumed run whose model lacks it.
_STAND_INS = {WATER: GROUND, WIRE: OTHER, TOWER: OTHER, BRIDGE: OTHER}


class AirborneCrops(Crops):
    """Sample i is the same whenever and wherever it is drawn."""

    def _real(self, random: Random) -> Patch:
        scene, center = self._center(random)
        records = self._with_rim(scene, center, random, 3 * lands.SPARSEST)
        sample = {"points": records["xyz"] - center}
        for transform in self.augmentation.linear_maps:
            transform.apply(sample, random)
        xyz = sample["points"].astype(np.float32)
        echoes = scene.features(self.spec, records) > 0
        candidates = np.zeros((len(xyz), len(CLASS_NAMES)), bool)
        candidates[:, : len(self.spec.classes)] = scene.labels.candidates(records["code"])
        patch = Patch(xyz, candidates, echoes)
        if random.random() < 0.25 and patch.candidates[:, VEGETATION].mean() > 0.1:
            patch = _overgrown(random, patch, patch.surely(GROUND))
        is_level = (patch.surely(WATER) | patch.surely(BRIDGE)).sum() > 20
        if random.random() < 0.14 and patch.surely(GROUND).sum() > 2500:
            return _as_rocks(random, patch)
        if random.random() < 0.6 and not is_level:
            built = patch.candidates[:, BUILDING].mean() > 0.1
            reach = float(np.abs(xyz[:, :2]).max())
            relief = Relief(random, random.uniform(0.02, 0.4 if built else 1), reach, breaks=0.2)
            patch.xyz[:, 2] += relief(patch.xyz[:, :2])
        return patch

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self.seed, index])
        is_real = random.random() < _REAL_SHARE
        patch = self._real(random) if is_real else lands.any_land(random, self.points)
        if random.random() < _POWER_LINE_SHARE:
            patch = with_power_line(random, patch)
        if len(patch.xyz) < 100:  # a dark lake, or a corner of a file
            return self[index + 2**40]
        patch = as_surveyed(random, patch, rough=not is_real)
        if random.random() < 0.7:  # as in prediction; else the network is left to find all noise
            patch = patch.take(find_strays(patch.xyz.astype(np.float64), self.spec.voxel_size) == 0)
        xyz = patch.xyz - np.median(patch.xyz[::50], axis=0) + random.uniform(0, 64, 3)
        echoes = patch.echoes & (random.random() >= self.input_dropout)
        candidates = patch.candidates[:, : len(self.spec.classes)].copy()
        for kind in range(len(self.spec.classes), len(CLASS_NAMES)):
            candidates[:, _STAND_INS[kind]] |= patch.candidates[:, kind]
        sample = {
            "points": xyz.astype(np.float32),
            "features": echoes.astype(np.float32),
            "labels": np.where(candidates.sum(1) == 1, candidates.argmax(1), IGNORED),
            "candidates": candidates,
        }
        return {name: torch.from_numpy(values) for name, values in sample.items()}


def _as_rocks(random: Random, patch: Patch) -> Patch:
    """Its ground as crags, since a real scanner's pattern must not pass for the mark of a roof."""
    is_bare = random.random() < 0.75
    patch = patch.take(patch.surely(GROUND) if is_bare else ~patch.candidates[:, BUILDING])
    xy, z = patch.xyz[:, :2], patch.xyz[:, 2]
    reach = float(np.quantile(np.hypot(*xy.T), 0.8))
    z += Rocks(random, random.uniform(0.05, 1), 1.5 * reach)(xy)
    level = z.min()
    if is_bare and random.random() < 0.7:
        level = np.quantile(z, random.uniform(0.1, 0.6))
        is_wet, swell = z < level, log_uniform(random, 0.01, 0.15)
        z[is_wet] = level + swell * Waves(random, 1, 25, 8, 0.5)(xy[is_wet])
        patch.candidates[is_wet] = np.arange(len(CLASS_NAMES)) == WATER
        odds = log_uniform(random, 0.1, 0.8) * (1 + Waves(random, 1, 30, 8, 0.3)(xy))
        patch = patch.take(~is_wet | (random.random(len(z)) < odds))
    return as_crags(random, patch, level)


def _overgrown(random: Random, patch: Patch, ground: np.ndarray) -> Patch:
    """With few ground points under the plants, as in summer."""
    cells = np.floor(patch.xyz[:, :2] / random.uniform(2, 5)) @ [1, 1e4]
    plants_only = patch.candidates[:, VEGETATION] & ~patch.candidates[:, GROUND]
    shaded = ground & np.isin(cells, cells[plants_only])
    thick = Waves(random, 5, 40)(patch.xyz[:, :2]) > -1
    return patch.take(
        ~(shaded & thick & (random.random(len(cells)) > log_uniform(random, 0.01, 0.4)))
    )
