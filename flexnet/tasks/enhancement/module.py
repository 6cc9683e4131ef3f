"""Training a network that enhances photos."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.pairs.finding import Pair
from ...data.pairs.module import ImagePairs
from ...errors import InputError
from ...models import HDRNet
from ...models.looks import Look
from ...models.low_light import LowLightNet
from ...models.protocols import Calibrated
from ...ops._internal.checks import one_of
from ...report.evaluation import Evaluation
from ...store.checkpoint import Checkpoint
from ...training.optimizing import TaskSettings
from ...training.task import Task
from .fitting import Photo, fitted_look, global_cubic, sampled_photos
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


class Enhancement(Task):
    """Trains a network that enhances photos. It takes what `Task` does.

    A batch has "input" and "target" (B, 3, H, W), and the input's "thumbnail" (B, 3, S, S).
    `loss` is the name of a built-in one, or a function of the output and the target.
    """

    name = "enhancement"
    settings: EnhancementSettings
    settings_type = EnhancementSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if isinstance(loss := self.settings.loss, str):
            one_of("loss", loss, *LOSSES)
        self.criterion = LOSSES[loss] if isinstance(loss, str) else loss
        self._to_beat = -math.inf  # for the grid, where validation sees only the training pairs
        self._waiting: list[Tensor] = []  # the weights that sit out the first epoch
        if self.data is not None:
            self.meet_data()

    @property
    def _networks(self) -> tuple[Any, Any]:
        return self.model, self.average

    @property
    def _has_look(self) -> bool:
        return isinstance(getattr(self.model, "look", None), Look)

    def meet_data(self) -> None:
        is_ours = isinstance(self.model, HDRNet) and isinstance(self.data, ImagePairs)
        needs_patches = isinstance(self.model, LowLightNet)
        if is_ours and self.data.settings.patches != needs_patches:
            wanted = str(needs_patches).lower()
            raise InputError(f"{type(self.model).__name__} needs data.patches={wanted}.")
        if isinstance(self.model, Calibrated):
            samples = (self.data.samples[index] for index in range(_CALIBRATION_SAMPLES))
            means = torch.tensor(list(map(_means, samples)))
            for network in self._networks:
                network.calibrate(*means.T)
        if hasattr(self.data, "reduced"):
            photos = sampled_photos(self.data.reduced, self.data.settings.thumbnail_size)
            self.data.spec.color_fit = global_cubic(photos).tolist()
            if self._has_look:
                self._fit_look(photos)

    def _fit_look(self, photos: list[Photo]) -> None:
        model = self._networks[0]
        fit = fitted_look(photos, lambda each: model.usual_gain(each.to(model.exposure)).cpu())
        for network in self._networks:
            network.look.weights.copy_(fit.weights)
            network.look.bounds.copy_(fit.bounds)
            network.exposure.mul_(fit.follows_exposure)
        if self.data.validates_on_training:
            is_global = fit.best_global_psnr > _WITHIN_A_LEVEL  # a grid would learn the rounding
            self._to_beat = math.inf if is_global else fit.best_global_psnr + _LOCAL_MARGIN

    def start_from(self, checkpoint: Checkpoint) -> list[str]:
        fresh = super().start_from(checkpoint)
        model = self._networks[0]
        if isinstance(model, LowLightNet) or (self._has_look and not model.look.grid_share):
            self.meet_data()  # nothing that was learnt rests on its old fit
        else:
            self._to_beat = -math.inf
        return fresh

    def on_train_start(self) -> None:
        """A new model's first epoch trains only its guides and the shared weights of its tones.

        Those few cannot learn a dozen photos by heart. If the rest do, this epoch stays the best.
        """
        super().on_train_start()
        model, self._waiting = self._networks[0], []
        per_epoch = self.trainer.num_training_batches / self.trainer.accumulate_grad_batches
        is_long = self.total_steps >= _LONG_RUN * per_epoch
        if (
            is_long
            and isinstance(model, HDRNet)
            and model.tones
            and not model.matrices.weight.any()
        ):
            first, named = ("guides.", "tones.shared"), model.named_parameters()
            self._waiting = [weights for name, weights in named if not name.startswith(first)]

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        for weights in self._waiting if self.current_epoch == 0 else ():
            weights.grad = None
        super().on_before_optimizer_step(optimizer)

    def _choose_grid_share(self, pairs: list[Pair]) -> None:
        """The grid is kept as far as it helps: on unseen photos, or beyond any global map."""
        sides, enhancer, scores = list(map(self.data.reduced_sides, pairs)), self.predictor(), {}
        for share in (0.0, 0.5, 1.0):
            self._networks[1].look.grid_share.fill_(share)
            scores[share] = np.mean([psnr(enhancer(before), after) for before, after in sides])
        best = max(scores, key=scores.__getitem__)
        helps = scores[best] > max(self._to_beat, scores[0] + _LEAST_GAIN / len(pairs))
        for network in self._networks:
            network.look.grid_share.fill_(best if helps else 0)

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        is_fitting = self.trainer.state.fn == "fit" and not self.trainer.sanity_checking
        if is_fitting and self._has_look and hasattr(self.data, "reduced"):
            with torch.autocast(self.device.type, enabled=False):  # as scores are
                self._choose_grid_share(self._some(self.data.held_out["val"]))
        super().validation_step(batch, batch_idx)

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        return "photos", len(batch["input"])

    @staticmethod
    def _output(network: Any, batch: dict[str, Tensor]) -> Tensor:
        if "window" not in batch or not isinstance(network, LowLightNet):
            return network(batch["input"], batch.get("thumbnail"))
        plan = network.plan(batch["thumbnail"], batch["brightness"])
        return network(batch["input"], plan=network.within(plan, batch["window"]))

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
