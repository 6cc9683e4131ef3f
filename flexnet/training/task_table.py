"""What flexnet knows of a task. `flexnet.tasks.table` enters the built-in ones."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from ..errors import InputError
from ..report.evaluation import SCORE_FORMATS

if TYPE_CHECKING:  # --help reads the table, and must not wait for torch
    from ..store.checkpoint import Checkpoint


@dataclass(frozen=True)
class TaskEntry:
    """A task. Code may be given by its importable name, and then loads on first use.

    Args:
        name: the `name` of its `Task`, and the `task` of its data modules.
        predictor: its subclass of `Predictor`.
        score: `score(predictor, items) -> Evaluation`, for the items of a held-out split.
        primary_metric: the score that ranks models.
        formats: for each score, its title and its format, such as `("Accuracy, %", ".1f")`.
        exports: for each suffix beside .safetensors, `export(checkpoint, path)`. A name without a
            dot is a `format`, whose `export(checkpoint, folder, overwrite)` guards its own files.
        mode: "max" if a higher `primary_metric` is better, or "min".
        settings: the predictor's dataclass of settings, from which the commands take their keys,
            types and help. It must import without torch.
        data_settings: the same for the task's data module.
    """

    name: str
    predictor: Any
    score: Any
    primary_metric: str
    formats: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    exports: Mapping[str, Any] = field(default_factory=dict)
    mode: Literal["max", "min"] = "max"
    settings: Any = None
    data_settings: Any = None


TASKS: dict[str, TaskEntry] = {}


def register_task(entry: TaskEntry) -> None:
    """Adds a task. Training, evaluation, prediction and export then work, given `plugins=`."""
    TASKS[entry.name] = entry
    SCORE_FORMATS.update(entry.formats)


def resolved(code: Any) -> Any:
    return pkgutil.resolve_name(code) if isinstance(code, str) else code


def entry_of(checkpoint: "Checkpoint") -> TaskEntry:
    if checkpoint.task not in TASKS:
        raise InputError(
            f"{checkpoint.path} is a model for the task {checkpoint.task}, which is not "
            "registered. Import the module that registers it, as with plugins=[MODULE]."
        )
    return TASKS[checkpoint.task]
