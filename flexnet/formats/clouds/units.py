"""What a scan's coordinates are measured in, from its CRS."""

from collections.abc import Mapping
from typing import Any, NamedTuple

# GeoTIFF's keys.
_MODEL, _GEOGRAPHIC_CRS, _PROJECTED_CRS, _LINEAR_UNIT = 1024, 2048, 3072, 3076
_VERTICAL_CRS, _VERTICAL_UNIT = 4096, 4099
_GEOGRAPHIC_MODEL, _GEOCENTRIC_MODEL = 2, 3
_DEGREE = 0.017453292519943295


class Units(NamedTuple):
    across: float = 1.0  # metres per unit of x and y; degrees per unit if they are angles
    up: float = 1.0  # metres per unit of height
    kind: str = "plane"  # or "angles", for longitude and latitude; or "geocentric"


def _of_crs(crs: Any) -> Units:
    crs = crs.source_crs if crs.is_bound else crs
    axes = crs.axis_info or [axis for part in crs.sub_crs_list for axis in _axes(part)]
    across, *_, last = [axis.unit_conversion_factor for axis in axes]
    if crs.is_geographic:
        return Units(round(across / _DEGREE, 12), last if len(axes) > 2 else 1.0, "angles")
    # Where the CRS says nothing of heights, they are nearly always in the unit of x and y.
    return Units(across, last, "geocentric" if crs.is_geocentric else "plane")


def _axes(crs: Any) -> list[Any]:
    return (crs.source_crs if crs.is_bound else crs).axis_info


def units_of_wkt(wkt: str) -> Units | None:
    """None if it cannot be understood."""
    import pyproj

    try:
        return _of_crs(pyproj.CRS.from_wkt(wkt))
    except (pyproj.exceptions.CRSError, ValueError):
        return None


def _epsg_crs(code: int | None) -> Any:
    import pyproj

    try:
        return pyproj.CRS.from_epsg(code) if code else None
    except pyproj.exceptions.CRSError:
        return None


def _epsg_length(code: int | None) -> float | None:
    import pyproj

    lengths = pyproj.get_units_map("EPSG", "linear").values() if code else ()
    return next((unit.conv_factor for unit in lengths if unit.code == str(code)), None)


def height_unit_of_geokeys(keys: Mapping[int, int]) -> float | None:
    vertical = _epsg_crs(keys.get(_VERTICAL_CRS))
    by_crs = (
        vertical.axis_info[0].unit_conversion_factor if vertical and vertical.is_vertical else None
    )
    return _epsg_length(keys.get(_VERTICAL_UNIT)) or by_crs


def units_of_geokeys(keys: Mapping[int, int]) -> Units | None:
    """A key that names a unit wins over the unit of the CRS that another key names."""
    up, projected = height_unit_of_geokeys(keys), _epsg_crs(keys.get(_PROJECTED_CRS))
    if keys.get(_MODEL) == _GEOCENTRIC_MODEL:
        return Units(kind="geocentric")
    names_plane = keys.keys() & {_PROJECTED_CRS, _LINEAR_UNIT, _MODEL}
    if not projected and (
        keys.get(_MODEL) == _GEOGRAPHIC_MODEL or (_GEOGRAPHIC_CRS in keys and not names_plane)
    ):
        return Units(1.0, up or 1.0, "angles")
    across = _epsg_length(keys.get(_LINEAR_UNIT))
    if projected and (projected.is_geographic or not across):
        units = _of_crs(projected)
        return Units(units.across, up or units.up, units.kind)
    return Units(across or 1.0, up or across or 1.0) if across or up else None


def wkt_of_geokeys(keys: Mapping[int, int]) -> str | None:
    """None unless they name a registered CRS, in its own unit."""
    import pyproj

    units = units_of_geokeys(keys)
    crs = _epsg_crs(
        keys.get(_GEOGRAPHIC_CRS if units and units.kind == "angles" else _PROJECTED_CRS)
    )
    if not (crs and units) or abs(_of_crs(crs).across / units.across - 1) > 1e-9:
        return None
    vertical = _epsg_crs(keys.get(_VERTICAL_CRS))
    if vertical and vertical.is_vertical and len(crs.axis_info) == 2:
        crs = pyproj.crs.CompoundCRS(f"{crs.name} + {vertical.name}", [crs, vertical])
    return crs.to_wkt()
