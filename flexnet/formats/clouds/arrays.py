"""A scan that is already in memory."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from .base import CloudFile, Traits
from .chunks import AXES, Columns, chunk_sizes, rows_of
from .fields import COLORS

# Arrays (N, 3) that stand for three fields.
_TRIPLES = {"rgb": COLORS, "color": COLORS, "normals": ("nx", "ny", "nz")}


def _array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor, on any device
        values = values.detach().cpu()
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(np.float64), np.nan)
    return np.asarray(values)


class ArrayCloud(CloudFile):
    """Gives arrays the interface of a file. They are only ever read."""

    traits = Traits(float32_remedy="Read it as float64.")

    def __init__(self, xyz: Any, fields: Mapping[str, Any]) -> None:
        super().__init__(Path("The array"))
        xyz = _array(xyz)
        if xyz.ndim != 2 or xyz.shape[1] != 3 or xyz.dtype.kind not in "iuf":
            raise InputError(f"xyz: expected numbers of shape (N, 3), got {xyz.dtype} {xyz.shape}.")
        self.count, columns = len(xyz), dict[str, np.ndarray]()
        for name, given in fields.items():
            if given is None:
                continue
            values, shape = _array(given), (len(xyz), 3) if name in _TRIPLES else (len(xyz),)
            if values.shape[: len(shape)] != shape:
                raise InputError(
                    f"{name}: expected shape {shape}, to match xyz, got {values.shape}."
                )
            columns |= (
                dict(zip(_TRIPLES[name], values.T, strict=True))
                if name in _TRIPLES
                else {name: values}
            )
        self.columns = columns | dict(zip(AXES, xyz.T, strict=True))
        self.fields = [*AXES, *(name for name in columns if name not in AXES)]

    def chunks(self) -> Iterator[Columns]:
        first = 0
        for size in chunk_sizes(self.count):
            yield rows_of(self.columns, first, size)
            first += size
