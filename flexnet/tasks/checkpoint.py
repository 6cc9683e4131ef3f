"""Checkpoints: plain values and tensors that are all that evaluation and prediction need."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .. import data, models
from .._building import build
from .._files import PathLike, existing_file
from ..errors import InputError

FORMAT_VERSION = 1
TASKS = ("segmentation", "enhancement")
_SECTIONS = ("model", "data", "preprocessing", "weights")


def _targets(config: Any) -> Iterator[str]:
    if isinstance(config, Mapping):
        yield from (str(config[key]) for key in config if key == "_target_")
        for value in config.values():
            yield from _targets(value)


@dataclass
class Checkpoint:
    path: Path
    task: str
    model: dict[str, Any]  # `_target_` and its arguments
    data: dict[str, Any]  # the same for the data module
    preprocessing: dict[str, Any]
    weights: dict[str, Tensor]
    trusted: bool = False

    def expect(self, task: str) -> "Checkpoint":
        if task != self.task:
            raise InputError(
                f"{self.path} is a model for {self.task}, but this needs one for {task}."
            )
        return self

    def check_trust(self, section: str) -> None:
        """A file may name one of flexnet's own classes, and no other code."""
        config = getattr(self, section)
        own = {f"flexnet.models.{name}" for name in models.__all__}
        if section == "data":
            own = {f"flexnet.data.{name}" for name in data.DATA_MODULES}
        nested = [target for value in config.values() for target in _targets(value)]
        foreign = [*({str(config.get("_target_"))} - own), *nested]
        if foreign and not self.trusted:
            raise InputError(
                f"{self.path} asks to run {foreign[0]}, which is not one of flexnet's {section} "
                "classes. If you trust the file and that code, pass trust=true."
            )

    def build_model(self) -> nn.Module:
        """The network with its weights, on the CPU, in evaluation mode."""
        self.check_trust("model")
        model = build(f"{self.path}: model", self.model)
        try:
            model.load_state_dict(self.weights)
        except RuntimeError as error:
            raise InputError(f"{self.path}: its weights do not fit its model. {error}") from error
        return model.eval()


def read_checkpoint_file(path: PathLike) -> dict[str, Any]:
    path = existing_file(path)
    remedy = "Pass a .ckpt file from the checkpoints folder of a flexnet-train run."
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not a flexnet checkpoint. {remedy}") from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has checkpoint format {version}, newer than this flexnet's format "
            f"{FORMAT_VERSION}. Upgrade flexnet."
        )
    complete = version == FORMAT_VERSION and all(
        isinstance(content.get(s), dict) for s in _SECTIONS
    )
    if not complete or content.get("task") not in TASKS:
        raise InputError(f"{path} is not a flexnet checkpoint. {remedy}")
    return content


def load_checkpoint(path: PathLike, trust: bool = False) -> Checkpoint:
    """Runs no code from the file. With `trust`, its model may be a class from outside flexnet."""
    content = read_checkpoint_file(path)
    sections = {section: content[section] for section in _SECTIONS}
    return Checkpoint(Path(path), content["task"], trusted=trust, **sections)
