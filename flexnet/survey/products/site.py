"""All that is measured in one place, and then worked out from it."""

import contextlib
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..tiles import Tile
from . import legend
from .buildings import Building, Buildings
from .control import Control
from .flight_lines import FlightLines
from .frame import SQUARE, Frame
from .grid import Layer, TileCache, Window
from .legend import Legend
from .patches import Measures, Patch, Product
from .review import Place, places_to_review
from .settings import ProductSettings
from .shapes import masks_of
from .surface import Surface
from .terrain import Terrain
from .voids import Void, voids_in
from .water import Water


class Site:
    """Files that share a map. It is given their patches, and then `finish` is called."""

    def __init__(
        self,
        tiles: list[Tile],
        meaning: Legend,
        settings: ProductSettings,
        control: Control | None,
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
        self.products: list[Product] = [self.terrain, self.surface, self.roofs, self.lines]
        self.dtm = Layer(cache, np.float32("nan"))
        self.gaps: list[Void] = []  # without points, and no water
        self.holes: list[Void] = []  # the same, but too large to fill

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
        for product in self.products:
            product.take(Window(*measures["window"].tolist()), measures)

    def _cover(self, shape: Any) -> None:
        for window, mask in masks_of(shape):
            self.terrain.seen.put(window, self.terrain.seen.get(window) | mask)

    def finish(self) -> None:
        terrain, frame = self.terrain, self.frame
        terrain.span_gaps()
        for window in terrain.seen.windows():
            terrain.fill(window, terrain.seen.get(window))
        voids = voids_in(terrain, frame)
        for void in voids:  # the terrain across a void's edge tells what it is
            if void.openness <= 0.35:
                for window, mask in masks_of(void.shape.boundary.buffer(2, quad_segs=1)):
                    terrain.fill(window, mask)
        lakes: list[Void] = []
        for void in voids:
            kind = (
                lakes
                if self.water.lies_in(void)
                else self.gaps
                if void.is_gap(frame)
                else self.holes
            )
            kind.append(void)
        for void in lakes + self.gaps:
            self._cover(void.shape)
        for window in terrain.seen.windows():
            terrain.fill(window, terrain.seen.get(window))
        self.water.settle(lakes)
        for tile in sorted(terrain.seen.tiles | self.water.mask.tiles):
            window = Window.of_tile(*tile)
            is_covered = terrain.seen.get(window) | self.water.mask.get(window)
            self.dtm.put(window, np.where(is_covered, terrain.heights.get(window), np.nan))

    @cached_property
    def buildings(self) -> list[Building]:
        return list(self.roofs.footprints(self.dtm, self.surface))

    @cached_property
    def review(self) -> list[Place]:
        return places_to_review(self.dtm, self.water.mask, self.frame)

    def raster(self, name: str, window: Window) -> np.ndarray:
        """In metres, with NaN for no data."""
        if name == "dsm":
            return self.surface.highest(window, self.dtm, self.water.mask)
        return self.surface.canopy(window, self.dtm) if name == "chm" else self.dtm.get(window)
