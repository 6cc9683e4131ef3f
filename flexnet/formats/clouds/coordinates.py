"""From a file's own coordinates to metres with z up, and back."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError, suggestion
from .base import CloudFile
from .units import Units

UP_AXES = {"z": [0, 1, 2], "y": [2, 0, 1], "x": [1, 2, 0]}
_METRES = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937, "cm": 0.01, "mm": 0.001, "km": 1000.0}
_DEGREES = "degrees"

UnitsSetting = str | Sequence[str] | None

log = logging.getLogger(__name__)


def named_units(setting: UnitsSetting, key: str = "units") -> Units | None:
    """From one name, or from that of x and y and that of heights. "crs" and None give None."""
    if setting is None or setting == "crs":
        return None
    names = [setting] if isinstance(setting, str) else list(setting)
    names = [str(name).lower() for name in names]
    if not 1 <= len(names) <= 2 or _DEGREES in names[1:]:
        raise InputError(f"{key}: expected one unit, or two as in [us-ft,m], got {setting}.")
    for name in set(names) - {*_METRES, _DEGREES}:
        raise InputError(
            f"{key}={name} does not exist. {suggestion(name, [*_METRES, _DEGREES, 'crs'])}"
        )
    if names[0] == _DEGREES:
        return Units(1.0, _METRES.get(names[-1], 1.0), "angles")
    return Units(_METRES[names[0]], _METRES[names[-1]])


def check_units(setting: UnitsSetting, key: str = "units") -> None:
    named_units(setting, key)


def checked_axis(axis: str, key: str = "up_axis") -> str:
    if str(axis).lower() not in UP_AXES:
        raise InputError(f"{key}: expected x, y or z, got {axis!r}.")
    return axis.lower()


def _name(factor: float) -> str:
    return next((n for n, f in _METRES.items() if abs(f / factor - 1) < 1e-7), f"{factor:g} m")


@dataclass
class CoordinateSystem:
    """A file's units and up axis."""

    units: Units
    up_axis: str = "z"
    meridian: float | None = None  # of the projection for angles, chosen by the first point

    @classmethod
    def of(
        cls, file: CloudFile, setting: UnitsSetting, up_axis: str, metric: bool
    ) -> "CoordinateSystem":
        """A model that is not known to be `metric` may have learnt the file's own unit."""
        units = named_units(setting) or file.units() or Units()
        if not (metric or setting) and units != Units():
            what = "degrees" if units.kind == "angles" else _name(units.across)
            what = f"{_name(units.up)} for heights" if what == "m" else what
            log.warning(
                f"{file.path} is in {what}, and this model is too old to say which unit it learnt. "
                "The coordinates go in as they are. If it learnt metres, pass units=crs."
            )
            units = Units()
        if units.kind == "geocentric":
            raise InputError(f"{file.path} has geocentric coordinates. Project it to a map grid.")
        return cls(units, up_axis)

    def __str__(self) -> str:
        across = _DEGREES if self.units.kind == "angles" else _name(self.units.across)
        up = _name(self.units.up)
        return across if across == up else f"{across}, heights in {up}"

    def _projection(self) -> Any:
        import pyproj

        return pyproj.Proj(proj="tmerc", lon_0=self.meridian, ellps="WGS84")

    def to_metres(self, xyz: np.ndarray) -> np.ndarray:
        """(N, 3) float64, which it may overwrite."""
        xyz = xyz if self.up_axis == "z" else np.ascontiguousarray(xyz[:, UP_AXES[self.up_axis]])
        if self.units[:2] != (1, 1):
            xyz *= [self.units.across, self.units.across, self.units.up]
        if self.units.kind == "angles" and len(finite := xyz[np.isfinite(xyz).all(1)]):
            if np.abs(np.median(finite[:, 1])) > 90:
                raise ValueError("its CRS says degrees, but its y is no latitude. Pass units=")
            if self.meridian is None:
                self.meridian = float(np.median(finite[:1000, 0]).round())
            xyz[:, 0], xyz[:, 1] = self._projection()(xyz[:, 0], xyz[:, 1])
        return xyz

    def to_file(self, xyz: np.ndarray) -> np.ndarray:
        xyz = xyz.copy()
        if self.units.kind == "angles":
            xyz[:, 0], xyz[:, 1] = self._projection()(xyz[:, 0], xyz[:, 1], inverse=True)
        xyz /= [self.units.across, self.units.across, self.units.up]
        return xyz[:, np.argsort(UP_AXES[self.up_axis])]
