"""The default loss of segmentation."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from ...data.clouds.labels import IGNORED
from ...models.protocols import Foldable
from ...ops._internal.library import is_plain
from ...ops._internal.searching import on_gpu_kernels
from ..backbones import run_on


def _descending(rows: Tensor) -> Tensor:
    """The order of each. On a CPU, NumPy sorts several times as fast as torch."""
    if on_gpu_kernels(rows) or not is_plain([rows]):
        return rows.argsort(dim=1, descending=True)
    return torch.from_numpy(np.argsort(-rows.numpy(), axis=1))


def lovasz_loss(probabilities: Tensor, labels: Tensor) -> Tensor:
    """A convex stand-in for 1 - mIoU (Berman et al., 2018), over the classes in `labels`."""
    truth = labels == torch.arange(probabilities.shape[1], device=labels.device)[:, None]
    counted = labels != IGNORED
    errors = (truth.float() - probabilities.T).abs() * counted
    errors = errors.gather(1, order := _descending(errors.detach()))
    hits, sizes = truth.gather(1, order), truth.sum(1, keepdim=True)
    jaccard = 1 - (sizes - hits.cumsum(1)) / (sizes + (~hits).cumsum(1))
    steps = jaccard.diff(dim=1, prepend=jaccard.new_zeros(len(jaccard), 1))
    return (errors * steps * (sizes > 0)).sum() / (sizes > 0).sum().clamp(min=1)


def cross_entropy(
    log_probabilities: Tensor,
    labels: Tensor,
    candidates: Tensor | None,
    class_weights: Tensor,
    smoothing: float,
) -> Tensor:
    """Of `log_probabilities` (classes, N). A point with several `candidates` (N, classes) is right
    in any of them, so their probabilities are summed."""
    known = labels.clamp(min=0)
    surprise = -log_probabilities.gather(0, known[None])[0]
    weights = class_weights[known] * (labels != IGNORED)
    if candidates is not None:
        allowed = candidates.T.contiguous()
        several = allowed.sum(0) > 1
        summed = log_probabilities.masked_fill(~allowed, -1e4).logsumexp(0)
        surprise = torch.where(several, -summed, surprise)
        weights = torch.where(several, class_weights.min(), weights)
    if smoothing:
        surprise = surprise.lerp(-log_probabilities.mean(0), smoothing)
    return (surprise * weights).sum() / weights.sum().clamp(min=1e-6)


# Trained towards sharpened predictions, the network settles doubtful points as the patches do.
_SHARPENING = 2.0
_HOLD_ELSEWHERE, _HOLD_ON_SITE = 2.0, 0.5
_DOUBT_OF_NEW = 0.05  # with none, a new class spreads to whatever else nobody painted


class Teacher(nn.Module):
    """A frozen copy of a network that is being adapted, which knows the `known` (classes).

    Where nobody painted, the network is trained to repeat its predictions, against forgetting.
    """

    known: Tensor

    def __init__(self, network: nn.Module, known: Tensor) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self.register_buffer("known", known)

    def loss(self, batch: dict[str, Tensor], log_probabilities: Tensor) -> Tensor:
        """The divergence of `log_probabilities` (classes, N) from its own, on unlabelled points."""
        with torch.no_grad():
            network = self.network.eval()
            network = network.folded() if isinstance(network, Foldable) else network
            logits = run_on(network, batch).float()
            own = (_SHARPENING * logits.T).masked_fill(~self.known[:, None], -1e4).log_softmax(0)
        unlabelled = batch["labels"] == IGNORED
        weights = unlabelled.float()
        if (elsewhere := batch.get("elsewhere")) is not None:
            # On the site itself, an unpainted point may well be of a new class, or be a mistake of
            # the kind that was painted over. Only on other land is the network held in full.
            among_known = log_probabilities.masked_fill(~self.known[:, None], -1e4).log_softmax(0)
            on_site = among_known.lerp(log_probabilities, _DOUBT_OF_NEW)
            log_probabilities = torch.where(elsewhere, log_probabilities, on_site)
            weights = weights * torch.where(elsewhere, _HOLD_ELSEWHERE, _HOLD_ON_SITE)
        divergence = (own.exp() * (own - log_probabilities)).sum(0)
        return (divergence * weights).sum() / unlabelled.sum().clamp(min=1)
