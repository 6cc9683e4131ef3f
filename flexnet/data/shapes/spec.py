"""How a shape becomes a model's input. Checkpoints store this."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ..clouds.crops import pack

# Row numbers times this, modulo 2**32, are spread evenly: it is 2**32 over the golden ratio.
SPREADING_FACTOR = 2654435761
_OTHER_UNIT = 30  # so many times beyond the sizes in training, a shape is in another unit


def spread_rows(total: int, count: int) -> np.ndarray:
    """Up to `count` of `total` rows. However few of the first are taken, they are spread evenly."""
    keys = np.arange(total, dtype=np.uint32) * np.uint32(SPREADING_FACTOR)
    rows = np.argpartition(keys, count)[:count] if total > count else np.arange(total)
    return rows[keys[rows].argsort()]


def centered_with_size(xyz: np.ndarray) -> tuple[np.ndarray, float]:
    """The points (N, 3) around their mean, and twice their mean distance from it.

    That is about the radius of most shapes. Unlike the radius, a stray point hardly changes it.
    """
    axes = np.ascontiguousarray(xyz.T)  # NumPy is slow along a short last axis
    axes = axes - axes.mean(1, keepdims=True)
    return axes.T, 2 * float(np.sqrt(np.square(axes).sum(0)).mean())


@dataclass
class ShapeSpec:
    """A shape model's `spec`. The network sees each shape centred, and divided by its size."""

    class_names: list[str]  # in the order of the network's outputs
    points: int = 1024  # the most that it sees of a shape
    voxel_size: float = 0.045  # as a share of a shape's size
    up_axis: str = "z"
    sizes: list[float] = field(default_factory=list)  # the least and the most, if size is an input
    temperature: float = field(default=1.0, compare=False)  # calibrates the confidence

    @property
    def in_channels(self) -> int:
        """A point's place in its shape, and perhaps that shape's size."""
        return 4 if self.sizes else 3

    @property
    def usual_size(self) -> float:
        return math.sqrt(self.sizes[0] * self.sizes[1])

    @property
    def plausible_sizes(self) -> tuple[float, float]:
        return self.sizes[0] / _OTHER_UNIT, self.sizes[1] * _OTHER_UNIT

    def sample_of(self, xyz: np.ndarray) -> dict[str, Tensor]:
        """For a shape's points (N, 3), in the order of `spread_rows`."""
        points, size = centered_with_size(xyz[: self.points])
        size = size or 1.0  # thinning may leave a single place
        scale = [math.log(size / self.usual_size)] if self.sizes else []
        features = np.full((len(points), len(scale)), scale, np.float32)
        points = (points / size).astype(np.float32, order="C")
        return {"points": torch.from_numpy(points), "features": torch.from_numpy(features)}

    def check_size(self, name: str, xyz: np.ndarray, key: str = "units") -> None:
        if not self.sizes:
            return
        size, (least, most) = centered_with_size(xyz)[1], self.sizes
        if not self.plausible_sizes[0] <= size <= self.plausible_sizes[1]:
            raise InputError(
                f"{name} has a size of {size:.3g} m, but the model goes by size, and learnt from "
                f"{least:.3g} to {most:.3g} m. If it is in another unit, pass {key}=, as in mm."
            )


def pack_shapes(samples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """One batch, with the points' places first among its "features", and "labels" (B).

    A sample has its label for each point, so that the transforms of scans apply to it.
    """
    batch = pack(samples)
    batch["features"] = torch.cat([batch["points"], batch["features"]], dim=1)
    if "labels" in batch:
        batch["labels"] = batch["labels"][batch["offsets"][:-1]]
    return batch
