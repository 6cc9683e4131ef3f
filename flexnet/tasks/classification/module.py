"""Training a network that gives each shape a class."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from ...data.shapes.module import ShapeData
from ...errors import InputError
from ...models import ShapeHead
from ...store.checkpoint import Checkpoint
from ...training.initial_weights import Weights, is_in_head
from ..backbones import BackboneTask, PointTaskSettings

_SURE = 0.99  # the confidence in a shape that fits its smoothed label perfectly


@dataclass(frozen=True)
class ClassificationSettings(PointTaskSettings):
    """configs/task/classification.yaml explains each."""

    label_smoothing: float = 0.2
    loss: Callable[[Tensor, Tensor], Tensor] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= (value := self.label_smoothing) < 1:
            raise InputError(f"task.label_smoothing: expected 0 to under 1, got {value}.")


def temperature_for(smoothing: float, classes: int) -> float:
    """Label smoothing teaches a network to doubt every answer. This temperature undoes that."""
    if not smoothing:
        return 1.0
    taught = math.log1p((1 - smoothing) * classes / smoothing)  # the lead of the right logit
    return min(1.0, taught / math.log((classes - 1) * _SURE / (1 - _SURE)))


class Classification(BackboneTask[ShapeData, ClassificationSettings]):
    """Trains a network that classifies shapes. It takes what `Task` does.

    A backbone gets a `ShapeHead`. A network that takes `num_classes` returns (B, classes) itself.
    `loss(logits, labels)` replaces the default loss.
    """

    name = "classification"
    settings_type = ClassificationSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.criterion = self.settings.loss  # an attribute, so that its own weights are trained

    def make_head(self, inputs: int) -> nn.Module:
        return ShapeHead(inputs, len(self.data.spec.class_names))

    def fit_to_data(self) -> None:
        super().fit_to_data()
        spec, smoothing = self.data.spec, 0 if self.settings.loss else self.settings.label_smoothing
        spec.temperature = temperature_for(smoothing, len(spec.class_names))

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        return "shapes", len(batch["labels"])

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        logits, labels = self.outputs(batch), batch["labels"]
        if logits.dim() != 2 or len(logits) != len(labels):
            raise InputError(
                f"model: {type(self.model).__name__} must return a row for each of the "
                f"{len(labels)} shapes, and returned {tuple(logits.shape)}. If it gives a vector "
                "for each point, have it take no num_classes."
            )
        if self.criterion is not None:
            return self.criterion(logits, labels)
        return F.cross_entropy(logits, labels, label_smoothing=self.settings.label_smoothing)

    def margin(self, score: float) -> float:
        """Two standard errors. An early epoch that leads by less was probably lucky."""
        return 2 * math.sqrt(score * (100 - score) / len(self.data.held_out["val"]))

    def _adapted(self, weights: Weights, checkpoint: Checkpoint) -> Weights:
        """A head is for one list of classes."""
        if checkpoint.preprocessing.get("class_names") in (None, self.data.spec.class_names):
            return weights
        return {name: values for name, values in weights.items() if not is_in_head(name)}
