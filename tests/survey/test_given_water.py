"""`water=`: a user's polygons win, in the classes and in the products. The land is synthetic."""

import laspy
import numpy as np
import pyproj
import pytest
import shapely
from pyogrio import raw

import flexnet
from flexnet.errors import InputError
from flexnet.survey import make_products
from tests.commands import run
from tests.survey.deliveries import delivered, findings, layer, raster, write_polygon
from tests.survey.sites import CORNER, scatter, village, write_las

LAKE = shapely.Point(60, 60).buffer(30).difference(shapely.Point(65, 60).buffer(8))
FOOT = 1200 / 3937


def write_water(path, shapes, crs="EPSG:32632", corner=CORNER, **fields):
    """`shapes` count from the corner, and may have heights."""
    shapes = shapely.transform(shapes, lambda p: p + corner[: p.shape[1]], include_z=None)
    kind = "Polygon Z" if shapes[0].has_z else "Polygon"
    values = [np.array(each) for each in fields.values()]
    raw.write(path, shapely.to_wkb(shapes), values, list(fields), geometry_type=kind, crs=crs)
    return path


def basin(returns=1.0, shape=LAKE):
    """Points on a floor at 20 m, in land that rises from it, and whether each is on that floor."""
    random = np.random.default_rng(0)
    xy = scatter(random, 160, 120, 2)
    away = shapely.distance(shape, shapely.points(xy))
    z = 20 + np.minimum(0.3 * away, 2) + random.normal(0, 0.02, len(xy))
    is_seen = (away > 0) | (random.random(len(xy)) < returns)
    return xy[is_seen], z[is_seen], away[is_seen] == 0


def heights_in(folder, shape, corner=CORNER):
    heights, x, y = raster(folder, "dtm", corner)
    return heights[shapely.contains_xy(shape, x, y)]


@pytest.mark.parametrize("returns", [1, 0])
@pytest.mark.parametrize(
    ("heights", "fields", "level"),
    [
        (None, {}, 20),
        (None, {"Level": [19.5]}, 19.5),
        (None, {"ELEVATION": [" 19.5"]}, 19.5),
        (None, {"level": [-9999]}, 20),
        (None, {"level": [np.nan]}, 20),
        (19.5, {}, 19.5),
        (0, {}, 20),
    ],
)
def test_a_polygon_is_flat_at_its_level_and_keeps_its_island(
    tmp_path, returns, heights, fields, level
):
    xy, z, _ = basin(returns)
    shape = LAKE if heights is None else shapely.force_3d(LAKE, heights)
    water = write_water(tmp_path / "lakes.gpkg", [shape], **fields)
    folder = delivered(tmp_path, xy, z, 2, water=water)
    surface = heights_in(folder, LAKE.buffer(-0.1))
    assert np.ptp(surface) == 0 and abs(surface[0] - level) < (0.15 if level == 20 else 1e-4)
    assert heights_in(folder, shapely.Point(65, 60).buffer(3)).min() > 21
    (found,), columns = layer(folder, "water")
    assert found.hausdorff_distance(LAKE) < 1 and columns["level"] == pytest.approx(
        surface[0], 1e-3
    )
    assert "gap" not in findings(folder).lower()


def test_its_outline_replaces_the_classes_and_other_water_stays(tmp_path):
    pond = shapely.Point(135, 60).buffer(12)
    xy, z, is_wet = basin(shape=shapely.union_all([LAKE.buffer(4), pond]))
    water = write_polygon(tmp_path / "lakes.geojson", LAKE, "EPSG:4326")
    shapes, _ = layer(delivered(tmp_path, xy, z, np.where(is_wet, 9, 2), water=water), "water")
    small, large = sorted(shapes, key=shapely.area)
    assert large.hausdorff_distance(LAKE) < 1 and small.hausdorff_distance(pond) < 2


def test_a_rivers_breaklines_give_its_fall_and_only_the_surveyed_part_counts(tmp_path):
    river = shapely.box(-20_000, 50, 20_000, 70)
    xy, z, _ = basin(0, river)
    sloping = shapely.transform(
        shapely.force_3d(river),
        lambda p: p + np.outer(20 - p[:, 0] / 500, [0, 0, 1]),
        include_z=True,
    )
    water = write_water(tmp_path / "river.gpkg", [sloping])
    folder = delivered(tmp_path, xy, z - xy[:, 0] / 500, 2, water=water)
    heights, x, y = raster(folder, "dtm")
    is_wet = (np.abs(y - 60) < 9) & (np.abs(x - 80) < 70)
    np.testing.assert_allclose(heights[is_wet], 20 - x[is_wet] / 500, atol=0.01)
    assert heights.shape[1] < 170 and layer(folder, "water")[1]["kind"].tolist() == ["river"]


def test_levels_are_in_the_surveys_unit_and_a_wrong_one_is_refused(tmp_path):
    xy, z, _ = basin()
    xyz, crs = np.column_stack([xy, z]) + CORNER, "EPSG:2263"
    source = write_las(tmp_path / "a.laz", xyz, 2, crs, unit=FOOT)
    shape, corner = shapely.transform(LAKE, lambda xy: xy / FOOT), CORNER / FOOT
    for name, level in {"feet": 65, "metres": 19.8}.items():
        write_water(tmp_path / f"{name}.shp", [shape], crs, corner, level=[level])
    make_products(source, tmp_path / "out", water=tmp_path / "feet.shp")
    np.testing.assert_allclose(heights_in(tmp_path / "out", shape.buffer(-1), corner), 65, 1e-6)
    with pytest.raises(InputError, match=r"metres.shp has water at 19.80 us-ft, where .* at 65.6"):
        make_products(source, tmp_path / "other", water=tmp_path / "metres.shp")


def test_an_edited_delivery_is_taken_back_and_makes_the_products_again(tmp_path):
    xy, z, is_wet = basin()
    first = delivered(tmp_path, xy, z, np.where(is_wet, 9, 2))
    again = {"input": tmp_path / "site.laz", "output": tmp_path / "again", "resolution": 1}
    make_products(**again, water=first / "features.gpkg")
    inner = LAKE.buffer(-2)
    np.testing.assert_allclose(heights_in(tmp_path / "again", inner), 20, atol=0.03)
    water = write_water(tmp_path / "b.gpkg", [LAKE], level=[19.0])
    assert len(make_products(**again, water=water).written) == 6
    assert not make_products(**again, water=water).written
    assert (heights_in(tmp_path / "again", inner) == 19).all()


@pytest.mark.filterwarnings("ignore:.*crs.* was not provided")
def test_polygons_that_cannot_be_right_are_refused_before_any_labelling(tmp_path):
    source = write_las(tmp_path / "a.laz", *village(size=40))
    cases = {
        "which is no number": write_water(tmp_path / "a.gpkg", [LAKE], level=["19,5"]),
        "does not meet the survey": write_water(tmp_path / "b.shp", [LAKE], None, 0 * CORNER),
        "cannot be read as polygons": write_las(tmp_path / "b.las", *village(size=9)),
    }
    for message, water in cases.items():
        with pytest.raises(InputError, match=message):
            flexnet.load("airborne", water=water).predict_file(source, tmp_path / "out.laz")
        with pytest.raises(InputError, match=message):
            make_products(source, tmp_path / "out", water=water)
    assert not (tmp_path / "out.laz").exists()


@pytest.mark.parametrize(("crs", "unit"), [("EPSG:32632", 1), ("EPSG:2263", FOOT)])
def test_ground_in_a_polygon_gets_class_9_and_what_stands_there_stays(tmp_path, crs, unit):
    xyz, _ = village()
    source = write_las(tmp_path / "a.laz", xyz, 0, crs, unit=unit)
    mapping = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    in_degrees = shapely.transform(
        LAKE, lambda xy: np.transpose(mapping.transform(*((xy + CORNER[:2]) / unit).T))
    )
    water = write_water(tmp_path / "a.geojson", [in_degrees], "EPSG:4326", 0 * CORNER)
    job = "ckpt=airborne", f"input={source}", f"output={tmp_path}/out.laz"
    run("predict", *job)
    before = np.array(laspy.read(tmp_path / "out.laz").classification)
    assert "1 written" in run("predict", *job, f"water={water}")
    after = np.array(laspy.read(tmp_path / "out.laz").classification)
    inward = shapely.distance(LAKE.boundary, shapely.points(xy := (xyz - CORNER)[:, :2]))
    expected = np.where(shapely.contains_xy(LAKE, xy) & (before == 2), 9, before)
    np.testing.assert_array_equal(after[inward > 0.02], expected[inward > 0.02])
    assert (after == 9).sum() > 3000 and "1 skipped" in run("predict", *job, f"water={water}")


def test_the_models_water_ends_at_the_polygons_shore(tmp_path):
    xy, z, is_wet = basin(0.2, wider := LAKE.buffer(5))
    xyz, water = np.column_stack([xy, z]) + CORNER, write_water(tmp_path / "a.gpkg", [LAKE])
    is_rim = is_wet & ~shapely.intersects_xy(LAKE, xy) & shapely.intersects_xy(wider.buffer(-1), xy)
    own, given = (flexnet.load("airborne", crs=32632, water=w)(xyz) for w in (None, water))
    assert np.mean(own.codes[is_rim] == 9) > 0.8 and (given.codes[is_rim] != 9).all()
