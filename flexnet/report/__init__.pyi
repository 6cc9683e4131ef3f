from .evaluation import Evaluation as Evaluation
from .loggers import CsvLogger as CsvLogger
from .loggers import TensorBoardLogger as TensorBoardLogger
from .wandb_logger import WandbLogger as WandbLogger
