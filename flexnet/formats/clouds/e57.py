"""E57, through the optional pye57. Each scan is read whole, and moved by its pose."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from .base import CloudFile
from .chunks import AXES, Columns
from .decoding import parsing

_NAMES = {"intensity": "intensity", "colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}


class E57File(CloudFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._opened() as file:
            headers = [file.get_header(number) for number in range(file.scan_count)]
            self.shared = [name for name in _NAMES if all(name in h.point_fields for h in headers)]
            if file.root.isDefined("coordinateMetadata"):
                self.crs = file.root["coordinateMetadata"].value()
        self.crs = self.crs if self.crs and "[" in self.crs else None
        self.fields = [*AXES, *(_NAMES[name] for name in self.shared)]

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            import pye57
        except ImportError as error:
            raise InputError(
                f"{self.path}: E57 needs an extra package. Run: pip install pye57"
            ) from error
        with parsing(self.path), pye57.E57(str(self.path)) as file:
            yield file

    def _scan(self, file: Any, number: int) -> Columns:
        values = file.read_scan_raw(number, ignore_unsupported_fields=True)
        header = file.get_header(number)
        if "cartesianX" in values:
            xyz = np.stack([values[f"cartesian{axis}"] for axis in "XYZ"], axis=1, dtype=np.float64)
        else:
            reach, around, up = (
                values[f"spherical{n}"].astype(float) for n in ("Range", "Azimuth", "Elevation")
            )
            xyz = reach[:, None] * np.stack(
                [np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], 1
            )
        if header.has_pose():
            xyz = xyz @ header.rotation_matrix.T + header.translation
        for state in values.keys() & {"cartesianInvalidState", "sphericalInvalidState"}:
            xyz[values[state] != 0] = np.nan
        return dict(
            zip(self.fields, [*xyz.T, *(values[name] for name in self.shared)], strict=True)
        )

    def chunks(self) -> Iterator[Columns]:
        with self._opened() as file:
            if file.scan_count == 0:
                yield {name: np.empty(0) for name in self.fields}
            for number in range(file.scan_count):
                yield self._scan(file, number)
