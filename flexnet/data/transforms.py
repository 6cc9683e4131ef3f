"""Augmentations of point clouds, for `data.transforms`. Each changes a sample in place.

Lengths are in voxels, so that one setting suits scans of any scale.
"""

import abc
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

Arrays = dict[str, np.ndarray]  # "points" (N, 3), and any others with a row for each point
Random = np.random.Generator


class Transform(abc.ABC):
    """Call it on a sample of tensors. It draws from torch's generator."""

    voxel_size = 1.0
    channels: Mapping[str, slice] = {}  # where each input lies in "features", its flag last

    def bind(self, voxel_size: float, channels: Mapping[str, slice]) -> Self:
        """Tells it about the samples. The data module does this."""
        self.voxel_size, self.channels = voxel_size, channels
        return self

    @abc.abstractmethod
    def apply(self, sample: Arrays, random: Random) -> None:
        """The same on arrays."""

    def __call__(self, sample: dict[str, Tensor]) -> dict[str, Tensor]:
        arrays = {name: values.numpy() for name, values in sample.items()}
        self.apply(arrays, np.random.default_rng(int(torch.randint(2**62, ()))))
        return {name: torch.from_numpy(values).contiguous() for name, values in arrays.items()}

    def _input(self, sample: Arrays, name: str) -> np.ndarray:
        """A view (N, channels) of the input with that name."""
        if name not in self.channels:
            raise ValueError(f"{name} is none of the inputs: {', '.join(self.channels) or 'xyz'}")
        return sample["features"][:, self.channels[name]]

    def _map(self, sample: Arrays, matrix: np.ndarray) -> None:
        """Applies a linear map (3, 3) to the points, and keeps any normals perpendicular."""
        points = sample["points"]
        sample["points"] = np.einsum("ij,jn->in", matrix.astype(points.dtype), points.T).T
        self._map_normals(sample, matrix)

    def _map_normals(self, sample: Arrays, matrix: np.ndarray) -> None:
        if "normals" in self.channels:
            normals = self._input(sample, "normals")[:, :3]
            turned = normals @ np.linalg.inv(matrix)
            normals[:] = turned / np.linalg.norm(turned, axis=1, keepdims=True).clip(1e-9)


def _factor(random: Random, amount: float) -> float:
    return (1 + amount) ** random.uniform(-1, 1)


class Rotate(Transform):
    """Turns the points about the vertical by any angle, and mirrors half of the samples."""

    def __init__(self, turn: bool = True, mirror: bool = True) -> None:
        self.turn, self.mirror = turn, mirror

    def apply(self, sample: Arrays, random: Random) -> None:
        angle, side = random.uniform(0, 2 * math.pi), random.choice([-1, 1])
        cos, sin = (math.cos(angle), math.sin(angle)) if self.turn else (1, 0)
        side = side if self.mirror else 1
        self._map(sample, np.array([[cos * side, -sin * side, 0], [sin, cos, 0], [0, 0, 1.0]]))


class Stretch(Transform):
    """Multiplies or divides the heights by up to 1 + `amount`."""

    def __init__(self, amount: float = 0.2) -> None:
        self.amount = amount

    def apply(self, sample: Arrays, random: Random) -> None:
        factor = _factor(random, self.amount)
        sample["points"][:, 2] *= factor
        self._map_normals(sample, np.diag([1, 1, factor]))


class Scale(Transform):
    """Multiplies or divides all lengths by up to 1 + `amount`."""

    def __init__(self, amount: float = 0.3) -> None:
        self.amount = amount

    def apply(self, sample: Arrays, random: Random) -> None:
        sample["points"] *= _factor(random, self.amount)


class Hills(Transform):
    """Lifts the points onto hills with a rise per run of up to `slope`. Walls stay upright."""

    def __init__(self, slope: float = 0.3, probability: float = 0.6) -> None:
        self.slope, self.probability = slope, probability

    def apply(self, sample: Arrays, random: Random) -> None:
        if random.random() >= self.probability:
            return
        points = sample["points"]
        for voxels, steepest in ((400, 1), (60, 0.4)):  # a long wave, and a gentler short one
            wavelength, direction = voxels * self.voxel_size, random.normal(size=2)
            east, north = direction / math.hypot(*direction)
            along = east * points[:, 0] + north * points[:, 1]
            height = self.slope * random.uniform(0, steepest) * wavelength / (2 * math.pi)
            phase = along * (2 * math.pi / wavelength) + random.uniform(0, 7)
            points[:, 2] += height * np.sin(phase.astype(np.float32))


class Jitter(Transform):
    """Adds Gaussian noise, with a standard deviation of up to `voxels`."""

    def __init__(self, voxels: float = 0.08) -> None:
        self.voxels = voxels

    def apply(self, sample: Arrays, random: Random) -> None:
        deviation = self.voxels * self.voxel_size * random.random() ** 2
        noise = random.standard_normal((3, len(sample["points"])), np.float32)
        sample["points"] += deviation * noise.T


class Shift(Transform):
    """Moves all points by up to `voxels` along each axis, so that they fall into other voxels."""

    def __init__(self, voxels: float = 64) -> None:
        self.voxels = voxels

    def apply(self, sample: Arrays, random: Random) -> None:
        sample["points"] += random.uniform(0, self.voxels * self.voxel_size, 3)


class Thin(Transform):
    """Drops up to this `share` of the points."""

    def __init__(self, share: float = 0.5) -> None:
        self.share = share

    def apply(self, sample: Arrays, random: Random) -> None:
        kept = random.random(len(sample["points"])) >= random.uniform(0, self.share)
        kept[0] = True
        sample.update({name: values[kept] for name, values in sample.items()})


class DropInput(Transform):
    """With this `probability`, hides an `input` such as intensity, as if the scan lacked it."""

    def __init__(self, input: str, probability: float = 0.15) -> None:
        self.input, self.probability = input, probability

    def apply(self, sample: Arrays, random: Random) -> None:
        values = self._input(sample, self.input)
        if random.random() < self.probability:
            values[:] = 0


class Recolor(Transform):
    """Changes the contrast and the level of an `input`, color or intensity, by up to `gain`."""

    def __init__(self, input: str, gain: float = 0.4) -> None:
        self.input, self.gain = input, gain

    def apply(self, sample: Arrays, random: Random) -> None:
        channels = self._input(sample, self.input)
        if channels[0, -1]:
            values = channels[:, :-1]
            tint: Any = random.uniform(-1, 1) + 0.2 * random.uniform(-1, 1, values.shape[1])
            values *= _factor(random, self.gain)
            values += (0.7 * self.gain * tint).astype(np.float32)
