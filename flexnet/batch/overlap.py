"""Threads that read and write while another one computes."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Turns:
    """Lets one thread at a time into the network, so that a second one adds little memory."""

    def __init__(self) -> None:
        self.lock, self.is_stopping = threading.Lock(), False

    def __enter__(self) -> None:
        self.lock.acquire()
        if self.is_stopping:
            self.lock.release()
            raise CancelledError

    def __exit__(self, *_: object) -> None:
        self.lock.release()

    def __reduce__(self) -> Any:
        return Turns, ()  # a copy has a lock of its own


def overlapped(
    work: Callable[[T], R], items: Sequence[T], workers: int, turns: Turns | None = None
) -> Generator[R, None, None]:
    """`map`, on threads. If the caller stops, work that asks for one of the `turns` ends early."""
    if workers == 1 or len(items) <= 1:
        yield from map(work, items)
        return
    pool, turns = ThreadPoolExecutor(workers), turns or Turns()
    try:
        yield from pool.map(work, items)
    finally:
        turns.is_stopping = True
        pool.shutdown(cancel_futures=True)
        turns.is_stopping = False
