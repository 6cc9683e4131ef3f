"""The triangulated ground, the same as that of the whole survey at once.

A patch settles the triangles whose circles lie inside its margin. The corners of all larger ones
are collected, and triangulated together at the end: they alone decide those larger triangles.

Along the survey's edge, such triangles are long and thin, and join points that are far apart.
There, a height must also suit the nearest ground point and its slope.
"""

import numpy as np
import shapely

from . import legend
from .frame import Frame
from .grid import Layer, TileCache, Window, closed
from .patches import Measures, Patch, margin_of
from .triangles import Triangles

_LONGEST_OVER_WATER = 300  # metres between returns that still show water between them
_STEEPEST = 1.5  # a slope that is carried on. Anything steeper is a wall.
_LEEWAY = 0.1  # by which the slope may change
_WIDEST_FAN = 30  # metres: the largest triangles that still tell a point's slope
_Z, _WET, _FAN = 2, 3, slice(4, 7)  # columns of a rim point. See `Triangles.fans`.


class Terrain:
    """`checks` (n, 2) are places at which its height is wanted exactly."""

    def __init__(self, frame: Frame, cache: TileCache, checks: np.ndarray) -> None:
        self.frame, self.checks, self.checked = frame, checks, np.full(len(checks), np.nan)
        self.heights = Layer(cache, np.float32("nan"))
        self.wetness = Layer(cache, np.float32("nan"))  # 1 among water points, and less by a shore
        self.seen = Layer(cache, np.False_)  # where there are points, or nearly
        self.solid = Layer(cache, np.False_)  # the same, but not where a bridge hides all else
        self.decks = Layer(cache, np.False_)
        self.spanned = Layer(cache, np.False_)  # where heights are filled in over a large gap
        self.rims = [np.zeros((0, _FAN.stop))]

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
        is_rim &= patch.holds(mesh.points)
        settled = mesh.where(is_small)
        rim = np.hstack([mesh.points[is_rim], settled.fans(is_rim)])
        heights, wetness = settled.sampled(patch.window)
        wetness[wetness <= 0] = np.nan  # so that dry land takes no room
        checks = np.flatnonzero(patch.holds(self.checks))
        checked = np.column_stack([checks, settled.heights_at(self.checks[checks])])
        measures = {"heights": heights, "wetness": wetness, "checked": checked, "rim": rim}
        return measures | self._coverage(patch, ~np.isnan(heights))

    def take(self, window: Window, measures: Measures) -> None:
        for name in ("heights", "wetness", "seen", "solid", "decks"):
            getattr(self, name).put(window, measures[name])
        self.rims.append(measures["rim"])
        self.checked[measures["checked"][:, 0].astype(int)] = measures["checked"][:, 1]

    def span_gaps(self) -> None:
        """Once every patch is taken."""
        mesh = Triangles.of(np.concatenate(self.rims), self.frame.cells(16))
        self.rims, self.fans = [], mesh.points[:, _FAN]
        self.gaps = mesh._replace(points=mesh.points[:, : _FAN.start].copy())
        x, y = self.gaps.coordinates(0), self.gaps.coordinates(1)
        self.finder = shapely.STRtree(shapely.box(x.min(0), y.min(0), x.max(0), y.max(0)))
        self.rim_finder = shapely.STRtree(shapely.points(self.gaps.points[:, :2]))

    def nearest_ground(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For `places` (n, 2) in a gap: the rows (n) of `gaps.points`, and the metres to those."""
        rows = self.rim_finder.nearest(shapely.points(places))
        return rows, np.hypot(*(places - self.gaps.points[rows, :2]).T) * self.frame.resolution

    def _near(self, window: Window) -> tuple[np.ndarray, Triangles]:
        rows = np.sort(self.finder.query(shapely.box(*window)))
        return rows, self.gaps._replace(corners=self.gaps.corners[rows])

    def fill(self, window: Window, wanted: np.ndarray) -> None:
        """Gives those of its `wanted` cells a height that no patch could."""
        heights, wetness = self.heights.get(window), self.wetness.get(window)
        if not ((is_open := wanted & np.isnan(heights)).any() and len(self.gaps.hull)):
            return
        _, near = self._near(window)
        spanned, wet = near.sampled(window)
        heights[is_open] = spanned[is_open]
        if (wet[is_open] > 0).any():
            wet = near.where(near.sides() < self.frame.cells(_LONGEST_OVER_WATER)).sampled(window)[
                1
            ]
            self.wetness.put(window, np.where(is_open & (wet > 0), wet, wetness))
        if (is_outside := is_open & np.isnan(heights)).any():
            rows, _ = self.nearest_ground(window.centers(is_outside))
            heights[is_outside] = self.gaps.points[rows, _Z]
        self.heights.put(window, heights)
        self.spanned.put(window, self.spanned.get(window) | is_open)

    def _slopes(self, is_inner: np.ndarray) -> np.ndarray:
        """(n, 2) at each rim point, in metres a cell."""
        frame, fans = self.frame, self.fans.copy()
        usual = (frame.spacing / frame.resolution) ** 2
        is_lone = fans[:, 2] < usual
        is_fit = is_inner & (self.gaps.radii() < frame.cells(_WIDEST_FAN))
        fans[is_lone] += self.gaps.where(is_fit).fans(is_lone)
        slopes = fans[:, :2] / (fans[:, 2:] + 0.1 * usual)  # which damps a fan of mere slivers
        return slopes / (np.hypot(*slopes.T) / (_STEEPEST * frame.resolution)).clip(1)[:, None]

    def _like_nearby(
        self, places: np.ndarray, heights: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Limits the `heights` (n) at `places` (n, 2), or NaN, to what the nearest ground allows.

        Also returns that ground's wetness, and whether it is close enough to settle the height.
        """
        rows, away = self.nearest_ground(places)
        points = self.gaps.points[rows]
        is_close = away <= max(3 * self.frame.spacing, self.frame.resolution)
        sloping = points[:, _Z] + ((places - points[:, :2]) * slopes[rows]).sum(1)
        level = np.where(is_close, sloping, points[:, _Z])  # further off, the slope may have ended
        spare = _LEEWAY * away
        low, high = np.minimum(level, sloping) - spare, np.maximum(level, sloping) + spare
        return (
            np.where(np.isnan(heights), level, heights.clip(low, high)),
            points[:, _WET],
            is_close,
        )

    def mend_edge(self) -> None:
        """Once `seen` has all that is to be filled. A triangle whose circle has its centre off
        the survey spans no gap: it only runs along the edge."""
        if len(self.gaps.hull) == 0:
            return
        is_inner = self.seen.at(self.gaps.centers())
        slopes, layers = self._slopes(is_inner), (self.heights, self.wetness, self.spanned)
        for window in self.spanned.windows():
            heights, wetness, spanned = values = [layer.get(window) for layer in layers]
            rows, near = self._near(window)
            covering = near.covering(window)
            heights[spanned & (covering < 0)] = np.nan
            due = spanned & ~np.append(is_inner[rows], False)[covering]
            heights[due], wet, is_close = self._like_nearby(
                window.centers(due), heights[due], slopes
            )
            wetness[due], spanned[due] = np.where(wet > 0, wet, np.nan), ~is_close
            for layer, each in zip(layers, values, strict=True):
                layer.put(window, each)
        open_ = np.flatnonzero(np.isnan(self.checked))
        self.checked[open_] = self.gaps.heights_at(self.checks[open_])
        due = open_[~np.append(is_inner, False)[self.gaps.holding(self.checks[open_])]]
        self.checked[due] = self._like_nearby(self.checks[due], self.checked[due], slopes)[0]
