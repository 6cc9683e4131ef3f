"""Training a network that labels points."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...data.clouds.labels import IGNORED
from ...data.clouds.spec import ScanSpec
from ...errors import InputError
from ...models import Backbone
from ...store.checkpoint import Checkpoint
from ...training.initial_weights import Weights
from ..points import PointTask, ScanTaskSettings
from .class_matching import class_axes, matching_classes, with_matched_classes
from .losses import Teacher, cross_entropy, lovasz_loss

_LOVASZ_POINTS = 8192  # a sample, since sorting every point would cost more than the network

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SegmentationSettings(ScanTaskSettings):
    """configs/task/segmentation.yaml explains each."""

    class_balance: float = 0.3
    label_smoothing: float = 0.0
    lovasz: float = 1.0
    loss: Callable[[Tensor, Tensor], Tensor] | None = None


class Segmentation(PointTask[SegmentationSettings]):
    """Trains a network that labels points. It takes what `Task` does.

    `loss(logits, labels)` replaces the default loss. It gets only the points of one known class.
    """

    name = "segmentation"
    settings_type = SegmentationSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.criterion = self.settings.loss  # an attribute, so that its own weights are trained
        self.teacher: Teacher | None = None

    def fit_to_data(self) -> None:
        if self.data.spec.instance_field:
            raise InputError("data.instance_field is for objects. Pass task=instances.")
        if self.data.spec.targets or not self.data.spec.classes:
            raise InputError("Segmentation learns classes, and no data.targets. Leave that out.")
        super().fit_to_data()

    def start_from(self, checkpoint: Checkpoint) -> list[str]:
        fresh = super().start_from(checkpoint)
        if self.data.spec.is_partly_labelled:
            earlier = ScanSpec(**checkpoint.preprocessing).class_names
            known = [name in earlier for name in self.data.spec.class_names]
            self.teacher = Teacher(self.average, torch.tensor(known))
        return fresh

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        if self.teacher:
            self.model.eval()  # a few patches would give the batch norms one-sided statistics

    def on_train_start(self) -> None:
        if self.teacher and self.global_step == 0:
            before = self.evaluate(self.data.held_out["val"], final=True).scores["miou"]
            log.info(f"Before adapting: validation mIoU {before:.1f}")

    @functools.cached_property
    def class_weights(self) -> Tensor:
        if self.data is None:
            return torch.ones(len(self.preprocessing["classes"]))
        shares = self.data.class_counts / self.data.class_counts.sum()
        return torch.from_numpy(np.maximum(shares, 1e-3) ** -self.settings.class_balance).float()

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        logits = self.outputs(batch)
        labels = batch["labels"]
        if self.criterion is not None:
            known = labels != IGNORED
            return self.criterion(logits[known], labels[known]) if known.any() else 0 * logits.sum()
        self.class_weights = self.class_weights.to(logits.device)
        # Classes first: torch's softmax is slow along a short last axis.
        log_probabilities = F.log_softmax(logits.T.contiguous(), dim=0)
        loss = cross_entropy(
            log_probabilities,
            labels,
            batch.get("candidates"),
            self.class_weights,
            self.settings.label_smoothing,
        )
        if self.teacher:
            loss = loss + self.teacher.loss(batch, log_probabilities)
        if not self.settings.lovasz:
            return loss
        step = 1 + len(labels) // _LOVASZ_POINTS
        return loss + self.settings.lovasz * lovasz_loss(
            log_probabilities[:, ::step].exp().T, labels[::step]
        )

    def _adapted(self, weights: Weights, checkpoint: Checkpoint) -> Weights:
        """A class keeps the output weights of the checkpoint's class that it matches."""
        weights = super()._adapted(weights, checkpoint)
        if checkpoint.task != self.name:
            return weights
        earlier = ScanSpec(**checkpoint.preprocessing).codes
        if list(earlier) == self.data.spec.class_names:
            return weights
        matches = matching_classes(self.data.spec.codes, earlier)
        if matches == [[row] for row in range(len(earlier))]:
            return weights
        if isinstance(self.model, Backbone):
            axes = {"head.weight": 0, "head.bias": 0}
        else:
            axes = class_axes(self.model, self._try_out)
        if not axes and len(matches) == len(earlier):
            raise InputError(
                f"init: the classes differ from those of {checkpoint.path}, and no layer of "
                f"{type(self.model).__name__} has a row for each. Keep their order: {[*earlier]}."
            )
        own = self.model.state_dict()
        return weights | {
            name: with_matched_classes(own[name], weights[name], axis, matches)
            for name, axis in axes.items()
            if name in weights and weights[name].dim() == own[name].dim()
        }
