"""`data.augment`, the short form of the usual list of transforms, and the check of any others."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import transforms
from .spec import ScanSpec


@dataclass
class Augmentation:
    """Stands in for other sites and scanners. configs/data/clouds.yaml explains each."""

    rotate: bool = True
    scale: float = 0.3
    stretch: float = 0.2
    slope: float = 0.3
    thin: float = 0.6  # this and the next act as a crop is cut, so that its size stays the same
    double: float = 0.0
    jitter: float = 0.08
    gain: float = 0.4

    @classmethod
    def none(cls) -> "Augmentation":
        return cls(rotate=False, scale=0, stretch=0, slope=0, thin=0, jitter=0, gain=0)

    @classmethod
    def for_values(cls) -> "Augmentation":
        """Changes no length, slope or input, on which a target may depend."""
        return cls(scale=0, stretch=0, slope=0, gain=0)

    @property
    def linear_maps(self) -> list[transforms.Transform]:
        rotation = transforms.Rotate(turn=self.rotate, mirror=self.rotate)
        return [rotation, transforms.Stretch(self.stretch), transforms.Scale(self.scale)]

    def as_list(self, spec: ScanSpec, input_dropout: float) -> list[transforms.Transform]:
        steps = self.linear_maps
        steps += [transforms.Hills(self.slope), transforms.Jitter(self.jitter), transforms.Shift()]
        for name in spec.inputs:
            steps.append(transforms.DropInput(name, input_dropout))
            if name in ("color", "intensity"):
                steps.append(transforms.Recolor(name, self.gain))
        return [step.bind(spec.voxel_size, spec.channels) for step in steps]


def fault_in(sample: Mapping[str, Tensor], original: Mapping[str, Tensor]) -> str | None:
    """What a transform did wrong to a cloud that was `original`, beside losing or retyping keys."""
    count = len(sample["points"])
    if count == 0:
        return "left no points"
    for name, before in original.items():
        if (shape := tuple(sample[name].shape)) != (expected := (count, *before.shape[1:])):
            return f"left {count} points, but {name} of shape {shape}, where {expected} is needed"
    for name in ("points", "features"):
        if not torch.isfinite(sample[name]).all():
            return f"left NaN or infinity in {name}"
    return None
