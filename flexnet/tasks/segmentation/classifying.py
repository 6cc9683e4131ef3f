"""Runs the network on the points of one block."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...batch.overlap import Turns
from ...data.scans.spec import ScanSpec
from ...data.scans.strays import HIGH, LOW, find_strays
from ...formats.clouds.classes import GROUND, HIGH_NOISE, LOW_NOISE
from ...survey.store import CELL_VOXELS
from .heights import heights_above
from .surfaces.checking import check_surfaces
from .vicinity import ADJOINING, Vicinity

_DEEP_VOXELS, _MOST_LOOKS = 3, 3
# In ground cells around deep noise: what is labelled again, and the margin that is read with it.
_MISLED_CELLS, _MARGIN_CELLS = 2.3, 1.5


def as_tensors(xyz: np.ndarray, inputs: np.ndarray, device: torch.device) -> tuple[Tensor, ...]:
    """The points, features and offsets that a network takes."""
    dtype = torch.float32 if device.type == "mps" else torch.float64
    points, features = torch.from_numpy(xyz).to(device, dtype), torch.from_numpy(inputs).to(device)
    return points, features, torch.tensor([0, len(points)], device=device)


def _rows(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`values[chosen]` for a mask, but faster."""
    return values if chosen.all() else values.compress(chosen, axis=0)


def _highest(scores: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """`scores.max(0)` for (classes, N), in steps that vectorise on a CPU."""
    best, last = scores.amax(0), len(scores) - 1
    countdown = torch.arange(last, -1, -1, device=scores.device).byte()
    places = last - (scores == best).view(torch.uint8).mul_(countdown[:, None]).amax(0)
    return best.cpu().numpy(), places.cpu().numpy()


class _Answers(NamedTuple):
    classes: np.ndarray  # (N)
    confidence: np.ndarray  # (N)
    odds: np.ndarray | None  # (classes, N), if surfaces are to be checked

    def replace(self, due: np.ndarray, new: "_Answers", chosen: np.ndarray) -> None:
        """The points that are `due` get the `chosen` ones of the `new` answers. Both are masks."""
        for own, theirs in zip(self, new, strict=True):
            if own is not None and theirs is not None:
                for row, new_row in zip(*np.atleast_2d(own, theirs), strict=True):
                    row[due] = new_row[chosen]  # row by row is several times as fast


@dataclass(frozen=True)
class Classifier:
    network: Any
    spec: ScanSpec
    device: torch.device
    votes: int
    allowed: Any  # the indices of the classes that it may choose
    confidence: bool  # whether probabilities are needed
    turns: Turns

    def _logits(self, points: Tensor, features: Tensor, offsets: Tensor, vote: int) -> Tensor:
        if vote:
            angle = 2 * math.pi * vote / self.votes + 0.3  # off the right angles, for new voxels
            cos, sin = math.cos(angle), math.sin(angle)
            turn = points.new_tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
            points = points @ turn
            if span := self.spec.channels.get("normals"):
                features = features.clone()
                features[:, span][:, :3] = features[:, span][:, :3] @ turn.float()
        with self.turns:
            return self.network(points, features, offsets).float()[:, self.allowed]

    def _look(self, xyz: np.ndarray, inputs: np.ndarray) -> _Answers:
        points, features, offsets = as_tensors(xyz, inputs, self.device)
        if self.votes > 1 or self.confidence or self.spec.checks_surfaces:
            each = (
                self._logits(points, features, offsets, vote).T / self.spec.temperature
                for vote in range(self.votes)
            )
            scores = functools.reduce(Tensor.add_, (logits.softmax(0) for logits in each))
            scores /= self.votes
        else:
            scores = self._logits(points, features, offsets, 0).T.contiguous()
        best, places = _highest(scores)
        classes = np.arange(len(self.spec.classes), dtype=np.uint8)[self.allowed].take(places)
        is_checked = self.spec.checks_surfaces and not self.spec.categories
        return _Answers(classes, best, scores.cpu().numpy() if is_checked else None)

    def _checked(self, xyz: np.ndarray, answers: _Answers) -> tuple[np.ndarray, np.ndarray]:
        classes, confidence, odds = answers
        if odds is not None:
            before = classes.copy()
            check_surfaces(xyz, odds.T, classes, self.spec)
            changed = np.flatnonzero(classes != before)
            confidence[changed] = odds[classes[changed], changed]
        return classes, confidence

    def _deep_noise(self, xyz: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """The rows of the points that it took for noise, and that lie well under its ground."""
        ground, noise = self.spec.class_with(GROUND), self.spec.class_with(LOW_NOISE)
        if ground is None or noise is None or len(rows := np.flatnonzero(classes == noise)) == 0:
            return np.zeros(0, np.int64)
        heights = heights_above(_rows(xyz, classes == ground), xyz[rows], 2 * self.spec.voxel_size)
        return rows[heights < -_DEEP_VOXELS * self.spec.voxel_size]

    def _misled_by(self, xyz: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N) twice: the points near those rows, and all that the network needs to see for them."""
        around = Vicinity(xyz, noise, self.spec.voxel_size)
        shown = around.within(_MISLED_CELLS + _MARGIN_CELLS)
        shown |= around.sample(_MISLED_CELLS + self.spec.context / CELL_VOXELS)
        return around.within(_MISLED_CELLS), shown

    def _unmisled(self, xyz: np.ndarray, inputs: np.ndarray) -> _Answers:
        """Where the network finds deep noise, it looks again at the land around, without that."""
        answers = self._look(xyz, inputs)
        clean, due = np.ones((2, len(xyz)), bool)  # not yet taken for noise, and labelled last
        for _ in range(_MOST_LOOKS - 1):
            noise = self._deep_noise(xyz, answers.classes)
            if len(noise := noise[due[noise]]) == 0:
                break
            clean[noise] = False
            due, shown = (clean & each for each in self._misled_by(xyz, noise))
            answers.replace(due, self._look(_rows(xyz, shown), _rows(inputs, shown)), due[shown])
        return answers

    def __call__(self, xyz: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's class index and, if asked for, that class's probability.

        Stray points are kept from the network, which would take them for ground or treetops.
        """
        strays = find_strays(xyz, self.spec.voxel_size)
        classes, confidence = np.zeros(len(xyz), np.uint8), np.ones(len(xyz), np.float32)
        points = _rows(xyz, clean := strays == 0)
        answers = self._unmisled(points, _rows(inputs, clean))
        classes[clean], confidence[clean] = self._checked(points, answers)
        del answers
        for kind, role in ((LOW, LOW_NOISE), (HIGH, HIGH_NOISE)):
            if (noise := self.spec.class_with(role)) is not None:
                classes[strays == kind] = noise
                strays[strays == kind] = 0
        if (left := strays != 0).any():  # with no class for noise, they get the network's guess
            around = Vicinity(xyz, left, self.spec.voxel_size).within(ADJOINING)
            points = _rows(xyz, around)
            found = self._checked(points, self._look(points, _rows(inputs, around)))
            classes[left], confidence[left] = (values[left[around]] for values in found)
        return classes, confidence
