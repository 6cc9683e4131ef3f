"""The table of tasks. Training, scoring, predicting and exporting know tasks only through it."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..report.evaluation import SCORE_FORMATS


@dataclass(frozen=True)
class TaskEntry:
    """One row of the table. Code may be given by its importable name, and then loads on first use.

    Args:
        name: the `name` of its `Task`, and the `task` of its data modules.
        predictor: its subclass of `Predictor`.
        score: `score(predictor, items) -> Evaluation`, for the items of a held-out split.
        primary_metric: the score that ranks models. Higher is better.
        formats: for each score, its title and its format, such as `("Accuracy, %", ".1f")`.
        exports: for each suffix beside .safetensors, `export(checkpoint, path)`.
    """

    name: str
    predictor: Any
    score: Any
    primary_metric: str
    formats: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    exports: Mapping[str, Any] = field(default_factory=dict)


TASKS: dict[str, TaskEntry] = {}


def register_task(entry: TaskEntry) -> None:
    TASKS[entry.name] = entry
    SCORE_FORMATS.update(entry.formats)


def resolved(code: Any) -> Any:
    return pkgutil.resolve_name(code) if isinstance(code, str) else code


register_task(
    TaskEntry(
        name="segmentation",
        predictor="flexnet.tasks.segmentation.labeller:ScanLabeller",
        score="flexnet.tasks.segmentation.scores:score_scans",
        primary_metric="miou",
        formats={
            "miou": ("mIoU, %", ".1f"),
            "category_miou": ("mIoU over categories, %", ".1f"),
            "accuracy": ("Accuracy, %", ".1f"),
            "iou": ("IoU, %", ".1f"),
            "precision": ("Precision, %", ".1f"),
            "recall": ("Recall, %", ".1f"),
            "points": ("Points", ","),
        },
    )
)
register_task(
    TaskEntry(
        name="enhancement",
        predictor="flexnet.tasks.enhancement.enhancer:PhotoEnhancer",
        score="flexnet.tasks.enhancement.scores:score_photos",
        primary_metric="psnr",
        formats={
            f"{prefix}{key}": (f"{whose}{title}", digits)
            for prefix, whose in {
                "": "",
                "input_": "Input ",
                "fit_": "Colour fit ",
                "untold_": "Untold ",
            }.items()
            for key, title, digits in [
                ("psnr", "PSNR, dB", ".2f"),
                ("ssim", "SSIM", ".3f"),
                ("ciede2000", "CIEDE2000", ".2f"),
            ]
        },
        exports={
            ".onnx": "flexnet.tasks.enhancement.onnx_export:export_onnx",
            ".cube": "flexnet.tasks.enhancement.cube:export_cube",
        },
    )
)
