"""From a file or an array to a shape: some of its points, in metres with z up."""

import contextlib
import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from ..._files import content_hash, write_bytes
from ...batch.ledger import short_hash
from ...errors import InputError
from ...formats.clouds.arrays import ArrayCloud
from ...formats.clouds.base import CloudFile, xyz_of
from ...formats.clouds.coordinates import (
    CoordinateSystem,
    UnitsSetting,
    checked_axis,
    seems_in_degrees,
)
from ...formats.clouds.reading import is_scan, open_cloud
from ...formats.meshes.sampling import surface_points
from ...formats.shape_sets import ShapeSet
from ...formats.sidecars import sidecar_contents
from ...formats.table import by_suffix, format_of
from ...survey.records import is_withheld
from .spec import spread_rows

_CACHED_FROM = 100_000  # bytes. A smaller file is read as fast as its copy would be.
_CACHE_VERSION = 2


class Shape(NamedTuple):
    name: str
    points: np.ndarray  # (N, 3) float32, around `center`, in the order of `spread_rows`
    center: np.ndarray  # (3) float64
    label: int = -1


def shape_suffixes() -> Collection[str]:
    return by_suffix("cloud", "mesh", "shape set").keys()


def is_shape_set(path: Path) -> bool:
    return format_of("shape set", path) is not None


def _points_of(file: CloudFile) -> np.ndarray:
    chunks = [(xyz_of(file, chunk), is_withheld(chunk)) for chunk in file.chunks()]
    return np.concatenate([xyz[~hidden] if hidden.any() else xyz for xyz, hidden in chunks])


@dataclass(frozen=True)
class ShapeReader:
    """Keeps up to twice `points` of each shape, so that training can draw different ones."""

    points: int
    usual_up_axis: str = "z"
    up_axis: str | None = None  # the user's, which also holds for HDF5 files
    units: UnitsSetting = None
    columns: Sequence[str] | None = None
    cache: Path | None = None

    def holds_shapes(self, path: Path) -> bool:
        """Tells them from the notes and lists beside them. An empty file is a broken shape."""
        if format_of("cloud", path) and path.is_file() and path.stat().st_size:
            return is_scan(path, self.columns)
        return path.suffix.lower() in shape_suffixes()

    def _shape(self, name: str, file: CloudFile, xyz: np.ndarray, up_axis: str) -> Shape:
        """`xyz` (N, 3) are in the coordinates of `file`."""
        if not np.isfinite(xyz).all():
            xyz = xyz[np.isfinite(xyz).all(1)]
        if len(xyz) == 0:
            raise InputError(f"{file.path} has no points. Export it again, or remove it.")
        system = CoordinateSystem.of(file, self.units, checked_axis(self.up_axis or up_axis), True)
        try:
            xyz = system.to_metres(xyz.take(spread_rows(len(xyz), 2 * self.points), axis=0))
        except ValueError as error:
            raise InputError(f"{file.path}: {error}.") from error
        axes = np.ascontiguousarray(xyz.T)
        center, widths = axes.mean(1), np.ptp(axes, axis=1)
        if not widths.any():
            raise InputError(f"{file.path} is no shape: its points are all in one place.")
        # Not even a pole is so thin.
        if system.is_assumed and 2000 * widths[:2].max() < widths[2] and seems_in_degrees(xyz):
            raise InputError(f"{file.path} seems to be in degrees. Pass units=degrees, or units=m.")
        return Shape(name, (axes - center[:, None]).T.astype(np.float32), center)

    def from_array(self, xyz: Any) -> Shape:
        file = ArrayCloud(xyz, {})
        return self._shape(str(file.path), file, _points_of(file), self.usual_up_axis)

    def from_set(self, name: str, shapes: ShapeSet, row: int) -> Shape:
        xyz = shapes.points[row, : self.points if shapes.is_farthest_first else None]
        return self._shape(name, _plain_file(name), xyz.astype(np.float64), "y")

    def _read(self, name: str, path: Path) -> Shape:
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty. Export it again, or remove it.")
        is_mesh = format_of("mesh", path) is not None
        file = _plain_file(path) if is_mesh else open_cloud(path, self.columns)
        is_mesh |= file.traits.has_faces
        xyz = surface_points(path, 2 * self.points) if is_mesh else _points_of(file)
        return self._shape(name, file, xyz, self.usual_up_axis)

    def from_file(self, name: str, path: Path) -> Shape:
        if self.cache is None or path.stat().st_size < _CACHED_FROM:
            return self._read(name, path)
        source = content_hash(path, self.cache), path.suffix, sidecar_contents(path)
        settings = self.points, self.up_axis or self.usual_up_axis, self.units, self.columns
        copy = self.cache / "shapes" / f"{short_hash([_CACHE_VERSION, source, settings])}.npz"
        with contextlib.suppress(OSError, ValueError, EOFError, BadZipFile), np.load(copy) as kept:
            return Shape(name, kept["points"], kept["center"])
        shape, buffer = self._read(name, path), io.BytesIO()
        np.savez(buffer, points=shape.points, center=shape.center)
        write_bytes(copy, buffer.getbuffer())
        return shape


def _plain_file(path: Path | str) -> CloudFile:
    """Stands for a file that says nothing about its coordinates."""
    file = ArrayCloud(np.empty((0, 3)), {})
    file.path = Path(path)
    return file
