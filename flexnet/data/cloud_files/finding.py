"""Tells the scans in a folder from the notes and tables that lie beside them."""

import logging
from pathlib import Path

from .reading import FORMATS
from .text import NoPoints, TextFile

log = logging.getLogger(__name__)


def _is_scan(path: Path) -> bool:
    if path.suffix.lower() == ".bin":
        return path.absolute().parent.name == "velodyne"
    if path.suffix.lower() in (".txt", ".csv", ".tsv", ".asc"):
        try:
            return TextFile(path).has_points
        except NoPoints:
            return False
        except (ValueError, OSError):
            pass  # a faulty scan, which its reader will report
    return path.suffix.lower() in FORMATS


def clouds_among(paths: list[Path]) -> list[Path]:
    scans = {path: _is_scan(path) for path in paths}
    for path in (path for path in paths if not scans[path]):
        log.warning(f"Skipping {path}, which is no scan.")
    return [path for path in paths if scans[path]]
