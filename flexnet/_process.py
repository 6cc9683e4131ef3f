"""This process: its signals, its memory, and its rank, which torchrun's variables give."""

import contextlib
import ctypes
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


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


def _set_allocator(option: int, value: int) -> None:
    with contextlib.suppress(OSError, AttributeError, TypeError):  # only glibc's has these
        ctypes.CDLL(None).mallopt(option, value)


def share_one_heap() -> None:
    """Among the threads that start afterwards. A thread's own heap keeps no large blocks."""
    _set_allocator(_M_ARENA_MAX, 1)


def reuse_freed_memory() -> None:
    """glibc hands large blocks back at once, and faulting them in again costs a third of a step."""
    share_one_heap()
    for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        _set_allocator(option, 2**31 - 1)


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
