"""Sums up a sweep: a row for each choice of settings, over its seeds and folds."""

import functools
import json
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._files import without_paths
from ..errors import InputError
from ..report.evaluation import History
from ..report.loggers import read_history
from ..store import study_folder
from ..store.checkpoint import SPLIT_FILE
from .task_table import TASKS, TaskEntry

_REPEATS = "seed", "data.fold"  # they repeat a choice, and are none
_PER_CLASS = "iou", "f1", "recall"  # the first that a task has
_SIGNIFICANCE = 0.05
BEST, TIED, WORSE, UNKNOWN = "best", "cannot be told from the best", "worse", "too few runs to tell"
INCOMPLETE = "lacks runs"


@dataclass
class Run:
    folder: Path
    settings: dict[str, str]
    metrics: dict[str, Any]  # empty if it has failed, or has not finished

    @property
    def repeat(self) -> tuple[str | None, ...]:
        return tuple(map(self.settings.get, _REPEATS))

    @functools.cached_property
    def files(self) -> set[str]:
        """The hashes of those that it divided into splits, if it did."""
        path = self.folder / SPLIT_FILE
        splits = json.loads(path.read_bytes()) if path.exists() else {}
        return {entry["sha256"] for entries in splits.values() for entry in entries}

    @property
    def history(self) -> History:
        return read_history(self.folder / "history.csv")

    def scores(self, split: str) -> dict[str, float]:
        """Of "val" or "test", with each class's own as in iou/ground."""
        metrics = self.metrics
        scores, classes = metrics.get("validation", {}), metrics.get("validation_classes", [])
        if split == "test":
            if metrics.get("protocol", {}).get("split") != "test":
                return {}
            scores = {key: value for key, value in metrics.items() if isinstance(value, float)}
            classes = metrics.get("classes", [])
        for row in classes:
            if kind := next((each for each in _PER_CLASS if each in row), None):
                scores = scores | {f"{kind}/{row['class']}": row[kind]}
        return {k: v for k, v in scores.items() if v is not None and k != "training_seconds"}


def mean_and_spread(values: list[float]) -> tuple[float, float | None]:
    """The spread is the standard deviation of a sample, which one value does not have."""
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None


@dataclass
class Choice:
    settings: dict[str, Any]  # those that the sweep varies
    runs: list[Run]  # that have finished
    failed: int
    verdict: str = ""

    def summary(self, split: str) -> dict[str, tuple[float, float | None]]:
        values = defaultdict(list)
        for run in self.runs:
            for key, value in run.scores(split).items():
                values[key].append(value)
        return {key: mean_and_spread(each) for key, each in values.items()}

    @property
    def seconds(self) -> tuple[float, float | None]:
        return mean_and_spread([run.metrics["training_seconds"] for run in self.runs])


def _verdict(choice: Choice, best: Choice, metric: str) -> str:
    """By Student's t-test, which pairs the runs if both have the same seeds and folds."""
    from scipy import stats

    own, top = ({r.repeat: r.scores("val")[metric] for r in each.runs} for each in (choice, best))
    if min(len(own), len(top)) < 2:
        return UNKNOWN
    if own.keys() == top.keys():
        mean, spread = mean_and_spread([own[repeat] - top[repeat] for repeat in own])
        limit = (
            stats.t.ppf(1 - _SIGNIFICANCE / 2, len(own) - 1) * (spread or 0) / math.sqrt(len(own))
        )
        return WORSE if abs(mean) > limit else TIED
    chance = stats.ttest_ind([*own.values()], [*top.values()], equal_var=False).pvalue
    return WORSE if chance < _SIGNIFICANCE else TIED


class Study:
    """Its `choices` are ranked by validation. One that lacks runs comes after the others."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.runs = folder, list[Run]()
        for place, settings in study_folder.runs_in(folder).items():
            path = place / "metrics.json"
            self.runs.append(
                Run(place, settings, json.loads(path.read_bytes()) if path.exists() else {})
            )
        keys = dict.fromkeys(key for run in self.runs for key in run.settings)
        self.swept = [key for key in keys if len({run.settings.get(key) for run in self.runs}) > 1]
        self.varied = [key for key in self.swept if key not in _REPEATS]
        grouped = defaultdict(list)
        for run in self.runs:
            grouped[tuple(map(run.settings.get, self.varied))].append(run)
        self.choices = []
        for runs in grouped.values():
            done = [run for run in runs if run.metrics]
            self.choices.append(
                Choice(self.shown(runs[0], self.varied), done, len(runs) - len(done))
            )
        if self.has_results:
            self._rank()

    @staticmethod
    def shown(run: Run, keys: list[str]) -> dict[str, Any]:
        return {key: without_paths(run.settings.get(key, "").strip("'")) for key in keys}

    @property
    def has_results(self) -> bool:
        """Whether a training run has finished. A sweep of flexnet-eval has none."""
        return any("validation" in run.metrics for run in self.runs)

    @property
    def task(self) -> TaskEntry:
        metrics = next(run.metrics for run in self.runs if run.metrics)
        known = (each for each in TASKS.values() if each.primary_metric in metrics["validation"])
        return TASKS.get(metrics.get("task", "")) or next(known)  # earlier runs do not name it

    def loss(self, run: Run) -> float:
        """Its validation score, with the sign that makes lower better."""
        score = run.scores("val").get(self.task.primary_metric, math.nan)
        return math.inf if math.isnan(score) else -score if self.task.mode == "max" else score

    def _rank(self) -> None:
        folds = {run.settings.get("data.fold", "0") for run in self.runs}

        def is_whole(choice: Choice) -> bool:
            own = {run.settings.get("data.fold", "0") for run in choice.runs}
            return own == folds and not choice.failed

        def mean_loss(choice: Choice) -> float:
            return statistics.fmean([*map(self.loss, choice.runs)] or [math.inf])

        self.choices.sort(key=lambda choice: (not is_whole(choice), mean_loss(choice)))
        for choice in self.choices[1:]:
            if math.isinf(mean_loss(choice)):
                choice.verdict = "failed"
            elif is_whole(choice):
                choice.verdict = _verdict(choice, self.choices[0], self.task.primary_metric)
            else:
                choice.verdict = INCOMPLETE
        self.choices[0].verdict = BEST

    def check_comparable(self) -> None:
        """Runs must have one task, and those with the same settings of the data, the same files."""
        if len(tasks := {run.metrics.get("task") for run in self.runs} - {None}) > 1:
            raise InputError(
                f"{self.folder} has runs of {' and '.join(sorted(map(str, tasks)))}, whose scores "
                "cannot be ranked together. Give each task a study of its own."
            )
        keys = [key for key in self.varied if key.lstrip("~").startswith(("data", "experiment"))]
        seen: dict[tuple[str | None, ...], Run] = {}
        for run in (run for run in self.runs if run.metrics and run.files):
            if (
                first := seen.setdefault(tuple(map(run.settings.get, keys)), run)
            ).files != run.files:
                raise InputError(
                    f"The data changed between {first.folder} and {run.folder}, so they cannot be "
                    "compared. Remove the runs on the old data, and repeat the command."
                )

    @property
    def best_run(self) -> Run:
        return min(self.choices[0].runs, key=self.loss)

    def rows(self) -> list[dict[str, Any]]:
        """For study.csv. Only the best choice has its test scores."""
        rows = []
        for rank, choice in enumerate(self.choices, 1):
            row = {
                "rank": rank,
                **choice.settings,
                "runs": len(choice.runs),
                "failed": choice.failed,
            }
            figures = {f"val_{key}": each for key, each in choice.summary("val").items()}
            figures |= {"seconds": choice.seconds} if choice.runs else {}
            if rank == 1:
                figures |= {f"test_{key}": each for key, each in choice.summary("test").items()}
            row["verdict"] = choice.verdict
            for key, (mean, spread) in figures.items():
                row |= {f"{key}_mean": mean, f"{key}_std": spread}
            rows.append(row)
        return rows
