"""Training a network that labels points."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..data.scans.module import CloudData
from ..data.scans.scene import Scene
from ..data.scans.spec import IGNORED
from ..report.evaluation import Evaluation
from .base import Task
from .checkpoint import Checkpoint
from .labelling import ScanLabeller
from .scan_scores import score_scans

_LOVASZ_POINTS = 8192  # a sample, since sorting every point would cost more than the network


def lovasz_loss(probabilities: Tensor, labels: Tensor) -> Tensor:
    """A convex stand-in for 1 - mIoU (Berman et al., 2018), over the classes in `labels`."""
    truth = labels == torch.arange(probabilities.shape[1], device=labels.device)[:, None]
    counted = labels != IGNORED
    errors, order = ((truth.float() - probabilities.T).abs() * counted).sort(1, descending=True)
    hits, sizes = truth.gather(1, order), truth.sum(1, keepdim=True)
    jaccard = 1 - (sizes - hits.cumsum(1)) / (sizes + (~hits).cumsum(1))
    steps = jaccard.diff(dim=1, prepend=jaccard.new_zeros(len(jaccard), 1))
    return (errors * steps * (sizes > 0)).sum() / (sizes > 0).sum().clamp(min=1)


class Segmentation(Task):
    name = "segmentation"
    data: CloudData
    class_weights: Tensor

    def __init__(
        self,
        class_balance: float = 0.3,
        label_smoothing: float = 0.0,
        lovasz: float = 1.0,
        val_points: int = 1_000_000,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.label_smoothing, self.lovasz, self.val_points = label_smoothing, lovasz, val_points
        shares = self.data.class_counts / self.data.class_counts.sum()
        weights = torch.from_numpy(np.maximum(shares, 1e-3) ** -class_balance).float()
        self.register_buffer("class_weights", weights, persistent=False)

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        return "points", len(batch["points"])

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        logits = self.model(batch["points"], batch["features"], batch["offsets"])
        labels, known = batch["labels"], batch["labels"].clamp(min=0)
        # Classes first: torch's softmax is slow along a short last axis.
        log_odds = F.log_softmax(logits.float().T.contiguous(), dim=0)
        surprise = -log_odds.gather(0, known[None])[0]
        if self.label_smoothing:
            surprise = surprise.lerp(-log_odds.mean(0), self.label_smoothing)
        weights = self.class_weights[known] * (labels != IGNORED)
        loss = (surprise * weights).sum() / weights.sum().clamp(min=1e-6)
        if not self.lovasz:
            return loss
        step = 1 + len(labels) // _LOVASZ_POINTS
        return loss + self.lovasz * lovasz_loss(log_odds[:, ::step].exp().T, labels[::step])

    def evaluate(self, items: list[Scene], final: bool) -> Evaluation:
        labeller = ScanLabeller(self.average, self.data.spec)
        return score_scans(labeller, items, None if final else self.val_points)

    def _adapted(self, checkpoint: Checkpoint) -> dict[str, Tensor]:
        """A class keeps its output weights if the checkpoint has it by name, or else by codes."""
        weights, own = dict(checkpoint.weights), self.model.state_dict()
        before = checkpoint.preprocessing["classes"]
        names, codes = list(before), list(before.values())
        for key in {"classify.weight", "classify.bias"} & set(weights) & set(own):
            if weights[key].shape[1:] != own[key].shape[1:]:
                continue
            rows = own[key].clone()
            for row, (name, group) in enumerate(self.data.spec.classes.items()):
                if name in names or group in codes:
                    rows[row] = weights[key][
                        names.index(name) if name in names else codes.index(group)
                    ]
            weights[key] = rows
        return weights
