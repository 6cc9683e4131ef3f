"""Video, through the optional PyAV, which `transcoding` imports."""

import importlib.util
from pathlib import Path

from ...errors import InputError

LIBRARY, MISSING = "av", "Video needs an extra package. Run: pip install av"
# FFmpeg's name for the container of each suffix.
SUFFIXES = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
    ".avi": "avi",
    ".mts": "mpegts",
    ".m2ts": "mpegts",
}


def check_writable(path: Path) -> None:
    if not importlib.util.find_spec(LIBRARY):
        raise InputError(MISSING)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a video's name must end in one of {', '.join(SUFFIXES)}.")
