"""A run's folder: its config, versions, log and checkpoints."""

import contextlib
import importlib.metadata
import logging
import platform
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import yaml
from filelock import FileLock, Timeout

from .._files import existing_file, write_json, write_text
from .._terminal import printable
from .._version import __version__
from ..errors import InputError

Config = dict[str, Any]

log = logging.getLogger("flexnet")

_RUN_FILES = ("config.yaml", "checkpoints", "metrics.json", "report.html", "scores.csv")


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def holds_results(folder: Path) -> bool:
    if folder.is_file():
        raise InputError(f"output_dir: {folder} is a file. Name a folder.")
    return any((folder / name).exists() for name in _RUN_FILES)


def resume_command(folder: Path) -> str:
    return f"flexnet-train {shlex.quote(f'resume={folder}')}"


def check_unused(folder: Path) -> None:
    if holds_results(folder):
        raise InputError(
            f"{folder} already holds a run, which is never overwritten. Pick another output_dir, "
            f"or continue it with: {resume_command(folder)}"
        )


def saved_config(folder: Path) -> Config:
    path = existing_file(folder / "config.yaml")
    try:
        config = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(config, dict) or "task" not in config:
        raise InputError(f"{path} is not the config of a run. Pass resume=RUN_FOLDER.")
    return config


def versions() -> dict[str, str]:
    libraries = ("torch", "numpy", "pytorch-lightning", "hydra-core")
    installed = (each for name in libraries for each in importlib.metadata.distributions(name=name))
    found = {each.name: each.version for each in installed}
    return {"flexnet": __version__, "python": platform.python_version(), **found}


@contextlib.contextmanager
def occupied(folder: Path, config: Config) -> Iterator[None]:
    """Keeps other runs out of the folder, records the set-up, and copies the log there."""
    (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is using {folder}. Pick another output_dir.") from None
    handler = logging.FileHandler(folder / "train.log", encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(_Printable("%(asctime)s %(message)s"))
    log.addHandler(handler)
    try:
        for leftover in [*folder.glob(".partial-*"), *folder.glob("checkpoints/.partial-*")]:
            leftover.unlink()
        write_text(
            folder / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        )
        machine = {"platform": platform.platform(), "threads": torch.get_num_threads()}
        write_json(folder / "versions.json", {**versions(), **machine, "seed": config["seed"]})
        yield
    finally:
        log.removeHandler(handler)
        with contextlib.suppress(OSError):
            handler.close()
        lock.release()
