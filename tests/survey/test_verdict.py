"""A sound survey gets "No fault found". With any one fault it does not, and is told why."""

import os
import re
import shutil
import zipfile

import numpy as np
import pytest
import shapely

from flexnet.errors import InputError
from flexnet.survey import make_products
from tests.survey.deliveries import SOUND, facts, findings, layer, raster, write_polygon
from tests.survey.sites import CORNER, outline, relief, scatter, village, write_las

FIRST_SEED = int(os.environ.get("FLEXNET_TEST_SEED", 0))


class Survey:
    """Four tiles of gentle hills and trees within a random outline, flown in two lines."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.shape = outline(random, 260).union(shapely.box(50, 50, 210, 210))
        xy = scatter(random, 260, 260, 2)
        xy = xy[shapely.contains_xy(self.shape, xy)]
        self.ground = lambda xy: 0.3 * relief(xy, np.random.default_rng(seed))
        is_crown = (np.hypot(*(xy % 40 - 20).T) < 5) & (random.random(len(xy)) < 0.7)
        z = (
            self.ground(xy)
            + random.normal(0, 0.02, len(xy))
            + is_crown * random.uniform(6, 12, len(xy))
        )
        self.xyz, self.codes = np.column_stack([xy, z]), np.where(is_crown, 5, 2)
        self.lines = 1 + (xy[:, 1] + random.uniform(-30, 30, len(xy)) > 130)
        self.tiles = (xy // 130 @ [1, 2]).astype(int)
        places = random.uniform(55, 205, (40, 2))
        self.checks = np.column_stack([places, self.ground(places)])
        self.covers, self.settings = ["open"] * 32 + ["forest"] * 8, {}

    def near(self, x, y, reach):
        return np.hypot(*(self.xyz[:, :2] - [x, y]).T) < reach

    def drop(self, gone):
        for name in ("xyz", "codes", "lines", "tiles"):
            setattr(self, name, getattr(self, name)[~gone])

    def write(self, folder):
        for tile in np.unique(self.tiles):
            own = self.tiles == tile
            path, lines = folder / f"in/t{tile}.laz", self.lines[own]
            write_las(path, self.xyz[own] + CORNER, self.codes[own], point_source_id=lines)
        rows = zip(self.checks + CORNER, self.covers, strict=False)
        lines = [f"P{n},{x},{y},{z},{cover}" for n, ((x, y, z), cover) in enumerate(rows)]
        (folder / "points.csv").write_text("\n".join(["id,x,y,z,cover", *lines]))

    def deliver(self, folder, with_checks=False, **settings):
        control = {"control": folder / "points.csv"} if with_checks else {}
        make_products(
            folder / "in", folder / "out", **{"only": "report"} | control | self.settings | settings
        )
        return findings(folder / "out")


def only_class_1(s):
    s.codes[s.tiles == 1] = 1


def unclassified_patch(s):
    s.codes[s.near(130, 130, 35)] = 1


def dropout(s):
    s.drop(s.near(125, 135, 30))


def square_dropout(s):
    s.drop(np.abs(s.xyz[:, :2] - 130).max(1) < 30)


def missing_strip(s):
    s.drop(np.abs(s.xyz[:, 0] - 150) < 15)


def high_tile(s):
    s.xyz[s.tiles == 2, 2] += 44


def slightly_high_tile(s):
    s.xyz[s.tiles == 2, 2] += 0.4


def high_tile_as_a_roof(s):
    s.xyz[s.tiles == 2, 2] += 44
    s.codes[s.tiles == 2] = 6


def two_dates(s):
    s.tiles = s.random.integers(2, size=len(s.xyz))
    is_dug = s.near(140, 120, 20) & (s.tiles == 1)
    s.xyz[is_dug, 2] -= 4
    s.codes[is_dug] = 7


def roll(s):
    s.xyz[s.lines == 2, 2] += (s.xyz[s.lines == 2, 1] - 130) / 60


def line_taken_for_plants(s):
    s.xyz[s.lines == 2, 2] += 3
    s.codes[(s.lines == 2) & (s.xyz[:, 1] < 160)] = 5


def line_step_on_steep_ground(s):
    s.xyz[:, 2] += 0.6 * s.xyz[:, 0] + 0.5 * (s.lines == 2)


def tile_of_noise(s):
    s.codes[s.tiles == 1] = 7


def merged_high_tile(s):
    high_tile(s)
    s.tiles[:] = 0


def roll_between_files(s):
    roll(s)
    s.tiles, s.lines = s.lines, 0 * s.lines


def flock(s):
    s.codes[rows := s.near(120, 120, 7) & (s.random.random(len(s.xyz)) < 0.5)] = 1
    s.xyz[rows, 2] += 100


def ground_spike_at_the_edge(s):
    s.codes[row := s.xyz[:, 0].argmin()] = 2
    s.xyz[row, 2] += 25


def treetop(s):
    s.xyz[np.flatnonzero(s.near(140, 140, 5) & (s.codes == 5))[0], 2] += 900


def bird(s):
    s.codes[row := np.flatnonzero(s.near(120, 120, 3))[0]] = 1
    s.xyz[row, 2] += 60


def no_data_value(s):
    s.xyz[np.flatnonzero(s.near(120, 120, 3))[0], 2] = -9999


def mound(s):
    s.xyz[s.near(120, 160, 3), 2] += 3


def upside_down(s):
    s.xyz[:, 2] *= -1


def sloping_water(s):
    s.codes[is_wet := s.near(120, 120, 15)] = 9
    s.xyz[is_wet, 2] += 3


def checks_off_the_survey(s):
    s.checks[1:, 0] += 5000


def one_check_point(s):
    s.checks = s.checks[:1]


def wrong_under_trees(s):
    s.checks[32:, 2] -= 3


def one_wrong_check_point(s):
    s.checks[3, 2] += 0.45


FAULTS = {
    only_class_1: r"t1\.laz has no ground points",
    unclassified_patch: r"At 5201[23]\d, 52101[23]\d, the terrain is filled in 3\d m",
    dropout: r"no points fell in 1 area of 2,[678]\d\d m², at 5201[23]\d, 52101[23]\d",
    square_dropout: "no points fell",
    missing_strip: "breaks off for [23]. m at 5201[45]",
    high_tile: r"t2\.laz lies (44\.0|43\.9)\d m above t0\.laz",
    slightly_high_tile: r"t2\.laz lies 0\.(39|4[01]) m above t0\.laz",
    high_tile_as_a_roof: r"t2\.laz has no ground",
    two_dates: r"At 5201[2-5]\d, \d+, t0\.laz and t1\.laz show different ground",
    roll: r"Flight lines 1 and 2 differ by 0\.2\d m RMS",
    line_taken_for_plants: r"line 2 lies [123]\.\d+ m above flight line 1",
    tile_of_noise: r"t1\.laz has no ground points",
    merged_high_tile: r"steps by 4[34]\.\d m along a line of the grid",
    roll_between_files: r"t1\.laz and t2\.laz differ by 0\.2\d m RMS",
    flock: "lies 10. m above",
    ground_spike_at_the_edge: "lies [23]. m above",
    line_step_on_steep_ground: r"line 2 lies 0\.[45]\d m above flight line 1",
    treetop: r"A point at 5201[34]\d, 52101[34]\d lies 9\d\d m above",
    bird: "lies 60 m above",
    no_data_value: r"A ground point at 5201[12]\d, 52101[12]\d lies 10,0\d\d m below",
    mound: "1 mound or pit",
    upside_down: "Check that z points up",
    sloping_water: "The water at 5201",
    checks_off_the_survey: "Of the 40 check points, 1 could be used",
    one_check_point: "rests on 1 check point",
    wrong_under_trees: r"[23]\.\d+ m from the check points under vegetation",
    one_wrong_check_point: r"misses check point P3 by 0\.4",
}
WITH_CHECKS = checks_off_the_survey, one_check_point, wrong_under_trees, one_wrong_check_point


@pytest.mark.parametrize("seed", range(4))
def test_a_sound_survey_passes_every_check(tmp_path, seed):
    (survey := Survey(seed + FIRST_SEED)).write(tmp_path)
    boundary = write_polygon(tmp_path / "site.gpkg", survey.shape)
    assert survey.deliver(tmp_path, True, boundary=boundary, min_density=1.8) == ""
    results = {check["name"]: check["result"] for check in facts(tmp_path / "out")["checks"]}
    assert results.pop("Water") == "does not apply" and set(results.values()) == {"passed"}
    assert all(name in (tmp_path / "out/qa.html").read_text() for name in results)
    assert survey.deliver(tmp_path) == "" and facts(tmp_path / "out")["verdict"] == SOUND


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_one_fault_is_a_finding(tmp_path, fault):
    fault(survey := Survey(list(FAULTS).index(fault) + FIRST_SEED))
    survey.write(tmp_path)
    only = None if fault is no_data_value else "report"
    assert re.search(FAULTS[fault], survey.deliver(tmp_path, fault in WITH_CHECKS, only=only))


@pytest.fixture
def sound(tmp_path):
    (survey := Survey(0)).write(tmp_path)
    return survey


def test_filled_ground_is_in_the_layer_of_low_confidence(tmp_path):
    dropout(survey := Survey(0))
    survey.write(tmp_path)
    survey.deliver(tmp_path, only=None)
    unsure = shapely.union_all(layer(tmp_path / "out", "low_confidence")[0])
    assert unsure.contains(shapely.Point(125, 135).buffer(28)) and unsure.area < 3400


@pytest.mark.parametrize("how", ["part", "empty", "twin"])
def test_a_skipped_empty_or_repeated_file_is_a_finding(tmp_path, sound, how):
    tile = tmp_path / "in/t3.laz"
    (tmp_path / "in/notes.txt").write_text("Flown in May.")
    assert sound.deliver(tmp_path) == ""
    if how == "part":
        tile.rename(tile.with_suffix(".laz.part"))
    elif how == "twin":
        shutil.copy(tile, tile.with_name("t3 (1).laz"))
    else:
        import laspy

        laspy.read(tile)[:0].write(tile)
    assert "t3" in sound.deliver(tmp_path)


def test_a_few_square_metres_under_trees_make_no_finding_on_flight_lines(tmp_path):
    survey = Survey(0)
    survey.lines = 1 + (survey.near(100, 100, 9) & (survey.random.random(len(survey.xyz)) < 0.5))
    is_wood = survey.near(100, 100, 12) & (survey.random.random(len(survey.xyz)) < 0.3)
    survey.codes[is_wood], survey.xyz[:, 2] = (
        5,
        survey.xyz[:, 2] + 8 * is_wood + 0.15 * (survey.lines - 1),
    )
    survey.write(tmp_path)
    assert survey.deliver(tmp_path) == ""


def test_a_contracts_limits_are_settings_and_are_printed_as_limits(tmp_path, sound):
    found = sound.deliver(tmp_path, True, max_rmse="0.5cm", max_line_rms=0.005, min_density=8)
    assert all(
        words in found for words in ("on open ground", "Flight lines 1 and 2", "should have 8")
    )
    sound.deliver(tmp_path, True, max_rmse=0.15, control_accuracy=0.04, title="Mill <Lane>")
    report, page = facts(tmp_path / "out"), (tmp_path / "out/qa.html").read_text()
    assert "RMSEz 0.15 m" in report["checks"][-1]["limit"] and "Mill &lt;Lane&gt;" in page
    bare = report["control"]["open"]
    assert bare["points"] == 32 and bare["accuracy"] == pytest.approx(np.hypot(bare["rmse"], 0.04))
    assert "40 of the 40 check points were used" in page and "95" not in "".join(report["control"])


def test_made_up_return_numbers_count_as_single_returns(tmp_path):
    write_las(tmp_path / "a.laz", *village(size=60), return_number=2, number_of_returns=2)
    make_products(tmp_path / "a.laz", tmp_path, only="report")
    assert facts(tmp_path)["coverage"]["first_returns_per_m2"] == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("first", [0, 1])
def test_density_counts_first_returns(tmp_path, first):
    xy = scatter(np.random.default_rng(0), 60, 60, 4)
    xyz = np.vstack([np.column_stack([xy, np.full(len(xy), z)]) for z in (12, 6, 0)]) + CORNER
    numbers, codes = np.repeat([[0, 1, 2], [5, 5, 2]], len(xy), axis=1)
    write_las(tmp_path / "a.laz", xyz, codes, return_number=numbers + first, number_of_returns=3)
    make_products(tmp_path / "a.laz", tmp_path, only="report")
    assert facts(tmp_path)["coverage"]["first_returns_per_m2"] == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", "EPSG:3857"), ("a.geojson", "EPSG:4326"), ("a.shp", "EPSG:32632")]
)
def test_products_are_clipped_to_a_boundary_in_any_crs(tmp_path, sound, name, crs):
    shape = shapely.Polygon([(60, 60), (200, 70), (120, 200)]) - shapely.box(110, 90, 130, 110)
    boundary = write_polygon(tmp_path / name, shape, crs)
    assert sound.deliver(tmp_path, boundary=boundary, only=None) == ""
    for product in ("dtm", "dsm", "chm"):
        heights, x, y = raster(tmp_path / "out", product)
        assert np.mean(np.isfinite(heights) != shapely.contains_xy(shape, x, y)) < 0.002
    lines = layer(tmp_path / "out", "contours")[0]
    assert len(lines) and shapely.within(lines, shape.buffer(0.05)).all()


def test_what_a_boundary_holds_and_the_survey_lacks_is_a_finding(tmp_path, sound):
    (tmp_path / "in/t3.laz").unlink()
    boundary = write_polygon(tmp_path / "a.gpkg", shapely.box(60, 60, 200, 200))
    assert re.search(
        r"lacks 4,[89]\d\d m² of its boundary, at 52016", sound.deliver(tmp_path, boundary=boundary)
    )


def test_a_useless_boundary_is_refused(tmp_path, sound):
    (tmp_path / "text.gpkg").write_text("no")
    causes = {
        write_polygon(tmp_path / "far.gpkg", shapely.box(9000, 0, 9100, 100)): "does not meet",
        write_polygon(tmp_path / "point.gpkg", shapely.Point(100, 100)): "has no polygons",
        tmp_path / "text.gpkg": "cannot be read",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match=f"{path.name} {cause}"):
            sound.deliver(tmp_path, boundary=path)


def test_a_report_never_describes_other_files_than_those_beside_it(tmp_path, sound):
    out = tmp_path / "out"
    sound.deliver(tmp_path, only=None)
    (out / "dtm.tif.aux.xml").write_text("<PAMDataset/>")
    mound(sound)
    sound.write(tmp_path)
    found = sound.deliver(tmp_path, only="dtm")
    assert "1 mound" in found and "dsm.tif, beside this report" in found and "dtm.tif" not in found
    assert not (out / "dtm.tif.aux.xml").exists()
    with pytest.raises(InputError, match="contours"):
        sound.deliver(tmp_path, only=None, contours=0.0001)
    assert not list(out.glob("qa.*"))


def test_a_file_of_roofs_and_trees_beside_one_of_ground_is_no_finding(tmp_path):
    xyz, codes = village(size=120)
    for name, own in (("ground", codes == 2), ("rest", codes != 2)):
        write_las(tmp_path / f"in/{name}.laz", xyz[own], codes[own])
    make_products(tmp_path / "in", tmp_path, only="report")
    assert findings(tmp_path) == ""


def test_what_lies_outside_the_boundary_does_not_count(tmp_path):
    high_tile(survey := Survey(0))
    survey.checks[survey.checks[:, 0] < 140, 2] += 2
    survey.write(tmp_path)
    boundary = write_polygon(tmp_path / "a.gpkg", shapely.box(140, 55, 205, 205))
    found = survey.deliver(tmp_path, True, boundary=boundary)
    used = np.sum(survey.checks[:, 0] > 140)
    assert found == f"The accuracy rests on {used} check points, and a test of it needs 30."


def test_a_long_gap_in_a_corridor_is_a_finding_and_a_lone_tall_tree_is_none(tmp_path):
    x, y = (xy := scatter(np.random.default_rng(0), 1900, 30, 1)).T
    is_crown = np.hypot(x - 300, y - 15) < 3.5
    xyz, seen = np.column_stack([xy, 42 * is_crown]) + CORNER, np.abs(x - 950) > 350
    write_las(tmp_path / "a.laz", xyz[seen], np.where(is_crown, 5, 2)[seen])
    make_products(tmp_path / "a.laz", tmp_path, only="report")
    assert re.fullmatch(
        r"The survey breaks off for (69|70)\d m at 5209\d\d, \d+\.", findings(tmp_path)
    )


@pytest.mark.parametrize("count", [1, 200])
def test_a_scan_without_an_area_gets_no_all_clear(tmp_path, count):
    write_las(tmp_path / "a.laz", np.arange(count)[:, None] * [0.5, 0, 0] + CORNER, 2)
    make_products(tmp_path / "a.laz", tmp_path, only="report")
    assert "no terrain" in findings(tmp_path)


@pytest.mark.parametrize(
    ("name", "is_sound"), [("site.shp", True), ("t0.laz", True), ("t9.laz", False)]
)
def test_an_archive_counts_only_for_scans_that_are_not_unpacked(tmp_path, sound, name, is_sound):
    with zipfile.ZipFile(tmp_path / "in/a.zip", "w") as archive:
        archive.writestr(name, "")
    assert (sound.deliver(tmp_path) == "") == is_sound
