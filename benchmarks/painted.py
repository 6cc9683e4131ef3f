"""Pairs for a machine that has NumPy and torch alone: painted shapes, badly lit and then lifted."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from flexnet.data import Image, ImagePairs, Pair
from flexnet.data.pairs.toned import lifted
from flexnet.formats import Format, register_format

_SIZE = 200, 300
_SEEDS = {"train": range(64), "val": range(64, 68), "test": range(68, 72)}


def _smooth(values: np.ndarray | Tensor) -> np.ndarray:
    """(C, h, w) as (200, 300, C)."""
    large = F.interpolate(torch.as_tensor(values, device="cpu")[None], _SIZE, mode="bicubic")
    return large[0].permute(1, 2, 0).numpy()


def painted_pair(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Before and after, as uint8 (200, 300, 3)."""
    random = np.random.default_rng(seed)
    scene, places = _smooth(random.random((3, 3, 4))), np.indices(_SIZE).transpose(1, 2, 0)
    for _ in range(40):
        offsets = (places - random.random(2) * _SIZE) / random.uniform(5, 50, 2)
        scene[np.linalg.norm(offsets, random.choice([2, np.inf]), 2) < 1] = random.random(3)
    light = _smooth(random.uniform(0.15, 1, (1, 2, 3))) * random.uniform(0.4, 1)
    before = (scene * _smooth(random.uniform(0.85, 1, (1, 50, 75))) * light).clip(0, 1)
    blocks = before.reshape(8, 25, 12, 25, 3).mean((1, 3, 4))
    after = lifted(before, _smooth(blocks[None]).clip(0))
    return (255 * before).round().astype(np.uint8), (255 * after).round().astype(np.uint8)


def read(path: Path) -> Image:
    return Image(np.load(path))


# At import, so that a loader's workers know it too.
register_format(Format("NumPy", "image", (), __name__, rb"\x93NUMPY"))


class PaintedPairs(ImagePairs):
    """Writes its pairs to the cache as NumPy files."""

    def files(self) -> dict[str, list[Pair]]:
        found: dict[str, list[Pair]] = {}
        for split, seeds in _SEEDS.items():
            for seed in seeds:
                paths = [self.cache / f"{seed:02}_{side}.npy" for side in ("input", "target")]
                for path, pixels in zip(paths, painted_pair(seed), strict=True):
                    np.save(path, pixels)
                found.setdefault(split, []).append(Pair(f"{split}/{seed:02}", *paths))
        return found
