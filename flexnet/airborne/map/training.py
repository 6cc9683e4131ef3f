"""The data module and the task of `experiment=airborne_map`."""

from typing import Any

import torch
from torch import Tensor

from ...models.map_net import MapNet
from ...tasks.segmentation.losses import cross_entropy
from ...tasks.segmentation.module import Segmentation
from ..data_module import AirborneSurveys
from ..generated.pulses import BRIDGE, CLASS_NAMES, WATER
from .samples import MapWindows

_WEIGHTS = {WATER: 4.0, BRIDGE: 8.0}  # beside 1 for the loss over all classes


class AirborneMaps(AirborneSurveys):
    """The same surveys, in wide windows. A batch has their "cells", and a sample of "points"."""

    crops = MapWindows

    def _complete_spec(self, *arguments: Any) -> None:
        super()._complete_spec(*arguments)
        self.spec.stages, self.spec.adapter = {}, None


class MapTraining(Segmentation):
    model: MapNet

    def outputs(self, batch: dict[str, Tensor]) -> Tensor:
        cells, points = batch["cells"], batch["points"]
        window = torch.repeat_interleave(batch["offsets"].diff(), output_size=len(points))
        return self.model.logits_at(cells, self.model.vectors_of(cells), points, window).float()

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Mostly for telling water and decks from all else, which is what the stage is for."""
        log_probabilities = self.outputs(batch).T.log_softmax(0)
        candidates, evenly = batch["candidates"], log_probabilities.new_ones(len(CLASS_NAMES))
        loss = cross_entropy(log_probabilities, batch["labels"], candidates, evenly, 0)
        for kind, weight in _WEIGHTS.items():
            others = [other for other in range(len(CLASS_NAMES)) if other != kind]
            is_it, is_not = batch["labels"] == kind, ~candidates[:, kind]
            log_not = log_probabilities[others].logsumexp(0)
            loss = loss - weight * (is_it * log_probabilities[kind] + is_not * log_not).mean()
        return loss
