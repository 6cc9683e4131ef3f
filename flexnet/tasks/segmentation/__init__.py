"""Labelling the points of scans."""

from typing import TYPE_CHECKING

from ..._lazy import lazy_exports

if TYPE_CHECKING:
    from .labeller import ScanLabeller
    from .losses import lovasz_loss
    from .module import Segmentation
    from .results import Labels

__getattr__ = lazy_exports(
    __name__,
    {
        "Labels": ".results",
        "ScanLabeller": ".labeller",
        "Segmentation": ".module",
        "lovasz_loss": ".losses",
    },
)

__all__ = ["Labels", "ScanLabeller", "Segmentation", "lovasz_loss"]
