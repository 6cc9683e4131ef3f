"""Which device a process uses, and at which precision. `trainer` is that section of a config."""

import contextlib
import ctypes
from collections.abc import Mapping
from typing import Any

import torch

from .. import ranks
from ..errors import InputError, suggestion

_PRECISIONS = {"32": None, "32-true": None, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """glibc hands large blocks back at once, and faulting them in again costs a third of a step."""
    with contextlib.suppress(OSError, AttributeError, TypeError):
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)


def device_type(trainer: Mapping[str, Any]) -> str:
    choice, choices = trainer["accelerator"], ("auto", "cpu", "gpu", "cuda")
    if choice not in choices:
        raise InputError(
            f"trainer.accelerator={choice} does not exist. {suggestion(choice, choices)}"
        )
    if choice in ("gpu", "cuda") and not torch.cuda.is_available():
        raise InputError("torch finds no GPU here. Pass trainer=cpu or trainer=ddp_cpu.")
    return "cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu"


def local_devices(trainer: Mapping[str, Any]) -> list[int]:
    devices, gpus = trainer["devices"], device_type(trainer) == "cuda"
    if (launched := ranks.on_this_machine()) and not isinstance(devices, list):
        devices = launched[1]
    elif devices in ("auto", -1):
        devices = torch.cuda.device_count() if gpus else 1
    if not (isinstance(devices, list) or (isinstance(devices, int) and devices > 0)):
        raise InputError(f"trainer.devices: expected a count, a list or auto, got {devices!r}.")
    return devices if isinstance(devices, list) else list(range(devices))


def own_device(trainer: Mapping[str, Any]) -> torch.device:
    if device_type(trainer) == "cpu":
        return torch.device("cpu")
    local_rank, _ = ranks.on_this_machine() or (0, 1)
    return torch.device("cuda", local_devices(trainer)[local_rank] % torch.cuda.device_count())


def chosen_device(device: str | torch.device) -> torch.device:
    """ "auto" is a GPU if there is one."""
    if device in ("auto", "gpu", "cuda"):
        return own_device({"accelerator": device, "devices": 1})
    try:
        return torch.device(device)
    except RuntimeError as error:
        raise InputError(f"device: expected auto, cpu, cuda or cuda:N, got {device!r}.") from error


def checked_precision(precision: str | int, key: str = "trainer.precision") -> str:
    if str(precision) not in _PRECISIONS:
        raise InputError(f"{key}={precision} does not exist. {suggestion(precision, _PRECISIONS)}")
    return str(precision)


def autocast(device: torch.device, precision: str | None) -> contextlib.AbstractContextManager[Any]:
    """With None, whatever the caller has set stays."""
    if precision is None:
        return contextlib.nullcontext()
    return torch.autocast(device.type, _PRECISIONS[precision], _PRECISIONS[precision] is not None)
