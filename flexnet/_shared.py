"""Changes to a library's global state that any number of threads may need at once."""

import contextlib
import threading
import warnings
from collections.abc import Callable


class SharedContext:
    """The first thread enters it, and the last leaves it.

    Threads that each entered their own would restore each other's state, for good.
    """

    def __init__(self, make: Callable[[], contextlib.AbstractContextManager[object]]) -> None:
        self.make, self.entered = make, contextlib.ExitStack()
        self.lock, self.users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.entered.enter_context(self.make())
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.entered.close()


quiet = SharedContext(lambda: warnings.catch_warnings(action="ignore"))
