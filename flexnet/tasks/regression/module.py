"""Training a network that predicts the values of fields."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import InputError
from ...ops._internal.checks import one_of
from ..points import PointTask, ScanTaskSettings

_LOSSES: dict[str, Callable[..., Tensor]] = {
    "mse": F.mse_loss,
    "huber": F.huber_loss,
    "l1": F.l1_loss,
}


@dataclass(frozen=True)
class RegressionSettings(ScanTaskSettings):
    """configs/task/regression.yaml explains each."""

    loss: str | Callable[[Tensor, Tensor], Tensor] = "mse"
    batch_statistics: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.loss):
            one_of("loss", self.loss, *_LOSSES)


class Regression(PointTask[RegressionSettings]):
    """Trains a network that gives each point a value of each target. It takes what `Task` does.

    Its data is a `CloudData` with `label_type="value"`, and a `label_field` or `targets`.
    `loss(outputs, targets)` gets the known values (n) of all targets, standardised.
    """

    name = "regression"
    settings_type = RegressionSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        loss = self.settings.loss
        self.criterion = loss if callable(loss) else _LOSSES[loss]

    def fit_to_data(self) -> None:
        if self.data.spec.classes:
            raise InputError("Regression learns values, not classes. Pass data.label_type=value.")
        super().fit_to_data()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        # Normalised by its own statistics, a batch loses the level that its few crops share.
        if self.global_step >= self.settings.batch_statistics * self.total_steps:
            for module in self.model.modules():
                if isinstance(module, nn.BatchNorm1d | nn.SyncBatchNorm):
                    module.eval()

    @staticmethod
    def _can_learn_from(is_known: Tensor) -> bool:
        return bool(is_known.any())

    def _remedy_for_bad_loss(self, batch: dict[str, Tensor]) -> str:
        return "Lower task.lr, or use task.loss=huber."

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        is_known = batch["targets"].isfinite()
        return self.criterion(self.outputs(batch)[is_known], batch["targets"][is_known])
