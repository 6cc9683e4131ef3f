"""Deep learning on point clouds and photos. `load` opens a model; `flexnet.ops` has the kernels."""

from typing import TYPE_CHECKING

from ._lazy import lazy_exports
from ._moved import keep_old_module_names

if TYPE_CHECKING:
    from .tasks.loading import load

__version__ = "0.2.0"
__all__ = ["__version__", "load"]
__getattr__ = lazy_exports(__name__, {"load": ".tasks.loading"})

keep_old_module_names()
