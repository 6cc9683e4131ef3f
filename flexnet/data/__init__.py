"""Data modules, transforms, and the functions that read and write whole files."""

import lazy_loader

# The names are in __init__.pyi, and load on first use, because importing Lightning takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
