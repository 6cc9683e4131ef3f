"""The terrain's edge, water, canopy, contours and files, on sites whose truth is known."""

import laspy
import numpy as np
import PIL.Image
import pytest
import shapely
import tifffile
from pyogrio import raw
from scipy.spatial import cKDTree

from flexnet.errors import InputError
from flexnet.survey import make_products
from flexnet.survey.products.triangles import Triangles
from tests.commands import FAULTS
from tests.survey.deliveries import SOUND, delivered, facts, findings, layer, raster
from tests.survey.sites import CORNER, outline, relief, scatter, village, write_las

FAULTS_CORNER = np.array([600_000, 5_700_000, 0])


def test_the_outermost_cells_have_the_height_of_the_ground_nearby(tmp_path):
    make_products(source := FAULTS / "edge_slivers/site.laz", tmp_path, only="dtm")
    (heights, x, y), xyz = raster(tmp_path, "dtm", FAULTS_CORNER), laspy.read(source).xyz
    is_known = np.isfinite(heights)
    places = np.column_stack([x[is_known], y[is_known]]) + FAULTS_CORNER[:2]
    nearby = xyz[cKDTree(xyz[:, :2]).query(places, 4)[1], 2]
    assert (
        np.abs(heights[is_known, None] - nearby).min(1).max() < 0.5
        and is_known.sum() > len(xyz) / 4.1
    )


def test_a_crown_over_a_roof_has_no_holes(tmp_path):
    for resolution in (None, 0.25, 1):
        source = FAULTS / "tree_over_roof/site.laz"
        make_products(source, tmp_path, only="chm", resolution=resolution)
        canopy, x, y = raster(tmp_path, "chm", FAULTS_CORNER)
        assert canopy[np.hypot(x - 25, y - 25) < 8.5].min() > 5


def test_a_reservoir_is_a_level_lake_apart_from_its_river(tmp_path):
    make_products(FAULTS / "weir/site.laz", tmp_path)
    (heights, x, y), (shapes, columns) = (
        read(tmp_path, name, FAULTS_CORNER) for read, name in ((raster, "dtm"), (layer, "water"))
    )
    lake, river = (
        heights[(x > a) & (x < b) & (np.abs(y - 50) < c)]
        for a, b, c in [(48, 112, 25), (128, 175, 6)]
    )
    assert np.ptp(lake) == 0 and lake[0] == pytest.approx(100.4, abs=0.1)
    assert np.abs(river - 97.4).max() < 0.15 and len(shapes) == 2
    assert columns["kind"][shapely.contains_xy(shapes, 80, 50)] == ["lake"]


def test_a_pond_with_returns_is_divided_from_the_river_below_it(tmp_path):
    x, y = (xy := scatter(np.random.default_rng(0), 200, 100, 2)).T
    off, level = (
        np.abs(y - 50) - np.where(x < 100, 25, 8),
        np.where(x < 100, 12, 10 - 0.008 * (x - 100)),
    )
    folder = delivered(tmp_path, xy, level + 0.3 * off.clip(0), np.where(off < 0, 9, 2))
    (heights, x, y), columns = raster(folder, "dtm"), layer(folder, "water")[1]
    assert sorted(columns["kind"]) == ["lake", "river"]
    assert np.ptp(heights[(x < 97) & (x > 1) & (np.abs(y - 50) < 23)]) == 0


def test_a_quay_does_not_divide_a_pond(tmp_path):
    x, y = (xy := scatter(np.random.default_rng(0), 120, 120, 2)).T
    off = np.hypot(x - 60, y - 60) - 30
    z = 10 + 0.2 * off + 1.5 * (x > 75)
    folder = delivered(tmp_path, xy[off > 0], z[off > 0], 2)
    assert layer(folder, "water")[1]["level"] == pytest.approx([10], abs=0.15)


def test_a_sea_with_a_swell_has_one_level_and_no_contour(tmp_path):
    make_products(FAULTS / "sea_swell/site.laz", tmp_path)
    (sea,), columns = layer(tmp_path, "water", FAULTS_CORNER)
    heights, x, _ = raster(tmp_path, "dtm", FAULTS_CORNER)
    assert columns["kind"] == ["lake"] and np.nanstd(heights[x < 70]) < 1e-6
    assert not shapely.intersects(
        sea.buffer(-0.5), layer(tmp_path, "contours", FAULTS_CORNER)[0]
    ).any()


def test_a_notch_that_starts_in_the_sea_is_no_sea_up_the_hill(tmp_path):
    x, y = (xy := scatter(np.random.default_rng(0), 200, 160, 2)).T
    seen = (np.abs(x - 100) > 25) | (y < 90)
    folder = delivered(
        tmp_path, xy[seen], 0.5 * (x[seen] - 85).clip(0), np.where(x[seen] < 85, 9, 2)
    )
    heights, x, y = raster(folder, "dtm")
    assert np.isnan(heights[(np.abs(x - 110) < 10) & (y > 100)]).all()


def bumps(xy, random, height, length):
    ways = random.normal(0, 2 * np.pi / length, (2, 40))
    return height * np.sin(xy @ ways + random.uniform(0, 7, 40)).sum(1) / 20**0.5


@pytest.mark.parametrize(("level", "rough"), [(50, 0), (50.01, 0), (50, 0.1)])
def test_level_ground_at_a_contours_height_gives_no_scraps(tmp_path, level, rough):
    xy = scatter(random := np.random.default_rng(0), 100, 100, 8)
    z = level + random.normal(0, 0.02, len(xy)) + bumps(xy, random, rough, 8)
    lines = layer(delivered(tmp_path, xy, z, 2, resolution=None), "contours")[0]
    assert len(lines) <= 8 and not (shapely.is_closed(lines) & (shapely.length(lines) < 30)).any()


def test_contours_keep_to_a_third_of_their_interval_and_to_a_small_knoll(tmp_path):
    xy = scatter(random := np.random.default_rng(0), 150, 150, 4)
    knoll = 1.6 * (1 - np.hypot(*(xy - [20, 120]).T) / 4).clip(0)
    z = 47.4 + 0.05 * (xy[:, 0] - 40).clip(0) + bumps(xy, random, 0.05, 6) + knoll
    folder = delivered(tmp_path, xy, z + 2 * (xy[:, 1] < 40), 2)
    (lines, columns), (heights, x, y) = layer(folder, "contours"), raster(folder, "dtm")
    from scipy.interpolate import RegularGridInterpolator

    places, owners = shapely.get_coordinates(lines, return_index=True)
    under = RegularGridInterpolator((y[:, 0], x[0]), heights.astype(float), bounds_error=False)(
        places[:, ::-1]
    )
    assert np.nanmax(np.abs(under - columns["elevation"][owners])) < 1 / 3
    assert shapely.dwithin(lines, shapely.Point(20, 120), 4).any()
    assert (columns["index"] == (columns["elevation"] % 5 == 0)).all() and columns["index"].any()
    in_3d = shapely.from_wkb(raw.read(folder / "features.gpkg", layer="contours")[2])
    assert (
        shapely.get_coordinates(in_3d, include_z=True)[:, 2] == columns["elevation"][owners]
    ).all()


@pytest.mark.parametrize("shift", [[600, 600, 0], [5000, 4000, 0]])
def test_libtiff_reads_a_raster_with_empty_tiles(tmp_path, shift):
    xyz, codes = village(size=60)
    write_las(tmp_path / "a.laz", np.vstack([xyz, xyz + shift]), np.tile(codes, 2))
    make_products(tmp_path / "a.laz", tmp_path, resolution=1, only="dtm")
    with tifffile.TiffFile(tmp_path / "dtm.tif") as file:
        assert all(all(page.dataoffsets) and all(page.databytecounts) for page in file.pages)
    with PIL.Image.open(tmp_path / "dtm.tif") as image:
        np.testing.assert_array_equal(image, np.nan_to_num(raster_values(tmp_path), nan=-999999))
        assert np.mean(np.asarray(image) == -999999) > 0.9


def raster_values(folder):
    import rasterio

    with rasterio.open(folder / "dtm.tif") as file:
        return file.read(1, masked=True).filled(np.nan)


@pytest.mark.parametrize("count", [1, 7200])
def test_points_far_apart_are_refused_with_their_place(tmp_path, count):
    xyz, codes = village(size=60)
    far = xyz[codes == 2][:count] + [70_000, 70_000, 0]
    write_las(tmp_path / "a.laz", np.vstack([xyz, far]), np.append(codes, [2] * len(far)))
    with pytest.raises(InputError, match=r"points at 5[29]00\d\d, 52[18]00\d\d lie about 99 km"):
        make_products(tmp_path / "a.laz", tmp_path / "out", resolution=1)
    assert not list(tmp_path.glob("out/[!.]*"))


def test_files_with_two_vertical_datums_are_refused(tmp_path):
    for only in (None, "report"):
        with pytest.raises(
            InputError, match=r"0_\d.laz and .*1_\d.laz differ in their vertical datum"
        ):
            make_products(FAULTS / "vertical_datums", tmp_path, only=only)


def test_overlap_points_count_as_what_is_around_them(tmp_path):
    xyz, codes = village(size=90, density=8)
    marked = np.where(np.random.default_rng(0).random(len(xyz)) < 0.4, 12, codes)
    plain, other = (
        delivered(tmp_path / n, (xyz - CORNER)[:, :2], xyz[:, 2], c)
        for n, c in (("a", codes), ("b", marked))
    )
    for name in ("dtm", "dsm", "chm"):
        assert np.mean(np.abs(raster(plain, name)[0] - raster(other, name)[0]) > 0.1) < 0.002


@pytest.mark.parametrize("seed", range(6))
def test_no_cell_is_far_from_the_truth_unless_it_has_low_confidence(tmp_path, seed):
    random = np.random.default_rng(seed)
    shape, xy = outline(random), scatter(random, 220, 220, random.choice([0.7, 2, 4]))
    x, y = (xy := xy[shapely.contains_xy(shape, xy)]).T
    z = relief(xy, np.random.default_rng(seed)) + random.normal(0, 0.03, len(xy))
    is_roof = (np.abs(x % 70 - 30) < 13) & (np.abs(y % 70 - 30) < 10) & (seed % 2 == 1)
    folder = delivered(tmp_path, xy, z + 9 * is_roof, np.where(is_roof, 6, 2), resolution=None)
    heights, x, y = raster(folder, "dtm")
    errors = np.abs(heights - relief(np.stack([x, y], -1), np.random.default_rng(seed)))
    unsure = shapely.contains_xy(shapely.union_all(layer(folder, "low_confidence")[0]), x, y)
    assert np.nanmax(errors[~unsure]) < 0.5 and np.mean(unsure[np.isfinite(heights)]) < 0.16
    assert np.isfinite(heights[shapely.contains_xy(shape.buffer(-3), x, y)]).all()
    assert findings(folder) == "" and facts(folder)["verdict"] == SOUND


def test_the_triangles_do_not_depend_on_the_order_of_the_points_and_the_lowest_counts():
    random = np.random.default_rng(0)
    points = np.column_stack([random.integers(0, 20, (900, 2)), random.random(900)])
    first, second = (Triangles.of(random.permutation(points), 3.0) for _ in range(2))
    assert np.array_equal(first.points, second.points)
    assert np.array_equal(first.corners, second.corners)
    lowest = np.full((20, 20), np.inf)
    np.minimum.at(lowest, tuple(points[:, :2].T.astype(int)), points[:, 2])
    assert np.array_equal(np.sort(first.points[:, 2]), np.sort(lowest[np.isfinite(lowest)]))
