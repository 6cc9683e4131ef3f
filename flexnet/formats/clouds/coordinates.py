"""From a file's own coordinates to metres with z up, and back."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError, suggestion
from .base import CloudFile
from .units import Units, as_wkt1, is_stretched, plane_of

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
    if unknown := [name for name in names if name not in (*_METRES, _DEGREES)]:
        remedy = suggestion(unknown[0], [*_METRES, _DEGREES, "crs"])
        raise InputError(f"{key}={unknown[0]} does not exist. {remedy}")
    if names[0] == _DEGREES:
        return Units(1.0, _METRES.get(names[-1], 1.0), "angles")
    return Units(_METRES[names[0]], _METRES[names[-1]])


def check_units(setting: UnitsSetting, key: str = "units") -> None:
    named_units(setting, key)


def checked_axis(axis: str, key: str = "up_axis") -> str:
    if str(axis).lower() not in UP_AXES:
        raise InputError(f"{key}: expected x, y or z, got {axis!r}.")
    return axis.lower()


def seems_in_degrees(xyz: np.ndarray) -> bool:
    """For a sample (N, 3) of a scan: it is far higher than wide, and could lie on the globe."""
    if len(xyz) < 50:
        return False
    (x, y, _), sizes = np.abs(xyz).max(0), np.ptp(xyz, axis=0)
    return bool(x <= 360 and y <= 90 and 0 < sizes[:2].max() < min(1, sizes[2] / 50))


def unit_name(factor: float) -> str:
    return next((n for n, f in _METRES.items() if abs(f / factor - 1) < 1e-7), f"{factor:g} m")


@functools.lru_cache(maxsize=16)
def _to_local_map(crs: str | None, meridian: float | None) -> Any:
    """From a stretched `crs`, or else from degrees. Without a `meridian`, only to degrees."""
    import pyproj

    source = plane_of(crs) if crs else pyproj.CRS("+proj=longlat +ellps=WGS84")
    target = source.geodetic_crs
    if meridian is not None:
        mercator = pyproj.crs.coordinate_operation.TransverseMercatorConversion(0, meridian)
        target = pyproj.crs.ProjectedCRS(mercator, geodetic_crs=target)
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


@dataclass
class CoordinateSystem:
    """A file's units and up axis. Degrees and world maps are projected around a `meridian`."""

    units: Units
    up_axis: str = "z"
    stretched_crs: str | None = None
    meridian: float | None = None  # chosen by the first points
    is_assumed: bool = False  # neither the file nor the user has named its unit

    @classmethod
    def of(
        cls,
        file: CloudFile,
        setting: UnitsSetting,
        up_axis: str,
        metric: bool,
        true_metres: bool = True,
    ) -> "CoordinateSystem":
        """`metric` and `true_metres` are as in a model's spec."""
        named = named_units(setting)
        stated = None if file.has_crs_beside and not true_metres else file.units()
        units = named or stated or Units()
        if not (metric or setting) and units != Units():
            what = "degrees" if units.kind == "angles" else unit_name(units.across)
            what = f"{unit_name(units.up)} for heights" if what == "m" else what
            log.warning(
                f"{file.path} is in {what}, and this model is too old to say which unit it learnt. "
                "The coordinates go in as they are. If it learnt metres, pass units=crs."
            )
            units = Units()
        if units.kind == "geocentric":
            raise InputError(f"{file.path} has geocentric coordinates. Project it to a map grid.")
        stretched = true_metres and not named and file.crs and is_stretched(file.crs)
        return cls(units, up_axis, file.crs if stretched else None, None, not (named or stated))

    def __str__(self) -> str:
        across = _DEGREES if self.units.kind == "angles" else unit_name(self.units.across)
        up = unit_name(self.units.up)
        return across if across == up else f"{across}, heights in {up}"

    @property
    def _is_projected_anew(self) -> bool:
        return self.units.kind == "angles" or self.stretched_crs is not None

    @property
    def _factors(self) -> list[float]:
        across = 1 if self.stretched_crs else self.units.across  # which its projection knows
        return [across, across, self.units.up]

    def to_metres(self, xyz: np.ndarray) -> np.ndarray:
        """(N, 3) float64, which it may overwrite."""
        xyz = xyz if self.up_axis == "z" else np.ascontiguousarray(xyz[:, UP_AXES[self.up_axis]])
        if self.units[:2] != (1, 1):
            xyz *= self._factors
        if self._is_projected_anew and len(finite := xyz[np.isfinite(xyz).all(1)]):
            x, y, _ = np.median(finite[:1000], axis=0)
            longitude, latitude = _to_local_map(self.stretched_crs, None).transform(x, y)
            if not abs(latitude) <= 90:
                raise ValueError("its CRS puts it nowhere on Earth: y is no latitude. Pass units=")
            if self.meridian is None:
                self.meridian = float(round(longitude))
            local_map = _to_local_map(self.stretched_crs, self.meridian)
            xyz[:, 0], xyz[:, 1] = local_map.transform(xyz[:, 0], xyz[:, 1])
        return xyz

    def local_map(self, crs: str | None) -> str:
        """As WKT: the map on which `to_metres` puts the degrees of `crs`."""
        return as_wkt1(_to_local_map(crs, self.meridian).target_crs.to_wkt())

    def to_file(self, xyz: np.ndarray) -> np.ndarray:
        xyz = xyz.copy()
        if self._is_projected_anew and self.meridian is not None:
            local_map = _to_local_map(self.stretched_crs, self.meridian)
            xyz[:, 0], xyz[:, 1] = local_map.transform(xyz[:, 0], xyz[:, 1], direction="INVERSE")
        return (xyz / self._factors)[:, np.argsort(UP_AXES[self.up_axis])]
