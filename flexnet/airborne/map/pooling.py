"""Weighs the point network's probabilities against the map's, in log-odds."""

import numpy as np
import torch
from torch import Tensor

from ...data.clouds.spec import ScanSpec
from ...formats.clouds.classes import BRIDGE, BUILDING, GROUND, VEGETATION_BY_HEIGHT, WATER
from ...tasks.segmentation.stages import Prediction
from ..generated import pulses

_SURE = 0.9  # from here on, the map has no say in what is ground
_MAY_BE_A_ROOF = 0.2  # the map knows roofs less well, and must not raise the terrain onto one
# Taken from the map's log-odds, since false water is worse than missed water.
_CAUTION = {WATER: 3.2, BRIDGE: 0.0}
# So much of what the point network calls ground may be of this class, for all that it can see.
_UNSEEN = {WATER: 0.0, BRIDGE: 0.3}
_TINY = 1e-6


def odds_of(logits: Tensor) -> Tensor:
    """(..., 3) from the map's logits (..., C): of ground or water, of water, and of a deck."""
    odds = logits.float().softmax(-1)[..., [pulses.GROUND, pulses.WATER, pulses.BRIDGE]]
    odds[..., 0] += odds[..., 1]
    return odds


def has_role(classes: np.ndarray, spec: ScanSpec, *roles: str) -> np.ndarray:
    return np.array([each.role in roles for each in spec.classes]).take(classes)


def is_doubtful(prediction: Prediction, spec: ScanSpec) -> np.ndarray:
    """(N): the points that may or may not be ground. Those of a user's own classes never are."""
    assert prediction.probabilities is not None
    kinds = [at for at, each in enumerate(spec.classes) if each.role in (GROUND, WATER)]
    is_unsure = np.abs(prediction.probabilities[kinds].sum(0) - 0.5) < _SURE - 0.5
    return is_unsure & has_role(prediction.classes, spec, GROUND, BUILDING, VEGETATION_BY_HEIGHT)


def _put(prediction: Prediction, rows: np.ndarray, scores: Tensor, classes: np.ndarray) -> None:
    assert prediction.probabilities is not None
    prediction.probabilities[:, rows], prediction.classes[rows] = scores, classes
    prediction.confidence[rows] = prediction.probabilities[classes, rows]


def settle_ground(
    prediction: Prediction, spec: ScanSpec, rows: np.ndarray, weight: float, odds: Tensor
) -> None:
    """For doubtful `rows` (n), with the map's `odds` (n) that they are ground or water."""
    assert prediction.probabilities is not None
    scores = torch.from_numpy(prediction.probabilities.take(rows, axis=1))
    kinds = [at for at, each in enumerate(spec.classes) if each.role in (GROUND, WATER)]
    factor = (weight * odds.logit(_TINY)).exp()
    if (building := spec.class_with(BUILDING)) is not None:
        factor[(scores[building] > _MAY_BE_A_ROOF) & (factor > 1)] = 1
    scores[kinds] *= factor
    _put(prediction, rows, scores / scores.sum(0), scores.numpy().argmax(0))


def settle(
    prediction: Prediction, spec: ScanSpec, rows: np.ndarray, role: str, share: float, odds: Tensor
) -> None:
    """Gives `rows` (n) the class with this `role`, or takes it away, by the map's `odds` (n)."""
    kind, ground = spec.class_with(role), spec.class_with(GROUND)
    if kind is None or ground is None:
        return
    assert prediction.probabilities is not None
    scores = torch.from_numpy(prediction.probabilities.take(rows, axis=1))
    own = (scores[kind] + _UNSEEN[role] * scores[ground]).logit(_TINY)
    pooled = own.lerp(odds.logit(_TINY) - _CAUTION[role], share).sigmoid()
    scores[kind] = 0
    scores[ground] += _TINY**2  # in case nothing else is left
    scores *= (1 - pooled) / scores.sum(0)
    before = prediction.classes[rows]
    second = np.where(before == kind, scores.numpy().argmax(0), before)
    scores[kind] = pooled
    _put(prediction, rows, scores, np.where(pooled > 0.5, kind, second))
