"""Writes a site's features as a GeoPackage."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyogrio import raw

from .contours import Contours
from .crowns import Crowns
from .site import Site

_MOST_HELD = 500_000  # vertices
_INDEX_CONTOURS = 5  # one in so many is drawn bolder


def _batches(trees: Crowns | None) -> list[Crowns]:
    """At least one, if the survey has ids of trees at all."""
    if trees is None:
        return []
    size = _MOST_HELD // trees.reaches.shape[1]
    return [trees.take(slice(at, at + size)) for at in range(0, len(trees.ids) or 1, size)]


def write_features(path: Path, site: Site, interval: float, scratch: Path) -> None:
    """Heights are in the survey's unit of height, and areas and volumes in its own units too."""
    frame, started = site.frame, set[str]()

    def write(layer: str, form: str, shapes: Any, **columns: np.ndarray) -> None:
        shapes = frame.on_map(np.array(shapes, object))
        if form.endswith(" Z"):
            shapes = shapely.force_3d(shapes, columns["elevation"])
        geometry = shapely.to_wkb(shapes)
        options = {"driver": "GPKG", "geometry_type": form, "crs": frame.crs, "layer": layer}
        with warnings.catch_warnings(action="ignore"):  # of a missing CRS, which the report names
            raw.write(
                path,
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

    def areas(shapes: Any) -> np.ndarray:
        return (shapely.area(np.array(shapes, object)) * frame.cell**2).round(2)

    def write_contours(lines: list[Any], levels: list[int]) -> None:
        numbers = np.array(levels, np.int32)
        is_index = (numbers % _INDEX_CONTOURS == 0).astype(np.int32)
        write(
            "contours", "LineString Z", lines, elevation=heights(numbers * interval), index=is_index
        )

    shapes = [each.shape for each in site.buildings]
    write(
        "buildings",
        "Polygon",
        shapes,
        area=areas(shapes),
        ground_z=heights([each.ground_z for each in site.buildings]),
        height=heights([each.height for each in site.buildings]),
    )
    for crowns in _batches(site.trees):
        shapes = shapely.polygons(crowns.outlines() / frame.resolution)
        floors = site.whole_dtm.at(crowns.tops[:, :2] / frame.resolution)
        write(
            "trees",
            "Polygon",
            shapes,
            treeID=crowns.ids,
            top_x=(crowns.tops[:, 0] / frame.unit).round(3),
            top_y=(crowns.tops[:, 1] / frame.unit).round(3),
            top_z=heights(crowns.tops[:, 2]),
            height=heights(crowns.tops[:, 2] - floors),
            area=areas(shapes),
            points=crowns.points,
        )
    bodies = site.bodies
    write(
        "water",
        "Polygon",
        [body.shape for body in bodies],
        level=heights([body.level for body in bodies]),
        kind=np.array(["river" if body.is_river else "lake" for body in bodies], object),
    )
    contours = Contours(site.whole_dtm, site.water.lakes, frame.resolution, interval)
    lines, levels, size = list[Any](), list[int](), 0
    for level, traced in contours.lines(scratch):
        found = [part for line in traced for part in site.clipped(line)]
        lines += found
        levels += [level] * len(found)
        if (size := size + int(np.sum(shapely.get_num_points(found)))) > _MOST_HELD:
            write_contours(lines, levels)
            lines, levels, size = [], [], 0
    write_contours(lines, levels)
    write("low_confidence", "Polygon", site.low_confidence, area=areas(site.low_confidence))
    write(
        "review",
        "Point",
        [shapely.Point(place.x, place.y) for place in site.review],
        kind=np.array([place.kind for place in site.review], object),
        serious=np.array([place.is_serious for place in site.review], np.int32),
        impact=heights([place.impact / frame.unit**2 for place in site.review]),
        height=heights([place.height for place in site.review]),
    )
