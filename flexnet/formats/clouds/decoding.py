"""What the readers share: errors that name the file, and packed records."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ...errors import InputError
from .chunks import AXES, Columns


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Copy or export it again.")


@contextlib.contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Turns a parser's complaint into an error that names the file."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a panic in Rust is no Exception
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise damaged(path, str(error).rstrip(".") or type(error).__name__) from error


def with_axes(path: Path, names: list[str]) -> list[str]:
    """`names`, with the three coordinates in lower case."""
    lowered = [name.lower() for name in names]
    if len(set(names)) < len(names):
        raise damaged(path, f"a field name is repeated in {', '.join(names)}")
    if not set(AXES) <= set(lowered):
        raise InputError(f"{path} has no x, y and z fields. It has: {', '.join(names)}.")
    axes = {names.index(a) if a in names else lowered.index(a): a for a in AXES}
    return [axes.get(position, name) for position, name in enumerate(names)]


def native(values: np.ndarray) -> np.ndarray:
    return values.astype(values.dtype.newbyteorder("="))


def is_padding(file: IO[bytes]) -> bool:
    """Whether the rest of a file holds no data."""
    return not any(part.strip(b"\0 \t\r\n\x1a") for part in iter(lambda: file.read(1 << 20), b""))


def read_records(file: IO[bytes], dtype: np.dtype, count: int) -> np.ndarray:
    return np.frombuffer(file.read(count * dtype.itemsize), dtype, count)


def with_fields(records: np.ndarray, added: Columns, order: str) -> np.ndarray:
    """A copy of packed records in which the `added` fields are replaced or appended."""
    known = records.dtype.names or ()
    extra = [(name, order + v.dtype.str[1:]) for name, v in added.items() if name not in known]
    result = np.empty(len(records), [*((name, records.dtype[name]) for name in known), *extra])
    size = records.dtype.itemsize
    raw = result.view(np.uint8).reshape(len(records), result.dtype.itemsize)
    raw[:, :size] = np.ascontiguousarray(records).view(np.uint8).reshape(len(records), size)
    for name, values in added.items():
        result[name] = values
    return result


def check_range(path: Path, field: str, dtype: np.dtype, codes: list[int]) -> None:
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    if limits and not limits.min <= min(codes) <= max(codes) <= limits.max:
        raise InputError(
            f"{path}: its {field} field ({dtype.name}) cannot hold the class codes {codes}. "
            "Remove that field, or write another format."
        )
