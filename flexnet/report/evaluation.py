"""The outcome of scoring a model, as plain data that every kind of report draws on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

_EXAMPLES = 3
# How each score is named and rounded for people.
SCORE_FORMATS = {
    "miou": ("mIoU, %", ".1f"),
    "val_miou": ("Validation mIoU, %", ".1f"),
    "val_psnr": ("Validation PSNR, dB", ".2f"),
    "category_miou": ("mIoU over categories, %", ".1f"),
    "accuracy": ("Accuracy, %", ".1f"),
    "iou": ("IoU, %", ".1f"),
    "precision": ("Precision, %", ".1f"),
    "recall": ("Recall, %", ".1f"),
    "points": ("Points", ","),
    "psnr": ("PSNR, dB", ".2f"),
    "ssim": ("SSIM", ".3f"),
    "ciede2000": ("CIEDE2000", ".2f"),
    "input_psnr": ("Input PSNR, dB", ".2f"),
    "input_ssim": ("Input SSIM", ".3f"),
    "input_ciede2000": ("Input CIEDE2000", ".2f"),
}


def title_of(key: str) -> str:
    return SCORE_FORMATS.get(key, (key.capitalize() if key.isalpha() else key,))[0]


def formatted(key: str, value: Any) -> str:
    if value is None:
        return "absent"
    return format(value, SCORE_FORMATS[key][1]) if key in SCORE_FORMATS else str(value)


def as_table(rows: list[dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """The titles and the cells of rows that share their keys."""
    cells = [[formatted(key, value) for key, value in row.items()] for row in rows]
    return [title_of(key) for key in rows[0]], cells


@dataclass
class ScanExample:
    name: str
    score: float
    xyz: np.ndarray  # (N, 3), a sample of the scan
    truth: np.ndarray  # (N) class indices, -1 where ignored
    prediction: np.ndarray  # (N)


@dataclass
class PhotoExample:
    name: str
    score: float
    pictures: dict[str, np.ndarray]  # input, output, target and guide, as small uint8 (H, W, 3)


@dataclass
class Evaluation:
    scores: dict[str, float]  # the first one ranks models; higher is better
    files: list[dict[str, Any]]
    protocol: dict[str, Any]
    examples: list[Any]  # the worst files, worst first
    classes: list[dict[str, Any]] = field(default_factory=list)
    confusion: list[list[int]] = field(default_factory=list)  # truth by prediction

    @property
    def class_names(self) -> list[str]:
        return [row["class"] for row in self.classes]


def worst(examples: list[Any]) -> list[Any]:
    return sorted(examples, key=lambda example: (example.score, example.name))[:_EXAMPLES]
