"""Keeps a batch going when a native decoder takes its whole process down."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from .._files import remove_leftovers, scratch_folder
from .._process import share_one_heap, signal_handlers
from ..batch import journal

_CRASHES = {"SIGABRT", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"}
_WINDOWS_CRASHES = 0xC0000000  # and above, such as an access violation


def _is_crash(code: int) -> bool:
    signals = {-each for each in signal.Signals if each.name in _CRASHES}
    return code in signals or code >= _WINDOWS_CRASHES


def _interrupt_once(*_: object) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise SystemExit(130)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _as_child(command: Callable[[], None]) -> None:
    share_one_heap()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Ctrl-C comes from the terminal and from the parent. The second must not stop the clean-up.
    signal.signal(signal.SIGINT, _interrupt_once)
    command()


def _exit_code(command: Callable[[], None]) -> int:
    """Of a child that runs `command`; negative for a signal. Requests to stop are passed on."""
    child = multiprocessing.Process(target=_as_child, args=(command,))
    child.start()
    pid = child.pid
    assert pid is not None

    def pass_on(number: int, _frame: object) -> None:
        # On Windows that would kill it with no clean-up, and the console tells it of Ctrl-C itself.
        if sys.platform != "win32":
            os.kill(pid, number)

    with signal_handlers(SIGINT=pass_on, SIGTERM=pass_on):
        child.join()
    return child.exitcode or 0


def supervised(command: Callable[[], None]) -> None:
    """Runs `command` in a child process, and again after each crash that a file caused."""
    if "torch" in sys.modules:  # a program calls this, whose threads would not survive a fork
        command()
        return
    remove_leftovers(temporary := Path(tempfile.gettempdir()))
    with scratch_folder(temporary / "journal") as folder:
        (folder / "journal").touch()
        os.environ[journal.VARIABLE], unfinished = str(folder / "journal"), 0
        while True:
            code = _exit_code(command)
            before, unfinished = unfinished, journal.Journal().crashes.total()
            if not _is_crash(code) or unfinished == before:
                break
        del os.environ[journal.VARIABLE]
    if code:
        raise SystemExit(code if code > 0 else 128 - code)  # as a shell gives it
