"""The one exception that stands for a mistake in a user's files or settings."""

import difflib
from collections.abc import Iterable

__all__ = ["InputError"]


class InputError(ValueError):
    """Names the file or setting, the cause and the remedy. Commands print it without a trace."""


def suggestion(typed: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    names = [str(choice) for choice in choices]
    nearest = difflib.get_close_matches(str(typed), names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(names)}."
