"""Cached, reduced pairs, and the random training samples drawn from them."""

import contextlib
import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from ..._files import atomic, content_hash
from ...errors import InputError
from ...formats.images.color import in_space
from ...formats.images.files import read_image
from ...formats.images.image import Image, as_floats, at_depth
from ...ops.bilateral import thumbnail
from .layouts import Pair

_LAYOUT_VERSION = 1  # part of the cache key
_CACHED_PIXELS = 400_000


def read_pair(pair: Pair) -> tuple[Image, Image]:
    before, after = read_image(pair.input), read_image(pair.target)
    if before.data.shape != after.data.shape:
        sizes = [f"{image.data.shape[1]} x {image.data.shape[0]}" for image in (before, after)]
        raise InputError(
            f"{pair.input} is {sizes[0]}, but {pair.target} is {sizes[1]}, both upright. "
            "A pair must show the same pixels: export it again without cropping or turning."
        )
    return before, after


def cached_pair(pair: Pair, profile: bytes | None, cache: Path) -> Path:
    """An array (3, H, W, 3): input and target at every n-th pixel, then the input's block means.

    The grid is applied to single pixels, so those keep their noise. Thumbnails need the means.
    """
    contents = [content_hash(path, cache) for path in (pair.input, pair.target)]
    key = hashlib.sha256(repr([_LAYOUT_VERSION, contents, profile]).encode()).hexdigest()[:32]
    path = cache / "pairs" / f"{key}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):  # absent, or cut short
        np.load(path, mmap_mode="r")
        return path
    sides = [in_space(image.data, image.icc_profile, profile) for image in read_pair(pair)]
    height, width = sides[0].shape[:2]
    step = min(math.ceil(math.sqrt(height * width / _CACHED_PIXELS)), height, width)
    sides = [side[: height // step * step, : width // step * step] for side in sides]
    layers = [side[step // 2 :: step, step // 2 :: step] for side in sides]
    if step > 1:
        rows = sides[0].reshape(height // step, step, -1).sum(1, dtype=np.uint32)
        means = rows.reshape(len(rows), -1, step, 3).mean(2) * (
            65535 / step / np.iinfo(sides[0].dtype).max
        )
        layers.append(means.round().astype(np.uint16))
    dtype = np.result_type(*layers)
    with atomic(path) as partial, partial.open("wb") as file:
        np.save(file, np.stack([at_depth(layer, dtype) for layer in layers]))
    return path


def _layers(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    layers = np.asarray(np.load(path, mmap_mode="r"))
    return layers[0], layers[1], layers[2 if len(layers) > 2 else 0]


def _resized(data: np.ndarray, size: int) -> Tensor:
    image = torch.from_numpy(as_floats(data)).permute(2, 0, 1)[None]
    return F.interpolate(image, (size, size), mode="bilinear", antialias=len(data) > 1.5 * size)[0]


def cached_sides(path: Path) -> tuple[np.ndarray, np.ndarray]:
    return _layers(path)[:2]


def whole_thumbnail(path: Path, size: int) -> tuple[Tensor, float]:
    """Of the input, as (3, size, size), and the target's mean value."""
    _, after, smooth = _layers(path)
    means = thumbnail(torch.from_numpy(np.array(smooth)), size)
    return means, float(after.mean()) / np.iinfo(after.dtype).max


def fingerprint(path: Path) -> Tensor:
    """A unit vector that is near that of another photo of the same scene."""
    grey = _resized(_layers(path)[1], 12).mean(0).flatten()
    return F.normalize(grey - grey.mean(), dim=0)


@dataclass
class Augmentation:
    """configs/data/image_pairs.yaml explains each."""

    flip: bool = True
    turn: bool = False
    shuffle_colors: bool = False
    crop: float = 0.3
    exposure: float = 0.0
    noise: float = 0.0

    @classmethod
    def none(cls) -> "Augmentation":
        return cls(flip=False, crop=0)


class PairSamples(Dataset[dict[str, Tensor]]):
    """Sample i is the same whenever and wherever it is drawn."""

    def __init__(
        self, paths: list[Path], size: int, thumbnail_size: int, augment: Augmentation, seed: int
    ) -> None:
        self.paths, self.size, self.thumbnail_size = paths, size, thumbnail_size
        self.augment, self.seed = augment, seed

    def _window(
        self, length: int, share: float, random: np.random.Generator
    ) -> tuple[slice, np.ndarray]:
        """A stretch of one axis, and `size` evenly spread pixels of it."""
        span = max(1, round(length * share))
        first = int(random.integers(length - span + 1))
        places = (np.arange(self.size) + random.random()) * (span / self.size)
        return slice(first, first + span), first + places.astype(int).clip(max=span - 1)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        lap, place = divmod(index, len(self.paths))
        chosen = np.random.default_rng([self.seed, lap]).permutation(len(self.paths))[place]
        before, after, smooth = _layers(self.paths[chosen])
        random = np.random.default_rng([self.seed, index, 1])
        share = 1 - self.augment.crop * random.random()
        (rows, y), (columns, x) = (self._window(n, share, random) for n in before.shape[:2])
        sample = {"thumbnail": _resized(smooth[rows, columns], self.thumbnail_size)}
        for name, layer in (("input", before), ("target", after)):
            sample[name] = torch.from_numpy(as_floats(layer.take(y, 0).take(x, 1))).permute(2, 0, 1)
        return augmented(sample, self.augment, random, np.zeros((2, 2)))


def augmented(
    sample: dict[str, Tensor], augment: Augmentation, random: np.random.Generator, window: Any
) -> dict[str, Tensor]:
    """Moves `window` along: a patch's top and left, above its height and width, in 0..1."""
    if augment.flip and random.random() < 0.5:
        sample = {name: image.flip(2) for name, image in sample.items()}
        window[0, 1] = 1 - window[:, 1].sum()
    if augment.turn:
        quarters = int(random.integers(4))
        sample = {name: image.rot90(quarters, (1, 2)) for name, image in sample.items()}
        for _ in range(quarters):
            window[:] = [[1 - window[:, 1].sum(), window[0, 0]], window[1, ::-1].tolist()]
    if augment.shuffle_colors:
        order = torch.from_numpy(random.permutation(3))
        sample = {name: image[order] for name, image in sample.items()}
    if augment.noise:
        grain = random.standard_normal((*sample["input"].shape[1:], 3), np.float32)
        grain *= augment.noise * random.random()
        sample["input"].add_(torch.from_numpy(grain).permute(2, 0, 1)).clamp_(0, 1)
    if augment.exposure:
        gain = 2 ** (augment.exposure * random.uniform(-1, 1))
        for name in ("thumbnail", "input"):
            sample[name].mul_(gain).clamp_(max=1)
    return sample


def stack(samples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Pictures as (B, 3, H, W), with channels last in memory."""

    def stacked(values: list[Tensor]) -> Tensor:
        if values[0].dim() != 3:
            return torch.stack(values)
        return torch.stack([each.permute(1, 2, 0) for each in values]).permute(0, 3, 1, 2)

    return {name: stacked([sample[name] for sample in samples]) for name in samples[0]}
