"""Checkpoints and model files: plain values and tensors that are all that a model needs."""

import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
from torch import Tensor, nn

from .._files import PathLike, existing_file, user_path, write_bytes
from .._version import __version__
from ..errors import InputError
from ..pretrained import ready_model
from .instantiate import build, config_of, locate, targets_in
from .migrations import FORMAT_VERSION, migrate
from .names import STORED_NAMES
from .study_folder import best_run

MODEL_FILE, SPLIT_FILE = "model.safetensors", "split.json"
_SECTIONS = ("model", "data", "preprocessing", "weights")
_OWN_PACKAGES = {"model": ["models"], "head": ["models"], "data": ["data", "airborne"]}
_STATE_DICT_KEYS = ("weights", "state_dict", "model_state_dict", "model", "net", "base_model")
_FOR_TRAINING_ONLY = ("augment", "transforms", "cache_dir", "color_space")
_REMEDY = f"Pass the folder of a flexnet-train run, its {MODEL_FILE}, or one of its .ckpt files."


def _without_local_paths(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_local_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_local_paths(item) for item in value]
    local = isinstance(value, str) and (PureWindowsPath(value).root or value.startswith("~"))
    return None if local else value


@dataclass
class Checkpoint:
    path: Path
    task: str  # empty for a plain state dict, which has only weights
    model: dict[str, Any]  # `_target_` and its arguments
    data: dict[str, Any]  # the same for the data module
    preprocessing: dict[str, Any]
    weights: dict[str, Tensor]
    trusted: bool = False
    carved: dict[str, Any] = field(default_factory=dict)  # the splits that its run set aside
    # Empty if files are read in the usual way, and None if the file is too old to say.
    reader: dict[str, Any] | None = field(default_factory=dict)
    head: dict[str, Any] = field(default_factory=dict)  # like `model`, if that is a backbone
    task_settings: dict[str, Any] = field(default_factory=dict)

    def expect(self, task: str) -> "Checkpoint":
        if task != self.task:
            raise InputError(
                f"{self.path} is a model for {self.task}, but this needs one for {task}."
            )
        return self

    def _config(self, section: str) -> dict[str, Any]:
        config, unused = getattr(self, section), _FOR_TRAINING_ONLY if section == "data" else ()
        return {key: value for key, value in config.items() if key not in unused}

    def foreign_code(self, section: str) -> list[str]:
        """What the "model", "head" or "data" section would run, beyond flexnet's own class."""
        config = self._config(section)
        outer = str(config.get("_target_"))
        is_own = outer in STORED_NAMES and outer.split(".")[1] in _OWN_PACKAGES[section]
        return [*([] if is_own else [outer]), *targets_in(list(config.values()))]

    def check_trust(self, section: str) -> None:
        if not getattr(self, section):
            raise InputError(
                f"{self.path} does not say how to build its {section}. Derive that class from "
                "flexnet.models.Rebuildable, or pass it to load_from_checkpoint."
            )
        if (foreign := self.foreign_code(section)) and not self.trusted:
            raise InputError(
                f"{self.path} asks to run {foreign[0]}, which is not one of flexnet's {section} "
                "classes. If you trust the file and that code, pass trust=true."
            )

    def load_into(self, model: nn.Module) -> nn.Module:
        """Gives `model` the stored weights, and first the stored head, unless it has that."""
        if self.head and self.head != config_of(getattr(model, "head", None)):
            self.check_trust("head")
            head = build(f"{self.path}: head", self.head)
            model = locate("head", "flexnet.models.with_head")(model, head, self.head["inputs"])
        try:
            model.load_state_dict(self.weights)
        except RuntimeError as error:
            raise InputError(f"{self.path}: its weights do not fit its model. {error}") from error
        return model

    def build_model(self) -> nn.Module:
        """The network with its weights, on the CPU, in evaluation mode."""
        self.check_trust("model")
        return self.load_into(build(f"{self.path}: model", self.model)).eval()

    def build_data(self, **changes: Any) -> Any:
        """Its data module, to read and score files as its run did."""
        self.check_trust("data")
        # The label field is in the preprocessing, and is looked for afresh where it is absent.
        stored = {key: value for key, value in self._config("data").items() if key != "label_field"}
        data = build("data", stored | changes)
        data.carved = self.carved
        return data

    def save_model(self, path: PathLike) -> None:
        """Write the weights and settings alone, with no optimiser state and no local path."""
        import safetensors.torch

        data = _without_local_paths(self._config("data"))
        settings = {
            "format_version": FORMAT_VERSION,
            "flexnet_version": __version__,
            "task": self.task,
            "model": self.model,
            "head": self.head,
            "data": data | dict.fromkeys(data.keys() & {"root"}),
            "preprocessing": self.preprocessing,
            "reader": self.reader,
        }
        weights = {name: value.contiguous().clone() for name, value in self.weights.items()}
        write_bytes(path, safetensors.torch.save(weights, {"flexnet": json.dumps(settings)}))


def _read_model_file(path: Path) -> dict[str, Any]:
    import safetensors

    with safetensors.safe_open(path, "pt") as file:
        content = json.loads((file.metadata() or {}).get("flexnet", "{}"))
        content["weights"] = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if (beside := path.with_name(SPLIT_FILE)).exists() and path.name == MODEL_FILE:
        content["carved"] = json.loads(beside.read_bytes())
    return content


def model_in(path: PathLike) -> Path:
    """A run's folder stands for its best model, and a study's for its best run."""
    if ready := ready_model(path):
        return ready.file
    folder = user_path(path)
    if not folder.is_dir():
        return existing_file(folder)
    folder = best_run(folder)
    for name in ("checkpoints/best.ckpt", MODEL_FILE, "checkpoints/last.ckpt"):
        if (folder / name).exists():
            return folder / name
    raise InputError(f"{folder} is a folder that holds no model. {_REMEDY}")


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        is_model_file = file.read(10)[8:] == b'{"'
    try:
        with warnings.catch_warnings(action="ignore"):
            if is_model_file:
                return _read_model_file(path)
            return torch.load(path, "cpu", weights_only=True)
    except Exception as error:
        if foreign := re.search(r"Unsupported global: GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{path} is not a flexnet checkpoint, and holds a {foreign[1]}, which is unsafe to "
                "load. If you trust it, load it yourself and save its state dict alone."
            ) from error
        raise InputError(f"{path} is damaged, or is not a flexnet checkpoint. {_REMEDY}") from error


def read_checkpoint_file(path: PathLike) -> dict[str, Any]:
    path = existing_file(path)
    return _migrated(path, _read(path))


def _migrated(path: Path, content: Any) -> dict[str, Any]:
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has checkpoint format {version}, newer than this flexnet's format "
            f"{FORMAT_VERSION}. Upgrade flexnet."
        )
    if not isinstance(version, int) or not all(isinstance(content.get(s), dict) for s in _SECTIONS):
        raise InputError(f"{path} is not a flexnet checkpoint. {_REMEDY}")
    try:
        migrate(content)
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its settings are incomplete. {_REMEDY}") from error
    return content


def _state_dict_in(path: Path, content: dict[str, Any]) -> dict[str, Tensor]:
    """Training scripts often save theirs under a key, beside the optimiser's."""
    inner = (content[key] for key in _STATE_DICT_KEYS if isinstance(content.get(key), dict))
    if weights := {str(n): w for n, w in next(inner, content).items() if isinstance(w, Tensor)}:
        return weights
    raise InputError(
        f"{path} has no tensors at its top, nor under {', '.join(_STATE_DICT_KEYS)}. It has: "
        f"{', '.join(map(str, content))}. Save the state dict alone."
    )


def load_checkpoint(path: PathLike, trust: bool = False, or_weights: bool = False) -> Checkpoint:
    """Opens a checkpoint, a model file, a run's folder or a ready model, and runs no code from it.

    With `trust`, its model and its data module may be classes from outside flexnet.
    With `or_weights`, the file may also be a plain state dict.
    """
    path = model_in(path)
    content = _read(path)
    if or_weights and isinstance(content, dict) and "format_version" not in content:
        return Checkpoint(path, "", {}, {}, {}, _state_dict_in(path, content))
    content = _migrated(path, content)
    sections = {
        key: content[key]
        for key in (*_SECTIONS, "carved", "head", "task_settings")
        if key in content
    }
    task, reader = str(content.get("task")), content.get("reader")
    return Checkpoint(path, task, trusted=trust, reader=reader, **sections)
