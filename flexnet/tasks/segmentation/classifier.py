"""Gives the points of one block their classes: the network, and then the model's stages."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...batch.overlap import NetworkLock
from ...data.clouds.spec import ScanSpec
from ...data.clouds.strays import HIGH, LOW, find_strays
from ...formats.clouds.classes import HIGH_NOISE, LOW_NOISE
from ...inference.blocks import BlockPoints
from ...inference.cell_neighborhood import ADJOINING, CellNeighborhood
from ...inference.embeddings import as_tensors
from .stages import BlockView, Prediction, Stage


def _rows(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`values[chosen]` for a mask, but faster."""
    return values if chosen.all() else values.compress(chosen, axis=0)


def _highest(scores: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """`scores.max(0)` for (classes, N), in steps that vectorise on a CPU."""
    best, last = scores.amax(0), len(scores) - 1
    countdown = torch.arange(last, -1, -1, device=scores.device).byte()
    places = last - (scores == best).view(torch.uint8).mul_(countdown[:, None]).amax(0)
    return best.cpu().numpy(), places.cpu().numpy()


@dataclass(frozen=True)
class Classifier:
    network: Any
    spec: ScanSpec
    device: torch.device
    lock: NetworkLock
    votes: int
    allowed: Any  # the indices of the classes that it may choose
    confidence: bool  # whether probabilities are needed
    stages: Sequence[Stage]

    def _logits(self, tensors: tuple[Tensor, ...], vote: int) -> Tensor:
        points, features, offsets = tensors
        if vote:
            angle = 2 * math.pi * vote / self.votes + 0.3  # off the right angles, for new voxels
            cos, sin = math.cos(angle), math.sin(angle)
            turn = points.new_tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
            points = points @ turn
            if span := self.spec.channels.get("normals"):
                features = features.clone()
                features[:, span][:, :3] = features[:, span][:, :3] @ turn.float()
        with self.lock:
            return self.network(points, features, offsets).float()[:, self.allowed]

    def _predict(self, xyz: np.ndarray, inputs: np.ndarray, chosen: np.ndarray) -> Prediction:
        """For the points in the mask `chosen`."""
        tensors = as_tensors(_rows(xyz, chosen), _rows(inputs, chosen), self.device)
        keeps_all = any(stage.needs_probabilities for stage in self.stages)
        if self.votes > 1 or self.confidence or keeps_all:
            each = (self._logits(tensors, vote).T.contiguous() for vote in range(self.votes))
            probabilities = (logits.div_(self.spec.temperature).softmax(0) for logits in each)
            scores = functools.reduce(Tensor.add_, probabilities).div_(self.votes)
        else:
            scores = self._logits(tensors, 0).T.contiguous()
        best, places = _highest(scores)
        classes = np.arange(len(self.spec.classes), dtype=np.uint8)[self.allowed].take(places)
        return Prediction(classes, best, scores.cpu().numpy() if keeps_all else None)

    def _refined(
        self, block: BlockPoints, xyz: np.ndarray, inputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        predict = functools.partial(self._predict, xyz, inputs)
        prediction = predict(np.ones(len(xyz), bool))
        for stage in self.stages:
            stage.refine(BlockView(block, xyz, predict, self.device), prediction)
        return prediction.classes, prediction.confidence

    def __call__(self, block: BlockPoints) -> tuple[np.ndarray, np.ndarray]:
        """Each point's class index and, if asked for, that class's probability.

        Stray points are kept from the network, which would take them for ground or treetops.
        """
        xyz, inputs = block.xyz, block.features
        strays = find_strays(xyz, self.spec.voxel_size)
        classes, confidence = np.zeros(len(xyz), np.uint8), np.ones(len(xyz), np.float32)
        clean = strays == 0
        refined = self._refined(block, _rows(xyz, clean), _rows(inputs, clean))
        classes[clean], confidence[clean] = refined
        for kind, role in ((LOW, LOW_NOISE), (HIGH, HIGH_NOISE)):
            if (noise := self.spec.class_with(role)) is not None:
                classes[strays == kind] = noise
                strays[strays == kind] = 0
        if (left := strays != 0).any():  # with no class for noise, they get the network's guess
            around = CellNeighborhood(xyz, left, self.spec.voxel_size).within(ADJOINING)
            guess = self._predict(xyz, inputs, around)
            classes[left] = guess.classes[left[around]]
            confidence[left] = guess.confidence[left[around]]
        return classes, confidence
