"""Scores shapes that have a class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.shapes.reading import Shape
from ...report import clouds
from ...report.evaluation import Evaluation, Example, percent, worst
from ...training import ranks
from .classifier import ShapeClassifier

_EXAMPLES = 6


@dataclass
class ShapeExample(Example):
    """Its score is the probability of its true class."""

    truth: str
    prediction: str
    confidence: float
    xyz: np.ndarray  # (N, 3)

    def caption(self) -> str:
        answer = "right" if self.prediction == self.truth else f"taken for {self.prediction}"
        return f"{self.truth}, {answer} with a confidence of {self.confidence:.0%}"

    def _colors(self) -> np.ndarray:
        heights = self.xyz[:, 2]
        return clouds.ramp_colors(heights, heights.min(), heights.max())

    def images(self) -> dict[str, np.ndarray]:
        quarter_turn, colors = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]), self._colors()
        views = {
            f"truth: {self.truth}": self.xyz,
            f"prediction: {self.prediction}": self.xyz @ quarter_turn,
            "from below": self.xyz * [1, -1, -1],
        }
        return {title: clouds.render_points(xyz, colors, 480) for title, xyz in views.items()}

    def clouds(self) -> dict[str, np.ndarray]:
        return {"shape": np.hstack([self.xyz, self._colors()])}


def score_shapes(classifier: ShapeClassifier, shapes: list[Shape]) -> Evaluation:
    """Each rank classifies its own share."""
    names, places = classifier.spec.class_names, ranks.own_share(range(len(shapes)))
    own = [answer for _, answer in classifier.classify(shapes[at] for at in places)]
    answers = dict(ranks.gathered(list(zip(places, own, strict=True))))
    confusion, files, examples = np.zeros((len(names), len(names)), np.int64), [], []
    for at, shape in enumerate(shapes):
        answer, truth = answers[at], names[shape.label]
        confusion[shape.label, answer.index] += 1
        row: dict[str, Any] = {
            "truth": truth,
            "prediction": answer.name,
            "confidence": answer.confidence,
        }
        files.append({"file": shape.name} | row)
        score = float(answer.probabilities[shape.label])
        examples.append(ShapeExample(shape.name, score, xyz=shape.points, **row))
    classes = [
        {
            "class": name,
            "precision": percent(confusion[at, at], confusion[:, at].sum()),
            "recall": percent(confusion[at, at], confusion[at].sum()),
            "shapes": int(confusion[at].sum()),
        }
        for at, name in enumerate(names)
    ]
    totals = confusion.sum(1)
    scores = {
        "accuracy": float(100 * confusion.trace() / len(shapes)),
        "mean_accuracy": float(
            100 * np.mean(confusion.diagonal()[totals > 0] / totals[totals > 0])
        ),
    }
    protocol = {"resolution": f"up to {classifier.spec.points:,} points of each shape", "votes": 1}
    examples = worst(examples, _EXAMPLES)
    return Evaluation(scores, files, protocol, examples, classes, confusion.tolist(), unit="shapes")
