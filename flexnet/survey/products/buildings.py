"""The footprints of buildings."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely

from . import legend
from .frame import Frame
from .grid import Layer, TileCache, Window, closed, dilated
from .patches import Measures, Patch
from .shapes import masks_of, polygons_in
from .surface import Surface
from .walls import straightened

_LEAST_AREA, _LEAST_YARD = 5, 6  # square metres
_LEAST_HEIGHT = 1  # metres


class Building(NamedTuple):
    shape: Any  # in cells
    ground_z: float
    height: float


class Buildings:
    """Roofs are traced in cells of their own, which suit the points whatever the rasters' do."""

    def __init__(self, frame: Frame, cache: TileCache) -> None:
        self.frame, self.roofs = frame, Layer(cache, np.False_)
        self.split = math.ceil(frame.resolution / max(0.2, frame.spacing))  # of a raster's cell
        self.size = frame.resolution / self.split
        self.reach = max(1, round(1.3 * frame.spacing / self.size))

    def _finer(self, window: Window) -> Window:
        return Window(*(side * self.split for side in window))

    def _marked(self, patch: Patch, chosen: np.ndarray) -> np.ndarray:
        wider = self._finer(patch.wider)
        x, y = (np.floor(patch.xyz[chosen, :2] * self.split).astype(int) - wider.corner).T
        mask = np.zeros(wider.shape, bool)
        mask[y.clip(0, len(mask) - 1), x.clip(0, mask.shape[1] - 1)] = True
        return mask

    def measure(self, patch: Patch) -> Measures:
        if not (is_roof := patch.kinds == legend.BUILDING).any():
            return {}
        marked = self._marked(patch, is_roof)
        ground = self._marked(patch, patch.kinds == legend.GROUND)
        # Wider gaps are closed too where no ground shows in them, as on dark roofs.
        roofs = closed(marked, self.reach) | (
            closed(marked, 2 * self.reach + 1) & ~dilated(ground, self.reach)
        )
        thin = max(1, round(0.4 / self.size))  # walls, fences and stray points
        roofs = dilated(~dilated(~np.pad(roofs, 1), thin), thin)[1:-1, 1:-1]
        return {"roofs": roofs[self._finer(patch.window).within(self._finer(patch.wider))]}

    def take(self, window: Window, measures: Measures) -> None:
        if "roofs" in measures:
            self.roofs.put(self._finer(window), measures["roofs"])

    def _is_yard(self, ring: Any, surface: Surface) -> bool:
        """It has ground in it, where a skylight or a tree above the roof has none."""
        hole = shapely.Polygon(ring)
        if hole.area * self.frame.resolution**2 < _LEAST_YARD:
            return False
        codes = [surface.low_codes.get(window)[mask] for window, mask in masks_of(hole)]
        kinds = surface.meaning.kinds(np.concatenate(codes))
        return bool(
            len(kinds) and np.mean((kinds == legend.GROUND) | (kinds == legend.WATER)) > 0.1
        )

    def footprints(self, terrain: Layer, surface: Surface) -> Iterator[Building]:
        resolution = self.frame.resolution
        tolerance = max(0.6, 1.6 * self.frame.spacing) / resolution
        inset = max(0, 0.45 * self.frame.spacing - 0.08) / resolution  # of the outermost points
        for traced in polygons_in(self.roofs):
            if traced.area * self.size**2 < max(_LEAST_AREA, 6 * self.frame.spacing**2):
                continue
            traced = shapely.transform(traced, lambda xy: xy / self.split)
            yards = [ring for ring in traced.interiors if self._is_yard(ring, surface)]
            traced = shapely.Polygon(traced.exterior, yards)
            shape = straightened(traced, tolerance).buffer(inset, join_style="mitre")
            window = Window.around(shape.bounds)
            places = window.centers(np.ones(window.shape, bool))
            is_inside = shapely.contains_xy(shape, places)
            places = (
                places[is_inside]
                if is_inside.any()
                else shapely.get_coordinates(shape.representative_point())
            )
            floors, tops = terrain.at(places), surface.tops.at(places)
            is_roof = surface.meaning.kinds(surface.top_codes.at(places)) == legend.BUILDING
            if np.isfinite(floors).any() and np.isfinite(tops).any():
                ground_z = float(np.nanmedian(floors))
                height = (
                    float(np.nanpercentile(tops[is_roof] if is_roof.any() else tops, 98)) - ground_z
                )
                if height > _LEAST_HEIGHT:
                    yield Building(shape, ground_z, height)
