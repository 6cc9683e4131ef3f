"""The map that a survey's products lie on: its CRS, its units and the size of its cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError
from ...formats.clouds.coordinates import CoordinateSystem, unit_name
from ...formats.clouds.units import is_stretched, plane_of
from ..outline import SQUARE_CELLS
from ..store import CELL_VOXELS, grouped
from ..tiles import Tile
from .settings import ProductSettings, in_metres

VOXEL = 0.5  # metres. It sets the cells in which points are stored.
CELL, SQUARE = CELL_VOXELS * VOXEL, SQUARE_CELLS * CELL_VOXELS * VOXEL
_ROUND_METRES = 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 20
_ROUND_FEET = 0.05, 0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 25, 50


def _is_feet(unit: float) -> bool:
    return abs(unit / 0.3048 - 1) < 1e-4


def _area(tiles: Sequence[Tile]) -> float:
    """Of the cells that have points, in whichever files."""
    squares = np.concatenate([tile.outline.squares for tile in tiles])
    distinct, rows = grouped(squares[:, 0], squares[:, 1])
    used = np.zeros(len(distinct), np.int64)
    np.bitwise_or.at(used, rows, squares[:, 3])
    by_cells = np.unpackbits(used.view(np.uint8)).sum() * CELL**2
    sides = np.ptp(np.concatenate([tile.outline.rim for tile in tiles]), axis=0)
    return float(by_cells if by_cells > 20 * CELL**2 else min(by_cells, sides.prod() or 1))


@dataclass(frozen=True)
class Frame:
    """Lengths are in metres. `unit` and `height_unit` are those of the products."""

    system: CoordinateSystem
    crs: str | None
    unit: float
    nominal_unit: float  # which differs on a map of the world
    height_unit: float
    cell: float  # in `unit`
    spacing: float  # of the points, seen from above

    @classmethod
    def of(cls, tiles: Sequence[Tile], settings: ProductSettings) -> "Frame":
        first = max(tiles, key=lambda tile: len(tile.outline.crs or "")).outline
        system, crs, (unit, height_unit, kind) = first.system, first.crs, first.system.units
        if kind == "angles":  # a raster's cells must be square
            crs, unit, height_unit = system.local_map(crs), 1.0, 1.0
        area = _area(tiles)
        spacing = math.sqrt(area / sum(tile.outline.points for tile in tiles))
        plane = plane_of(crs) if crs and kind != "angles" else None
        nominal = plane.axis_info[0].unit_conversion_factor if plane and is_stretched(crs) else unit
        if resolution := in_metres(settings.resolution, "resolution", nominal):
            if resolution < spacing / 20:
                raise InputError(
                    f"resolution={settings.resolution} is far finer than the points, which are "
                    f"{spacing:.2g} m apart. Pass at least {spacing / 10:.1g}."
                )
            return cls(
                system, crs, unit, nominal, height_unit, round(resolution / nominal, 12), spacing
            )
        # Two points in a cell; and cells under 0.25 m only where the survey is tiny.
        least = max(1.4 * spacing, min(0.25, math.sqrt(area) / 200))
        sizes = _ROUND_FEET if _is_feet(unit) else [size / nominal for size in _ROUND_METRES]
        cell = next((size for size in sizes if size * unit >= least), sizes[-1])
        return cls(system, crs, unit, nominal, height_unit, cell, spacing)

    @property
    def resolution(self) -> float:
        return self.cell * self.unit

    def cells(self, metres: float) -> int:
        """At least one."""
        return max(1, round(metres / self.resolution))

    def as_height(self, metres: float, digits: int = 2) -> str:
        """For people, in the survey's own unit."""
        return f"{metres / self.height_unit:,.{digits}f} {unit_name(self.height_unit)}"

    def contour_interval(self, settings: ProductSettings) -> float:
        usual = 2 * self.height_unit if _is_feet(self.height_unit) else 1.0
        return in_metres(settings.contours, "contours", self.height_unit) or usual

    def on_map(self, shapes: Any) -> Any:
        """Geometries in cells, in the products' coordinates."""
        import shapely

        return shapely.transform(shapes, lambda xy: xy * self.cell)
