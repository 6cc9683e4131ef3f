"""A cloud on its way into a new file."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from .chunks import AXES, Columns
from .fields import color_scale, input_fields


class LasOrigin(NamedTuple):
    """What a cloud from a LAS file needs, to be written with the same format, scale and CRS."""

    header: Any  # laspy's
    crs: str | None


def _flat(columns: Columns) -> dict[str, np.ndarray]:
    """Numbers only, one per point, under names without blanks."""
    flat: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        name = re.sub(r"[\s,]+", "_", name)
        if values.ndim > 1:
            flat |= {f"{name}_{number}": part for number, part in enumerate(values.T)}
        elif values.dtype.kind in "iuf":
            flat[name] = values
        else:
            raise InputError(f"The field {name} holds text. Write the file in its own format.")
    return flat


class NewCloud:
    """What a format's `write_new` gets. A first pass has found what headers need."""

    def __init__(
        self,
        path: Path,
        chunks: Callable[[], Iterator[Columns]],
        crs: str | None,
        las: LasOrigin | None = None,
        has_standard_gps_time: bool = False,
    ) -> None:
        self.path, self._chunks, self.crs, self.las = path, chunks, crs, las
        self.has_standard_gps_time, self.count = has_standard_gps_time, 0
        self.ranges: dict[str, tuple[float, float]] = {}  # NaN where a field holds a NaN
        self.fractional: set[str] = set()  # the fields with values that are not whole
        peak = 0.0
        for columns in self.chunks():
            self.colors = input_fields(list(columns), "color") or []  # the names of the three
            peak = max([peak, *(float(np.nanmax(columns[c], initial=0)) for c in self.colors)])
            self.color_scale = (
                color_scale(peak, columns[self.colors[0]].dtype) if self.colors else 1
            )
            self.count += len(columns["x"])
            for name, values in columns.items() if len(columns["x"]) else ():
                low, high = self.ranges.get(name, (np.inf, -np.inf))
                self.ranges[name] = np.minimum(low, values.min()), np.maximum(high, values.max())
                may_have_fractions = name not in AXES and values.dtype.kind == "f"
                if may_have_fractions and (values != values.round()).any():
                    self.fractional.add(name)

    def chunks(self) -> Iterator[dict[str, np.ndarray]]:
        """At least one chunk, with one number per point in each field."""
        return map(_flat, self._chunks())
