"""Sharing work among the processes of a distributed job. With one process, these do nothing."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from torch import distributed

from ..errors import InputError

T = TypeVar("T")


def joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def own_share(items: Sequence[T]) -> Sequence[T]:
    return items[distributed.get_rank() :: distributed.get_world_size()] if joined() else items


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
