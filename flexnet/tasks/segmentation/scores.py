"""Scores labelled scans, over every point that has a class."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._terminal import progress_bar
from ...data.clouds.labels import IGNORED
from ...data.clouds.scene import Scene, unscored_codes
from ...data.clouds.spec import ScanSpec
from ...errors import InputError
from ...inference.blocks import BlockPoints
from ...inference.scoring import add_up_blocks, blocks_to_score
from ...report.clouds import ScanExample
from ...report.evaluation import Evaluation, percent, worst
from ...survey.blocks import Block
from ...training import ranks
from .labeller import ScanLabeller


class _Scored(NamedTuple):
    name: str
    category: str | None
    confusion: np.ndarray


def confusion_matrix(truth: np.ndarray, prediction: np.ndarray, classes: int) -> np.ndarray:
    pairs = (truth * classes + prediction)[truth != IGNORED]
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def class_ious(confusion: np.ndarray) -> list[float | None]:
    """In percent. None for a class that is in neither the truth nor the prediction."""
    hits = confusion.diagonal()
    return list(map(percent, hits, confusion.sum(0) + confusion.sum(1) - hits))


def summary(confusion: np.ndarray, parts: Sequence[int] | None = None) -> dict[str, Any]:
    """For one shape, `parts` are its category's classes, and an absent one scores in full."""
    ious = class_ious(confusion)
    if parts:
        ious = [100 if ious[part] is None else ious[part] for part in parts]
    present = [iou for iou in ious if iou is not None]
    return {
        "miou": sum(present) / len(present) if present else None,
        "accuracy": percent(confusion.trace(), confusion.sum()),
    }


def _score_scene(
    labeller: ScanLabeller, scene: Scene, blocks: list[Block], advance: Any
) -> tuple[_Scored, ScanExample | None]:
    classes = len(labeller.spec.classes)
    confusion = np.zeros((classes, classes), np.int64)

    def compare(block: BlockPoints) -> tuple[np.ndarray, ...]:
        prediction, confidence = (each[: block.own] for each in labeller.classify(block))
        truth = scene.labels.truth(scene.codes(block.records[: block.own]), prediction)
        return confusion_matrix(truth, prediction, classes), truth, prediction, confidence

    columns = add_up_blocks(labeller.blocks, scene, blocks, compare, confusion, advance)
    parts = labeller.spec.categories[scene.category]["classes"] if scene.category else None
    score = summary(confusion, parts)["miou"] if confusion.any() else None
    example = (
        None if score is None else ScanExample(scene.name, score, labeller.spec.classes, *columns)
    )
    return _Scored(scene.name, scene.category, confusion), example


def _evaluation(spec: ScanSpec, scored: list[_Scored], examples: list[ScanExample]) -> Evaluation:
    total = sum((each.confusion for each in scored), np.zeros((len(spec.classes),) * 2, np.int64))
    if not total.any():
        raise InputError(
            f"None of the points to score has one of the model's class codes, {spec.codes}. "
            "Check data.root and data.label_field."
        )
    files, by_category = [], defaultdict(list)
    for name, category, confusion in scored:
        parts = spec.categories[category]["classes"] if category else None
        files.append({"file": name, "points": int(confusion.sum()), **summary(confusion, parts)})
        by_category[category].append(files[-1]["miou"])
    scores = summary(total)
    if spec.categories:
        scores["miou"] = float(np.mean([row["miou"] for row in files]))
        scores["category_miou"] = float(np.mean([np.mean(each) for each in by_category.values()]))
    classes = [
        {
            "class": name,
            "codes": " ".join(map(str, codes)),
            "iou": iou,
            "precision": percent(total[at, at], total[:, at].sum()),
            "recall": percent(total[at, at], total[at].sum()),
            "points": int(total[at].sum()),
        }
        for at, ((name, codes), iou) in enumerate(
            zip(spec.codes.items(), class_ious(total), strict=True)
        )
    ]
    return Evaluation(scores, files, {}, examples, classes, total.tolist())


def score_scans(
    labeller: ScanLabeller, scenes: list[Scene], most_points: int | None = None
) -> Evaluation:
    """Each rank scores its own scenes. With `most_points`, only an even sample of them."""
    work = blocks_to_score(labeller.blocks, scenes, most_points)
    scored, examples = [], list[ScanExample]()
    with progress_bar("Scoring blocks", sum(len(blocks) for _, blocks in work)) as advance:
        for scene, blocks in work:
            result, example = _score_scene(labeller, scene, blocks, advance)
            scored.append(result)
            examples = worst([*examples, example] if example else examples)
    scored = sorted(ranks.gathered(scored), key=lambda each: each.name)
    evaluation = _evaluation(labeller.spec, scored, worst(ranks.gathered(examples)))
    evaluation.protocol = {"resolution": "every original point", "votes": labeller.settings.votes}
    if labeller.settings.stages is not None:
        evaluation.protocol["stages"] = ", ".join(labeller.stages) or "none"
    if codes := unscored_codes(scenes):
        evaluation.protocol["ignored_codes"] = ", ".join(map(str, codes))
    return evaluation
