"""Paths that are safe to hand to rasterio and pyogrio.

They read `!`, `?` and the like as parts of a URL or an archive's name, and need UTF-8.
"""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

_UNSAFE = re.compile(r"[!?#;%\ud800-\udfff]")


def is_safe(path: Path) -> bool:
    return not _UNSAFE.search(str(path.absolute()))


@contextlib.contextmanager
def safe_folder(wanted: Path) -> Iterator[Path]:
    """That scratch folder, or else a temporary one."""
    if is_safe(wanted):
        yield wanted.absolute()
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
