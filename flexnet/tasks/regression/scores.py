"""Scores scans over every value that they have, in each field's own unit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._terminal import progress_bar
from ...data.clouds.scene import Scene
from ...data.clouds.spec import ScanSpec
from ...errors import InputError
from ...inference.blocks import BlockPoints
from ...inference.scoring import add_up_blocks, blocks_to_score
from ...report import clouds
from ...report.evaluation import Evaluation, worst
from ...survey.blocks import Block
from ...training import ranks
from .predictor import ValuePredictor


@dataclass
class ValueExample(clouds.ColoredPoints):
    """Of the target that it gets most wrong."""

    target: str
    xyz: np.ndarray  # (N, 3), a sample of the scan
    truth: np.ndarray  # (N), with NaN where there is none
    prediction: np.ndarray  # (N)

    def _ranges(self) -> tuple[float, float, float]:
        """The ends of the values' colours, and of the errors'."""
        low, high = np.nanpercentile(self.truth, [1, 99])
        return low, high, np.nanpercentile(np.abs(self.prediction - self.truth), 99)

    def colorings(self) -> dict[str, np.ndarray]:
        low, high, error = self._ranges()
        return {
            "truth": clouds.ramp_colors(self.truth, low, high),
            "prediction": clouds.ramp_colors(self.prediction, low, high),
            "errors": clouds.ramp_colors(self.prediction - self.truth, -error, error, "coolwarm"),
        }

    def legend(self) -> dict[str, np.ndarray]:
        low, high, error = self._ranges()
        values = np.linspace(low, high, 4)
        names = [f"{self.target} {value:.4g}" for value in values]
        names += [f"{error:.3g} too low", f"{error:.3g} too high"]
        ends = clouds.ramp_colors(np.array([0.0, 1.0]), 0, 1, "coolwarm")
        return dict(zip(names, [*clouds.ramp_colors(values, low, high), *ends], strict=True))

    def legend_of(self, title: str) -> dict[str, np.ndarray]:
        keys = list(self.legend().items())
        return dict(keys[-2:] if title == "errors" else keys[:-2])


def sums_of(outputs: np.ndarray, targets: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """(5, T), over the known `targets` (N, T): their count, their absolute and squared errors, and
    their offsets and squared offsets from the `centers` (T), which keeps the variance exact."""
    is_known, targets = np.isfinite(targets), targets.astype(np.float64)
    errors, offsets = (np.where(is_known, targets - each, 0) for each in (outputs, centers))
    terms = is_known, np.abs(errors), errors**2, offsets, offsets**2
    return np.array([term.sum(0) for term in terms])


def _scores_of_one(sums: np.ndarray) -> dict[str, Any]:
    count, absolute, squared, offsets, squared_offsets = sums.tolist()
    if not count:
        return dict.fromkeys(["rmse", "mae", "r2"])
    variation = squared_offsets - offsets**2 / count
    r2 = 1 - squared / variation if variation > 1e-9 * squared_offsets else None
    return {"rmse": math.sqrt(squared / count), "mae": absolute / count, "r2": r2}


def scores_of(sums: np.ndarray, targets: list[str]) -> dict[str, Any]:
    """With several targets: the means of their scores, and then each one's own."""
    each, scores = [_scores_of_one(column) for column in sums.T], {}
    for key in each[0]:
        known = [own[key] for own in each if own[key] is not None]
        scores[key] = sum(known) / len(known) if known else None
    for name, own in zip(targets, each, strict=True):
        scores |= {f"{key}/{name}": value for key, value in own.items() if len(targets) > 1}
    return scores


def _example(
    name: str, spec: ScanSpec, sums: np.ndarray, sample: list[np.ndarray]
) -> ValueExample | None:
    if not sums[0].any():
        return None
    xyz, targets, outputs = sample
    spreads = np.array(spec.target_scales)[:, 1]
    at = int(np.argmax(np.where(sums[0], sums[2] / sums[0].clip(1) / spreads**2, -1)))
    if np.isnan(targets[:, at]).all():
        return None
    score = scores_of(sums, spec.targets)["rmse"]
    return ValueExample(name, score, spec.targets[at], xyz, targets[:, at], outputs[:, at])


def _score_scene(
    predictor: ValuePredictor, scene: Scene, blocks: list[Block], advance: Callable[[], None]
) -> tuple[np.ndarray, ValueExample | None]:
    spec = predictor.spec
    sums, centers = np.zeros((5, len(spec.targets))), np.array(spec.target_scales)[:, 0]

    def compare(block: BlockPoints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        targets = spec.targets_of(block.records[: block.own])
        outputs = predictor.outputs(block)[: block.own]
        return sums_of(outputs, targets, centers), targets, outputs

    sample = add_up_blocks(predictor.blocks, scene, blocks, compare, sums, advance)
    return sums, _example(scene.name, spec, sums, sample)


def score_values(
    predictor: ValuePredictor, scenes: list[Scene], most_points: int | None = None
) -> Evaluation:
    """Each rank scores its own scenes. With `most_points`, only an even sample of them."""
    work, targets = blocks_to_score(predictor.blocks, scenes, most_points), predictor.spec.targets
    scored, examples = [], list[ValueExample]()
    with progress_bar("Scoring blocks", sum(len(blocks) for _, blocks in work)) as advance:
        for scene, blocks in work:
            sums, example = _score_scene(predictor, scene, blocks, advance)
            scored.append((scene.name, sums))
            examples = worst([*examples, example] if example else examples, higher_is_worse=True)
    scored = sorted(ranks.gathered(scored), key=lambda each: each[0])
    total = sum((sums for _, sums in scored), np.zeros((5, len(targets))))
    if not total[0].any():
        if most_points:  # the sample has missed the few values that there are
            return score_values(predictor, scenes)
        raise InputError(
            f"No point to score has a value of {' or '.join(targets)}. Check data.root."
        )
    files = [{"file": n, "values": int(s[0].sum())} | scores_of(s, targets) for n, s in scored]
    scores = {key: value for key, value in scores_of(total, targets).items() if value is not None}
    protocol = {"resolution": "every original point", "targets": ", ".join(targets)}
    return Evaluation(
        scores, files, protocol, worst(ranks.gathered(examples), higher_is_worse=True)
    )
