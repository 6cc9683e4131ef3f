"""Training a network that enhances photos."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.pairs.layouts import Pair
from ...data.pairs.module import ImagePairs
from ...data.steps import StepData
from ...errors import InputError
from ...models.protocols import Calibrated, ColorFitted, PatchTrained, WarmsUp
from ...ops._internal.checks import one_of
from ...report.evaluation import Evaluation
from ...store.checkpoint import Checkpoint
from ...training.optimizers import TaskSettings
from ...training.task import Task
from .color_fit import Photo, fitted_look, global_cubic, sampled_photos
from .losses import LOSSES
from .scores import psnr, score_photos

_CALIBRATION_SAMPLES = 200
_LONG_RUN = 5  # epochs, of which one can be spared
_LEAST_GAIN, _LOCAL_MARGIN, _WITHIN_A_LEVEL = 0.5, 1.0, 48.0  # in dB


def _means(sample: dict[str, Tensor]) -> list[Tensor]:
    if "brightness" in sample:  # of a patch's whole photo
        return [sample["thumbnail"].mean(), sample["brightness"]]
    return [sample["input"].mean(), sample["target"].mean()]


@dataclass(frozen=True)
class EnhancementSettings(TaskSettings):
    """configs/task/enhancement.yaml explains each."""

    loss: str | Callable[[Tensor, Tensor], Tensor] = "psnr"
    val_photos: int = 32


class Enhancement(Task[StepData, EnhancementSettings]):
    """Trains a network that enhances photos. It takes what `Task` does.

    A batch has "input" and "target" (B, 3, H, W), and the input's "thumbnail" (B, 3, S, S).
    `loss` is the name of a built-in one, or a function of the output and the target.
    """

    name = "enhancement"
    settings_type = EnhancementSettings
    _to_beat = -math.inf  # by the grid, where validation sees only the training pairs

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if isinstance(loss := self.settings.loss, str):
            one_of("loss", loss, *LOSSES)
        self.criterion = LOSSES[loss] if isinstance(loss, str) else loss
        self._frozen: list[Tensor] = []  # in the first epoch

    @property
    def _color_fitted(self) -> list[ColorFitted]:
        """The network and its average, if they start from a closed-form fit of the colours."""
        networks = self.model, self.average
        return [each for each in networks if isinstance(each, ColorFitted) and each.has_color_fit]

    def fit_to_data(self) -> None:
        data, needs_patches = self.data, isinstance(self.model, PatchTrained)
        is_built_in = isinstance(self.model, ColorFitted) and isinstance(data, ImagePairs)
        if is_built_in and data.settings.patches != needs_patches:
            wanted = str(needs_patches).lower()
            raise InputError(f"{type(self.model).__name__} needs data.patches={wanted}.")
        networks = [each for each in (self.model, self.average) if isinstance(each, Calibrated)]
        if networks:
            samples = (data.samples[index] for index in range(_CALIBRATION_SAMPLES))
            means = torch.tensor(list(map(_means, samples)))
            for network in networks:
                network.calibrate(*means.T)
        if isinstance(data, ImagePairs):
            photos = sampled_photos(data.reduced, data.settings.thumbnail_size)
            data.spec.color_fit = global_cubic(photos).tolist()
            if self._color_fitted:
                self._fit_look(photos, data.validates_on_training)

    def _fit_look(self, photos: list[Photo], validates_on_training: bool) -> None:
        model, like = self._color_fitted[0], next(self.model.parameters())
        fit = fitted_look(photos, lambda each: model.usual_gain(each.to(like)).cpu())
        for network in self._color_fitted:
            network.set_color_fit(fit.weights, fit.bounds, fit.follows_exposure)
        if validates_on_training:
            is_global = fit.best_global_psnr > _WITHIN_A_LEVEL  # a grid would learn the rounding
            self._to_beat = math.inf if is_global else fit.best_global_psnr + _LOCAL_MARGIN

    def start_from(self, checkpoint: Checkpoint) -> list[str]:
        fresh = super().start_from(checkpoint)
        if isinstance(self.model, ColorFitted) and not self.model.depends_on_fit:
            self.fit_to_data()
        else:
            self._to_beat = -math.inf
        return fresh

    def on_train_start(self) -> None:
        per_epoch = self.trainer.num_training_batches / self.trainer.accumulate_grad_batches
        self._frozen = []
        if self.total_steps >= _LONG_RUN * per_epoch and isinstance(self.model, WarmsUp):
            self._frozen = self.model.frozen_in_first_epoch()

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        for weights in self._frozen if self.current_epoch == 0 else ():
            weights.grad = None
        super().on_before_optimizer_step(optimizer)

    def on_train_batch_end(self, *_: Any) -> None:
        ends_epoch = self.trainer.is_last_batch or self.global_step >= self.total_steps
        if ends_epoch and self._color_fitted and isinstance(self.data, ImagePairs):
            self._choose_grid_share(self.data)

    def _choose_grid_share(self, data: ImagePairs) -> None:
        """The grid is kept as far as it helps: on unseen photos, or beyond any global map."""
        sides = list(map(data.reduced_sides, self._some(data.held_out["val"])))
        enhancer, scores = self.predictor(), {}
        for share in (0.0, 0.5, 1.0):
            self._color_fitted[1].set_grid_share(share)
            scores[share] = np.mean([psnr(enhancer(before), after) for before, after in sides])
        best = max(scores, key=scores.__getitem__)
        helps = scores[best] > max(self._to_beat, scores[0] + _LEAST_GAIN / len(sides))
        for network in self._color_fitted:
            network.set_grid_share(best if helps else 0)

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        return "photos", len(batch["input"])

    @staticmethod
    def _output(network: Any, batch: dict[str, Tensor]) -> Tensor:
        if "window" in batch and isinstance(network, PatchTrained):
            return network.enhance_patches(batch)
        return network(batch["input"], batch.get("thumbnail"))

    def forward(self, batch: dict[str, Tensor] | Tensor) -> Tensor:
        """The averaged network's output, for a batch or for images (B, 3, H, W)."""
        if isinstance(batch, Tensor):
            return self.average(batch)
        return self._output(self.average, batch)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        return self.criterion(self._output(self.model, batch), batch["target"])

    def _some(self, items: list[Pair]) -> list[Pair]:
        return items[:: -(-len(items) // self.settings.val_photos)]

    def evaluate(self, items: list[Pair], final: bool) -> Evaluation:
        return score_photos(self.predictor(), items if final else self._some(items), not final)
