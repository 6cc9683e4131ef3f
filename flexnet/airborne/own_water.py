"""Puts a user's own polygons of water into the classes that a model gave."""

from dataclasses import replace

import numpy as np
import shapely

from ..data.clouds.spec import ScanSpec
from ..errors import InputError
from ..formats.clouds.classes import WATER
from ..survey.outline import Outline
from ..survey.products.given_water import GivenWater, levels_in, with_shores
from ..survey.products.polygons import moved, on_map
from ..survey.tiles import Tile

_ASPRS_WATER = 9
_AWASH = 0.15  # metres from a given level, within which a point of any class is water
_BEYOND = 50  # metres around a block, of the polygons that may count in it


class OwnWater:
    def __init__(self, given: GivenWater, spec: ScanSpec) -> None:
        water = spec.class_with(WATER)
        if spec.ground_code is None or (water is None and _ASPRS_WATER in spec.output_codes):
            raise InputError(
                "water= needs a class named ground, and one named water unless code 9 is free. "
                f"The model has: {', '.join(spec.class_names)}."
            )
        self.given, self.ground_code = given, spec.ground_code
        self.code = _ASPRS_WATER if water is None else spec.output_codes[water]
        self._placed: dict[str, shapely.STRtree] = {}

    def _in_metres(self, outline: Outline) -> shapely.STRtree:
        """The polygons, in the coordinates of a file's points as they are read."""
        system = replace(outline.system, up_axis="z")
        if (key := repr([outline.crs, system])) not in self._placed:
            shapes = on_map(self.given.path, self.given.shapes, self.given.crs, outline.crs)
            shapes = moved(shapes, lambda xy: system.to_metres(np.pad(xy, [(0, 0), (0, 1)]))[:, :2])
            self._placed[key] = shapely.STRtree(shapely.make_valid(shapes))
        return self._placed[key]

    def check_against(self, tiles: list[Tile]) -> None:
        """Before any work, since a wrong CRS would leave the labels as they are."""
        outlines = [tile.outline for tile in tiles if tile.outline.points]
        meetings = [self._in_metres(o).query(shapely.multipoints(o.rim).envelope) for o in outlines]
        if outlines and not any(map(len, meetings)):
            self.given.report_absence()

    def apply(self, outline: Outline, xyz: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Changes the `codes` (N) of points (N, 3) in metres. Returns a mask (N) of those that the
        polygons decide."""
        tree, is_decided = self._in_metres(outline), np.zeros(len(xyz), bool)
        box = shapely.box(*xyz[:, :2].min(0) - _BEYOND, *xyz[:, :2].max(0) + _BEYOND)
        shapes = tree.geometries[np.sort(tree.query(box))]
        if len(shapes) == 0:
            return is_decided
        wet = np.flatnonzero(codes == self.code)
        dried = wet[shapely.intersects_xy(_prepared(with_shores(shapes)), xyz[wet, :2])]
        codes[dried], is_decided[dried] = self.ground_code, True
        x, y, z = np.ascontiguousarray(xyz.T)
        for shape in shapes:
            left, bottom, right, top = shape.bounds
            may_be = (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
            rows = np.flatnonzero(may_be & (shape.has_z | (codes == self.ground_code)))
            rows = rows[shapely.intersects_xy(_prepared(shape), x[rows], y[rows])]
            if shape.has_z:
                level = outline.system.units.up * levels_in(shape, xyz[rows, :2])
                rows = rows[(codes[rows] == self.ground_code) | (np.abs(z[rows] - level) < _AWASH)]
            codes[rows], is_decided[rows] = self.code, True
        return is_decided


def _prepared(shape: shapely.Geometry) -> shapely.Geometry:
    """A copy that is quick to test points against. Threads cannot share one."""
    shapely.prepare(copy := shapely.from_wkb(shape.wkb))
    return copy
