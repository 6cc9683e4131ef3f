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

    def __init__(self, loss: str = "psnr", val_photos: int = 32, **settings: Any) -> None:
        super().__init__(**settings)
        one_of("loss", loss, "psnr", "charbonnier", "mse")
        self.loss_name, self.val_photos = loss, val_photos
        if hasattr(self.model, "calibrate"):
            samples = (self.data.samples[index] for index in range(_CALIBRATION_SAMPLES))
            means = torch.tensor([[s["input"].mean(), s["target"].mean()] for s in samples])
            for network in (self.model, self.average):
                network.calibrate(*means.T)  # type: ignore[operator]

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        return "photos", len(batch["input"])

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        output = self.model(batch["input"], batch["thumbnail"])
        squares = (output - batch["target"]).square()
        if self.loss_name == "charbonnier":
            return (squares + 1e-4).sqrt().mean()
        if self.loss_name == "psnr":  # each photo counts alike, however hard it is
            return (squares.mean((1, 2, 3)) + 1e-6).log().mean()
        return squares.mean()

    def evaluate(self, items: list[Pair], final: bool) -> Evaluation:
        enhancer = PhotoEnhancer(self.average, self.data.spec)
        if final:
            return score_photos(enhancer, items)
        return score_photos(enhancer, items[:: -(-len(items) // self.val_photos)], quick=True)
