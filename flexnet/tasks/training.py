"""What `flexnet.tasks` offers of training. Importing it imports Lightning."""

from ..training.callbacks import Checkpoints, Progress
from ..training.task import Task
from ..training.train import train

__all__ = ["Checkpoints", "Progress", "Task", "train"]
