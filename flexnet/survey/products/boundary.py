"""The polygons that a survey was ordered for."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from ..._files import PathLike, existing_file
from .frame import Frame
from .polygons import in_cells, read_polygons


class Boundary(NamedTuple):
    path: Path
    shape: Any
    crs: str | None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.shape.wkb + (self.crs or "").encode()).hexdigest()

    def in_cells(self, frame: Frame) -> Any:
        return in_cells(self.path, self.shape, self.crs, frame)


def read_boundary(path: PathLike) -> Boundary:
    polygons, _, crs = read_polygons(path := existing_file(path), "boundary")
    return Boundary(path, shapely.union_all(shapely.force_2d(polygons)), crs)
