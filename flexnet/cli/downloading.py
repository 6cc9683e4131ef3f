"""flexnet-download."""

import http.client
import shutil
import urllib.request
from pathlib import Path

from .._files import atomic, sha256
from .._terminal import track
from ..errors import InputError
from .failures import log
from .settings import Config


def _fetch(url: str, checksum: str, target: Path) -> None:
    with atomic(target) as partial:
        try:
            with urllib.request.urlopen(url, timeout=60) as response, partial.open("wb") as file:
                shutil.copyfileobj(response, file)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise InputError(
                f"{url} could not be fetched ({error}). Run this again to go on."
            ) from error
        if sha256(partial) != checksum:
            raise InputError(f"{url} does not match its checksum, and was discarded. Try again.")


def run(config: Config) -> None:
    dataset = config["dataset"]
    folder = Path(config["output"] or Path("datasets") / dataset["name"])
    for entry in track(dataset["files"], "Downloading"):
        target = folder / entry["name"]
        if not target.exists():
            _fetch(f"{config['mirror'].rstrip('/')}/{entry['path']}", entry["sha256"], target)
        elif sha256(target) != entry["sha256"]:
            raise InputError(
                f"{target} exists, with other content. Move it away, and run this again."
            )
    log.info(f"{len(dataset['files'])} files are in {folder}. {dataset['credit']}")
