"""The rooms of S3DIS, which keeps each object in a text file of its own."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...errors import InputError
from . import lines
from .base import CloudFile
from .chunks import AXES, Columns

S3DIS_CLASSES = (
    *("ceiling", "floor", "wall", "beam", "column", "window", "door"),
    *("table", "chair", "sofa", "bookcase", "board", "clutter"),
)
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")

log = logging.getLogger(__name__)


class S3disRoom(CloudFile):
    """A room's `Annotations` folder, which has one text file per object."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.fields = [*AXES, "red", "green", "blue", "label"]
        # The pattern leaves out the release's duplicate, "wall_3 (1).txt".
        self.sources = sorted(p for p in path.iterdir() if re.fullmatch(r"[a-z]+_\d+\.txt", p.name))
        if not self.sources:
            raise InputError(f"{path} has no files named like wall_1.txt. Unpack S3DIS again.")

    @staticmethod
    def _repaired(path: Path) -> list[bytes]:
        data = path.read_bytes()
        rows = data.split(b"\n")
        for number in {data.count(b"\n", 0, match.start()) for match in _CONTROL.finditer(data)}:
            spaced = _CONTROL.sub(b" ", rows[number])
            as_space = len(spaced.split()) in (0, 6)
            rows[number] = spaced if as_space else _CONTROL.sub(b"0", rows[number])
            meant = "a space" if as_space else "the digit 0"
            log.warning(f"{path}, line {number + 1}: read a stray control byte as {meant}.")
        return [row for row in rows if row.strip()]

    def chunks(self) -> Iterator[Columns]:
        tables = []
        for path in self.sources:
            name = path.stem.partition("_")[0].replace("stairs", "clutter")
            try:
                table = lines.parse(self._repaired(path), 6)
                tables.append(
                    np.pad(table, ((0, 0), (0, 1)), constant_values=S3DIS_CLASSES.index(name))
                )
            except ValueError as error:
                raise InputError(f"{path} is no S3DIS object: {error}") from error
        yield dict(zip(self.fields, np.concatenate(tables).T, strict=True))
