"""Reads a user's polygons, and puts them on a survey's map."""

import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio.raw
import pyproj
import shapely

from ...errors import InputError
from ...formats.clouds.units import plane_of
from .frame import Frame
from .gdal_paths import is_safe
from .shapes import parts_of

_PIECES = 200  # to a shape's longer side, so that straight edges bend with the change of CRS


class PolygonLayer(NamedTuple):
    polygons: list[Any]  # with heights, where the file has them
    fields: dict[str, np.ndarray]  # by their names in lower case, with a value for each polygon
    crs: str | None


def _polygons(geometries: Any) -> tuple[list[Any], np.ndarray]:
    """With the row of each. A drawing has closed lines in their place, which may make one polygon
    together: that gets the row of a line on its outline."""
    read = shapely.from_wkb(geometries, on_invalid="fix")
    shapes, rows = shapely.get_parts(read, return_index=True)
    valid = zip(shapely.make_valid(shapes), rows, strict=True)
    found = [(part, row) for shape, row in valid for part in parts_of(shape)]
    is_line = shapely.get_type_id(shapes) == shapely.GeometryType.LINESTRING
    if not found and is_line.any():
        lines = shapely.STRtree(shapes[is_line])
        for part in parts_of(shapely.build_area(shapely.union_all(shapes[is_line]))):
            found.append((part, rows[is_line][lines.nearest(shapely.get_point(part.exterior, 0))]))
    return [part for part, _ in found], np.array([row for _, row in found], int)


def _layers(path: Path) -> dict[str, PolygonLayer]:
    """Those that have polygons."""
    found = {}
    for name, kind in pyogrio.list_layers(path):
        if kind is None:
            continue
        about, _, geometries, values = pyogrio.raw.read(path, layer=name)
        polygons, rows = _polygons(geometries)
        fields = {f.lower(): each[rows] for f, each in zip(about["fields"], values, strict=True)}
        crs = about["crs"]
        is_known = crs and not pyproj.CRS(crs).is_engineering and "Undefined" not in crs
        if polygons:
            found[name] = PolygonLayer(polygons, fields, crs if is_known else None)
    return found


def read_polygons(path: Path, subject: str) -> PolygonLayer:
    """The file's only layer of polygons, or else the one that is named as their `subject`."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        readable = path.absolute()
        if not is_safe(path):
            for part in (each for each in path.parent.iterdir() if each.stem == path.stem):
                shutil.copyfile(part, Path(folder, subject + part.suffix))
            readable = Path(folder, subject + path.suffix)
        try:
            layers = _layers(readable)
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise InputError(
                f"{path} cannot be read as polygons. Pass a GeoPackage, a shapefile with its .shx "
                "and .prj, or GeoJSON."
            ) from error
    if subject not in layers and len(layers) != 1:
        cause = f"has polygons in the layers {', '.join(layers)}" if layers else "has no polygons"
        raise InputError(f"{path} {cause}. Save the {subject} in a file of its own.")
    return layers.get(subject) or next(iter(layers.values()))


def moved(shapes: Any, move: Any) -> Any:
    """With x and y from `move`, which takes and gives (n, 2). Heights stay."""

    def in_plan(xyz: np.ndarray) -> np.ndarray:
        return np.column_stack([move(xyz[:, :2]), xyz[:, 2:]])

    return shapely.transform(shapes, in_plan, include_z=None)


def on_map(path: Path, shapes: Any, source: str | None, survey_crs: str | None) -> Any:
    """The `shapes` of that file, in the survey's CRS. Without a `source`, they are in it."""
    target: Any = plane_of(survey_crs) if survey_crs else None
    if source and (target is None or target.is_engineering):
        raise InputError(f"{path} has a CRS, but the survey has none. Pass crs= too.")
    if source:
        mapping = pyproj.Transformer.from_crs(source, target, always_xy=True)
        left, bottom, right, top = shapely.bounds(shapes).T
        shapes = shapely.segmentize(shapes, np.maximum(right - left, top - bottom) / _PIECES)
        shapes = moved(shapes, lambda xy: np.column_stack(mapping.transform(*xy.T)))
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise InputError(f"{path} lies off the survey's map. Check its CRS.")
    return shapes


def in_cells(path: Path, shapes: Any, source: str | None, frame: Frame) -> Any:
    """The same, in the cells of the products."""
    if not source and frame.crs and frame.system.units.kind == "angles":
        source = pyproj.CRS(frame.crs).geodetic_crs.to_wkt()  # type: ignore[union-attr]
    placed = on_map(path, shapes, source, frame.crs)
    return shapely.make_valid(moved(placed, lambda xy: xy / frame.cell))
