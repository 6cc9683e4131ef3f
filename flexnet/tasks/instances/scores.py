"""Scores scans by their objects, over every point that they have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._terminal import progress_bar
from ...data.clouds.scene import Scene
from ...errors import InputError
from ...inference.blocks import BlockPoints
from ...inference.scoring import add_up_blocks, blocks_to_score
from ...report import clouds
from ...report.evaluation import Evaluation, percent, worst
from ...survey.blocks import Block
from ...training import ranks
from .matching import OUTCOMES, Matching, counts_of, scores_of, tally
from .predictor import ObjectFinder

_OUTCOME_COLORS = np.array([[120, 185, 120], clouds.WRONG, [40, 110, 220], [245, 160, 20]], "u1")


@dataclass
class ObjectExample(clouds.ColoredPoints):
    xyz: np.ndarray  # (N, 3), a sample of the scan
    truth: np.ndarray  # (N) ids
    prediction: np.ndarray  # (N) ids. An object that matches a true one has that one's.
    outcomes: np.ndarray  # (N), of the true object

    def colorings(self) -> dict[str, np.ndarray]:
        errors = np.where(self.truth[:, None], _OUTCOME_COLORS[self.outcomes], clouds.NO_OBJECT)
        return {
            "truth": clouds.object_colors(self.truth),
            "prediction": clouds.object_colors(self.prediction),
            "errors": errors,
        }

    def legend(self) -> dict[str, np.ndarray]:
        return dict(zip(OUTCOMES, _OUTCOME_COLORS, strict=True)) | {"no object": clouds.NO_OBJECT}

    def legend_of(self, title: str) -> dict[str, np.ndarray]:
        return self.legend() if title == "errors" else {"no object": clouds.NO_OBJECT}


def _example(name: str, matching: Matching, sample: list[np.ndarray]) -> ObjectExample | None:
    if (score := scores_of(matching.sums())["f1"]) is None:
        return None
    xyz, truth, prediction = sample
    shown = np.where(matching.found_ids, matching.found_ids + 2**32, 0)
    is_matched = matching.partners > 0
    shown[matching.partners[is_matched]] = matching.true_ids[is_matched]
    prediction = shown[np.searchsorted(matching.found_ids, prediction)]
    outcomes = matching.outcomes[np.searchsorted(matching.true_ids, truth)]
    return ObjectExample(name, score, xyz, truth, prediction, outcomes)


def _score_scene(
    finder: ObjectFinder, scene: Scene, blocks: list[Block], advance: Callable[[], None]
) -> tuple[np.ndarray, np.ndarray, ObjectExample | None]:
    """The sums for all its objects and then for each class, and its points' confusion matrix."""
    spec, tallies = finder.spec, [np.zeros((0, 5), np.int64)]

    def compare(block: BlockPoints) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        records, found = block.records[: block.own], finder.predict_block(block)
        truth, ids = spec.objects_of(records), found["ids"][: block.own]
        true_classes = classes = np.full(block.own, -1)
        if spec.classes:
            classes = found["classes"][: block.own]
            true_classes = scene.labels.truth(scene.codes(records), classes)
        return [tally(truth, ids, true_classes, classes)], truth, ids

    sample = add_up_blocks(finder.blocks, scene, blocks, compare, tallies, advance)
    matching, count = Matching(rows := np.concatenate(tallies)), len(spec.classes)
    confusion, rows = np.zeros((count, count), np.int64), rows[rows[:, 2] >= 0]
    np.add.at(confusion, (rows[:, 2], rows[:, 3]), rows[:, 4])
    sums = np.array([matching.sums(kind) for kind in (None, *range(count))])
    return sums, confusion, _example(scene.name, matching, sample)


def _class_rows(names: list[str], sums: np.ndarray, confusion: np.ndarray) -> list[dict[str, Any]]:
    unions = confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
    return [
        {"class": name, "iou": percent(confusion[at, at], unions[at]), "objects": int(sums[at, 0])}
        | scores_of(sums[at])
        for at, name in enumerate(names)
    ]


def score_objects(
    finder: ObjectFinder, scenes: list[Scene], most_points: int | None = None
) -> Evaluation:
    """Each rank scores its own scenes. With `most_points`, only an even sample of them."""
    work, spec = blocks_to_score(finder.blocks, scenes, most_points), finder.spec
    scored, examples = [], list[ObjectExample]()
    with progress_bar("Scoring blocks", sum(len(blocks) for _, blocks in work)) as advance:
        for scene, blocks in work:
            sums, confusion, example = _score_scene(finder, scene, blocks, advance)
            scored.append((scene.name, sums, confusion))
            examples = worst([*examples, example] if example else examples)
    names, sums, confusions = zip(*sorted(ranks.gathered(scored), key=lambda s: s[0]), strict=True)
    total, confusion = np.sum(sums, axis=0), np.sum(confusions, axis=0)
    if not total[0, 0]:
        if most_points:  # the sample has missed the few objects that there are
            return score_objects(finder, scenes)
        raise InputError(
            f"No point to score has an object in {spec.instance_field}. Check data.root."
        )
    scores, classes = scores_of(total[0]), _class_rows(spec.class_names, total[1:], confusion)
    for key, column in (("pq", "pq"), ("miou", "iou")):  # with classes, they are means over those
        if known := [row[column] for row in classes if row[column] is not None]:
            scores[key] = sum(known) / len(known)
    files = [
        {"file": name} | scores_of(each[0]) | counts_of(each[0])
        for name, each in zip(names, sums, strict=True)
    ]
    protocol = {
        "resolution": "every original point",
        "match": "an IoU over 0.5; objects that lie mostly on unlabelled points do not count",
    }
    examples = worst(ranks.gathered(examples))
    return Evaluation(scores, files, protocol, examples, classes, confusion.tolist())
