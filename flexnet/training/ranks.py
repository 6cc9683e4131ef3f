"""The processes of a distributed job: starting them, and sharing work among them.

With one process, all this does nothing.
"""

import contextlib
import logging
import os
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from .._process import on_this_machine, signal_handlers, world
from ..errors import InputError

T = TypeVar("T")


def joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def adopt_slurm() -> None:
    """Describes a task of srun in torchrun's variables."""
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))  # set by srun, not by sbatch alone
    if tasks == 1 or on_this_machine():
        return
    from pytorch_lightning.plugins.environments import SLURMEnvironment

    rank = int(os.environ["SLURM_PROCID"])
    per_node = tasks // int(os.environ["SLURM_STEP_NUM_NODES"])
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(tasks), GROUP_RANK=str(rank // per_node))
    os.environ.update(LOCAL_RANK=os.environ["SLURM_LOCALID"], LOCAL_WORLD_SIZE=str(per_node))
    hosts = os.environ.get("SLURM_STEP_NODELIST") or os.environ["SLURM_NODELIST"]
    port = 15000 + int(os.environ.get("SLURM_JOB_ID", 0)) % 10000
    os.environ.setdefault("MASTER_ADDR", SLURMEnvironment.resolve_root_node_address(hosts))
    os.environ.setdefault("MASTER_PORT", str(port))


def _as_rank(job: Callable[[], T], threads: int) -> T:
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(threads)
    return job()


def launch(job: Callable[[], T], count: int) -> list[T]:
    """The results of `job` on `count` ranks of this machine. If one fails, all are stopped.

    Where a launcher has already started the ranks, this runs only the present one.
    """
    if count == 1 or on_this_machine():
        return [job()]
    from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher import LaunchConfig, elastic_launch

    for name in ("torch.distributed.elastic", "torch.multiprocessing.spawn"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # a rank reports its own failure
    # The launcher leaves its own handlers behind, and Ctrl-C would raise no KeyboardInterrupt.
    with tempfile.TemporaryDirectory() as folder, signal_handlers():
        config = LaunchConfig(
            min_nodes=1,
            max_nodes=1,
            nproc_per_node=count,
            logs_specs=DefaultLogsSpecs(folder),
            run_id=uuid.uuid4().hex,
            rdzv_backend="c10d",
            rdzv_endpoint="127.0.0.1:0",
            local_addr="127.0.0.1",
            max_restarts=0,
        )
        try:
            results = elastic_launch(config, _as_rank)(
                job, max(1, torch.get_num_threads() // count)
            )
        except ChildFailedError as error:
            code = error.get_first_failure()[1].exitcode
            raise SystemExit(code if code > 0 else 128 - code) from None
        except SignalException as error:
            raise SystemExit(128 + error.sigval) from None
    return [results[rank] for rank in sorted(results)]


@contextlib.contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    if world()[1] == 1 or joined():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # One rank may wait for as long as another takes to score a large scan.
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=6))
    yield
    distributed.barrier()
    distributed.destroy_process_group()


def own_share(items: Sequence[T]) -> Sequence[T]:
    """For work whose results are `gathered`."""
    rank, count = world() if joined() else (0, 1)
    return items[rank::count]


def gathered(items: list[T]) -> list[T]:
    """Every rank's items, on every rank."""
    if not joined():
        return items
    shares: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(shares, items)
    return [item for share in shares for item in share]


def decided_once(decide: Callable[[], T]) -> T:
    """Runs on the first rank. All ranks get its result, or its error."""
    if not joined():
        return decide()
    outcome: list[Any] = [None]
    if distributed.get_rank() == 0:
        try:
            outcome[0] = decide()
        except InputError as error:
            outcome[0] = error
    distributed.broadcast_object_list(outcome)
    if isinstance(outcome[0], InputError):
        raise outcome[0]
    return outcome[0]
