"""Leica's PTX: scans on a grid, each with the matrix that registers it."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from . import lines
from .base import CloudFile
from .chunks import AXES, Columns, chunk_sizes
from .decoding import damaged, parsing
from .fields import COLORS


def _scan_header(file: IO[bytes]) -> tuple[int, np.ndarray] | None:
    """The number of points and the matrix (4, 4), for row vectors. None at the end of the file."""
    if (first := next(filter(bytes.strip, file), None)) is None:
        return None
    rest = lines.take_lines(file, 9)
    sizes = [int(line.removeprefix(b"\xef\xbb\xbf")) for line in (first, rest[0])]
    if min(sizes) < 0:
        raise ValueError("one of its scans has a negative size")
    return sizes[0] * sizes[1], lines.parse(rest[5:], 4)


class PtxFile(CloudFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with parsing(self.path), path.open("rb") as file:
            _scan_header(file)
            width = len(lines.take_lines(file, 1)[0].split())
        if width not in (4, 7):
            raise damaged(self.path, f"its rows have {width} values, where PTX has 4 or 7")
        self.fields = [*AXES, "intensity", *COLORS][:width]

    def chunks(self) -> Iterator[Columns]:
        with parsing(self.path), self.path.open("rb") as file:
            while header := _scan_header(file):
                count, matrix = header
                for size in chunk_sizes(count):
                    table = lines.parse(lines.take_lines(file, size), len(self.fields))
                    is_missing = ~table[:, :3].any(1)  # a pulse without a return
                    table[:, :3] = table[:, :3] @ matrix[:3, :3] + matrix[3, :3]
                    table[is_missing, :3] = np.nan
                    yield dict(zip(self.fields, table.T, strict=True))
