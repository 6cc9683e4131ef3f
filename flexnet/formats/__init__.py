"""File formats. Each module reads, writes and copies one; `table` lists them."""

from .clouds.base import CloudFile
from .table import Format, register_format

__all__ = ["CloudFile", "Format", "register_format"]
