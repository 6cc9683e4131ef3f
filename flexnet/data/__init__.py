"""File formats and data modules."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from .cloud_files.reading import Cloud, read_cloud
from .cloud_files.writing import write_cloud

if TYPE_CHECKING:
    from .scans.layouts import S3DIS, ShapeNetPart
    from .scans.module import CloudData
    from .scans.streets import StreetScenes

__getattr__ = lazy_exports(
    __name__,
    {
        "CloudData": ".scans.module",
        "S3DIS": ".scans.layouts",
        "ShapeNetPart": ".scans.layouts",
        "StreetScenes": ".scans.streets",
        "ImagePairs": ".pairs.module",
        "TonedPhotos": ".pairs.toned",
    },
)
