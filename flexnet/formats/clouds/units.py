"""What a scan's coordinates are measured in, from its CRS."""

import contextlib
import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

# GeoTIFF's keys.
_MODEL, _GEOGRAPHIC_CRS, _PROJECTED_CRS, _LINEAR_UNIT = 1024, 2048, 3072, 3076
_VERTICAL_CRS, _VERTICAL_UNIT = 4096, 4099
_GEOGRAPHIC_MODEL, _GEOCENTRIC_MODEL = 2, 3
_DEGREE = 0.017453292519943295
_WORLD_MAPS = re.compile(
    r"^Mercator|Pseudo.Mercator|Cylindrical|Polar Stereo|Sinusoidal|Mollweide|Robinson|Equal Earth"
)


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


@functools.lru_cache(maxsize=64)
def units_of_wkt(wkt: str) -> Units | None:
    """None if it cannot be understood."""
    import pyproj

    try:
        return _of_crs(pyproj.CRS.from_wkt(wkt))
    except (pyproj.exceptions.CRSError, ValueError):
        return None


@functools.lru_cache(maxsize=64)
def _epsg_crs(code: int | None) -> Any:
    import pyproj

    try:
        return pyproj.CRS.from_epsg(code) if code else None
    except pyproj.exceptions.CRSError:
        return None


@functools.lru_cache(maxsize=64)
def _epsg_length(code: int | None) -> float | None:
    import pyproj

    lengths = pyproj.get_units_map("EPSG", "linear").values() if code else ()
    return next((unit.conv_factor for unit in lengths if unit.code == str(code)), None)


def _height_unit_of_geokeys(keys: Mapping[int, int]) -> float | None:
    vertical = _epsg_crs(keys.get(_VERTICAL_CRS))
    by_crs = (
        vertical.axis_info[0].unit_conversion_factor if vertical and vertical.is_vertical else None
    )
    return _epsg_length(keys.get(_VERTICAL_UNIT)) or by_crs


def units_of_geokeys(keys: Mapping[int, int]) -> Units | None:
    """A key that names a unit wins over the unit of the CRS that another key names."""
    up, projected = _height_unit_of_geokeys(keys), _epsg_crs(keys.get(_PROJECTED_CRS))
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


@functools.lru_cache(maxsize=64)
def as_wkt1(wkt: str) -> str:
    """The dialect that LAS 1.4 requires, for a CRS that it can express."""
    import pyproj

    with contextlib.suppress(pyproj.exceptions.CRSError):
        if "CRS[" in wkt.upper()[:16]:
            return pyproj.CRS.from_wkt(wkt).to_wkt("WKT1_GDAL")
    return wkt


def _unit_as_wkt(metres: float) -> str:
    import pyproj

    lengths = pyproj.get_units_map("EPSG", "linear").values()
    known = min(lengths, key=lambda unit: abs(unit.conv_factor - metres))
    if abs(known.conv_factor / metres - 1) > 1e-9:
        return f'UNIT["unknown",{metres!r}]'
    return f'UNIT["{known.name}",{metres!r},AUTHORITY["EPSG","{known.code}"]]'


@functools.lru_cache(maxsize=64)
def _with_heights(wkt: str, unit: float, datum: Any = None) -> str:
    """A compound of a plane's WKT 1 and heights in `unit`, above the vertical CRS `datum`."""
    import pyproj

    name = datum.datum.name if datum else "unknown"
    vertical = f'VERT_CS["{name}",VERT_DATUM["{name}",2005],{_unit_as_wkt(unit)},AXIS["Up",UP]]'
    if datum and abs(datum.axis_info[0].unit_conversion_factor / unit - 1) < 1e-9:
        vertical = datum.to_wkt("WKT1_GDAL")
    elif datum:  # as a rule, the same datum is registered in the other unit too
        others = pyproj.database.query_crs_info("EPSG", pyproj.enums.PJType.VERTICAL_CRS)
        alike = (_epsg_crs(int(each.code)) for each in others if each.name.startswith(datum.name))
        fitting = (c for c in alike if abs(c.axis_info[0].unit_conversion_factor / unit - 1) < 1e-9)
        vertical = next(
            (c.to_wkt("WKT1_GDAL") for c in fitting if c.datum == datum.datum), vertical
        )
    names = " + ".join(each.split('"')[1] for each in (wkt, vertical))
    return f'COMPD_CS["{names}",{wkt},{vertical}]'


def with_heights_of(wkt: str, keys: Mapping[int, int]) -> str:
    """`wkt` with the heights that GeoTIFF's `keys` describe, if it says nothing of heights."""
    unit, datum = _height_unit_of_geokeys(keys), _epsg_crs(keys.get(_VERTICAL_CRS))
    datum = datum if datum and datum.is_vertical else None
    if not unit or "VERT" in wkt.upper() or not (units := units_of_wkt(wkt)):
        return wkt
    is_news = datum or abs(unit / units.up - 1) > 1e-9
    return _with_heights(as_wkt1(wkt), unit, datum) if is_news else wkt


def wkt_of_geokeys(keys: Mapping[int, int]) -> str | None:
    """None unless they name a registered CRS, in its own unit."""
    units = units_of_geokeys(keys)
    crs = _epsg_crs(
        keys.get(_GEOGRAPHIC_CRS if units and units.kind == "angles" else _PROJECTED_CRS)
    )
    if not (crs and units) or abs(_of_crs(crs).across / units.across - 1) > 1e-9:
        return None
    wkt = as_wkt1(crs.to_wkt())
    return with_heights_of(wkt, keys) if len(crs.axis_info) == 2 else wkt


def wkt_of_units(units: Units) -> str:
    """For a scan whose place is unknown: it says what it is measured in, and no more."""
    import pyproj

    if units.kind == "angles":
        wkt = pyproj.CRS.from_proj4("+proj=longlat +ellps=WGS84").to_wkt("WKT1_GDAL")
    else:
        wkt = f'LOCAL_CS["unknown",{_unit_as_wkt(units.across)},AXIS["X",EAST],AXIS["Y",NORTH]]'
    return wkt if units.up == units.across else _with_heights(wkt, units.up)


@functools.lru_cache(maxsize=64)
def is_stretched(wkt: str) -> bool:
    """Whether it is a projection for maps of the world, in which a metre is far from a metre."""
    plane = plane_of(wkt)
    method = plane and plane.coordinate_operation and plane.coordinate_operation.method_name
    return bool(method and _WORLD_MAPS.search(method))


@functools.lru_cache(maxsize=64)
def plane_of(wkt: str) -> Any:
    """pyproj's CRS for x and y alone. None if the text cannot be understood."""
    import pyproj

    try:
        crs: Any = pyproj.CRS.from_wkt(wkt)
    except pyproj.exceptions.CRSError:
        return None
    while crs.is_bound or crs.is_compound:
        crs = crs.source_crs if crs.is_bound else crs.sub_crs_list[0]
    return crs


def crs_name(wkt: str) -> str:
    """With its EPSG code, if the text gives one."""
    code = re.search(r'(?:AUTHORITY|ID)\["EPSG", ?"?(\d+)"?\]\]\s*$', wkt)
    name = next(iter(re.findall(r'"([^"]*)"', wkt)), "unnamed")
    return f"{name} (EPSG:{code[1]})" if code else name


def stretch_at(wkt: str, x: float, y: float) -> float:
    """How many of a map's metres a true one is there, on average over the directions."""
    import pyproj

    projection = pyproj.Proj(plane_of(wkt))
    return float(projection.get_factors(*projection(x, y, inverse=True)).areal_scale ** 0.5)
