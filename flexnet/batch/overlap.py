"""Threads that read and write while another one computes."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class NetworkLock:
    """Lets one thread at a time into the network, so that a second one adds little memory."""

    def __init__(self) -> None:
        self.lock = threading.Lock()

    def __enter__(self) -> None:
        self.lock.acquire()

    def __exit__(self, *_: object) -> None:
        self.lock.release()

    def __reduce__(self) -> Any:
        return NetworkLock, ()  # a copy has a lock of its own


def workers_for(cores: int, memory: float, bytes_each: float) -> int:
    """One for each core, as far as `memory` bytes hold them. Two cores always get two."""
    return min(cores, max(2, int(memory / bytes_each)))


def overlapped(
    work: Callable[[T], R],
    items: Iterable[T],
    workers: int,
    ahead: int | None = None,
    stop: Callable[[], None] = lambda: None,
) -> Generator[R, None, None]:
    """`map`, on threads. Up to `ahead` items are taken before the first one's result is.

    After a failure or Ctrl-C, work that has begun is waited for. `stop` may cut that short.
    """
    if workers == 1:
        yield from map(work, items)
        return
    pool, waiting = ThreadPoolExecutor(workers), deque[Future[R]]()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) >= (ahead or workers):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BaseException:
        stop()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def prefetched(items: Iterable[T]) -> Generator[T, None, None]:
    """The same items, none of which is None. A thread makes the next while one is in use."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            yield item
