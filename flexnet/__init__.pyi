from . import survey as survey
from ._version import __version__ as __version__
from .tasks.loading import load as load
