"""Replays generated land to a model that is being adapted to one site, against forgetting."""

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..data.clouds.crops import Crops
from ..data.clouds.labels import IGNORED
from .generated import lands
from .generated.instruments import as_surveyed
from .generated.power_lines import with_power_line


class WithReplay(Dataset[dict[str, Tensor]]):
    """Every fourth sample is generated land, without labels, whose points are "elsewhere"."""

    def __init__(self, crops: Crops) -> None:
        self.crops = crops

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        crops, spec = self.crops, self.crops.spec
        random = np.random.default_rng([crops.seed, index, 1])
        patch = lands.any_land(random, crops.points) if index % 4 == 1 else None
        if patch is None or len(patch.xyz) < 100:
            sample = crops[index]
            return sample | {"elsewhere": torch.zeros(len(sample["points"]), dtype=torch.bool)}
        patch = with_power_line(random, patch) if random.random() < 0.15 else patch
        patch = as_surveyed(random, patch, rough=True)
        count = len(patch.xyz)
        features = np.zeros((count, spec.in_channels), np.float32)
        features[:, :2] = patch.echoes & (random.random() < 0.6)  # the ready model's own inputs
        arrays = {"points": patch.xyz, "features": features, "labels": np.full(count, IGNORED)}
        arrays["elsewhere"] = np.ones(count, bool)
        if crops.has_sets:
            arrays["candidates"] = np.zeros((count, len(spec.classes)), bool)
        return {name: torch.from_numpy(values) for name, values in arrays.items()}
