"""What a scan means: withheld and stray points, units and axes. For any model."""

import laspy
import numpy as np
import pyproj
import pytest

import flexnet
from flexnet.data import Cloud, CloudData, read_cloud, write_cloud
from flexnet.data.clouds.strays import HIGH, LOW, find_strays
from flexnet.errors import InputError
from flexnet.formats.clouds.reading import open_cloud
from flexnet.formats.clouds.units import units_of_geokeys, units_of_wkt
from flexnet.tasks import evaluate
from tests.commands import AWKWARD, FIXTURES, SCANS, run

pytestmark = pytest.mark.usefixtures("undrawn")

CONTROL, US_FOOT = AWKWARD / "control_metres.las", 1200 / 3937


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    settings = "data.steps_per_epoch=40", "data.inputs=[]", "logger=csv", f"data.root={CONTROL}"
    run("train", *SCANS, *settings, f"output_dir={folder}")
    return folder


@pytest.fixture(params=["airborne", "own"])
def label(request, tmp_path):
    model = "airborne" if request.param == "airborne" else request.getfixturevalue("own_run")

    def labelled(path, **settings):
        target = tmp_path / f"out{path.suffix}"
        flexnet.load(model, **settings).predict_file(path, target)
        before, after = read_cloud(path), read_cloud(target)
        np.testing.assert_array_equal(after.xyz, before.xyz)
        return after["prediction" if "prediction" in after else "classification"]

    labelled.control = labelled(CONTROL)
    assert (
        np.mean(
            np.where(np.isin(labelled.control, (3, 4)), 5, labelled.control)
            == read_cloud(CONTROL).classification
        )
        > 0.93
    )
    return labelled


def test_withheld_points_are_not_seen_and_keep_their_class(label):
    cloud, codes = read_cloud(AWKWARD / "withheld_noise.las"), label(AWKWARD / "withheld_noise.las")
    np.testing.assert_array_equal(codes[cloud.withheld == 0], label.control)
    np.testing.assert_array_equal(
        codes[cloud.withheld == 1], cloud.classification[cloud.withheld == 1]
    )


def test_stray_points_leave_the_other_labels_alone(label, tmp_path):
    scan = laspy.read(AWKWARD / "withheld_noise.las")
    usual = np.asarray(scan.withheld) == 0
    scan.withheld[:], scan.classification[:] = 0, 0
    scan.write(tmp_path / "strays.las")
    assert np.mean(label(tmp_path / "strays.las")[usual] == label.control) >= 0.995


@pytest.mark.parametrize("name", ["feet.las", "feet_geokeys.las", "degrees.las"])
def test_other_units_give_the_controls_labels(label, name, warnings_logged):
    assert np.mean(label(AWKWARD / name) == label.control) > 0.99 and not warnings_logged


def test_heights_in_another_unit_than_x_and_y(label, tmp_path):
    scan = laspy.read(CONTROL)
    scan.z = scan.z / US_FOOT
    scan.header.vlrs.clear()
    scan.write(tmp_path / "unsaid.las")
    scan.header.add_crs(pyproj.CRS("EPSG:26913+6360"))
    scan.write(tmp_path / "mixed.las")
    assert np.mean(label(tmp_path / "mixed.las") == label.control) > 0.995
    assert np.mean(label(tmp_path / "unsaid.las", units=["m", "us-ft"]) == label.control) > 0.995


def test_the_setting_overrides_the_crs_and_an_odd_scale_is_named(label, warnings_logged):
    label(AWKWARD / "feet.las", units="mm")
    assert (
        "point spacing of 0.00" in warnings_logged[0]
        and "learnt from spacings of 0." in warnings_logged[0]
    )


def test_another_up_axis_is_found_and_can_be_set(label, warnings_logged):
    assert np.mean(label(AWKWARD / "y_up.xyz") == label.control) > 0.98
    assert np.mean(label(AWKWARD / "y_up.xyz", up_axis="y") == label.control) > 0.98
    assert not warnings_logged
    assert np.mean(label(AWKWARD / "y_up.xyz", up_axis="z") == label.control) < 0.9


def test_arrays_take_units_and_withheld_points():
    model, cloud = flexnet.load("airborne", height=True), read_cloud(AWKWARD / "withheld_noise.las")
    metres = model(cloud.xyz, **cloud.fields)
    feet = model(cloud.xyz / 0.3048, units="ft", **cloud.fields)
    assert np.mean(metres.codes == feet.codes) > 0.999 and set(feet.codes[-24:]) == {7, 18}
    np.testing.assert_allclose(feet.height * 0.3048, metres.height, atol=0.01)
    with pytest.raises(InputError, match="Did you mean us-ft"):
        model(cloud.xyz, units="usft")


def test_a_format_1_model_converts_only_on_request(tmp_path, warnings_logged):
    def labelled(path, **settings):
        flexnet.load(FIXTURES / "segmentation_v1.ckpt", **settings).predict_file(
            path, tmp_path / "o.las"
        )
        return read_cloud(tmp_path / "o.las").classification

    control, unconverted = labelled(CONTROL), labelled(AWKWARD / "feet.las")
    assert any("is in us-ft" in text and "units=crs" in text for text in warnings_logged)
    np.testing.assert_array_equal(unconverted, labelled(AWKWARD / "feet.las", units="m"))
    assert (
        np.mean(labelled(AWKWARD / "feet.las", units="crs") == control)
        > 0.99
        > np.mean(unconverted == control)
    )


@pytest.mark.parametrize(
    "name", ["withheld_noise.las", "feet.las", "feet_geokeys.las", "degrees.las"]
)
def test_training_and_scoring_see_the_control(name, own_run):
    control, other = (CloudData(path, inputs=[]) for path in (CONTROL, AWKWARD / name))
    control.prepare(), other.prepare()
    assert (
        other.spec.codes
        == control.spec.codes
        == {"ground": [2], "high vegetation": [5], "building": [6]}
    )
    assert other.spec.voxel_size == pytest.approx(control.spec.voxel_size, rel=0.03)
    scores = [evaluate(own_run, {"root": path}, split="all") for path in (CONTROL, AWKWARD / name)]
    assert scores[1].files[0]["points"] == 12_000
    assert scores[1].scores["miou"] == pytest.approx(scores[0].scores["miou"], abs=1.5)


def test_training_warns_of_another_up_axis_and_leaves_strays_out(tmp_path, warnings_logged):
    CloudData(AWKWARD / "y_up.xyz").prepare()
    assert "data.up_axis=y" in warnings_logged.pop()
    cloud = read_cloud(AWKWARD / "withheld_noise.las")
    write_cloud(tmp_path / "a.ply", Cloud(cloud.xyz, None, {"label": cloud.classification}))
    data = CloudData(tmp_path, ignore=[7, 18], augment=False)
    data.prepare()
    assert sum(int((data.samples[n]["labels"] < 0).sum()) for n in range(5)) == 0


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({1024: 1, 3072: 2232}, (US_FOOT, US_FOOT, "plane")),
        ({1024: 1, 3072: 32104, 3076: 9003}, (US_FOOT, US_FOOT, "plane")),
        ({1024: 1, 3072: 32767, 3076: 9002, 4099: 9001}, (0.3048, 1, "plane")),
        ({1024: 1, 3072: 26910, 4096: 6360}, (1, US_FOOT, "plane")),
        ({1024: 2, 2048: 4326}, (1, 1, "angles")),
        ({1024: 1, 2048: 4269, 3072: 32767}, None),
    ],
)
def test_geotiff_keys(keys, expected):
    assert units_of_geokeys(keys) == (expected and pytest.approx(expected))


@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
def test_wkt_in_each_dialect(version):
    for name, expected in {
        "EPSG:2263": (US_FOOT, US_FOOT, "plane"),
        "EPSG:2992+5703": (0.3048, 1, "plane"),
        "EPSG:4269+6360": (1, US_FOOT, "angles"),
    }.items():
        assert units_of_wkt(pyproj.CRS(name).to_wkt(version)) == pytest.approx(expected)
    assert units_of_wkt("no CRS") is None


def test_a_real_survey_in_feet(real_data):
    assert open_cloud(real_data / "airborne/val/us_nebraska.laz").units()[:2] == pytest.approx(
        [US_FOOT] * 2
    )


@pytest.mark.parametrize("seed", range(5))
def test_strays_are_found_on_slopes_but_sparse_ground_is_none(seed):
    random = np.random.default_rng(seed)
    land = random.random((20_000, 3)) * [60, 60, 0.1]
    canopy = land + [0, 0, 9] + random.random((20_000, 1)) * [0, 0, 1]
    odd = np.concatenate(
        [land[:20] - [0, 0, 12], land[:1].repeat(10, 0) - [0, 0, 20], land[:3] + [0, 0, 90]]
    )
    for points in (land, canopy, odd):
        points[:, 2] += 0.1 * seed * points[:, 0]
    found = find_strays(np.concatenate([land, odd]), 0.5)
    assert found.tolist() == [0] * 20_000 + [LOW] * 30 + [HIGH] * 3
    assert np.mean(find_strays(np.concatenate([land[:400], canopy]), 0.5)[:400] != 0) < 0.05
