"""What `flexnet.tasks` offers of training. Importing it imports Lightning."""

from ..training.task import Task
from ..training.train import train

__all__ = ["Task", "train"]
