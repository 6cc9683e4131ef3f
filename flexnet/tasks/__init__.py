"""Training, whole-scan and whole-photo inference, and checkpoints."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from .checkpoint import Checkpoint, load_checkpoint
from .enhancing import PhotoEnhancer
from .export import export_onnx
from .labelling import ScanLabeller

if TYPE_CHECKING:
    from .callbacks import Checkpoints, Progress
    from .enhancement import Enhancement
    from .segmentation import Segmentation

__getattr__ = lazy_exports(
    __name__,
    {
        "Checkpoints": ".callbacks",
        "Progress": ".callbacks",
        "Enhancement": ".enhancement",
        "Segmentation": ".segmentation",
    },
)

__all__ = [
    "Checkpoint",
    "Checkpoints",
    "Enhancement",
    "PhotoEnhancer",
    "Progress",
    "ScanLabeller",
    "Segmentation",
    "export_onnx",
    "load_checkpoint",
]
