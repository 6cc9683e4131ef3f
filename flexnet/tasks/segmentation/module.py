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

from ...data.scans.adapting import matching_classes
from ...data.scans.labels import IGNORED
from ...data.scans.scene import Scene
from ...data.scans.spec import ScanSpec
from ...report.evaluation import Evaluation
from ...store.checkpoint import Checkpoint
from ...training.optimizing import TaskSettings
from ...training.task import Task
from .losses import Teacher, cross_entropy, lovasz_loss
from .scores import score_scans

_LOVASZ_POINTS = 8192  # a sample, since sorting every point would cost more than the network

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SegmentationSettings(TaskSettings):
    """configs/task/segmentation.yaml explains each."""

    class_balance: float = 0.3
    label_smoothing: float = 0.0
    lovasz: float = 1.0
    val_points: int = 1_000_000
    loss: Callable[[Tensor, Tensor], Tensor] | None = None


class Segmentation(Task):
    """Trains a network that labels points. It takes what `Task` does.

    A batch has packed "points" (N, 3), "features" (N, C), "labels" (N) and "offsets" (B + 1).
    `loss(logits, labels)` replaces the default loss. It gets only the points of one known class.
    """

    name = "segmentation"
    settings: SegmentationSettings
    settings_type = SegmentationSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.criterion = self.settings.loss  # an attribute, so that its own weights are trained
        self.teacher: Teacher | None = None

    def start_from(self, checkpoint: Checkpoint) -> list[str]:
        fresh = super().start_from(checkpoint)
        if self.data.is_partly_labelled:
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

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        return "points", len(batch["points"])

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """The averaged network's logits (N, classes)."""
        return self.average(batch["points"], batch["features"], batch["offsets"])

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        logits = self.model(batch["points"], batch["features"], batch["offsets"]).float()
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

    def evaluate(self, items: list[Scene], final: bool) -> Evaluation:
        return score_scans(self.predictor(), items, None if final else self.settings.val_points)

    def _adapted(self, checkpoint: Checkpoint) -> dict[str, Tensor]:
        """A class keeps the output weights of the checkpoint's class that it matches."""
        weights, own = dict(checkpoint.weights), self.model.state_dict()
        earlier = ScanSpec(**checkpoint.preprocessing)
        rows = matching_classes(self.data.spec.codes, earlier.codes)
        for key in {"classify.weight", "classify.bias"} & set(weights) & set(own):
            if weights[key].shape[1:] == own[key].shape[1:]:
                old, weights[key] = weights[key], own[key].clone()
                for row, matches in enumerate(rows):
                    weights[key][row] = old[matches].mean(0) if matches else own[key][row]
        known = earlier.in_channels
        if added := self.data.spec.in_channels - known:  # further inputs start without effect
            for key in {"enter.0.linear.weight", "point_head.weight"} & set(weights):
                old = weights[key]
                weights[key] = torch.cat(
                    [old[:, :known], old.new_zeros(len(old), added), old[:, known:]], 1
                )
        return weights
