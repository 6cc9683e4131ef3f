"""Fetches the public data sets that configs/dataset lists."""

import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pooch

from .._files import PathLike, atomic, remove_leftovers, scratch_folder
from .._terminal import track
from ..errors import InputError

_MISMATCH = "does not match its checksum, and was discarded. Try again."

log = logging.getLogger(__name__)


def _fetch(url: str, folder: Path, sha256: str | None) -> Path:
    try:
        downloader = pooch.HTTPDownloader(timeout=60)
        return Path(pooch.retrieve(url, sha256, path=folder, downloader=downloader))
    except OSError as error:
        raise InputError(
            f"{url} could not be fetched ({error}). Run this again to go on."
        ) from error
    except ValueError as error:
        raise InputError(f"{url} {_MISMATCH}") from error


def _join_scans(parts: list[Path], without: list[int], target: Path) -> None:
    import laspy

    scans = [laspy.read(part) for part in parts]
    header = scans[0].header
    with laspy.open(target, "w", header=header, do_compress=True) as writer:
        for scan in scans:
            scan.change_scaling(header.scales, header.offsets)
            writer.write_points(scan.points[~np.isin(scan.classification, without)])


def _is_sound(entry: Mapping[str, Any], path: Path) -> bool:
    """By its checksum; or, for a scan that is compressed or joined here, by its class counts."""
    if "sha256" in entry:
        return pooch.file_hash(path) == entry["sha256"]
    import laspy

    try:
        codes, counts = np.unique(laspy.read(path).classification, return_counts=True)
    except Exception:
        return False
    return dict(zip(codes.tolist(), counts.tolist(), strict=True)) == entry["classes"]


def _get(entry: Mapping[str, Any], mirror: str, target: Path) -> None:
    urls = [f"{mirror.rstrip('/')}/{path}" for path in entry.get("parts") or [entry["path"]]]
    with atomic(target) as partial, scratch_folder(target) as folder:
        parts = [_fetch(url, folder, entry.get("sha256")) for url in urls]
        if "sha256" in entry:
            parts[0].replace(partial)
            return
        with contextlib.suppress(Exception):  # what was sent in place of a scan fails the check
            _join_scans(parts, entry.get("without", []), partial)
        if not _is_sound(entry, partial):
            raise InputError(f"{urls[0]} {_MISMATCH}")


def download(dataset: Mapping[str, Any], mirror: str, output: PathLike | None = None) -> None:
    pooch.get_logger().setLevel(logging.WARNING)  # the progress bar says the same
    folder = Path(output or Path("datasets") / dataset["name"])
    for entry in track(dataset["files"], "Downloading"):
        target = folder / entry["name"]
        remove_leftovers(target.parent)
        if not target.exists():
            _get(entry, mirror, target)
        elif not _is_sound(entry, target):
            raise InputError(
                f"{target} exists, with other content. Move it away, and run this again."
            )
    log.info(f"{len(dataset['files'])} files are in {folder}. {dataset['credit']}")
