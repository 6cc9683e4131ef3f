"""Compares CRSs, and gives a file the one that the user names."""

import functools
import math
from collections.abc import Hashable
from typing import Any

from ...errors import InputError
from .base import CloudFile
from .coordinates import UnitsSetting, check_units, checked_axis
from .units import as_wkt1, crs_name, plane_of, units_of_wkt

CrsSetting = str | int | None


@functools.lru_cache(maxsize=64)
def _registered(wkt: str) -> Hashable:
    plane = plane_of(wkt)
    return (plane and plane.to_epsg(min_confidence=70)) or wkt


def is_same_map(first: str, second: str) -> bool:
    """Whether two texts describe the same x and y, as different programs word it."""
    plane = plane_of(first)
    is_equal = plane and plane.equals(plane_of(second), ignore_axis_order=True)
    return bool(is_equal) or _registered(first) == _registered(second)


@functools.lru_cache(maxsize=64)
def vertical_datum(wkt: str | None) -> str | None:
    """The name of what heights count from. None if the CRS does not say."""
    import pyproj

    if not (wkt and plane_of(wkt)):
        return None
    crs: Any = pyproj.CRS.from_wkt(wkt)
    crs = crs.source_crs if crs.is_bound else crs
    if not crs.is_compound:
        return "the ellipsoid" if len(crs.axis_info) == 3 else None
    vertical = crs.sub_crs_list[-1]
    vertical = vertical.source_crs if vertical.is_bound else vertical
    code = vertical.to_epsg(min_confidence=70)  # so that each datum has one spelling
    datum = (pyproj.CRS.from_epsg(code) if code else vertical).datum
    return None if datum is None or datum.name.lower() == "unknown" else str(datum.name)


def crs_agree(first: str, second: str) -> bool:
    """Whether they have the same map, and the same vertical datum if both state one."""
    datums = {vertical_datum(first), vertical_datum(second)} - {None}
    return is_same_map(first, second) and len(datums) < 2


@functools.lru_cache(maxsize=8)
def wkt_of_setting(setting: str | int) -> str:
    import pyproj

    try:
        wkt = as_wkt1(pyproj.CRS.from_user_input(setting).to_wkt())
    except pyproj.exceptions.CRSError:
        wkt = ""
    plane = plane_of(wkt)
    if not (plane and (plane.is_projected or plane.is_geographic)):
        raise InputError(
            f"crs={str(setting)[:80]} is no known map. Pass a code such as EPSG:28992, or "
            "EPSG:28992+5709 with that of the heights."
        )
    return wkt


def with_crs(file: CloudFile, setting: CrsSetting) -> CloudFile:
    """The same file, which now has that CRS. Raises if it states another."""
    if setting is None:
        return file
    given, own, units = wkt_of_setting(setting), file.crs, file.units()
    plane, given_units = plane_of(own) if own else None, units_of_wkt(given)
    assert given_units is not None
    if own and plane and not plane.is_engineering:  # which would state a unit and no more
        if not crs_agree(own, given):
            raise InputError(
                f"{file.path} is in {crs_name(own)}, which contradicts crs={setting}. "
                "Leave crs= out, or correct the file."
            )
        if vertical_datum(own) or not vertical_datum(given):
            return file
    elif units and not all(map(math.isclose, units[:2], given_units[:2])):
        raise InputError(
            f"{file.path} states another unit than crs={setting} has. Pass a CRS in its unit."
        )
    file.crs, file.has_given_crs, file.has_crs_beside = given, True, False
    return file


def check_coordinate_settings(crs: CrsSetting, units: UnitsSetting, up_axis: str | None) -> None:
    if crs is not None:
        wkt_of_setting(crs)
    check_units(units)
    checked_axis(up_axis or "z")
