"""Training a network that tells objects apart."""

import math
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from ...data.clouds.labels import IGNORED
from ...data.clouds.spec import ScanSpec
from ...errors import InputError
from ...models import Backbone, PointHead
from ...store.checkpoint import Checkpoint
from ...training.initial_weights import Weights, is_in_head
from ..points import PointTask, ScanTaskSettings
from .losses import vote_loss
from .votes import CHANNELS, Votes


@dataclass(frozen=True)
class InstanceSettings(ScanTaskSettings):
    """configs/task/instances.yaml explains each."""

    class_weight: float = 1.0


class Instances(PointTask[InstanceSettings]):
    """Trains a network whose points vote for their objects. It takes what `Task` does.

    Its data is a `CloudData` with an `instance_field`. A batch then has "instances" (N), which
    number each cloud's objects from 1.
    """

    name = "instances"
    settings_type = InstanceSettings

    def make_head(self, inputs: int) -> nn.Module:
        return PointHead(inputs, CHANNELS + len(self.data.spec.classes))

    def fit_to_data(self) -> None:
        if not self.data.spec.instance_field:
            raise InputError("Name the field with the objects' ids, as in data.instance_field=id.")
        super().fit_to_data()
        if not isinstance(self.model, Backbone):
            raise InputError(
                f"model: {type(self.model).__name__} returns a value for each class, but objects "
                "need a backbone. Have it return a longer vector, and take no num_classes."
            )

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        outputs, points = self.outputs(batch), batch["points"] / self.data.spec.voxel_size
        loss = vote_loss(Votes.of(outputs), points, batch["instances"], batch["offsets"])
        if "labels" in batch and (is_known := batch["labels"] != IGNORED).any():
            of_classes = F.cross_entropy(outputs[is_known, CHANNELS:], batch["labels"][is_known])
            loss = loss + self.settings.class_weight * of_classes
        return loss

    def margin(self, score: float) -> float:
        """Two standard errors. An early epoch that leads by less was probably lucky."""
        count = sum(row["objects"] for row in self.latest.files) if self.latest else 0
        return 2 * math.sqrt(score * (1 - score) / count) if count else 0

    def _adapted(self, weights: Weights, checkpoint: Checkpoint) -> Weights:
        """A head is for one list of classes."""
        weights = super()._adapted(weights, checkpoint)
        names = checkpoint.task == self.name and ScanSpec(**checkpoint.preprocessing).class_names
        if names in (False, self.data.spec.class_names):
            return weights
        return {name: values for name, values in weights.items() if not is_in_head(name)}
