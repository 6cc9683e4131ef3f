"""Draws points from a mesh's surface."""

from pathlib import Path

import numpy as np

from ...errors import InputError
from .reading import read_mesh


def _normals(triangles: np.ndarray) -> np.ndarray:
    """(..., 3) for triangles (..., 3, 3). Each is twice as long as its triangle's area."""
    first, second, third = np.moveaxis(triangles, -2, 0)
    return np.cross(second - first, third - first)


def _concave_triangles(corners: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(n, 3, 3) that fill a face's `corners`. It is cut up as seen from its flattest side."""
    import shapely

    axes = np.abs(normal).argsort()
    polygon = shapely.make_valid(shapely.Polygon(corners[:, axes]))
    pieces = shapely.constrained_delaunay_triangles(polygon)
    return shapely.get_coordinates(pieces, include_z=True).reshape(-1, 4, 3)[:, :3, axes.argsort()]


def _triangles(faces: np.ndarray) -> list[np.ndarray]:
    """Arrays (n, 3, 3), for `faces` (F, corners, 3)."""
    if faces.shape[1] == 3:
        return [faces]
    fans = faces[:, [(0, at, at + 1) for at in range(1, faces.shape[1] - 1)]]
    whole = (normals := _normals(fans)).sum(1, keepdims=True)
    is_concave = ((normals * whole).sum(2) < -1e-9 * np.square(whole).sum(2)).any(1)
    concave = map(_concave_triangles, faces[is_concave], whole[is_concave, 0])
    return [fans[~is_concave].reshape(-1, 3, 3), *concave]


def surface_points(path: Path, count: int) -> np.ndarray:
    """(count, 3) float64, drawn evenly by area, and the same each time.

    A file that has vertices and no faces gives those vertices.
    """
    vertices, faces = read_mesh(path)
    if not faces:
        return vertices
    is_finite = np.isfinite(vertices).all(1)
    parts = (_triangles(vertices[each[is_finite[each].all(1)]]) for each in faces)
    triangles = np.concatenate([some for part in parts for some in part])
    areas = np.linalg.norm(_normals(triangles), axis=1).cumsum()
    if len(areas) == 0 or not areas[-1] > 1e-12 * np.ptp(vertices[is_finite], axis=0).max() ** 2:
        raise InputError(f"{path} is a mesh whose faces have no area. Repair it, or remove it.")
    random = np.random.default_rng(0)
    chosen = triangles[np.searchsorted(areas, areas[-1] * random.random(count))]
    return np.einsum("nc,ncd->nd", random.dirichlet([1, 1, 1], count), chosen)
