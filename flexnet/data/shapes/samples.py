"""Augmented training shapes. Sample i is the same whenever and wherever it is drawn."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ...errors import InputError
from .reading import Shape
from .spec import ShapeSpec

TURNS = "any", "quarter", "none"
_FEWEST_POINTS = 16  # that thinning leaves


@dataclass
class ShapeAugmentation:
    """configs/data/shapes.yaml explains each."""

    turn: str | None = None
    mirror: bool = True
    stretch: float = 0.2
    thin: float = 0.9

    def __post_init__(self) -> None:
        if self.turn not in (None, *TURNS):
            raise InputError(f"data.augment.turn: expected {', '.join(TURNS)}, got {self.turn!r}.")
        if not (0 <= self.thin < 1 and self.stretch >= 0):
            raise InputError(
                "data.augment: expected a thin from 0 to under 1, and a stretch of 0+."
            )

    @classmethod
    def none(cls) -> "ShapeAugmentation":
        return cls(turn="none", mirror=False, stretch=0, thin=0)

    def matrix(self, random: np.random.Generator) -> np.ndarray:
        """(3, 3)."""
        heading, sides, *stretches = random.random(5)
        turns = {"any": heading, "quarter": heading // 0.25 / 4}.get(self.turn or "any", 0)
        cos, sin = math.cos(2 * math.pi * turns), math.sin(2 * math.pi * turns)
        x, y, z = ((1 + self.stretch) ** (2 * each - 1) for each in stretches)
        if self.mirror:
            x, y = x * (-1) ** int(2 * sides), y * (-1) ** int(4 * sides)
        return np.array([[x * cos, -x * sin, 0], [y * sin, y * cos, 0], [0, 0, z]], np.float32)

    def kept_share(self, random: np.random.Generator) -> float:
        """Half of the samples keep all of their points."""
        return (1 - self.thin) ** max(0, random.uniform(-1, 1))


@functools.lru_cache(maxsize=4)
def _order(seed: int, round_number: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, round_number, 0]).permutation(count)


class ShapeSamples(Dataset[dict[str, Tensor]]):
    """Goes through all the `shapes` in a random order, and then in another."""

    def __init__(
        self, shapes: list[Shape], spec: ShapeSpec, augmentation: ShapeAugmentation, seed: int
    ) -> None:
        self.shapes, self.spec, self.augmentation, self.seed = shapes, spec, augmentation, seed

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        round_number, place = divmod(index, len(self.shapes))
        shape = self.shapes[_order(self.seed, round_number, len(self.shapes))[place]]
        random, axes = np.random.default_rng([self.seed, index, 1]), shape.points.T
        total = len(shape.points)
        count = round(min(total, self.spec.points) * self.augmentation.kept_share(random))
        if (count := max(count, _FEWEST_POINTS)) < total:
            axes = axes.take(random.permutation(total)[:count], axis=1)
        sample = self.spec.sample_of((self.augmentation.matrix(random) @ axes).T)
        return sample | {"labels": torch.full((len(sample["points"]),), shape.label)}
