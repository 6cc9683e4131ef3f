"""File formats and data modules."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from .cloud_files.reading import Cloud, read_cloud
from .cloud_files.writing import write_cloud
from .image_files.files import read_image, write_image
from .image_files.image import Image
from .pairs.finding import Pair

if TYPE_CHECKING:
    from .pairs.module import ImagePairs
    from .pairs.toned import TonedPhotos
    from .scans.layouts import S3DIS, ShapeNetPart
    from .scans.module import CloudData
    from .scans.streets import StreetScenes

DATA_MODULES = {
    "CloudData": ".scans.module",
    "S3DIS": ".scans.layouts",
    "ShapeNetPart": ".scans.layouts",
    "StreetScenes": ".scans.streets",
    "ImagePairs": ".pairs.module",
    "TonedPhotos": ".pairs.toned",
}
__getattr__ = lazy_exports(__name__, DATA_MODULES)

__all__ = [
    "S3DIS",
    "Cloud",
    "CloudData",
    "Image",
    "ImagePairs",
    "Pair",
    "ShapeNetPart",
    "StreetScenes",
    "TonedPhotos",
    "read_cloud",
    "read_image",
    "write_cloud",
    "write_image",
]
