"""Argument checks. Each error names the argument, what was expected and what came."""

import contextlib
import difflib
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

MAX_ROWS = 2**31 - 2  # indices are int32
_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def _tensor(name: str, value: Any) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name}: expected a tensor, got {type(value).__name__}.")


@contextlib.contextmanager
def explained(words: str) -> Iterator[None]:
    """Ends a failed check with another library's `words`, which code written for it looks for."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{error} {words}") from None


def floats(**named: Tensor) -> list[Tensor]:
    """The tensors in one working dtype, on one device. Half precision becomes float32."""
    results: list[Tensor] = []
    first = next(iter(named))
    for name, value in named.items():
        _tensor(name, value)
        if value.dtype not in _FLOATS:
            raise TypeError(f"{name}: expected a floating-point tensor, got {value.dtype}.")
        results.append(value if value.dtype in _FLOATS[:2] else value.float())
        if results[-1].dtype != results[0].dtype:
            raise TypeError(f"{name}: expected {results[0].dtype} like {first}, got {value.dtype}.")
        same_device(name, value, results[0])
    return results


def same_device(name: str, value: Tensor, like: Tensor) -> None:
    if value.device != like.device:
        raise ValueError(f"{name}: expected a tensor on {like.device}, got one on {value.device}.")


def indices(name: str, value: Tensor) -> None:
    _tensor(name, value)
    if value.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name}: expected int32 or int64, got {value.dtype}.")


def shape(name: str, value: Tensor, *expected: Any) -> None:
    """Each expected size is a number, or a string that names a free axis."""
    matches = value.dim() == len(expected)
    for size, wanted in zip(value.shape, expected, strict=False):
        matches = matches and (isinstance(wanted, str) or size == wanted)
    if not matches:
        wanted = ", ".join(str(size) for size in expected)
        raise ValueError(f"{name}: expected shape ({wanted}), got {tuple(value.shape)}.")


def coordinates(name: str, value: Tensor, *expected: Any) -> None:
    """Like `shape`, for points, whose last axis may not be empty."""
    shape(name, value, *expected)
    if value.shape[-1] == 0:
        raise ValueError(f"{name}: expected at least one coordinate, got {tuple(value.shape)}.")
    if value.numel() // value.shape[-1] > MAX_ROWS:
        raise ValueError(f"{name}: expected at most {MAX_ROWS} points, got {tuple(value.shape)}.")


def count(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, int | torch.SymInt):
        if not hasattr(value, "__index__"):
            raise TypeError(f"{name}: expected an integer, got {value!r}.")
        value = operator.index(value)
    if value < least:
        raise ValueError(f"{name}: expected at least {least}, got {value}.")
    return value


def distance(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name}: expected a distance of 0 or more, got {value}.")
    return float(value)


def one_of(name: str, value: Any, *choices: Any) -> None:
    if value not in choices:
        nearest = difflib.get_close_matches(str(value), map(str, choices), n=1)
        hint = f" Did you mean {nearest[0]}?" if nearest and isinstance(value, str) else ""
        raise ValueError(f"{name}: expected one of {choices}, got {value!r}.{hint}")


def sizes(name: str, value: Any, like: Tensor, entries: int | str) -> Tensor | None:
    """Offsets or lengths, given as a tensor or a list, as int64 on the device of `like`."""
    if value is None:
        return None
    if not isinstance(value, Tensor):
        value = torch.as_tensor(value, device=like.device)
    indices(name, value)
    shape(name, value, entries)
    return value.to(like.device, torch.int64)


def offset_values(name: str, offsets: Tensor | None, rows: Tensor) -> Tensor:
    """Checked offsets of `rows`; None stands for one cloud. Reads values, so ops call it."""
    if offsets is None:
        return torch.arange(2, device=rows.device) * len(rows)
    values = offsets.tolist()
    if values[:1] != [0] or values[-1] != len(rows) or values != sorted(values):
        shown = values if len(values) <= 8 else f"{values[:4]} ... {values[-4:]}"
        raise ValueError(f"{name}: expected to rise from 0 to {len(rows)}, got {shown}.")
    return offsets


def length_values(name: str, lengths: Tensor | None, limit: int) -> bool:
    """Checks the lengths of a padded batch, and says whether there is any padding."""
    values = [] if lengths is None else lengths.tolist()
    for value in values:
        if not 0 <= value <= limit:
            raise ValueError(f"{name}: expected lengths from 0 to {limit}, got {value}.")
    return any(value < limit for value in values)


def full_precision(like: Tensor) -> contextlib.AbstractContextManager[Any]:
    """Keeps autocast away from the matrix products inside an op."""
    if like.device.type == "meta":
        return contextlib.nullcontext()
    return torch.autocast(like.device.type, enabled=False)
