"""Pictures, reports and dashboards."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from .evaluation import Evaluation, Example

if TYPE_CHECKING:
    from .loggers import CsvLogger, TensorBoardLogger
    from .wandb_logger import WandbLogger

__getattr__ = lazy_exports(
    __name__,
    {"CsvLogger": ".loggers", "TensorBoardLogger": ".loggers", "WandbLogger": ".wandb_logger"},
)

__all__ = ["CsvLogger", "Evaluation", "Example", "TensorBoardLogger", "WandbLogger"]
