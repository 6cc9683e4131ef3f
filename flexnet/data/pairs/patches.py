"""Training samples of adjoining pixels at full size, from which a denoiser learns."""

import contextlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..._files import atomic
from ...formats.images.color import in_space
from ...formats.images.image import as_floats, at_depth
from .layouts import Pair
from .samples import Augmentation, augmented, read_pair, whole_thumbnail

_BAND, _MOST_BANDS = 256, 5  # of a large photo, the cache keeps where such rows and columns cross


def _kept(length: int) -> np.ndarray:
    """The rows, or the columns, that the cache keeps."""
    if length <= _BAND * _MOST_BANDS:
        return np.arange(length)
    starts = np.linspace(0, length - _BAND, _MOST_BANDS).astype(int)
    return (starts[:, None] + np.arange(_BAND)).ravel()


def cached_patches(pair: Pair, profile: bytes | None, reduced: Path) -> tuple[Path, list[int]]:
    """An array (2, h, w, 3) beside the `reduced` pair, and the photo's height and width."""
    for path in reduced.parent.glob(f"{reduced.stem}_*x*.npy"):
        with contextlib.suppress(OSError, ValueError, EOFError):  # cut short
            np.load(path, mmap_mode="r")
            return path, [int(text) for text in path.stem.partition("_")[2].split("x")]
    images = read_pair(pair)
    height, width = images[0].data.shape[:2]
    chosen = np.ix_(_kept(height), _kept(width))
    sides = [in_space(image.data[chosen], image.icc_profile, profile) for image in images]
    path = reduced.with_name(f"{reduced.stem}_{height}x{width}.npy")
    with atomic(path) as partial, partial.open("wb") as file:
        np.save(file, np.stack([at_depth(side, np.result_type(*sides)) for side in sides]))
    return path, [height, width]


class PairPatches(Dataset[dict[str, Tensor]]):
    """A sample also has its "window" (4): top, left, height and width, as shares of the photo's.

    Its "thumbnail" shows the whole photo, and its "brightness" is the whole target's mean.
    """

    def __init__(
        self,
        photos: list[tuple[Path, list[int]]],
        reduced: list[Path],
        size: int,
        thumbnail_size: int,
        augment: Augmentation,
        seed: int,
    ) -> None:
        self.photos, self.size, self.augment, self.seed = photos, size, augment, seed
        self.wholes = [whole_thumbnail(path, thumbnail_size) for path in reduced]

    def _stretch(self, length: int, random: np.random.Generator) -> tuple[np.ndarray, int]:
        """Rows of the cached array, and the first one's place in the photo."""
        kept = _kept(length)
        band = length if len(kept) == length else _BAND
        first = band * random.integers(len(kept) // band)
        first += random.integers(max(band - self.size, 0) + 1)
        return np.minimum(first + np.arange(self.size), len(kept) - 1), int(kept[first])

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self.seed, index, 2])
        chosen = int(random.integers(len(self.photos)))
        (path, lengths), (thumbnail, brightness) = self.photos[chosen], self.wholes[chosen]
        (rows, top), (columns, left) = (self._stretch(length, random) for length in lengths)
        sides = as_floats(np.asarray(np.load(path, mmap_mode="r")).take(rows, 1).take(columns, 2))
        before, after = torch.from_numpy(sides).permute(0, 3, 1, 2)
        window = np.array([[top, left], [self.size, self.size]]) / lengths
        sample = {"thumbnail": thumbnail.clone(), "input": before, "target": after}
        sample = augmented(sample, self.augment, random, window)
        window = torch.from_numpy(window).float().flatten()
        return sample | {"window": window, "brightness": torch.tensor(brightness)}
