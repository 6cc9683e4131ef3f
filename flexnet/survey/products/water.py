"""Finds the bodies of water, and flattens the terrain over them."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import shapely

from ...errors import InputError
from . import legend
from .frame import Frame
from .grid import NO_CLASS, Layer, TileCache, Window, closed, neighbors_of
from .levels import Soundings, levels_of
from .shapes import along, masks_of, parts_of, polygons_in
from .surface import Surface
from .terrain import Terrain
from .voids import Void
from .weirs import split_at_weirs

if TYPE_CHECKING:  # its libraries load only where there is some
    from .given_water import GivenWater

_LEAST_AREA, _LEAST_VOID = 20, 60  # square metres, of water with returns and without
_LEAST_RESERVOIR = 500  # square metres, with the river below it
_BANK = 0.15  # metres by which the land must rise from a void, for that to be water
_LEVEL_SHORE, _HIGHEST_QUAY = 0.4, 3  # metres
_MOST_NODES = 200_000
_LEAST_MISTAKE = 10  # metres between a given level and the survey's, as in another unit


class Body(NamedTuple):
    shape: Any  # in cells
    level: float  # a river's median
    is_river: bool
    misfit: float  # metres by which its returns miss its level, or its banks lie below that


class _Given(NamedTuple):
    """One of a user's polygons, in cells."""

    path: Path
    whole: Any  # with its heights, if it has a level
    shape: Any  # a part of it that lies on the survey


class Water:
    def __init__(self, frame: Frame, cache: TileCache, terrain: Terrain, surface: Surface) -> None:
        self.frame, self.cache, self.terrain, self.surface = frame, cache, terrain, surface
        self.mask, self.bodies = Layer(cache, np.False_), list[Body]()
        self.lakes, self.given = Layer(cache, np.False_), list[_Given]()

    def take_given(self, water: "GivenWater", voids: list[Void]) -> list[Any]:
        """Returns the parts of a user's polygons that lie on the survey or in its `voids`."""
        from .polygons import in_cells

        left = shapely.union_all([*polygons_in(self.terrain.seen), *(v.shape for v in voids)])
        shapes = in_cells(water.path, water.shapes, water.crs, self.frame)
        # Where they overlap, a later one wins. Those with levels come last.
        for whole in shapes[shapely.intersects(left, shapes)][::-1]:
            plan = shapely.force_2d(whole)
            parts, left = parts_of(plan.intersection(left)), left.difference(plan)
            self.given += [_Given(water.path, whole, part) for part in parts]
        return [each.shape for each in self.given]

    def _kinds_at(self, places: np.ndarray) -> np.ndarray:
        return self.surface.meaning.kinds(self.surface.top_codes.at(places))

    def lies_in(self, void: Void) -> bool:
        """It does if there are returns from water around it, or banks that rise from one level."""
        if void.openness > 0.35:
            return False
        shore = along(void.shore, max(1, void.shore.length / 2000))
        is_like_a_tile = void.is_square and not void.is_long
        is_wet = self.terrain.wetness.at(shore) >= 0.5
        if is_wet.mean() > (0.8 if is_like_a_tile else 0.1):
            if void.is_long or void.openness < 0.01:
                return True
            # A notch in the survey's outline may start in the sea, and run on up a hill.
            heights = self.terrain.heights.at(shore)
            return bool(np.mean(heights > np.nanmedian(heights[is_wet]) + _HIGHEST_QUAY) < 0.1)
        if is_like_a_tile or void.shape.area * self.frame.resolution**2 < _LEAST_VOID:
            return False
        if self._has_level_banks(void):
            return True
        if void.shape.area * self.frame.resolution**2 < _LEAST_RESERVOIR:
            return False
        parts = split_at_weirs(void.shape, self._soundings, self.frame.resolution)
        pools = [Void(part, void.shore.intersection(part.buffer(0.5))) for part, _ in parts]
        return len(pools) > 1 and all(
            not p.shore.is_empty and self._has_level_banks(p) for p in pools
        )

    def _has_level_banks(self, void: Void) -> bool:
        shore, inland = void.banks(self.terrain, self.frame)
        low, high = self.terrain.heights.at(shore), self.terrain.heights.at(inland)
        if (is_known := np.isfinite(low + high)).sum() < 8:
            return False
        fall = np.ptp(np.percentile(low[is_known], [10, 90]))
        # A river may fall along its length. Of a lake's shore, the steep parts may be anything.
        is_level = fall < 0.6 + 0.005 * void.shape.length * self.frame.resolution
        is_level &= void.is_long or np.ptp(np.percentile(low[is_known], [10, 60])) < _LEVEL_SHORE
        is_shadow = np.mean(self._kinds_at(inland) == legend.BUILDING) > 0.3
        return bool(is_level and not is_shadow and np.mean((high - low)[is_known] > _BANK) > 0.6)

    def _with_returns(self) -> list[Any]:
        wet = Layer(self.cache, np.False_)
        for window in self.terrain.wetness.windows():
            codes = self.surface.top_codes.get(wider := window.grown(1))
            kinds, wetness = self.surface.meaning.kinds(codes), self.terrain.wetness.get(window)
            is_bare = (codes == NO_CLASS)[window.within(wider)]  # dry land would have given returns
            is_dry = closed(kinds == legend.BUILDING, 1)[window.within(wider)]
            wet.put(window, (wetness >= np.where(is_bare, 0.1, 0.5)) & ~is_dry)
        return polygons_in(wet)

    def _straight_under_decks(self, whole: Any) -> Any:
        """Nothing is seen under a deck. The water runs straight from one side to the other."""
        decks = shapely.union_all(polygons_in(self.terrain.decks)).buffer(1, join_style="mitre")
        hidden = parts_of(whole.intersection(decks))
        if not hidden:
            return whole
        seen = whole.difference(decks)
        mouths = [
            part.intersection(shapely.clip_by_rect(seen, *part.buffer(2).bounds).buffer(0.1))
            for part in hidden
        ]
        return shapely.union_all(
            [seen, *parts_of(shapely.intersection(shapely.convex_hull(mouths), hidden))]
        )

    def _without_specks(self, shape: Any) -> Any:
        """Boats, birds and single returns make no islands."""
        least = _LEAST_AREA / self.frame.resolution**2
        return shapely.Polygon(
            shape.exterior, [r for r in shape.interiors if shapely.Polygon(r).area > least]
        )

    def _soundings(self, shape: Any, is_given: bool = False) -> Soundings:
        """In a polygon that `is_given`, returns count whether they are of class 9 or of class 2."""
        step, places = math.ceil(math.sqrt(shape.area / _MOST_NODES)), [np.zeros((0, 2))]
        for window, mask in masks_of(shape):
            centers = window.centers(mask)
            places.append(centers[(np.floor(centers) % step == 0).all(1)])
        nodes, terrain = np.concatenate(places), self.terrain
        is_wet = terrain.wetness.at(nodes) > 0.99
        if is_given:
            is_wet |= self._kinds_at(nodes) == legend.GROUND
        surface = np.where(is_wet, terrain.heights.at(nodes), np.nan)
        edge = along(shape.buffer(0.5, join_style="mitre").boundary, step)
        banks = np.column_stack([edge, terrain.heights.at(edge)])
        is_bank = np.isfinite(banks[:, 2]) & terrain.solid.at(edge)
        return Soundings(nodes, step, surface, banks[is_bank], float(is_bank.mean()))

    def _flatten(self, shape: Any, water: Soundings, levels: float | np.ndarray) -> Body:
        is_river = bool(np.ptp(levels) > 0)
        if is_river:
            from scipy.spatial import cKDTree

            finder = cKDTree(water.nodes)

        def level_at(places: np.ndarray) -> Any:
            return np.asarray(levels)[finder.query(places)[1]] if is_river else np.max(levels)

        for window, mask in masks_of(shape):
            heights = self.terrain.heights.get(window)
            heights[mask] = level_at(window.centers(mask))
            self.terrain.heights.put(window, heights)
            for layer in [self.mask] if is_river else [self.mask, self.lakes]:
                layer.put(window, layer.get(window) | mask)
        misses = np.abs(water.surface - levels), level_at(water.banks[:, :2]) - water.banks[:, 2]
        known = (each[np.isfinite(each)] for each in misses)
        misfit = max((np.percentile(each, 80) for each in known if len(each)), default=0)
        return Body(shape, float(np.median(levels)), is_river, float(misfit))

    def _flatten_given(self, given: _Given) -> None:
        from .given_water import levels_in

        if len((water := self._soundings(given.shape, is_given=True)).nodes) == 0:
            return
        levels = found = levels_of(water, self.frame.resolution)
        if given.whole.has_z:
            levels = self.frame.height_unit * levels_in(given.whole, water.nodes)
        if abs(np.median(levels - found)) > _LEAST_MISTAKE:
            stated, seen = (self.frame.as_height(float(np.median(v))) for v in (levels, found))
            raise InputError(
                f"{given.path} has water at {stated}, where the survey has it at {seen}. Give its "
                "level in the unit and the datum of the survey's heights, or leave that empty."
            )
        if np.isfinite(levels).all():
            self.bodies.append(self._flatten(given.shape, water, levels))

    def _raise_banks(self) -> None:
        """Where a cell of the bank lies lower than the water beside it."""
        tiles = {tile for window in self.mask.windows() for tile in window.grown(1).tiles()}
        for window in (Window.of_tile(*tile) for tile in sorted(tiles)):
            heights = self.terrain.heights.get(wider := window.grown(1))
            is_water = self.mask.get(wider)
            beside = np.fmax.reduce(neighbors_of(np.where(is_water, heights, np.nan)))
            heights = np.where(~is_water & (heights < beside), beside, heights)
            self.terrain.heights.put(window, heights[window.within(wider)])

    def settle(self, voids: list[Void]) -> None:
        """`voids` are those that it `lies_in`. The terrain is complete, and is changed in place."""
        whole = shapely.union_all([*self._with_returns(), *(void.shape for void in voids)])
        resolution = self.frame.resolution

        def is_sizeable(shape: Any) -> bool:
            is_thin = shape.buffer(-0.75, quad_segs=1).is_empty
            return shape.area * resolution**2 >= _LEAST_AREA and not is_thin

        shapes = [
            self._without_specks(each) for each in parts_of(self._straight_under_decks(whole))
        ]
        if self.given:
            from .given_water import with_shores

            decided = with_shores((each.whole for each in self.given), 1 / resolution)
            shapes = parts_of(shapely.difference(shapes, decided))
        pools = [
            pool
            for shape in filter(is_sizeable, shapes)
            for pool in split_at_weirs(shape, self._soundings, resolution)
        ]
        for shape, water in pools:
            levels = (
                levels_of(water, resolution) if is_sizeable(shape) and len(water.nodes) else np.nan
            )
            if np.isfinite(levels).all():
                self.bodies.append(self._flatten(shape, water, levels))
        for given in self.given:
            self._flatten_given(given)
        self._raise_banks()
