"""Scans that lie on their side, or whose units are unsaid, said elsewhere or stretched."""

import logging
import struct

import laspy
import numpy as np
import pyproj
import pytest

import flexnet
from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.errors import InputError
from flexnet.formats.clouds.reading import open_cloud
from flexnet.inference.up_axis import up_axis_of
from tests.survey.sites import CORNER, village, write_las

XYZ, _ = village(size=90)
US_FOOT = 1200 / 3937


@pytest.fixture(scope="module")
def model():
    return flexnet.load("airborne")


def written(model, source, name="out.laz"):
    model.predict_file(source, source.with_name(name))
    return read_cloud(source.with_name(name))


@pytest.mark.parametrize("corner", [CORNER, CORNER * 0])
def test_y_up_is_turned_and_what_is_unclear_is_refused(model, corner):
    x, y, z = (XYZ - CORNER + corner).T
    assert np.mean(model(np.column_stack([x, z, -y])).codes == model(XYZ).codes) > 0.98
    with pytest.raises(InputError, match="up_axis"):
        model(np.column_stack([x, -z, y]))
    if not corner.any():
        with pytest.raises(InputError, match="up_axis"):
            model(np.column_stack([z, x, y]))


def test_real_sites_are_upright_as_they_come_and_never_pass_on_their_side(real_data):
    paths = [*real_data.glob("airborne/[vh]*/*.laz"), *real_data.glob("airborne/terrain/*.laz")]
    found = {}
    for path in [*paths, real_data / "awkward/cliff.laz"]:
        xyz = np.random.default_rng(0).choice(laspy.read(path).xyz, 5000, replace=False)
        xyz -= xyz.min(0)
        assert up_axis_of(xyz) == up_axis_of(xyz[:, [1, 0, 2]]) == "z", path
        found[path.stem] = up_axis_of(xyz[:, [0, 2, 1]])
    assert found["us_nebraska"] == "y" and set(found.values()) <= {"y", None}


@pytest.mark.parametrize(
    ("scale", "shift"), [([1.3e-5, 9e-6, 1], [9, 47, 0]), (100, 0), (1000, 0), (1e-3, 0)]
)
def test_a_wrong_unit_without_a_crs_is_refused(model, tmp_path, scale, shift):
    write_cloud(tmp_path / "a.ply", Cloud((XYZ - CORNER) * scale + shift, None, {}))
    with pytest.raises(InputError, match=r"a\.ply has no CRS.*units="):
        model.predict_file(tmp_path / "a.ply", tmp_path / "b.ply")
    assert [path.name for path in tmp_path.iterdir()] == ["a.ply"]


def test_a_prj_is_read_and_copied_and_an_assumed_unit_is_said(model, tmp_path, caplog):
    source = write_las(tmp_path / "a.laz", XYZ / US_FOOT, crs=None)
    with caplog.at_level(logging.INFO, "flexnet"):
        written(model, source)
    assert "Metres are assumed" in caplog.text
    (tmp_path / "a.prj").write_text(wkt := pyproj.CRS(2263).to_wkt("WKT1_ESRI"))
    assert np.mean(written(model, source).classification == model(XYZ).codes) > 0.998
    assert (tmp_path / "out.prj").read_text() == wkt


def test_web_mercator_is_taken_at_its_true_scale(model, tmp_path):
    local = XYZ - CORNER + [0, 7_211_000, 0]
    to_web = pyproj.Transformer.from_crs(
        "+proj=tmerc +lon_0=-148 +ellps=WGS84", 3857, always_xy=True
    )
    web = np.column_stack([*to_web.transform(*local[:, :2].T), local[:, 2]])
    model = flexnet.load("airborne", confidence=True)
    found = written(model, write_las(tmp_path / "a.laz", web, crs="EPSG:3857"))
    assert np.abs(found.confidence - model(local).confidence).mean() < 1e-3


@pytest.mark.parametrize("between", [".ply", ".csv"])
def test_geokeys_and_the_time_type_survive_another_format(model, tmp_path, between):
    scan = laspy.read(write_las(tmp_path / "a.las", XYZ / US_FOOT, crs=None, point_format=1))
    keys = [1, 1, 0, 4, 1024, 0, 1, 1, 3072, 0, 1, 2263, 4096, 0, 1, 5703, 4099, 0, 1, 9003]
    scan.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", struct.pack("<20H", *keys)))
    scan.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    scan.gps_time[:] = 5.0 if between == ".ply" else 3e8
    scan.write(tmp_path / "a.las")
    (
        written(model, tmp_path / "a.las", f"b{between}"),
        written(model, tmp_path / f"b{between}", "c.las"),
    )
    header, back = laspy.read(tmp_path / "c.las").header, open_cloud(tmp_path / "c.las")
    assert back.crs.startswith("COMPD_CS[") and header.global_encoding.gps_time_type == 1
    assert [axis.unit_name for axis in header.parse_crs().axis_info] == ["US survey foot"] * 3


def test_a_new_las_has_single_returns(model, tmp_path):
    np.savetxt(tmp_path / "a.xyz", XYZ, "%.3f")
    cloud = written(model, tmp_path / "a.xyz")
    assert set(cloud.return_number) == set(cloud.number_of_returns) == {1}
