"""From raw tiles to a delivery, when files, folders or coordinates are not as they should be."""

import logging
import os
import shutil
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
import rasterio
import shapely

import flexnet
from flexnet.errors import InputError
from flexnet.survey import make_products
from flexnet.tasks.segmentation.labeller import ScanLabeller
from tests.commands import FAULTS, run
from tests.survey.deliveries import SOUND, facts, findings, raster, write_polygon
from tests.survey.sites import CORNER, village, write_las

PREDICT = "predict", "ckpt=airborne", "input=tiles", "output=classified"
DELIVER = *PREDICT, "products=delivery"
PRODUCTS = "products", "input=classified", "output=delivery"
DELIVERY = Path("delivery")


def write_tiles(folder, codes=0, shift=0, **settings):
    xyz, _ = village(size=60)
    for name, own in (("a", xyz[:, 0] < CORNER[0] + 30), ("b", xyz[:, 0] >= CORNER[0] + 30)):
        write_las(Path(folder, f"{name}.laz"), xyz[own] + shift, codes, **settings)


@pytest.fixture(autouse=True)
def tiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiles("tiles")


@pytest.mark.parametrize("was_labelled", [False, True])
def test_a_delivery_is_incomplete_until_a_damaged_tile_is_labelled(was_labelled):
    if was_labelled:
        run(*PREDICT)
        write_tiles("tiles", shift=[0, 0, 0.01])
    whole = Path("tiles/b.laz").read_bytes()
    Path("tiles/b.laz").write_bytes(whole[:2000])
    run(*DELIVER, status=1)
    for source in ("classified", "classified/*.laz", "classified/**/*.laz"):
        run("products", f"input={source}", "output=delivery")
        assert facts(DELIVERY)["verdict"] == "Incomplete" and "b.laz" in findings(DELIVERY)
    Path("tiles/b.laz").write_bytes(whole)
    run(*PREDICT, "overwrite=true")
    run(*PRODUCTS)
    assert facts(DELIVERY)["verdict"] == SOUND


def test_a_job_that_was_stopped_leaves_no_complete_delivery(monkeypatch):
    write = ScanLabeller._write

    def stopping(self, tile, *more):
        if tile.path.name == "b.laz":
            raise KeyboardInterrupt
        write(self, tile, *more)

    monkeypatch.setattr(ScanLabeller, "_write", stopping)
    run(*PREDICT, status=130)
    run(*PRODUCTS)
    assert facts(DELIVERY)["verdict"] == "Incomplete"


def test_a_download_that_did_not_end_is_a_finding_in_both_commands():
    Path("tiles/b.laz").rename("tiles/b.laz.part")
    for command in (DELIVER, (*PRODUCTS, "overwrite=true"), (*DELIVER, "input=tiles/*.laz")):
        assert "b.laz.part" in run(*command) and facts(DELIVERY)["verdict"] == "Incomplete"
    Path("tiles/b.laz.part").rename("tiles/b.laz")
    assert SOUND in run(*DELIVER)


def test_the_output_of_a_replaced_tile_is_named_and_not_delivered():
    run(*DELIVER)
    before = raster(DELIVERY, "dtm")[0]
    scan = laspy.read("tiles/b.laz")
    scan.z += 0.1
    scan.write("tiles/b_new.laz")
    Path("tiles/b.laz").unlink()
    assert "b.laz is left out" in run(*DELIVER)
    assert "b.laz is left out" in run(*PRODUCTS)
    assert [each["name"] for each in facts(DELIVERY)["files"]] == ["a.laz", "b_new.laz"]
    assert np.nanmedian((raster(DELIVERY, "dtm")[0] - before)[:, -10:]) == pytest.approx(
        0.1, abs=0.01
    )
    Path("classified/b.laz").unlink()
    assert SOUND in run(*PRODUCTS)


def test_an_edited_tile_is_said_to_be_so():
    run(*DELIVER)
    scan = laspy.read("classified/a.laz")
    scan.classification[:5] = 1
    scan.write("classified/a.laz")
    printed = run(*DELIVER, status=1)
    assert "a.laz was edited" in printed and "flexnet-products input=classified" in printed
    assert SOUND in run(*PRODUCTS)


@pytest.mark.parametrize(("output", "products"), [("classified", "other"), ("other", "delivery")])
def test_a_second_survey_is_kept_out_of_a_folder_in_use(monkeypatch, output, products):
    write_tiles("second", shift=[0, 0, 5])
    write, refusals = ScanLabeller._write, []

    def interrupted(*arguments):
        monkeypatch.setattr(ScanLabeller, "_write", write)
        try:
            flexnet.load("airborne", products=products).predict_files("second", output)
        except InputError as error:
            refusals.append(str(error))
        write(*arguments)

    monkeypatch.setattr(ScanLabeller, "_write", interrupted)
    run(*DELIVER)
    assert "Another job is writing" in refusals[0] and np.nanmax(raster(DELIVERY, "dtm")[0]) < 54


def test_an_output_that_appears_meanwhile_is_not_replaced(monkeypatch):
    write = ScanLabeller._write

    def raced(*arguments):
        Path("out.laz").write_text("somebody else's")
        write(*arguments)

    monkeypatch.setattr(ScanLabeller, "_write", raced)
    assert "Another program wrote" in run(
        *PREDICT[:2], "input=tiles/a.laz", "output=out.laz", status=1
    )
    assert Path("out.laz").read_text() == "somebody else's"


@pytest.mark.parametrize("name", ["new!x/out", "a#b?c;d", "Latin-1"])
def test_any_folder_name_works(tmp_path, monkeypatch, name):
    monkeypatch.setattr(logging.Logger, "handle", lambda *_: None)  # xdist cannot pass its lines on
    name = os.fsdecode(b"Gel\xe4nde") if name == "Latin-1" else name
    (folder := tmp_path / "inner" / name).mkdir(parents=True)
    shutil.move(write_polygon(tmp_path / "b.gpkg", shapely.box(5, 5, 50, 50)), folder)
    paths = (
        f"output={folder}/classified",
        f"products={folder}/delivery",
        f"boundary={folder}/b.gpkg",
    )
    run(*PREDICT[:3], *paths)
    assert facts(folder / "delivery")["verdict"] == SOUND
    assert len(list(folder.glob("delivery/[!.]*"))) == 6
    assert sorted(path.name for path in tmp_path.iterdir()) == ["inner", "tiles"]


@pytest.mark.parametrize("command", [PREDICT, PRODUCTS, ("export", "ckpt=low_light")])
def test_a_null_output_is_refused(command):
    assert "output is needed" in run(*command, "output=null", status=1)


def test_a_tile_without_a_crs_is_delivered_among_its_neighbours():
    scan = laspy.read("tiles/b.laz")
    write_las(Path("tiles/b.laz"), scan.xyz, crs=None)
    assert SOUND in run(*DELIVER) and rasterio.open("delivery/dtm.tif").crs.to_epsg() == 32632


@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_a_given_crs_reaches_the_copies_and_the_products(version):
    write_tiles("tiles", crs=None, point_format=1)
    for path in Path("tiles").iterdir():
        laspy.convert(laspy.read(path), file_version=version).write(path)
    assert "Pass crs= or units=" in run(*DELIVER) and facts(DELIVERY)["verdict"] != SOUND
    assert SOUND in run(*PRODUCTS, "crs=EPSG:25832") and "25832" in facts(DELIVERY)["crs"]
    assert SOUND in run(*DELIVER, "crs=EPSG:32632+5773")
    assert laspy.read("classified/a.laz").header.parse_crs().sub_crs_list[0].to_epsg() == 32632
    assert "EGM96" in rasterio.open("delivery/dtm.tif").crs.to_wkt()
    for crs in ("EPSG:32633", "EPSG:32632+5709"):
        assert "contradicts crs=" in run(*PRODUCTS, f"crs={crs}", status=1)


def test_a_crs_that_contradicts_the_files_or_is_none_is_refused():
    assert "a.laz is in WGS 84 / UTM zone 32N" in run(*PREDICT, "crs=28992", status=1)
    assert "no known map" in run(*PREDICT, "crs=Dutch", status=1) and not list(
        Path().glob("classified/*.laz")
    )
    assert "2 written" in run(*PREDICT, f"crs={pyproj.CRS(32632).to_wkt()}")


def test_two_vertical_datums_are_refused_before_any_work():
    printed = run(*PREDICT[:2], f"input={FAULTS}/vertical_datums", *DELIVER[3:], status=1)
    assert "vertical datum" in printed and not Path("classified").exists()


def forest(size=100):
    """Trees of 20 m."""
    xyz, codes = village(size=size, density=3)
    xyz[codes == 5, 2] += 10
    return xyz, codes


def test_feet_without_a_crs_are_refused_where_the_trees_show_it():
    xyz, codes = forest()
    write_las(Path("metres.laz"), xyz, codes, crs=None)
    write_las(Path("feet.laz"), xyz, codes, crs=None, unit=0.3048)
    run(*PREDICT[:2], "input=metres.laz", "output=a.laz")
    for command in (PREDICT[:2], PRODUCTS[:1]):
        assert "units=ft" in run(*command, "input=feet.laz", "output=out", status=1)
    run(*PREDICT[:2], "input=feet.laz", "output=out", "units=ft")


def test_a_survey_that_is_upside_down_is_refused_also_on_a_rerun():
    xyz, _ = forest(120)
    for number in range(2):
        own = (xyz[:, 0] > CORNER[0] + 60) == number
        write_las(Path(f"tiles/{'ab'[number]}.laz"), xyz[own] * [1, 1, -1])
    for _ in range(2):
        assert "upside down" in run(*PREDICT, status=1) and not list(
            Path().glob("classified/*.laz")
        )


@pytest.mark.parametrize("point_format", [1, 6])
def test_overlap_points_keep_their_mark_and_give_the_products_of_unmarked_ones(point_format):
    xyz, _ = village(size=60, density=6)
    is_marked = (xyz[:, 1] > CORNER[1] + 35) | (np.random.default_rng(0).random(len(xyz)) < 0.3)
    for name, codes in (("plain", 1), ("marked", np.where(is_marked, 12, 1))):
        write_las(Path(f"{name}.laz"), xyz, codes, point_format=point_format)
        run(*PREDICT[:2], f"input={name}.laz", f"output={name}_out.laz", f"products={name}")
    assert ((laspy.read("marked_out.laz").classification == 12) == is_marked).all()
    for name in ("dtm", "dsm", "chm"):
        np.testing.assert_array_equal(
            raster(Path("plain"), name)[0], raster(Path("marked"), name)[0]
        )


def test_a_stray_point_far_off_costs_no_huge_raster():
    scan = laspy.read("tiles/b.laz")
    write_las(Path("tiles/b.laz"), np.vstack([scan.xyz, scan.xyz[0] + [70_000, 70_000, 0]]))
    run(*PREDICT)
    try:
        make_products("classified", "delivery")
    except InputError as error:
        assert "99 km" in str(error)
    else:
        assert raster(DELIVERY, "dtm")[0].size < 10_000
