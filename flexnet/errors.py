"""The one exception that stands for a mistake in a user's files or settings."""

import difflib
import errno
import os
from collections.abc import Iterable, Sequence

__all__ = ["InputError"]


def is_debugging() -> bool:
    """FLEXNET_DEBUG=1 asks for tracebacks, and for checks that would make a GPU wait."""
    return os.environ.get("FLEXNET_DEBUG", "0") != "0"


class InputError(ValueError):
    """Names the file or setting, the cause and the remedy. Commands print it without a trace."""


def suggestion(typed: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    names = [str(choice) for choice in choices]
    nearest = difflib.get_close_matches(str(typed), names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(names)}."


def refuse_loss(source: object, target: object, lost: Sequence[str]) -> None:
    if lost:
        raise InputError(
            f"{target} would lack the {' and '.join(lost)} of {source}. "
            "To write it all the same, pass discard=true."
        )


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocators and cuBLAS each report it in their own words."""
    signs = "out of memory", "can't allocate memory", "ALLOC_FAILED"
    is_torchs = isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    return is_torchs or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


def describe(error: BaseException) -> str:
    """One line for a user: the cause and the remedy."""
    if is_out_of_memory(error):
        return "There is not enough memory. Lower memory_gb, workers or data.batch_size."
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = (
        "Free some disk space, or write elsewhere" if full else "Check the path and its permissions"
    )
    return f"{error.filename or 'A file could not be written'}: {error.strerror}. {remedy}."
