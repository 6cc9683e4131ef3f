"""Stages: the steps after the network that a model file lists, each with its settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from ...data.clouds.spec import ScanSpec
from ...errors import InputError, suggestion
from ...inference.blocks import BlockPoints
from ...store.instantiate import call, check_settings, named_part
from ...store.names import STAGES
from .settings import LabelSettings


class Prediction(NamedTuple):
    """For N points. A stage changes it in place."""

    classes: np.ndarray  # (N) uint8 indices
    confidence: np.ndarray  # (N), the probability of that class, where that is needed
    probabilities: np.ndarray | None  # (classes, N), if a stage needs them


class BlockView(NamedTuple):
    """What a stage is shown of a block."""

    block: BlockPoints
    xyz: np.ndarray  # (N, 3): its points and those of its margin, without the strays
    predict: Callable[[np.ndarray], Prediction]  # runs the network again, on a mask (N) of them
    device: torch.device


@dataclass(frozen=True)
class Stage:
    """Its fields are its settings. It overrides `refine`, `recode` or both."""

    version: ClassVar[int] = 1  # raise it when its results change, and outputs are made again
    needs_probabilities: ClassVar[bool] = False
    reach: ClassVar[float] = 0  # how far around a block it reads the survey itself, in metres

    def identity(self) -> object:
        """What its results depend on, beside its settings."""
        return self.version

    def refine(self, view: BlockView, prediction: Prediction) -> None:
        """Corrects the classes of a block's points."""

    def recode(
        self,
        spec: ScanSpec,
        classes: np.ndarray,
        codes: np.ndarray,
        heights_of: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        """Changes the `codes` (N) that are written. `heights_of` gives heights above the ground
        (N), for at least the points in a mask (N)."""


def stages_of(spec: ScanSpec, settings: LabelSettings) -> dict[str, Stage]:
    """The model's stages, as the user's settings change them."""
    changes = settings.stages
    if isinstance(changes, bool | None):
        changes = dict.fromkeys(spec.stages, changes is not False)
    if unknown := [name for name in changes if name not in spec.stages]:
        remedy = suggestion(unknown[0], spec.stages) if spec.stages else "It has none."
        raise InputError(f"stages.{unknown[0]} is not a stage of this model. {remedy}")
    stages = {}
    for name, stored in spec.stages.items():
        if (change := changes.get(name, True)) is False:
            continue
        if change is not True and not hasattr(change, "keys"):
            raise InputError(f"stages.{name}: expected false or its settings, got {change!r}.")
        own = {**stored, **({} if change is True else change)}
        if name == "vegetation_tiers" and settings.vegetation_heights is not None:
            own["heights"] = list(settings.vegetation_heights)
        check_settings(f"stages.{name}", kind := named_part(STAGES, name), own)
        stages[name] = call(f"stages.{name}", kind, own)
    return stages
