"""Hides a library's warnings, on any number of threads."""

import contextlib
import threading
import warnings


class _Quiet:
    """Threads that each used `catch_warnings` would restore each other's filters, for good."""

    def __init__(self) -> None:
        self.lock, self.users, self.catching = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.catching.enter_context(warnings.catch_warnings(action="ignore"))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.catching.close()


quiet = _Quiet()
