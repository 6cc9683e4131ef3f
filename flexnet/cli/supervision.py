"""Keeps a batch going when a native decoder takes its whole process down."""

import ctypes
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import NoReturn

from ..tasks import journal

_CRASHES = ("SIGABRT", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE")
_SET_PARENT_DEATH_SIGNAL = 1


def _interrupt_once(*_: object) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise SystemExit(130)


def _as_child(command: Callable[[], None]) -> NoReturn:
    if sys.platform == "linux":  # so that killing the command kills the work
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    # Ctrl-C comes from the terminal and from the parent. The second must not stop the clean-up.
    signal.signal(signal.SIGINT, _interrupt_once)
    status = 0
    try:
        command()
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _status_of(child: int) -> int:
    """As a shell gives it. Requests to stop are passed on."""
    stops = signal.SIGINT, signal.SIGTERM
    before = [signal.signal(stop, lambda number, _: os.kill(child, number)) for stop in stops]
    try:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    finally:
        for stop, handler in zip(stops, before, strict=True):
            signal.signal(stop, handler)
    return status if status >= 0 else 128 - status


def supervised(command: Callable[[], None]) -> None:
    """Runs `command` in a child process, and again after each crash that a file caused."""
    if not hasattr(os, "fork") or "torch" in sys.modules:  # whose threads would not survive a fork
        command()
        return
    crashes = {128 + getattr(signal, name) for name in _CRASHES}
    with tempfile.NamedTemporaryFile(prefix="flexnet-journal-") as file:
        os.environ[journal.VARIABLE], unfinished = file.name, 0
        while True:
            status = _status_of(os.fork() or _as_child(command))
            before, unfinished = unfinished, journal.Journal().crashes.total()
            if status not in crashes or unfinished == before:
                break
        del os.environ[journal.VARIABLE]
    if status:
        raise SystemExit(status)
