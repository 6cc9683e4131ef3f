"""Training, scoring, predicting and exporting. `table` lists the tasks."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports

if TYPE_CHECKING:
    from .base import Task
    from .callbacks import Checkpoints, Progress
    from .checkpoint import Checkpoint, load_checkpoint
    from .enhancement import Enhancement, PhotoEnhancer, export_onnx
    from .evaluation import evaluate
    from .jobs import Summary
    from .loading import export_model
    from .predictor import Predictor
    from .segmentation import Labels, ScanLabeller, Segmentation
    from .table import TaskEntry, register_task
    from .training import train

__getattr__ = lazy_exports(
    __name__,
    {
        "Checkpoint": ".checkpoint",
        "Checkpoints": ".callbacks",
        "Enhancement": ".enhancement",
        "Labels": ".segmentation",
        "PhotoEnhancer": ".enhancement",
        "Predictor": ".predictor",
        "Progress": ".callbacks",
        "ScanLabeller": ".segmentation",
        "Segmentation": ".segmentation",
        "Summary": ".jobs",
        "Task": ".base",
        "TaskEntry": ".table",
        "evaluate": ".evaluation",
        "export_model": ".loading",
        "export_onnx": ".enhancement",
        "load_checkpoint": ".checkpoint",
        "register_task": ".table",
        "train": ".training",
    },
)

__all__ = [
    "Checkpoint",
    "Checkpoints",
    "Enhancement",
    "Labels",
    "PhotoEnhancer",
    "Predictor",
    "Progress",
    "ScanLabeller",
    "Segmentation",
    "Summary",
    "Task",
    "TaskEntry",
    "evaluate",
    "export_model",
    "export_onnx",
    "load_checkpoint",
    "register_task",
    "train",
]
