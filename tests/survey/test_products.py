"""A delivery from generated scenes whose truth is known. GDAL's own programs read it back."""

import json
import subprocess
import sys

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from scipy.interpolate import LinearNDInterpolator

from flexnet.errors import InputError
from flexnet.survey import make_products
from flexnet.survey.products import measuring
from tests.commands import run
from tests.survey.deliveries import delivered, facts, layer, raster
from tests.survey.sites import CORNER, hills, parts, scatter, village, write_las, write_parts

RASTERS = "dtm", "dsm", "chm"
US_FOOT = 1200 / 3937


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    xyz, codes = village(size=300)
    folder = tmp_path_factory.mktemp("village")
    make_products(write_las(folder / "site.laz", xyz, codes), folder, resolution=1, contours=0.5)
    return xyz, codes, folder


def test_the_terrain_is_the_triangulated_ground(whole):
    xyz, codes, folder = whole
    (heights, x, y), ground = raster(folder, "dtm"), xyz[codes == 2] - CORNER
    expected = LinearNDInterpolator(ground[:, :2], ground[:, 2])(x, y)
    assert (
        np.isfinite(heights).mean() > 0.999 and np.mean(np.abs(heights - expected) < 1e-3) > 0.995
    )


def test_gdals_cache_does_not_grow_with_the_machine(tmp_path, monkeypatch):
    sizes, copy = [], rasterio.shutil.copy

    def noting_copy(*paths, **options):
        sizes.append(rasterio.env.get_gdal_config("GDAL_CACHEMAX"))
        copy(*paths, **options)

    monkeypatch.setattr(rasterio.shutil, "copy", noting_copy)
    with rasterio.Env(GDAL_CACHEMAX=6 << 30):
        make_products(write_las(tmp_path / "a.las", *village(size=60)), tmp_path, only=RASTERS)
        assert rasterio.env.get_gdal_config("GDAL_CACHEMAX") == 6 << 30
    assert len(sizes) == 3 and max(sizes) < 100e6


def test_gdal_reads_cloud_optimised_rasters_and_every_layer(whole, pdal):
    for name in RASTERS:
        info = json.loads(subprocess.check_output(["gdalinfo", "-json", whole[2] / f"{name}.tif"]))
        (band,) = info["bands"]
        assert info["metadata"]["IMAGE_STRUCTURE"]["LAYOUT"] == "COG" and band["overviews"]
        assert (band["type"], band["noDataValue"], info["stac"]["proj:epsg"]) == (
            "Float32",
            -999999,
            32632,
        )
        assert info["geoTransform"] == [CORNER[0], 1, 0, CORNER[1] + 300, 0, -1]
    info = json.loads(subprocess.check_output(["ogrinfo", "-json", whole[2] / "features.gpkg"]))
    assert {each["name"]: [f["name"] for f in each["fields"]] for each in info["layers"]} == {
        "buildings": ["area", "ground_z", "height"],
        "water": ["level", "kind"],
        "contours": ["elevation", "index"],
        "low_confidence": ["area"],
        "review": ["kind", "serious", "impact", "height"],
    }
    with rasterio.open(whole[2] / "dtm.tif", overview_level=0) as half:
        means = np.nanmean(raster(whole[2], "dtm")[0].reshape(150, 2, 150, 2), axis=(1, 3))
        np.testing.assert_allclose(half.read(1), means, atol=1e-4)


@pytest.mark.parametrize("how", ["boxes", "strips", "layers"])
def test_any_cut_in_any_regions_gives_the_products_of_the_whole(whole, tmp_path, monkeypatch, how):
    xyz, codes, folder = whole
    monkeypatch.setattr(measuring, "_REGION_POINTS", 40_000)
    write_parts(tmp_path / "in", xyz, parts(how, xyz, np.random.default_rng(0)), codes)
    make_products(tmp_path / "in", tmp_path, resolution=1, contours=0.5, memory_gb=0.005)
    for name in RASTERS:
        np.testing.assert_allclose(raster(tmp_path, name)[0], raster(folder, name)[0], atol=1e-3)
    for name in ("buildings", "contours"):
        assert len(layer(tmp_path, name)[0]) == len(layer(folder, name)[0])


def test_houses_have_four_corners_and_trees_their_height(whole):
    shapes, columns = layer(whole[2], "buildings")
    assert len(shapes) == 50 and shapely.is_valid(shapes).all()
    assert (shapely.get_num_coordinates(shapes) == 5).all()
    assert np.abs(columns["area"] - 160).max() < 25 and abs(columns["area"].mean() - 160) < 8
    np.testing.assert_allclose(columns["height"], 6, atol=0.3)
    (canopy, x, y), surface = raster(whole[2], "chm"), raster(whole[2], "dsm")[0]
    is_tree, apart = (x // 30 + y // 30) % 2 == 1, np.hypot(x % 30 - 15, y % 30 - 15)
    assert np.nanmax(canopy[~is_tree | (apart > 7)]) == 0 and np.nanmax(canopy) < 12.1
    above = surface - hills(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    for heights in (canopy, above):
        assert np.mean(heights[is_tree & (apart < 3)] > 4) > 0.99  # without pits


def test_contours_lie_at_their_level_and_end_only_at_the_edge(whole):
    shapes, columns = layer(whole[2], "contours")
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    assert np.percentile(np.abs(hills(points) - columns["elevation"][owners]), 99) < 0.1
    ends = shapely.get_coordinates(shapely.boundary(shapes))
    assert len(ends) and np.minimum(ends, 300 - ends).min(1).max() < 2
    assert len(shapely.STRtree(shapes).query(shapes, "crosses")[0]) == 0


def test_feet_give_the_same_terrain_in_round_feet(whole, tmp_path):
    xyz, codes, folder = whole
    source = write_las(tmp_path / "feet.laz", xyz, codes, crs="EPSG:2263+6360", unit=US_FOOT)
    make_products(source, tmp_path, resolution=1, only="dtm")
    heights = raster(tmp_path, "dtm")[0][:300, -300:] * US_FOOT
    np.testing.assert_allclose(heights[1:-1, 1:-1], raster(folder, "dtm")[0][1:-1, 1:-1], atol=1e-3)
    assert not (tmp_path / "qa.html").exists()
    make_products(source, tmp_path)
    with rasterio.open(tmp_path / "dtm.tif") as file:
        assert file.res == (5, 5) and file.bounds.left % 5 == 0 and "NAVD88" in file.crs.to_wkt()
    assert set(layer(tmp_path, "contours")[1]["elevation"] % 2) == {0}


def test_a_courtyard_is_a_hole_and_a_wing_has_six_corners(tmp_path):
    xy = scatter(np.random.default_rng(0), 120, 70, 8)
    court = shapely.box(10, 10, 50, 50) - shapely.box(22, 22, 38, 38)
    wing = shapely.affinity.rotate(shapely.box(70, 15, 100, 45) - shapely.box(82, 27, 101, 46), 25)
    is_roof = shapely.contains_xy(court | wing, xy)
    shapes, _ = layer(
        delivered(tmp_path, xy, 20 + 7 * is_roof, np.where(is_roof, 6, 2)), "buildings"
    )
    for truth, shape in zip((court, wing), sorted(shapes, key=lambda s: s.bounds), strict=True):
        assert shapely.get_num_coordinates(shape) == shapely.get_num_coordinates(truth)
        assert (shape & truth).area / (shape | truth).area > 0.95


def valley(returns, seed=0):
    """A river under a bridge, a lake, and a wire. The water gives a share of its `returns`."""
    random = np.random.default_rng(seed)
    x, y = (xy := scatter(random, 400, 160, 2)).T
    off_river, off_lake = np.abs(y - river_middle(x)) - 8, np.hypot(x - 300, y - 125) - 22
    z = 20 - 0.01 * x + np.clip(0.4 * off_river, 0, 3)
    z = np.where(off_lake < 8, np.minimum(z, 18.5 + 0.4 * off_lake.clip(0)), z)
    is_water, is_deck = (off_river < 0) | (off_lake < 0), (np.abs(x - 150) < 6) & (off_river < 7.5)
    z = np.where(is_deck, 23 - 0.01 * x, z) + random.normal(0, 0.03, len(z))
    codes = np.where(is_deck, 17, np.where(is_water, 9, 2))
    seen = (codes != 9) | (random.random(len(z)) < returns)
    wire = np.column_stack([np.arange(0, 400, 0.3), np.full(1334, 100.0)])
    return (
        np.vstack([xy[seen], wire]),
        np.append(z[seen], [40] * 1334),
        np.append(codes[seen], [14] * 1334),
    )


def river_middle(x):
    return 50 + 20 * np.sin(x / 40)


@pytest.mark.parametrize("returns", [1, 0.02, 0])
def test_a_lake_is_level_a_river_falls_and_a_bridge_leaves_no_dam(tmp_path, returns):
    folder = delivered(tmp_path, *valley(returns))
    (heights, x, y), (shapes, columns) = raster(folder, "dtm"), layer(folder, "water")
    assert sorted(columns["kind"]) == ["lake", "river"] and shapely.is_valid(shapes).all()
    lake = heights[np.hypot(x - 300, y - 125) < 20.5]
    assert np.ptp(lake) == 0 and lake[0] == pytest.approx(18.5, abs=0.12)
    assert lake[0] <= heights[np.hypot(x - 300, y - 125) < 30].min()
    assert columns["level"][columns["kind"] == "lake"] == pytest.approx(lake[0], abs=1e-3)
    stream = heights[np.abs(y - river_middle(x)).argmin(0), np.arange(x.shape[1])][3:-3]
    assert (np.diff(stream) <= 0).all() and np.abs(stream - (20 - 0.01 * x[0, 3:-3])).max() < 0.25
    assert np.nanmax(raster(folder, "chm")[0]) == 0 and np.nanmax(raster(folder, "dsm")[0]) < 24
    assert facts(folder)["verdict"] == "No fault found"


def test_land_that_was_not_surveyed_is_no_data_and_no_lake(tmp_path):
    x, y = (xy := scatter(np.random.default_rng(0), 400, 400, 0.6)).T
    is_missing = (np.abs(x - 200) < 30) & (np.abs(y - 60) < 30)
    xy = xy[((x < 100) | (y < 120)) & ~is_missing & (np.hypot(x - 50, y - 300) > 7)]
    heights, x, y = raster(folder := delivered(tmp_path, xy, np.full(len(xy), 5), 2), "dtm")
    assert np.isnan(heights[(x > 106) & (y > 126)]).all() and len(layer(folder, "water")[0]) == 0
    assert np.isnan(heights[(np.abs(x - 200) < 25) & (np.abs(y - 60) < 25)]).all()
    assert np.abs(heights[(x > 3) & (x < 97) & (y > 3) & (y < 397)] - 5).max() < 1e-3
    assert "no points fell in 1 area" in facts(folder)["findings"][0]


def test_sites_far_apart_cost_little_and_get_a_map_each(tmp_path):
    xyz, codes = village(size=60)
    (
        write_las(tmp_path / "in/a.laz", xyz, codes),
        write_las(tmp_path / "in/b.laz", xyz + [9000, 7000, 0], codes),
    )
    make_products(tmp_path / "in", tmp_path, resolution=1, only=["dtm", "report"])
    assert (tmp_path / "dtm.tif").stat().st_size < 300_000 and "Part 2" in (
        tmp_path / "qa.html"
    ).read_text()


def test_unclassified_input_and_two_maps_are_refused_and_no_crs_is_said(tmp_path):
    xyz, codes = village(size=60)
    write_las(tmp_path / "in/a.laz", xyz, 1)
    with pytest.raises(InputError, match=r"flexnet-predict ckpt=airborne input=\S+/in output="):
        make_products(tmp_path / "in", tmp_path / "out")
    write_las(tmp_path / "in/b.laz", xyz + [60, 0, 0], codes, crs="EPSG:32633")
    with pytest.raises(InputError, match="differ in their CRS"):
        make_products(tmp_path / "in", tmp_path / "out")
    assert not list(tmp_path.glob("out/[!.]*"))
    source = write_las(tmp_path / "plain.laz", xyz, codes, crs=None)
    assert "has no CRS" in run(
        "products", f"input={source}", f"output={tmp_path}/out", "only=dtm,report"
    )
    assert (
        rasterio.open(tmp_path / "out/dtm.tif").crs is None
        and facts(tmp_path / "out")["crs"] is None
    )


def test_one_command_delivers_and_a_correction_by_hand_is_taken_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    xyz, codes = village(size=90)
    write_parts(
        tmp_path / "tiles",
        xyz,
        halves := (xyz[:, 0] > CORNER[0] + 45).astype(int),
        np.minimum(codes, 2),
    )
    command = "predict", "ckpt=airborne", "input=tiles", "output=classified", "products=delivery"
    assert "6 written" in run(*command) and "0 written, 6 finished" in run(*command)
    before = facts(tmp_path / "delivery")
    assert before["buildings"] == 5 and "airborne" in before["models"][0] and before["changes"]
    write_las(
        tmp_path / "classified/0.laz", xyz[halves == 0], np.where(codes == 5, 2, codes)[halves == 0]
    )
    assert "6 written" in run("products", "input=classified", "output=delivery")
    after = facts(tmp_path / "delivery")
    assert after["edited_files"] == 1 and after["verdict"] != before["verdict"] == "No fault found"
    assert "1 written" in run("products", "input=classified", "output=delivery", "contours=2ft")
    (tmp_path / "delivery/dtm.tif").write_bytes(b"mine")
    assert "overwrite=true" in run("products", "input=classified", "output=delivery", status=1)
    assert str(tmp_path) not in (tmp_path / "delivery/qa.html").read_text() + json.dumps(after)


def test_a_stopped_job_goes_on_where_it_was(whole, tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "_REGION_POINTS", 40_000)
    boxes, seen = measuring.boxes_of, []

    def stopping(region, frame):
        seen.append(region.low.tolist())
        if len(seen) == 3:
            raise KeyboardInterrupt
        return boxes(region, frame)

    monkeypatch.setattr(measuring, "boxes_of", stopping)
    with pytest.raises(KeyboardInterrupt):
        make_products(whole[2] / "site.laz", tmp_path, resolution=1, only="dtm")
    make_products(whole[2] / "site.laz", tmp_path, resolution=1, only="dtm")
    assert (
        seen[3] == seen[2] and seen[0] not in seen[1:] and not list(tmp_path.glob(".*/products*"))
    )
    np.testing.assert_allclose(raster(tmp_path, "dtm")[0], raster(whole[2], "dtm")[0], atol=1e-3)


def test_the_command_never_imports_torch(tmp_path):
    write_las(tmp_path / "a.laz", *village(size=60))
    script = "import sys, flexnet.cli; flexnet.cli.products(); assert 'torch' not in sys.modules"
    subprocess.run(
        [sys.executable, "-c", script, "input=a.laz", "output=out"], cwd=tmp_path, check=True
    )
    assert len(list(tmp_path.glob("out/[!.]*"))) == 6
