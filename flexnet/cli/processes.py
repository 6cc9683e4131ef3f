"""Starts the ranks of a job. SLURM and our own launch both set the variables that torchrun does."""

import contextlib
import ctypes
import os
import socket
import sys
from collections.abc import Callable, Iterator
from datetime import timedelta

import torch
from torch import distributed, multiprocessing

from ..errors import InputError, suggestion
from .failures import reported
from .settings import Config

_PRECISIONS = {"32": None, "32-true": None, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """glibc hands large blocks back at once, and faulting them in again costs a third of a step."""
    with contextlib.suppress(OSError, AttributeError, TypeError):
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)


def device_type(trainer: Config) -> str:
    choice, choices = trainer["accelerator"], ("auto", "cpu", "gpu", "cuda")
    if choice not in choices:
        raise InputError(
            f"trainer.accelerator={choice} does not exist. {suggestion(choice, choices)}"
        )
    if choice in ("gpu", "cuda") and not torch.cuda.is_available():
        raise InputError("torch finds no GPU here. Pass trainer=cpu or trainer=ddp_cpu.")
    return "cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu"


def local_devices(trainer: Config) -> list[int]:
    devices, gpus = trainer["devices"], device_type(trainer) == "cuda"
    if "LOCAL_WORLD_SIZE" in os.environ and not isinstance(devices, list):
        devices = int(os.environ["LOCAL_WORLD_SIZE"])
    elif devices in ("auto", -1):
        devices = torch.cuda.device_count() if gpus else 1
    if not (isinstance(devices, list) or (isinstance(devices, int) and devices > 0)):
        raise InputError(f"trainer.devices: expected a count, a list or auto, got {devices!r}.")
    return devices if isinstance(devices, list) else list(range(devices))


def own_device(trainer: Config) -> torch.device:
    if device_type(trainer) == "cpu":
        return torch.device("cpu")
    number = local_devices(trainer)[int(os.environ.get("LOCAL_RANK", 0))]
    return torch.device("cuda", number % torch.cuda.device_count())


def precision(trainer: Config) -> str:
    choice = str(trainer["precision"])
    if choice not in _PRECISIONS:
        raise InputError(
            f"trainer.precision={choice} does not exist. {suggestion(choice, _PRECISIONS)}"
        )
    return choice


def autocast(trainer: Config) -> torch.autocast:
    dtype = _PRECISIONS[precision(trainer)]
    return torch.autocast(device_type(trainer), dtype, enabled=dtype is not None)


def world() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def _adopt_slurm() -> None:
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))  # set by srun, not by sbatch alone
    if tasks == 1 or "RANK" in os.environ:
        return
    from pytorch_lightning.plugins.environments import SLURMEnvironment

    rank, local_rank, nodes = (
        int(os.environ[f"SLURM_{n}"]) for n in ("PROCID", "LOCALID", "STEP_NUM_NODES")
    )
    _describe_rank(rank, tasks, local_rank, tasks // nodes)
    hosts = os.environ.get("SLURM_STEP_NODELIST") or os.environ["SLURM_NODELIST"]
    os.environ.setdefault("MASTER_ADDR", SLURMEnvironment.resolve_root_node_address(hosts))
    os.environ.setdefault(
        "MASTER_PORT", str(15000 + int(os.environ.get("SLURM_JOB_ID", 0)) % 10000)
    )


def _describe_rank(rank: int, ranks: int, local_rank: int, local_ranks: int) -> None:
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(ranks), GROUP_RANK=str(rank // local_ranks))
    os.environ.update(LOCAL_RANK=str(local_rank), LOCAL_WORLD_SIZE=str(local_ranks))


@contextlib.contextmanager
def process_group(trainer: Config) -> Iterator[None]:
    if world()[1] == 1:
        yield
        return
    device = own_device(trainer)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # One rank may wait for as long as another takes to score a large scan.
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=6))
    yield
    distributed.barrier()
    distributed.destroy_process_group()


def _local_rank(
    rank: int, ranks: int, port: int, job: Callable[[Config], None], config: Config
) -> None:
    _describe_rank(rank, ranks, rank, ranks)
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(max(1, torch.get_num_threads() // ranks))
    with reported():
        job(config)


def on_every_rank(job: Callable[[Config], None], config: Config, independent: bool = False) -> None:
    """When one rank fails, the others are stopped, unless they are `independent`."""
    _adopt_slurm()
    ranks = len(local_devices(config["trainer"]))
    if "RANK" in os.environ or ranks == 1:
        job(config)
        return
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    try:
        context = multiprocessing.spawn(_local_rank, (ranks, port, job, config), ranks, join=False)
        for process in context.processes if independent else ():
            process.join()
        while not context.join():
            pass
    except multiprocessing.ProcessExitedException as error:
        raise SystemExit(
            error.exit_code if error.exit_code > 0 else 128 - error.exit_code
        ) from None
