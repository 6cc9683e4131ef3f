"""Deep learning on point clouds and photos. `load` opens a model; `flexnet.ops` has the kernels."""

import lazy_loader

# The names are in __init__.pyi, and load on first use, because importing torch takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
