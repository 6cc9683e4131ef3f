"""Training a network that enhances photos."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...data.pairs.finding import Pair
from ...models.protocols import Calibrated
from ...ops.checks import one_of
from ...report.evaluation import Evaluation
from ..base import Task
from .scores import score_photos

_CALIBRATION_SAMPLES = 200


def _psnr_loss(output: Tensor, target: Tensor) -> Tensor:
    """Each photo counts alike, however hard it is."""
    return ((output - target).square().mean((1, 2, 3)) + 1e-6).log().mean()


def _charbonnier_loss(output: Tensor, target: Tensor) -> Tensor:
    return ((output - target).square() + 1e-4).sqrt().mean()


def _mse_loss(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).square().mean()


_LOSSES = {"psnr": _psnr_loss, "charbonnier": _charbonnier_loss, "mse": _mse_loss}


class Enhancement(Task):
    """A batch has "input" and "target" (B, 3, H, W), and the input's "thumbnail" (B, 3, S, S).

    `loss` is the name of a built-in one, or a function of the output and the target.
    """

    name = "enhancement"

    def __init__(
        self,
        loss: str | Callable[[Tensor, Tensor], Tensor] = "psnr",
        val_photos: int = 32,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if isinstance(loss, str):
            one_of("loss", loss, *_LOSSES)
        self.criterion = _LOSSES[loss] if isinstance(loss, str) else loss
        self.val_photos = val_photos
        if self.data is not None:
            self.meet_data()

    def meet_data(self) -> None:
        if isinstance(self.model, Calibrated):
            samples = (self.data.samples[index] for index in range(_CALIBRATION_SAMPLES))
            means = torch.tensor([[s["input"].mean(), s["target"].mean()] for s in samples])
            for network in (self.model, self.average):
                network.calibrate(*means.T)  # type: ignore[operator]

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        return "photos", len(batch["input"])

    def forward(self, batch: dict[str, Tensor] | Tensor) -> Tensor:
        """The averaged network's output, for a batch or for images (B, 3, H, W)."""
        if isinstance(batch, Tensor):
            return self.average(batch)
        return self.average(batch["input"], batch.get("thumbnail"))

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        return self.criterion(self.model(batch["input"], batch.get("thumbnail")), batch["target"])

    def evaluate(self, items: list[Pair], final: bool) -> Evaluation:
        if final:
            return score_photos(self.predictor(), items)
        sample = items[:: -(-len(items) // self.val_photos)]
        return score_photos(self.predictor(), sample, quick=True)
