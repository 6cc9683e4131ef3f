"""Writes a site's features as a GeoPackage."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyogrio import raw

from .contours import contours_of
from .site import Site

_MOST_HELD = 500_000  # vertices


def write_features(path: Path, site: Site, interval: float, scratch: Path) -> None:
    """Heights are in the survey's unit of height, and areas and volumes in its own units too."""
    frame, started = site.frame, set[str]()

    def write(layer: str, form: str, shapes: Any, **columns: np.ndarray) -> None:
        geometry = shapely.to_wkb(frame.on_map(np.array(shapes, object)))
        options = {"driver": "GPKG", "geometry_type": form, "crs": frame.crs, "layer": layer}
        with warnings.catch_warnings(action="ignore"):  # of a missing CRS, which the report names
            raw.write(
                made,
                geometry,
                list(columns.values()),
                list(columns),
                append=layer in started,
                dataset_options={"VERSION": "1.3"},
                **options,
            )
        started.add(layer)

    def heights(values: Any) -> np.ndarray:
        return (np.array(values, float) / frame.height_unit).round(3)

    made, shapes = scratch / "features.gpkg", [each.shape for each in site.buildings]
    write(
        "buildings",
        "Polygon",
        shapes,
        area=np.array([shape.area * frame.cell**2 for shape in shapes], float).round(2),
        ground_z=heights([each.ground_z for each in site.buildings]),
        height=heights([each.height for each in site.buildings]),
    )
    bodies = site.water.bodies
    write(
        "water",
        "Polygon",
        [body.shape.simplify(0.75) for body in bodies],
        level=heights([body.level for body in bodies]),
        kind=np.array(["river" if body.is_river else "lake" for body in bodies], object),
    )
    lines, levels, size = list[Any](), list[float](), 0
    for level, found in contours_of(site.dtm, interval, scratch):
        lines, levels = [*lines, *found], levels + [level] * len(found)
        if (size := size + shapely.get_num_points(found).sum()) > _MOST_HELD:
            write("contours", "LineString", lines, elevation=heights(levels))
            lines, levels, size = [], [], 0
    write("contours", "LineString", lines, elevation=heights(levels))
    write(
        "review",
        "Point",
        [shapely.Point(place.x, place.y) for place in site.review],
        kind=np.array([place.kind for place in site.review], object),
        impact=heights([place.impact / frame.unit**2 for place in site.review]),
        height=heights([place.height for place in site.review]),
    )
    made.replace(path)  # GDAL wants the suffix, which a partial file lacks
