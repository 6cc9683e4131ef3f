"""The outcome of scoring a model, as plain data that every kind of report draws on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

History = dict[int, dict[str, float]]  # what was logged at each step

_EXAMPLES = 3
# How each score is named and rounded for people. The table of tasks fills it.
SCORE_FORMATS: dict[str, tuple[str, str]] = {}


def title_of(key: str) -> str:
    if key.startswith("val_"):
        return f"Validation {title_of(key.removeprefix('val_'))}"
    kind, _, part = key.partition("/")  # as in rmse/depth
    if part and kind in SCORE_FORMATS:
        return f"{title_of(kind)} of {part}"
    return SCORE_FORMATS.get(key, (key.capitalize() if key.isalpha() else key,))[0]


def formatted(key: str, value: Any) -> str:
    if value is None:
        return "absent"
    known = SCORE_FORMATS.get(key.removeprefix("val_").partition("/")[0])
    return format(value, known[1]) if known else str(value)


def as_table(rows: list[dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """The titles and the cells of rows that share their keys."""
    cells = [[formatted(key, value) for key, value in row.items()] for row in rows]
    return [title_of(key) for key in rows[0]], cells


@dataclass
class Example:
    """One file, to be shown. A task's subclass draws it, and only when a report asks."""

    name: str
    score: float
    _picture: np.ndarray | None = field(default=None, init=False, repr=False, compare=False)

    def caption(self) -> str:
        """What its heading says in place of its score."""
        return ""

    def images(self) -> dict[str, np.ndarray]:
        """Pictures to show side by side, by title, as uint8 (H, W, 3)."""
        return {}

    def legend(self) -> dict[str, np.ndarray]:
        """The colours in those pictures, by name."""
        return {}

    def legend_of(self, title: str) -> dict[str, np.ndarray]:
        """The colours in that one of its `clouds`."""
        return self.legend()

    def clouds(self) -> dict[str, np.ndarray]:
        """For the report and dashboards, in 3-D: by title, (N, 6) of xyz and a colour in 0..255."""
        return {}

    def before_and_after(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Two pictures to compare with a slider."""
        return None

    def crops(self) -> dict[str, dict[str, np.ndarray]]:
        """Rows of pictures to show pixel for pixel, by title."""
        return {}


@dataclass
class Evaluation:
    scores: dict[str, float]
    files: list[dict[str, Any]]  # one row each, with its name under "file"
    protocol: dict[str, Any] = field(default_factory=dict)
    examples: list[Any] = field(default_factory=list)  # the worst files, worst first
    classes: list[dict[str, Any]] = field(default_factory=list)
    confusion: list[list[int]] = field(default_factory=list)  # truth by prediction
    rivals: dict[str, str] = field(default_factory=dict)  # the prefix of their scores, and a title
    title: str = "The model"  # beside those
    unit: str = "points"  # what the confusion matrix counts

    @property
    def own_scores(self) -> dict[str, float]:
        return {k: v for k, v in self.scores.items() if not k.startswith(tuple(self.rivals))}

    @property
    def comparison(self) -> list[dict[str, Any]]:
        """The model's scores, above those of its rivals."""
        return [
            {"method": title} | {key: self.scores.get(prefix + key) for key in self.own_scores}
            for prefix, title in ({"": self.title} | self.rivals).items()
        ]

    @property
    def class_names(self) -> list[str]:
        return [row["class"] for row in self.classes]


def worst(examples: list[Any], count: int = _EXAMPLES, higher_is_worse: bool = False) -> list[Any]:
    sign = -1 if higher_is_worse else 1
    return sorted(examples, key=lambda example: (sign * example.score, example.name))[:count]


def percent(part: Any, whole: Any) -> float | None:
    return float(100 * part / whole) if whole else None
