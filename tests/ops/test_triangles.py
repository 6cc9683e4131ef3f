"""The kernels of flexnet-products, against SciPy and GEOS."""

import numpy as np
import pytest
import shapely
from scipy.spatial import Delaunay

from flexnet.ops._internal import backends


def triangulated(points):
    corners, is_on_hull = np.empty((2 * len(points), 3), np.int32), np.zeros(len(points), np.uint8)
    count = backends.load("survey").triangulate(1, 0, points, corners, is_on_hull)
    return corners[:count], np.flatnonzero(is_on_hull)


@pytest.mark.parametrize("count", [3, 4, 50, 3000])
@pytest.mark.parametrize("size", [(1, 1), (3000, 20)])
def test_the_triangles_are_those_of_qhull(count, size):
    near = np.random.default_rng(count).random((count, 2)) * size
    corners, hull = triangulated(np.column_stack([near + [7e5, 6e6], np.ones(count)]))
    expected = Delaunay(near)
    assert set(map(frozenset, corners.tolist())) == set(map(frozenset, expected.simplices.tolist()))
    assert np.array_equal(hull, np.unique(expected.convex_hull))


@pytest.mark.parametrize("seed", range(20))
def test_points_of_a_grid_with_repeats_tile_their_hull_with_empty_circles(seed):
    random = np.random.default_rng(seed)
    points = random.integers(0, 3 + seed, (60, 2)).astype(float)
    points[: seed % 7, 1] = 0  # so that the first ones lie on a line
    points[: seed % 3] = points[0]
    corners, hull = triangulated(points)
    rim = shapely.multipoints(points).convex_hull
    triangles = shapely.polygons(points[corners])
    assert shapely.is_ccw(shapely.get_exterior_ring(triangles)).all()
    assert shapely.area(triangles).sum() == shapely.union_all(triangles).area == rim.area
    used = np.unique(corners)
    assert len(used) == len(np.unique(points, axis=0))
    assert np.array_equal(hull, used[shapely.intersects_xy(rim.boundary, points[used])])
    offsets = points[corners][:, None] - points[:, None]
    lifted = np.concatenate([offsets, np.square(offsets).sum(3, keepdims=True)], axis=3)
    assert np.linalg.det(lifted).max() < 0.5


@pytest.mark.parametrize("points", [[], [[1, 1]], [[1, 1]] * 5, [[0, 0], [2, 2], [1, 1], [5, 5]]])
def test_points_on_one_line_have_no_triangles(points):
    corners, hull = triangulated(np.array(points, float).reshape(-1, 2))
    assert len(corners) == len(hull) == 0


def test_a_point_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match="finite"):
        triangulated(np.array([[0, 0], [1, 0], [np.nan, 1]]))


@pytest.mark.parametrize("step", [0.5, 1e-3])  # halves put corners and edges on the cells' centres
def test_each_cell_gets_a_triangle_that_holds_its_centre(step):
    points = np.random.default_rng(0).integers(0, 30 / step, (80, 2)) * step - [10, 3]
    corners, holders = triangulated(points)[0], np.full((25, 40), -1, np.int32)
    backends.load("survey").cover_cells(1, 0, points, corners, -15, 0, holders)
    rows, columns = np.indices(holders.shape)
    centers = shapely.points(columns - 14.5, rows + 0.5)
    is_held = holders >= 0
    assert np.array_equal(is_held, shapely.multipoints(points).convex_hull.intersects(centers))
    assert shapely.intersects(
        shapely.polygons(points[corners[holders[is_held]]]), centers[is_held]
    ).all()
