"""Data modules, and the functions that read and write whole files."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from ..formats import Cloud, Image, read_cloud, read_image, write_cloud, write_image
from .pairs.finding import Pair

if TYPE_CHECKING:
    from .airborne.module import AirborneSurveys
    from .pairs.module import ImagePairs
    from .pairs.toned import TonedPhotos
    from .scans.layouts import S3DIS, ShapeNetPart
    from .scans.module import CloudData
    from .scans.streets import StreetScenes
    from .steps import StepData

DATA_MODULES = {
    "AirborneSurveys": ".airborne.module",
    "CloudData": ".scans.module",
    "S3DIS": ".scans.layouts",
    "ShapeNetPart": ".scans.layouts",
    "StreetScenes": ".scans.streets",
    "ImagePairs": ".pairs.module",
    "TonedPhotos": ".pairs.toned",
}
__getattr__ = lazy_exports(__name__, DATA_MODULES | {"StepData": ".steps"})

__all__ = [
    "S3DIS",
    "AirborneSurveys",
    "Cloud",
    "CloudData",
    "Image",
    "ImagePairs",
    "Pair",
    "ShapeNetPart",
    "StepData",
    "StreetScenes",
    "TonedPhotos",
    "read_cloud",
    "read_image",
    "write_cloud",
    "write_image",
]
