"""What `flexnet.data` offers of the formats."""

from ..formats.clouds.reading import Cloud, read_cloud
from ..formats.clouds.writing import write_cloud
from ..formats.images.files import read_image, write_image
from ..formats.images.image import Image

__all__ = ["Cloud", "Image", "read_cloud", "read_image", "write_cloud", "write_image"]
