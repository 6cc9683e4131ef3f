"""The base of the tasks that learn from scans: each gives an output for every point."""

from dataclasses import dataclass

from torch import Tensor, nn

from ..data.clouds.module import CloudData
from ..data.clouds.scene import Scene
from ..data.clouds.spec import ScanSpec
from ..models import Backbone, PointHead
from ..report.evaluation import Evaluation
from ..store.checkpoint import Checkpoint
from ..training.initial_weights import Weights, is_in_head
from ..training.task_table import resolved
from .backbones import BackboneTask, PointTaskSettings, SettingsT


@dataclass(frozen=True)
class ScanTaskSettings(PointTaskSettings):
    """For a task whose `score` takes `most_points`, so that validation may score a sample."""

    val_points: int = 1_000_000


class PointTask(BackboneTask[CloudData, SettingsT]):
    """Trains a point network. A subclass sets `name` and writes `loss`.

    A batch has packed "points" (N, 3), "features" (N, C) and "offsets" (B + 1). It has "labels" (N)
    if the data has classes, and "targets" (N, T) if `data.targets` names fields. Those are
    standardised, and NaN where a point has none.
    """

    @classmethod
    def accepts(cls, data: object) -> bool:
        return isinstance(data, CloudData)

    @classmethod
    def can_start_from(cls, checkpoint: Checkpoint) -> bool:
        return "inputs" in checkpoint.preprocessing

    def make_head(self, inputs: int) -> nn.Module:
        """For vectors of that length. By default, one output for each class and each target."""
        return PointHead(inputs, self.data.spec.out_channels)

    def outputs_and_targets(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """(n, C) and (n, T), for the points that have all of their targets."""
        is_known = batch["targets"].isfinite().all(1)
        return self.outputs(batch)[is_known], batch["targets"][is_known]

    @staticmethod
    def _can_learn_from(is_known: Tensor) -> bool:
        """Given which of a batch's targets (N, T) are known."""
        return bool(is_known.all(1).any())

    def training_step(self, batch: dict[str, Tensor], batch_idx: int) -> Tensor:
        if "targets" in batch and not self._can_learn_from(batch["targets"].isfinite()):
            return 0 * self.outputs(batch).sum()
        return super().training_step(batch, batch_idx)

    def _remedy_for_bad_loss(self, batch: dict[str, Tensor]) -> str:
        if "targets" in batch and batch["targets"].isnan().any():
            return "Some targets are NaN: leave those out, as outputs_and_targets does."
        return super()._remedy_for_bad_loss(batch)

    def evaluate(self, items: list[Scene], final: bool) -> Evaluation:
        if final or not isinstance(self.settings, ScanTaskSettings):
            return super().evaluate(items, final)
        return resolved(self.entry.score)(self.predictor(), items, self.settings.val_points)

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        return "points", len(batch["points"])

    def _adapted(self, weights: Weights, checkpoint: Checkpoint) -> Weights:
        """A head is for one task and its targets. A backbone may be given further inputs."""
        if not checkpoint.task:
            return weights
        earlier, spec = ScanSpec(**checkpoint.preprocessing), self.data.spec
        if checkpoint.task != self.name or earlier.targets != spec.targets:
            weights = {name: w for name, w in weights.items() if not is_in_head(name)}
        if isinstance(self.model, Backbone) and spec.in_channels > earlier.in_channels:
            weights = self.model.with_more_inputs(weights, earlier.in_channels)
        return weights
