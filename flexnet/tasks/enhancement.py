"""Training a network that enhances photos."""

from typing import Any

import torch
from torch import Tensor

from ..data.pairs.finding import Pair
from ..ops._checks import one_of
from ..report.evaluation import Evaluation
from .base import Task
from .enhancing import PhotoEnhancer
from .photo_scores import score_photos

_CALIBRATION_SAMPLES = 200


class Enhancement(Task):
    name = "enhancement"

    def __init__(
        self,
        loss: str = "charbonnier",
        even_targets: float = 0.0,
        val_photos: int = 32,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        one_of("loss", loss, "charbonnier", "mse", "psnr")
        self.loss_name, self.val_photos = loss, val_photos
        samples = (self.data.samples[index] for index in range(_CALIBRATION_SAMPLES))
        means = torch.tensor([[s["input"].mean(), s["target"].mean()] for s in samples])
        before, after = means.clamp(min=1e-3).log().T
        centered = before - before.mean()
        slope = float((centered * after).mean() / (centered.square().mean() + 0.01))
        self.even_targets, self.trend = (
            even_targets,
            (slope, float((after - slope * before).mean())),
        )
        if hasattr(self.model, "calibrate"):
            for network in (self.model, self.average):
                network.calibrate(*means.T)  # type: ignore[operator]

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        return "photos", len(batch["input"])

    def _target(self, batch: dict[str, Tensor]) -> Tensor:
        """Where editors chose each target's brightness freely, a network would learn it by heart.

        `even_targets` moves the targets that share of the way to the brightness usual for their input.
        """
        if not self.even_targets:
            return batch["target"]
        before, after = (
            batch[side].mean((1, 2, 3), keepdim=True).clamp(min=1e-3).log()
            for side in ("input", "target")
        )
        gain = (self.even_targets * (self.trend[0] * before + self.trend[1] - after)).exp()
        return (gain * batch["target"]).clamp(max=1)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        output = self.model(batch["input"], batch["thumbnail"])
        squares = (output - self._target(batch)).square()
        if self.loss_name == "charbonnier":
            return (squares + 1e-4).sqrt().mean()
        if self.loss_name == "psnr":
            return (squares.mean((1, 2, 3)) + 1e-6).log().mean()
        return squares.mean()

    def evaluate(self, items: list[Pair], final: bool) -> Evaluation:
        enhancer = PhotoEnhancer(self.average, self.data.spec)
        if final:
            return score_photos(enhancer, items)
        return score_photos(enhancer, items[:: -(-len(items) // self.val_photos)], quick=True)
