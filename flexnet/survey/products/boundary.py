"""The polygons that a survey was ordered for."""

import hashlib
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio.raw
import pyproj
import shapely

from ..._files import PathLike, existing_file
from ...errors import InputError
from ...formats.clouds.units import plane_of
from .frame import Frame
from .gdal_paths import is_safe
from .shapes import parts_of

_PIECES = 200  # to its longer side, so that straight edges bend with the change of CRS


class Boundary(NamedTuple):
    path: Path
    shape: Any
    crs: str | None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.shape.wkb + (self.crs or "").encode()).hexdigest()

    def in_cells(self, frame: Frame) -> Any:
        """One without a CRS is taken to be in the survey's."""
        shape = self.shape
        target: Any = plane_of(frame.crs) if frame.crs else None
        if self.crs and (target is None or target.is_engineering):
            raise InputError(f"{self.path} has a CRS, but the survey has none. Pass crs= too.")
        is_in_degrees = target is not None and frame.system.units.kind == "angles"
        if source := self.crs or (is_in_degrees and target.geodetic_crs):
            mapping = pyproj.Transformer.from_crs(source, target, always_xy=True)
            side = np.ptp(np.reshape(shape.bounds, (2, 2)), axis=0).max()
            shape = shapely.transform(
                shape.segmentize(side / _PIECES),
                lambda xy: np.column_stack(mapping.transform(*xy.T)),
            )
        if not np.isfinite(shapely.get_coordinates(shape)).all():
            raise InputError(f"{self.path} lies off the survey's map. Check its CRS.")
        return shapely.make_valid(shapely.transform(shape, lambda xy: xy / frame.cell))


def _polygons(geometries: Any) -> list[Any]:
    """A drawing has closed lines in their place."""
    shapes = shapely.get_parts(shapely.force_2d(shapely.from_wkb(geometries, on_invalid="fix")))
    lines = shapes[shapely.get_type_id(shapes) == shapely.GeometryType.LINESTRING]
    return parts_of(shapely.make_valid(shapes)) or parts_of(
        shapely.build_area(shapely.union_all(lines))
    )


def _layers(path: Path) -> dict[str, tuple[list[Any], str | None]]:
    """Those that have polygons, each with its CRS."""
    found = {}
    for name, kind in pyogrio.list_layers(path):
        if kind is not None:
            about, _, geometries, _ = pyogrio.raw.read(path, layer=name, columns=[])
            if polygons := _polygons(geometries):
                found[name] = polygons, about["crs"]
    return found


def read_boundary(path: PathLike) -> Boundary:
    path = existing_file(path)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        readable = path.absolute()
        if not is_safe(path):
            for part in (each for each in path.parent.iterdir() if each.stem == path.stem):
                shutil.copyfile(part, Path(folder, "boundary" + part.suffix))
            readable = Path(folder, "boundary" + path.suffix)
        try:
            layers = _layers(readable)
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise InputError(
                f"{path} cannot be read as polygons. Pass a GeoPackage, a shapefile with its .shx "
                "and .prj, or GeoJSON."
            ) from error
    if len(layers) != 1:
        cause = f"has polygons in the layers {', '.join(layers)}" if layers else "has no polygons"
        raise InputError(f"{path} {cause}. Save the boundary in a file of its own.")
    ((polygons, crs),) = layers.values()
    is_known = crs and not pyproj.CRS(crs).is_engineering and "Undefined" not in crs
    return Boundary(path, shapely.union_all(polygons), crs if is_known else None)
