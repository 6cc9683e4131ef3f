"""Data modules, and the functions that read and write whole files."""

from typing import TYPE_CHECKING

import lazy_loader

from ..formats.clouds.reading import Cloud, read_cloud
from ..formats.clouds.writing import write_cloud
from ..formats.images.files import read_image, write_image
from ..formats.images.image import Image
from .pairs.finding import Pair

if TYPE_CHECKING:
    from .pairs.module import ImagePairs
    from .scans.module import CloudData
    from .steps import StepData

# These load on first use, because importing Lightning takes seconds.
_LAZY = {"scans.module": ["CloudData"], "pairs.module": ["ImagePairs"], "steps": ["StepData"]}
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs=_LAZY)

__all__ = ["CloudData", "ImagePairs", "Pair", "StepData"]
__all__ += ["Cloud", "Image", "read_cloud", "read_image", "write_cloud", "write_image"]
