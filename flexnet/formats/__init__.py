"""File formats. Each module reads, writes and copies one; `table` lists them."""

from .clouds.base import CloudFile, Columns
from .clouds.reading import Cloud, open_cloud, read_cloud
from .clouds.writing import NewCloud, write_cloud
from .images.files import read_image, write_image
from .images.image import Image
from .table import Format, register_format

__all__ = [
    "Cloud",
    "CloudFile",
    "Columns",
    "Format",
    "Image",
    "NewCloud",
    "open_cloud",
    "read_cloud",
    "read_image",
    "register_format",
    "write_cloud",
    "write_image",
]
