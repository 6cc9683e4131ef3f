"""What the report finds: blunders, steps between flight lines, and errors against check points."""

import laspy
import numpy as np
import pytest
import rasterio
from rasterio.transform import rowcol
from scipy.ndimage import map_coordinates

from flexnet.errors import InputError
from flexnet.survey import make_products
from flexnet.survey.products.control import read_control
from tests.survey.deliveries import facts, layer
from tests.survey.sites import CORNER, hills, village, write_las


def planted(scan, random, unit=1.0):
    """Five mounds and pits of 2 m or more in its ground, apart from each other. Returns where."""
    xyz, is_ground, places = scan.xyz * unit, np.asarray(scan.classification) == 2, []
    low, high = xyz[:, :2].min(0) + 10, xyz[:, :2].max(0) - 10
    while len(places) < 5:
        place, radius = random.choice(xyz[is_ground, :2]), random.uniform(1.5, 4)
        rows = is_ground & (np.hypot(*(xyz[:, :2] - place).T) < radius)
        is_apart = all(np.hypot(*(place - other)) > 16 for other in places)
        if (place > low).all() and (place < high).all() and is_apart and rows.sum() > 3:
            xyz[rows, 2] += (-1) ** len(places) * random.uniform(2, 4)
            places.append(place)
    scan.z = xyz[:, 2] / unit
    return np.array(places) / unit


@pytest.mark.parametrize(
    "name", ["val/au_fusa", "terrain/ca_topography", "terrain/au_nsw_forest", "hard/us_ky_ridge"]
)
def test_planted_blunders_come_first_and_change_the_verdict(real_data, tmp_path, name):
    make_products(source := real_data / f"airborne/{name}.laz", tmp_path / "clean", only="report")
    unit = 1200 / 3937 if "us_ky" in name else 1.0
    places = planted(scan := laspy.read(source), np.random.default_rng(0), unit)
    scan.write(tmp_path / "planted.laz")
    make_products(tmp_path / "planted.laz", tmp_path, only=["report", "features"])
    first = np.array([[each["x"], each["y"]] for each in facts(tmp_path)["review"][:10]])
    assert [(np.hypot(*(first - place).T) < 5 / unit).sum() for place in places] == [1] * 5
    assert facts(tmp_path)["verdict"] != facts(tmp_path / "clean")["verdict"]
    impacts = layer(tmp_path, "review")[1]["impact"]
    assert len(impacts) == len(facts(tmp_path)["review"]) and (np.diff(impacts) <= 0).all()


def test_the_terrain_is_igns_own(real_data, tmp_path):
    make_products(
        real_data / "lidarhd/train/south_77055_627760.laz", tmp_path, resolution=0.5, only="dtm"
    )
    theirs = rasterio.open(real_data / "airborne/rasters/south_77055_627760_DTM.tif")
    rows, columns = np.indices(theirs.shape)
    with theirs, rasterio.open(tmp_path / "dtm.tif") as ours:
        y, x = np.reshape(
            rowcol(ours.transform, *theirs.xy(rows, columns), op=np.positive), (2, *rows.shape)
        )
        sampled = map_coordinates(
            ours.read(1, masked=True).filled(np.nan), [y - 0.5, x - 0.5], order=1, cval=np.nan
        )
        errors = sampled - theirs.read(1, masked=True).filled(np.nan)
    assert np.isfinite(errors).mean() > 0.95 and np.sqrt(np.nanmean(errors**2)) < 0.03


def test_cells_too_coarse_for_mounds_give_no_all_clear(tmp_path):
    path = write_las(tmp_path / "a.laz", *village(size=120, density=4))
    for resolution in (2, 20):
        make_products(path, tmp_path, only="report", resolution=resolution)
        assert ("too coarse" in (tmp_path / "qa.json").read_text()) == (resolution == 20)


def test_a_step_between_flight_lines_is_named(tmp_path):
    xyz, codes = village(size=120, density=4)
    lines = 11 + (
        (xyz[:, 0] - CORNER[0] + np.random.default_rng(0).uniform(0, 30, len(xyz))) // 50
    ).astype(int)
    xyz[lines == 13, 2] += 0.3
    make_products(
        write_las(tmp_path / "a.laz", xyz, codes, point_source_id=lines), tmp_path, only="report"
    )
    steps = {tuple(each["lines"]): each["step"] for each in facts(tmp_path)["flight_lines"]}
    assert steps == pytest.approx({(11, 12): 0, (12, 13): 0.3}, abs=0.01)
    assert "Flight line 13 lies 0.30 m above line 12." in (tmp_path / "qa.html").read_text()


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2]])
def test_check_points_give_their_known_offset(tmp_path, order):
    xyz, codes = village(size=60)
    checks = xyz[codes == 2][:12] - [0, 0, 0.15]
    checks[8:, 2] += 0.45
    roofed = [*CORNER[:2] + 15, hills(np.array([[15, 15]]))[0]]
    rows = [*checks, checks[0] + [900, 0, 0], np.array(roofed)]
    covers = ["open"] * 8 + ["Forest"] * 4 + ["", "brush"]
    lines = [
        f"<P{n}>,{','.join(map(str, row[order]))},{c}"
        for n, (row, c) in enumerate(zip(rows, covers, strict=True))
    ]
    (tmp_path / "points.csv").write_text("\n".join(["id,x,y,z,cover", *lines]))
    write_las(tmp_path / "a.laz", xyz, codes)
    make_products(tmp_path, tmp_path / "out", control=tmp_path / "points.csv", only="report")
    control = facts(tmp_path / "out")["control"]
    figures = [control["rmse_z"], control["mean"], control["vegetated"]["rmse"]]
    assert figures == pytest.approx([0.15, 0.15, 0.3 * 0.8**0.5], abs=5e-3)
    assert (control["open"]["points"], control["vegetated"]["points"]) == (8, 5)
    assert (control["off_survey"], control["used"], control["swapped_xy"]) == (
        ["<P12>"],
        13,
        order[0] == 1,
    )
    assert (
        "&lt;P12&gt;" in (page := (tmp_path / "out/qa.html").read_text())
        and "0.150 m from the check" in page
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("id,x,y,z\n007,1.5,2,3\nB 2,4,5,6\n", "utf-8-sig"),
        ("007,1.5,2,3\r\n\r\nB 2,4,5,6,,\r\n", "utf-8"),
        ('sep=;\nPoint;Northing;Easting;Elevation (m)\n007;2;1,5;3\n"B 2";5;4;6\n;;;\n', "cp1252"),
        ("# survey of May\nName\tE\tN\tH\tRemark\n007\t1.5\t2\t3\tnail\nB 2\t4\t5\t6\n", "utf-16"),
    ],
)
def test_check_points_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    control = read_control(tmp_path / "a.csv")
    assert (control.ids, control.xyz.tolist()) == (["007", "B 2"], [[1.5, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    "line", ["b,4,5", "b,4,five,6", "b,4,5,6,swamp", "b,4,0,5,0,6,0", "b,4,5,nan"]
)
def test_a_faulty_check_point_is_refused_by_its_line(tmp_path, line):
    (tmp_path / "a.csv").write_text(f"id,x,y,z,cover\na,1,2,3,open\n{line}\n")
    with pytest.raises(InputError, match=r"a\.csv: line 3"):
        read_control(tmp_path / "a.csv")
