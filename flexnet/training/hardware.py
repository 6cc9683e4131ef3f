"""Which device a process uses, and at which precision. `trainer` is that section of a config."""

import contextlib
import functools
import logging
from collections.abc import Mapping
from typing import Any

import torch

from .._process import available_cores, on_this_machine
from ..errors import InputError, suggestion
from ..ops._internal import backends

_PRECISIONS = {
    "32": None,
    "32-true": None,
    "tf32": None,
    "bf16-mixed": torch.bfloat16,
    "16-mixed": torch.float16,
}
_NO_GPU = "torch finds no GPU here. Pass trainer=cpu or trainer=ddp_cpu."

_warn_once = functools.cache(logging.getLogger(__name__).warning)


def _own_gpu(trainer: Mapping[str, Any]) -> int:
    devices, (local_rank, _) = trainer.get("devices"), on_this_machine() or (0, 1)
    is_listed = isinstance(devices, list) and local_rank < len(devices)
    return (devices[local_rank] if is_listed else local_rank) % torch.cuda.device_count()  # type: ignore[index]


def _takes_gpu(index: int, is_asked_for: bool) -> bool:
    """After one tiny launch there. On ROCm, which has no kernels, a request gets the references."""
    problem = backends.cuda_problem(index)
    if problem is None or (is_asked_for and torch.version.hip):
        return True
    message = f"flexnet's kernels cannot run on GPU {index}: {problem}"
    if is_asked_for:
        raise InputError(f"{message} To use the CPU, pass trainer=cpu, or device='cpu' in Python.")
    _warn_once(f"{message} Carrying on with the CPU.")
    return False


def device_type(trainer: Mapping[str, Any]) -> str:
    choice, choices = trainer["accelerator"], ("auto", "cpu", "gpu", "cuda")
    if choice not in choices:
        raise InputError(
            f"trainer.accelerator={choice} does not exist. {suggestion(choice, choices)}"
        )
    if choice in ("gpu", "cuda") and not torch.cuda.is_available():
        raise InputError(_NO_GPU)
    if choice == "cpu" or not torch.cuda.is_available():
        return "cpu"
    return "cuda" if _takes_gpu(_own_gpu(trainer), choice != "auto") else "cpu"


def _check_devices(devices: Any) -> None:
    is_count = isinstance(devices, int) and devices > 0
    if not (is_count or isinstance(devices, list) or devices in ("auto", -1)):
        raise InputError(f"trainer.devices: expected a count, a list or auto, got {devices!r}.")


def local_devices(trainer: Mapping[str, Any]) -> list[int]:
    devices, gpus = trainer["devices"], device_type(trainer) == "cuda"
    if (launched := on_this_machine()) and not isinstance(devices, list):
        devices = launched[1]
    elif devices in ("auto", -1):
        devices = torch.cuda.device_count() if gpus else 1
    _check_devices(devices)
    return devices if isinstance(devices, list) else list(range(devices))


def own_device(trainer: Mapping[str, Any]) -> torch.device:
    if device_type(trainer) == "cpu":
        return torch.device("cpu")
    _check_devices(trainer["devices"])
    return torch.device("cuda", _own_gpu(trainer))


def chosen_device(device: str | torch.device) -> torch.device:
    """ "auto" is a GPU if there is one on which the kernels run."""
    if device in ("auto", "gpu", "cuda"):
        return own_device({"accelerator": device, "devices": 1})
    try:
        device = torch.device(device)
    except RuntimeError as error:
        raise InputError(f"device: expected auto, cpu, cuda or cuda:N, got {device!r}.") from error
    if device.type == "cuda":
        if not torch.cuda.is_available():
            raise InputError(_NO_GPU)
        if (device.index or 0) >= (count := torch.cuda.device_count()):
            raise InputError(f"device: torch finds {count} GPUs, so there is no {device}.")
        _takes_gpu(device.index or 0, is_asked_for=True)
    return device


def spare_cores(trainer: Mapping[str, Any]) -> int:
    """For each rank's loader, beside the one that drives its GPU."""
    return max(0, available_cores() // len(local_devices(trainer)) - 1)


def set_tf32(device: torch.device, precision: str | None) -> None:
    """For the whole process. By default torch would round in convolutions, but not in products."""
    if device.type == "cuda" and precision is not None:
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        torch.backends.cudnn.allow_tf32 = precision == "tf32"


def checked_precision(precision: str | int, key: str = "trainer.precision") -> str:
    if str(precision) not in _PRECISIONS:
        raise InputError(f"{key}={precision} does not exist. {suggestion(precision, _PRECISIONS)}")
    return str(precision)


def autocast(device: torch.device, precision: str | None) -> contextlib.AbstractContextManager[Any]:
    """With None, whatever the caller has set stays."""
    if precision is None:
        return contextlib.nullcontext()
    return torch.autocast(device.type, _PRECISIONS[precision], _PRECISIONS[precision] is not None)
