"""All that is measured in one place, and then worked out from it."""

import contextlib
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from ...errors import InputError
from ..tiles import Tile
from . import legend
from .blunders import is_serious
from .buildings import Building, Buildings
from .control import Control
from .crowns import Crowns
from .density import Density
from .frame import SQUARE, Frame
from .grid import Layer, TileCache, Window
from .legend import Legend
from .overlaps import FlightLines, Seams, Steps
from .patches import Measures, Patch, Product
from .review import Place, places_to_review
from .settings import ProductSettings
from .shapes import masks_of, parts_of, polygons_in
from .surface import Surface
from .terrain import Terrain
from .voids import Void, voids_in
from .water import Body, Water

if TYPE_CHECKING:  # their libraries load only where there is one
    from .boundary import Boundary
    from .given_water import GivenWater

_LEAST_FLOOR = 0.1  # of a file's points. With less, it may be one layer of the survey.


class Site:
    """Files that share a map. It is given their patches, and then `finish` is called."""

    def __init__(
        self,
        tiles: list[Tile],
        meaning: Legend,
        settings: ProductSettings,
        control: Control | None,
        boundary: "Boundary | None",
        given_water: "GivenWater | None",
        cache: TileCache,
    ) -> None:
        self.tiles, self.meaning, self.cache, self.control = tiles, meaning, cache, control
        self.frame = frame = Frame.of(tiles, settings)
        kinds = set(meaning.kinds([code for tile in tiles for code in tile.outline.codes]).tolist())
        self.has_ground = legend.GROUND in kinds
        self.terrain = Terrain(frame, cache, self._check_places())
        self.surface = Surface(frame, cache, meaning, legend.PLANT not in kinds)
        self.roofs, self.lines = Buildings(frame, cache), FlightLines(frame)
        self.water = Water(frame, cache, self.terrain, self.surface)
        self.given_water = given_water
        self.density = Density(frame, cache)
        floors = legend.GROUND, legend.WATER, legend.NOISE
        is_whole = np.array([self.share(tile, floors) > _LEAST_FLOOR for tile in tiles])
        self.file_seams, self.line_seams = Seams(frame, is_whole), Seams(frame)
        self.products: list[Product] = [self.terrain, self.surface, self.roofs, self.density]
        self.products += [self.lines, self.file_seams, self.line_seams]
        self.boundary = boundary and self._placed(boundary)  # in cells
        self.whole_dtm = self.dtm = Layer(cache, np.float32("nan"))  # the second is clipped
        self.covered = Layer(cache, np.False_)  # what is delivered
        self.gaps: list[Void] = []  # without points, and no water
        self.holes: list[Void] = []  # the same, but too large to fill
        self.trees: Crowns | None = None  # where its files have ids of trees

    def share(self, tile: Tile, kinds: tuple[int, ...]) -> float:
        """Of a file's points, those of these kinds."""
        codes = tile.outline.codes
        is_chosen = np.isin(self.meaning.kinds(list(codes)), kinds)
        return float(is_chosen @ np.array(list(codes.values()))) / max(1, codes.total())

    def _placed(self, boundary: "Boundary") -> Any:
        shape = boundary.in_cells(self.frame)
        corners = np.concatenate([tile.outline.squares[:, :2] for tile in self.tiles])
        squares = np.hstack([corners, corners + 1]) * SQUARE / self.frame.resolution
        shapely.prepare(shape)
        if not shapely.intersects(shape, shapely.box(*squares.T)).any():
            raise InputError(f"{boundary.path} does not meet the survey. Check the CRS of each.")
        return shape

    def inside(self, places: np.ndarray) -> np.ndarray:
        """(n): whether each of `places` (n, 2) in cells is within the boundary."""
        if self.boundary is None:
            return np.ones(len(places), bool)
        return shapely.intersects_xy(self.boundary, places)

    def holds(self, x: float, y: float) -> bool:
        return bool(self.inside(np.array([[x, y]]))[0])

    def clipped(self, shape: Any) -> list[Any]:
        """The parts of a polygon or a line that are within the boundary."""
        if self.boundary is None or self.boundary.contains(shape):
            return [shape]
        parts = shapely.get_parts(shape.intersection(self.boundary))
        return [p for p in parts if p.geom_type == shape.geom_type and not p.is_empty]

    def _in_cells(self, xyz: np.ndarray) -> np.ndarray:
        with contextlib.suppress(ValueError):  # of degrees that are none
            return (
                replace(self.frame.system, up_axis="z").to_metres(xyz.copy())[:, :2]
                / self.frame.resolution
            )
        return np.zeros((len(xyz), 2))

    def _check_places(self) -> np.ndarray:
        """(n, 2). If more of them lie on the survey with x and y swapped, they are taken so."""
        if self.control is None:
            return np.zeros((0, 2))
        used = {(x, y) for tile in self.tiles for x, y in tile.outline.squares[:, :2].tolist()}

        def count_on_survey(xyz: np.ndarray) -> int:
            squares = np.floor(self._in_cells(xyz) * self.frame.resolution / SQUARE).tolist()
            return sum((x, y) in used for x, y in squares)

        given, swapped = self.control.xyz, self.control.xyz[:, [1, 0, 2]]
        if count_on_survey(swapped) > 2 * count_on_survey(given):
            self.control = replace(self.control, xyz=swapped, is_swapped=True)
        return self._in_cells(self.control.xyz)

    def measure(self, patch: Patch) -> Measures:
        found = {"window": np.array(patch.window)}
        for product in self.products:
            found |= product.measure(patch)
        return found

    def take(self, measures: Measures) -> None:
        for name in [name for name in measures if name.endswith(Steps.ENDING)]:
            measures[name] = measures[name][self.inside(Steps.places_of(measures[name]))]
        for product in self.products:
            product.take(Window(*measures["window"].tolist()), measures)

    def take_trees(self, crowns: Crowns | None) -> None:
        """Those whose tops are within the boundary."""
        if crowns is not None:
            self.trees = crowns.take(self.inside(crowns.tops[:, :2] / self.frame.resolution))

    def _cover(self, shape: Any) -> None:
        for window, mask in masks_of(shape):
            self.terrain.seen.put(window, self.terrain.seen.get(window) | mask)

    def finish(self) -> None:
        terrain, frame = self.terrain, self.frame
        terrain.span_gaps()
        for window in terrain.seen.windows():
            terrain.fill(window, terrain.seen.get(window))
        voids = voids_in(terrain, frame)
        if self.given_water and (given := self.water.take_given(self.given_water, voids)):
            voids = voids_in(terrain, frame, given)
            for shape in given:
                self._cover(shape)
        for void in voids:  # the terrain across a void's edge tells what it is
            if void.openness <= 0.35:
                for window, mask in masks_of(void.shape.boundary.buffer(2, quad_segs=1)):
                    terrain.fill(window, mask)
        lakes: list[Void] = []
        for void in voids:
            if self.water.lies_in(void):
                lakes.append(void)
            else:
                (self.gaps if void.is_gap(frame) else self.holes).append(void)
        for void in lakes + self.gaps:
            self._cover(void.shape)
        for window in terrain.seen.windows():
            terrain.fill(window, terrain.seen.get(window))
        terrain.mend_edge()
        self.water.settle(lakes)
        self._compose()

    def _compose(self) -> None:
        terrain = self.terrain
        if self.boundary is not None:
            self.dtm = Layer(self.cache, np.float32("nan"))
        for tile in sorted(terrain.seen.tiles | self.water.mask.tiles):
            window = Window.of_tile(*tile)
            is_water = self.water.mask.get(window)
            is_covered, heights = terrain.seen.get(window) | is_water, terrain.heights.get(window)
            self.whole_dtm.put(window, np.where(is_covered, heights, np.nan))
            if self.boundary is not None:
                is_covered[is_covered] = shapely.contains_xy(
                    self.boundary, window.centers(is_covered)
                )
                self.dtm.put(window, np.where(is_covered, heights, np.nan))
            self.covered.put(window, is_covered)
            terrain.spanned.put(window, terrain.spanned.get(window) & is_covered & ~is_water)

    @cached_property
    def buildings(self) -> list[Building]:
        found = self.roofs.footprints(self.whole_dtm, self.surface)
        return [each._replace(shape=part) for each in found for part in self.clipped(each.shape)]

    @cached_property
    def bodies(self) -> list[Body]:
        """Of water."""
        found = self.water.bodies
        return [
            each._replace(shape=part)
            for each in found
            for part in self.clipped(each.shape.simplify(0.75))
        ]

    @cached_property
    def low_confidence(self) -> list[Any]:
        """The polygons in which the terrain is filled in over a large gap in the ground."""
        return polygons_in(self.terrain.spanned)

    @cached_property
    def parts(self) -> list[Any]:
        """The polygons that are delivered, the largest first."""
        return sorted(parts_of(polygons_in(self.covered)), key=lambda part: -part.area)

    @cached_property
    def review(self) -> list[Place]:
        places = places_to_review(self.whole_dtm, self.water.mask, self.frame)
        return [
            place._replace(is_serious=is_serious(place, self.whole_dtm, self.surface))
            for place in places
            if self.holds(place.x, place.y)
        ]

    def raster(self, name: str, window: Window) -> np.ndarray:
        """In metres, with NaN for no data."""
        if name == "dsm":
            return self.surface.highest(window, self.dtm, self.water.mask)
        return self.surface.canopy(window, self.dtm) if name == "chm" else self.dtm.get(window)
