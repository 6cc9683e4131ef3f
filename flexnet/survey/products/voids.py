"""Places without points: water that gave no returns, small gaps, and land that was not surveyed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from .frame import Frame
from .shapes import along, parts_of, polygons_in
from .terrain import Terrain

_WIDEST = 200  # metres, of a void that is open to the outside, such as a river across the survey
SMALL = 12  # metres from its middle to its edge, of a void that is filled whatever it is
_LARGEST_POND = (
    50_000  # square metres, of a void that is filled though nothing shows it to be water
)


class Void(NamedTuple):
    shape: Any  # in cells
    shore: Any  # the part of its edge that has points beyond it

    @property
    def openness(self) -> float:
        return float(1 - self.shore.length / self.shape.length)

    @property
    def is_square(self) -> bool:
        """As a missing tile is."""
        return bool(self.shape.area > 0.9 * self.shape.oriented_envelope.area)

    @property
    def is_long(self) -> bool:
        """As a river is. A circle's figure is 13, and a strip's of 1 by 5 is 29."""
        outline = self.shape.exterior.simplify(0.05 * self.shape.area**0.5)
        return bool(outline.length**2 > 24 * self.shape.area)

    @property
    def is_inside(self) -> bool:
        """Whether the survey's own outline is unlikely to have this shape."""
        return self.openness < 0.05 or (self.is_square and self.openness < 0.3)

    def is_small(self, frame: Frame) -> bool:
        return bool(self.shape.buffer(-SMALL / frame.resolution, quad_segs=2).is_empty)

    def is_gap(self, frame: Frame) -> bool:
        """Whether to carry the terrain across it, if it is no water."""
        if self.openness > 0.2:
            return False
        if self.is_small(frame):
            return True
        is_modest = self.shape.area * frame.resolution**2 < _LARGEST_POND
        return self.openness < 0.01 and is_modest and not self.is_square

    def banks(self, terrain: Terrain, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Places (n, 2) on its shore, and as many a few metres inland."""
        step = max(1, self.shore.length / 2000)
        inland = along(
            self.shape.buffer(frame.cells(4 + 2 * frame.spacing), quad_segs=2).boundary, step
        )
        inland = inland[terrain.solid.at(inland)][:: 1 + len(inland) // 2000]
        lines = shapely.shortest_line(shapely.points(inland), self.shore.simplify(0.5))
        return shapely.get_coordinates(lines)[1::2], inland


def voids_in(terrain: Terrain, frame: Frame, known: Sequence[Any] = ()) -> list[Void]:
    """Those beside the polygons that are `known` already."""
    if not (polygons := polygons_in(terrain.solid)) or len(terrain.gaps.hull) == 0:
        return []
    if known:
        polygons = parts_of(shapely.union_all([*polygons, *known]))
    covered = shapely.multipolygons(polygons)
    reach, loose = _WIDEST / 2 / frame.resolution, frame.cells(2 * frame.spacing) + 1
    outer = [shapely.Polygon(part.exterior).simplify(loose) for part in covered.geoms]
    hull = shapely.union_all(shapely.buffer(outer, reach, quad_segs=8)).buffer(-reach, quad_segs=8)
    whole = shapely.union_all(
        [shapely.Polygon(part.exterior) for part in [*parts_of(hull), *covered.geoms]]
    )
    voids, edge = [], whole.boundary
    for shape in parts_of(whole.difference(covered)):
        if not shape.intersects(edge):
            voids.append(Void(shape, shape.boundary))
            continue
        # An open one has slivers that run on along the survey's edge.
        core = shape.buffer(-loose, join_style="mitre").buffer(loose, join_style="mitre")
        for part in parts_of(core.intersection(shape)):
            near = shapely.clip_by_rect(covered, *part.buffer(3, quad_segs=1).bounds).buffer(
                1.5, quad_segs=1
            )
            voids.append(Void(part, part.boundary.intersection(near)))
    return [void for void in voids if not void.shore.is_empty]
