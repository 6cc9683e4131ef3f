"""The local dashboards. A resumed run continues each of them."""

import contextlib
import csv
import html
import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytorch_lightning import loggers
from pytorch_lightning.utilities import rank_zero_only

from .._process import is_first_rank
from .evaluation import Evaluation, History, as_table
from .files import write_csv

log = logging.getLogger(__name__)


class Dashboard(loggers.Logger):
    """A logger that takes more than curves. Only the first rank calls these."""

    def open(self, config: dict[str, Any]) -> None:
        """Before training."""

    def log_evaluation(self, split: str, evaluation: Evaluation, step: int) -> None:
        """With an evaluation's tables and pictures."""

    def log_outcome(self, config: dict[str, Any], scores: dict[str, float], step: int) -> None:
        """With the settings and the final scores."""
        self.log_metrics(scores, step)

    def log_model(self, path: Path) -> None:
        """With the model file of the best epoch."""

    def flush(self) -> None:
        """After each epoch."""

    def close(self, failed: bool) -> None:
        """At the very end."""


def dashboards_among(all_loggers: Sequence[Any]) -> list[Dashboard]:
    return [each for each in all_loggers if isinstance(each, Dashboard) and is_first_rank()]


@contextlib.contextmanager
def opened(all_loggers: Sequence[Any], config: dict[str, Any]) -> Iterator[list[Dashboard]]:
    dashboards, failed = dashboards_among(all_loggers), True
    try:
        for dashboard in dashboards:
            dashboard.open(config)
        yield dashboards
        failed = False
    finally:
        for dashboard in dashboards:
            with contextlib.suppress(OSError) if failed else contextlib.nullcontext():
                dashboard.close(failed)


def read_history(path: Path) -> History:
    """Empty if there is no such file."""
    rows = csv.DictReader(path.read_text("utf-8").splitlines() if path.exists() else [])
    numbers = ({key: float(text) for key, text in row.items() if text} for row in rows)
    return {int(values.pop("step")): values for values in numbers}


class CsvLogger(Dashboard):
    """history.csv, with a row for each step that logged something."""

    name, version = "", ""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.path = Path(folder) / "history.csv"
        self.rows: History = {}

    def open(self, config: dict[str, Any]) -> None:
        self.rows |= read_history(self.path)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        pass

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.rows.setdefault(step or 0, {}).update(metrics)  # a repeated step replaces the old one

    def flush(self) -> None:
        if self.rows:
            write_csv(self.path, [{"step": step, **self.rows[step]} for step in sorted(self.rows)])

    def finalize(self, status: str) -> None:
        self.flush()

    def close(self, failed: bool) -> None:
        self.flush()


class TensorBoardLogger(loggers.TensorBoardLogger, Dashboard):
    def __init__(self, folder: str) -> None:
        super().__init__(folder, name="", version="tensorboard", default_hp_metric=False)

    def open(self, config: dict[str, Any]) -> None:
        log.info(f"Dashboard: tensorboard --logdir {shlex.quote(self.log_dir)}")

    def log_evaluation(self, split: str, evaluation: Evaluation, step: int) -> None:
        from .pictures import confusion_picture, example_picture

        pictures = {
            f"worst_{number}": example_picture(example)
            for number, example in enumerate(evaluation.examples, 1)
        }
        if evaluation.classes:
            pictures["confusion"] = confusion_picture(evaluation)
        for name, picture in pictures.items():
            self.experiment.add_image(f"{split}/{name}", picture, step, dataformats="HWC")
        header, rows = as_table(evaluation.classes or evaluation.files[:100])
        cells = [[html.escape(cell).replace("|", "&#124;") for cell in row] for row in rows]
        lines = ("|" + "|".join(row) + "|" for row in [header, ["---"] * len(header), *cells])
        self.experiment.add_text(f"{split}/scores", "\n".join(lines), step)

    def log_outcome(self, config: dict[str, Any], scores: dict[str, float], step: int) -> None:
        self.log_hyperparams(config, scores, step)

    def flush(self) -> None:
        self.experiment.flush()

    def close(self, failed: bool) -> None:
        self.finalize("failed" if failed else "success")
