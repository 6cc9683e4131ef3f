"""The tasks, and the calls that train, score and export their models."""

import lazy_loader

from . import table  # noqa: F401, for its rows

# The names are in __init__.pyi, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
