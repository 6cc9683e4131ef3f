"""This process: its signals, and its rank, which torchrun's variables give, whoever set them."""

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator


def world() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    distributed = sys.modules.get("torch.distributed")  # a program without torch has no group
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def on_this_machine() -> tuple[int, int] | None:
    """The same among this machine's ranks. None if no launcher started this process."""
    if "RANK" not in os.environ:
        return None
    return int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def available_cores() -> int:
    """Those that this process may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def thread_limit() -> int:
    """What `torch.get_num_threads` says, for code that runs without torch."""
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(chosen)) if chosen.isdecimal() else available_cores()


def is_first_rank() -> bool:
    return world()[0] == 0


def is_under_submitit() -> bool:
    """Such a job must outlive SIGTERM: submitit requeues it on the signal that follows."""
    return "SUBMITIT_EXECUTOR" in os.environ


@contextlib.contextmanager
def signal_handlers(**handlers: Callable[..., object]) -> Iterator[None]:
    """Sets those that are named, as in `SIGTERM=stop`. Afterwards, every one is as it was."""
    before = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        for name, handler in handlers.items():
            signal.signal(signal.Signals[name], handler)
        yield
    finally:
        for number, former in before.items():
            if former is not None and signal.getsignal(number) != former:
                signal.signal(number, former)


@contextlib.contextmanager
def importing(library: str) -> Iterator[None]:
    """Around a command's imports. They leave no garbage, and looking for it is slow."""
    is_first = library not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if is_first:
            gc.freeze()
        gc.enable()
