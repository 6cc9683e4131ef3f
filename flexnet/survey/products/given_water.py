"""A user's own polygons of water, which win over the water that a model or the products find."""

import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from ..._files import PathLike, existing_file
from ...errors import InputError
from .polygons import PolygonLayer, read_polygons
from .shapes import parts_of

_SHORE = 10  # metres around a polygon, in which its outline is taken to be the water's
_LEVEL_FIELDS = "level", "water_level", "waterlevel", "elevation", "elev", "z"
_NO_DATA = 9999  # with either sign, as older programs write it

log = logging.getLogger(__name__)


class GivenWater(NamedTuple):
    path: Path
    shapes: np.ndarray  # (n) polygons. Those with a level have it as their heights.
    crs: str | None

    @property
    def digest(self) -> str:
        content = b"".join(shapely.to_wkb(self.shapes)) + (self.crs or "").encode()
        return hashlib.sha256(content).hexdigest()

    def report_absence(self) -> None:
        """For a survey that none of them meets. It may be dry, if they are known to be in place."""
        if self.crs is None:
            raise InputError(f"{self.path} does not meet the survey, and has no CRS. Give it one.")
        log.info(f"None of the water in {self.path} lies on the survey.")


def with_shores(shapes: Iterable[Any], metre: float = 1.0) -> Any:
    """The land that these polygons decide: they, their islands and a strip around them."""
    filled = [shapely.Polygon(part.exterior) for part in parts_of(list(shapes))]
    return shapely.union_all(shapely.buffer(filled, _SHORE * metre, quad_segs=4))


def levels_in(shape: Any, places: np.ndarray) -> float | np.ndarray:
    """Of a polygon with heights: its one level, or else the level at each of `places` (n, 2)."""
    corners = shapely.get_coordinates(shape, include_z=True)
    if np.ptp(corners[:, 2]) == 0:
        return float(corners[0, 2])
    from scipy.interpolate import griddata

    known, asked = corners[:, :2] - corners[0, :2], places - corners[0, :2]
    between, nearest = (griddata(known, corners[:, 2], asked, way) for way in ("linear", "nearest"))
    return np.where(np.isnan(between), nearest, between)


def _level(path: Path, field: str, value: Any) -> float:
    if value is None or str(value).strip() == "":
        return np.nan
    try:
        level = float(value)
    except (TypeError, ValueError):
        raise InputError(
            f"{path} has the {field} {value!r}, which is no number. Write it as in 12.5, in the "
            "unit of the survey's heights, or leave it empty."
        ) from None
    return level if abs(level) < 3 * _NO_DATA and abs(level) != _NO_DATA else np.nan


def _levels(path: Path, layer: PolygonLayer) -> np.ndarray:
    """(n), or NaN. A river's `level`, as the products write it, is only its median."""
    field = next((name for name in _LEVEL_FIELDS if name in layer.fields), None)
    if field is None:
        return np.full(len(layer.polygons), np.nan)
    levels = np.array([_level(path, field, value) for value in layer.fields[field].tolist()])
    return np.where(layer.fields.get("kind", np.array("")).astype(str) == "river", np.nan, levels)


def _at_level(polygon: Any, level: float) -> Any:
    """A field wins over the corners' heights. Those are often 0 where nobody set them."""
    if np.isfinite(level):
        return shapely.force_3d(shapely.force_2d(polygon), level)
    heights = shapely.get_coordinates(polygon, include_z=True)[:, 2]
    return polygon if np.isfinite(heights).all() and heights.any() else shapely.force_2d(polygon)


def read_water(path: PathLike) -> GivenWater:
    layer = read_polygons(path := existing_file(path), "water")
    shapes = list(map(_at_level, layer.polygons, _levels(path, layer)))
    # A lake may come in sheets, and has one level all the same.
    whole = parts_of(shapely.union_all([shape for shape in shapes if not shape.has_z]))
    return GivenWater(path, np.array([*whole, *(s for s in shapes if s.has_z)]), layer.crs)
