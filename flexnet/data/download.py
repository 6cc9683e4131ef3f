"""Fetches the public data sets that configs/dataset lists."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pooch

from .._files import PathLike, atomic, sha256
from .._terminal import track
from ..errors import InputError

log = logging.getLogger(__name__)


def _fetch(url: str, checksum: str, target: Path) -> None:
    with atomic(target) as partial:
        try:
            pooch.HTTPDownloader(timeout=60)(url, str(partial), None)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{url} could not be fetched ({error}). Run this again to go on."
            ) from error
        if sha256(partial) != checksum:
            raise InputError(f"{url} does not match its checksum, and was discarded. Try again.")


def download(dataset: Mapping[str, Any], mirror: str, output: PathLike | None = None) -> None:
    folder = Path(output or Path("datasets") / dataset["name"])
    for entry in track(dataset["files"], "Downloading"):
        target = folder / entry["name"]
        if not target.exists():
            _fetch(f"{mirror.rstrip('/')}/{entry['path']}", entry["sha256"], target)
        elif sha256(target) != entry["sha256"]:
            raise InputError(
                f"{target} exists, with other content. Move it away, and run this again."
            )
    log.info(f"{len(dataset['files'])} files are in {folder}. {dataset['credit']}")
