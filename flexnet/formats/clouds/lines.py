"""Rows of numbers as text, for ASCII PLY, ASCII PCD and delimited files."""

from collections.abc import Iterator
from itertools import islice
from typing import IO

import numpy as np

from ..._shared import quiet
from .chunks import Columns


def take_lines(file: IO[bytes], count: int) -> list[bytes]:
    """The next `count` lines that are not blank."""
    lines = list(islice(filter(bytes.strip, file), count))
    if len(lines) < count:
        raise ValueError("it ends before the last point that its header announces")
    return lines


def _first_fault(lines: list[bytes] | list[str], width: int, delimiter: str | None) -> str:
    for line in lines:
        text = (line if isinstance(line, str) else line.decode(errors="replace")).strip()
        cells = text.split(delimiter)
        if len(cells) != width:
            return f"the row {text[:80]!r} has {len(cells)} values where {width} are expected"
        for cell in cells:
            try:
                float(cell)
            except ValueError:
                return f"the row {text[:80]!r} has {cell[:30]!r}, which is no number"
    return "one of its rows is not a row of numbers"


def parse(lines: list[bytes] | list[str], width: int, delimiter: str | None = None) -> np.ndarray:
    """float64 (lines, width)."""
    try:
        with quiet:  # of an empty input
            table = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2, quotechar='"')
    except ValueError as error:
        raise ValueError(_first_fault(lines, width, delimiter)) from error
    if lines and table.shape[1] != width:
        raise ValueError(f"its rows have {table.shape[1]} values where {width} are expected")
    return table.reshape(-1, width)


def as_declared(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Text often holds more than its declared type could: then it stays float64."""
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype.newbyteorder("="))
    return cast if dtype.kind == "f" or np.array_equal(cast, values) else values


def as_text(values: np.ndarray) -> list[str]:
    if values.dtype == np.float32:
        return [f"{value:.9g}" for value in values.tolist()]
    return list(map(str, values.tolist()))


def with_values(lines: list[bytes], added: Columns, places: dict[str, int]) -> Iterator[bytes]:
    """Blank-separated lines with `added` appended, or replaced where `places` has their column."""
    for line, *texts in zip(lines, *map(as_text, added.values()), strict=True):
        words = line.split()
        for name, text in zip(added, texts, strict=True):
            if name in places:
                words[places[name]] = text.encode()
            else:
                words.append(text.encode())
        yield b" ".join(words) + (b"\r\n" if line.endswith(b"\r\n") else b"\n")
