"""The triangulated ground, the same as that of the whole survey at once.

A patch settles the triangles whose circles lie inside its margin. The corners of all larger ones
are collected, and triangulated together at the end: they alone decide those larger triangles.
"""

import numpy as np
import shapely

from . import legend
from .frame import Frame
from .grid import Layer, TileCache, Window, closed
from .patches import Measures, Patch, margin_of
from .triangles import Triangles

_LONGEST_OVER_WATER = 300  # metres between returns that still show water between them


class Terrain:
    """`checks` (n, 2) are places at which its height is wanted exactly."""

    def __init__(self, frame: Frame, cache: TileCache, checks: np.ndarray) -> None:
        self.frame, self.checks, self.checked = frame, checks, np.full(len(checks), np.nan)
        self.heights = Layer(cache, np.float32("nan"))
        self.wetness = Layer(cache, np.float32("nan"))  # 1 among water points, and less by a shore
        self.seen = Layer(cache, np.False_)  # where there are points, or nearly
        self.solid = Layer(cache, np.False_)  # the same, but not where a bridge hides all else
        self.decks = Layer(cache, np.False_)
        self.rims = [np.zeros((0, 4))]

    def _coverage(self, patch: Patch, has_height: np.ndarray) -> Measures:
        reach = self.frame.cells(max(1.5, 2 * self.frame.spacing))
        is_used = patch.counts(patch.kinds != legend.WIRE) > 0
        seen = solid = closed(is_used, reach)
        is_hidden = np.zeros_like(seen)
        if (is_deck := patch.kinds == legend.BRIDGE).any():
            is_floor = (patch.kinds == legend.GROUND) | (patch.kinds == legend.WATER)
            is_hidden = closed(patch.counts(is_deck) > 0, 2 * reach) & (patch.counts(is_floor) == 0)
            solid = closed(is_used & ~is_hidden, reach)
        return {
            "seen": patch.own(seen) | has_height,
            "solid": patch.own(solid),
            "decks": patch.own(is_hidden),
        }

    def measure(self, patch: Patch) -> Measures:
        rows = np.flatnonzero((patch.kinds == legend.GROUND) | (patch.kinds == legend.WATER))
        points = np.column_stack([patch.xyz[rows], patch.kinds[rows] == legend.WATER])
        band = 3 * np.sqrt(np.prod(patch.wider.shape) / max(len(rows), 1))
        mesh = Triangles.of(points, band)
        is_small = mesh.radii() <= margin_of(self.frame) / 2 / self.frame.resolution
        is_rim = np.full(len(mesh.points), len(mesh.corners) == 0)
        is_rim[mesh.corners[~is_small]] = is_rim[mesh.hull] = True
        rim, settled = mesh.points[is_rim], mesh.where(is_small)
        heights, wetness = settled.sampled(patch.window)
        wetness[wetness <= 0] = np.nan  # so that dry land takes no room
        checks = np.flatnonzero(patch.holds(self.checks))
        checked = np.column_stack([checks, settled.heights_at(self.checks[checks])])
        measures = {"heights": heights, "wetness": wetness, "checked": checked}
        return measures | {"rim": rim[patch.holds(rim)]} | self._coverage(patch, ~np.isnan(heights))

    def take(self, window: Window, measures: Measures) -> None:
        for name in ("heights", "wetness", "seen", "solid", "decks"):
            getattr(self, name).put(window, measures[name])
        self.rims.append(measures["rim"])
        self.checked[measures["checked"][:, 0].astype(int)] = measures["checked"][:, 1]

    def span_gaps(self) -> None:
        """Once every patch is taken."""
        rim = np.concatenate(self.rims)
        self.rims, self.gaps = [], Triangles.of(rim, self.frame.cells(16))
        x, y = self.gaps.coordinates(0), self.gaps.coordinates(1)
        self.finder = shapely.STRtree(shapely.box(x.min(0), y.min(0), x.max(0), y.max(0)))
        missing = np.flatnonzero(np.isnan(self.checked))
        self.checked[missing] = self.gaps.heights_at(self.checks[missing])

    def _beyond_hull(self, places: np.ndarray) -> np.ndarray:
        """(n): the height of the nearest place on the ground's outer edge."""
        ring = self.gaps.points[np.append(self.gaps.hull, self.gaps.hull[0])]
        distances = np.append(0, np.hypot(*np.diff(ring[:, :2], axis=0).T).cumsum())
        nearest = shapely.line_locate_point(shapely.LineString(ring[:, :2]), shapely.points(places))
        return np.interp(nearest, distances, ring[:, 2])

    def fill(self, window: Window, wanted: np.ndarray) -> None:
        """Gives those of its `wanted` cells a height that no patch could."""
        heights, wetness = self.heights.get(window), self.wetness.get(window)
        if not ((is_open := wanted & np.isnan(heights)).any() and len(self.gaps.hull)):
            return
        near = self.gaps._replace(
            corners=self.gaps.corners[self.finder.query(shapely.box(*window))]
        )
        spanned, wet = near.sampled(window)
        heights[is_open] = spanned[is_open]
        if (wet[is_open] > 0).any():
            sides = np.maximum(*(np.ptp(near.coordinates(axis), axis=0) for axis in range(2)))
            wet = near.where(sides < self.frame.cells(_LONGEST_OVER_WATER)).sampled(window)[1]
            self.wetness.put(window, np.where(is_open & (wet > 0), wet, wetness))
        if (is_outside := is_open & np.isnan(heights)).any():
            heights[is_outside] = self._beyond_hull(window.centers(is_outside))
        self.heights.put(window, heights)
