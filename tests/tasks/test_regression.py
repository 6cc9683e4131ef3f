"""Training, scoring and using a model of values."""

import json

import laspy
import numpy as np
import pytest

import flexnet
from flexnet.cli import viewer
from flexnet.data import Cloud, CloudData, read_cloud, write_cloud
from flexnet.errors import InputError
from flexnet.formats.clouds.reading import open_cloud
from tests.commands import SCANS, last_checkpoint, metrics, run, street

pytestmark = pytest.mark.usefixtures("undrawn")
TRAINING = [*SCANS, "task=regression"]


def with_values(seed, hidden=np.nan):
    """The height in millimetres is known in the west, and a shade of the colour in the east."""
    cloud = street(seed)
    is_west = cloud.xyz[:, 0] < 20
    height = np.where(is_west, 5000 + 1000 * cloud.xyz[:, 2], hidden)
    shade = np.where(is_west, hidden, 3 * cloud.rgb[:, 1])
    return Cloud(cloud.xyz, cloud.rgb, {"height": height, "shade": shade})


def write_values(root, hidden=np.nan):
    for seed, split in enumerate(["train", "train", "val", "test", "test"]):
        write_cloud(root / split / f"{seed}.ply", with_values(seed, hidden))
    return root


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    return write_values(tmp_path_factory.mktemp("values"))


@pytest.fixture(scope="module")
def value_run(values, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    given = f"data.root={values}", "data.targets=[height,shade]", "data.steps_per_epoch=100"
    run("train", *TRAINING, *given, f"output_dir={folder}")
    return folder


def test_it_learns_targets_that_no_point_has_together(value_run):
    scores = metrics(value_run)
    assert scores["r2/height"] > 0.8 and scores["r2/shade"] > 0.8
    assert (value_run / "pictures/worst_1.png").exists()


def test_scores_are_numpys_from_the_written_files(value_run, values, tmp_path):
    run("predict", f"ckpt={value_run}", f"input={values / 'test'}", f"output={tmp_path}")
    clouds, scores = [read_cloud(path) for path in tmp_path.glob("*.ply")], metrics(value_run)
    for name in ("height", "shade"):
        truth, found = (np.concatenate([c[f] for c in clouds]) for f in (name, f"predicted_{name}"))
        assert np.isfinite(found).all()
        errors = (found - truth)[np.isfinite(truth)]
        assert scores[f"rmse/{name}"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
        assert scores[f"mae/{name}"] == pytest.approx(np.abs(errors).mean(), rel=1e-4)
        r2 = 1 - np.mean(errors**2) / np.nanvar(truth)
        assert scores[f"r2/{name}"] == pytest.approx(r2, rel=1e-4)
    assert scores["rmse"] == pytest.approx((scores["rmse/height"] + scores["rmse/shade"]) / 2)
    answer = flexnet.load(value_run)(clouds[0].xyz, rgb=clouds[0].rgb)
    np.testing.assert_allclose(answer["height"], clouds[0]["predicted_height"], rtol=1e-4)


def test_the_label_field_is_the_target_and_may_have_another_name_later(values, tmp_path):
    folder = tmp_path / "run"
    run(
        "train", *TRAINING, f"data.root={values}", "data.label_field=height", f"output_dir={folder}"
    )
    run("train", f"resume={folder}", "trainer.max_epochs=2")
    for seed in (3, 4):
        cloud = with_values(seed)
        cloud.fields = {"height": cloud.shade, "level": cloud.height}
        write_cloud(tmp_path / f"other/{seed}.ply", cloud)
    given = f"data.root={tmp_path / 'other'}", "data.label_field=level"
    run("evaluate", f"ckpt={folder}", *given, f"output_dir={tmp_path / 'eval'}")
    assert metrics(tmp_path / "eval")["rmse"] == pytest.approx(metrics(folder)["rmse"])


def test_a_marker_for_no_value_is_refused_until_it_is_explained(values, tmp_path):
    given = *TRAINING, f"data.root={write_values(tmp_path, -9999)}", "data.label_field=height"
    assert "data.ignore=[-9999]" in run("train", *given, f"output_dir={tmp_path}/a", status=1)
    run("train", *given, "data.ignore=[-9999]", f"output_dir={tmp_path / 'marked'}")
    run("train", *given, f"data.root={values}", f"output_dir={tmp_path / 'plain'}")
    assert metrics(tmp_path / "marked")["rmse"] == metrics(tmp_path / "plain")["rmse"]


def prepared(root, **settings):
    data = CloudData(root, label_field="depth", label_type="value", **settings)
    data.prepare()
    return data


@pytest.mark.parametrize("markers", [[-9999.9], [65535], [-327.68], [-32768, -9999], [-(2**31)]])
def test_every_marker_is_found(markers, tmp_path):
    xyz, random, known = street(0).xyz, np.random.default_rng(0), []
    depth = np.where(xyz[:, 0] < 8, random.choice(markers, len(xyz)), random.normal(5, 1, len(xyz)))
    write_cloud(tmp_path / "a.ply", Cloud(xyz, None, {"depth": depth}))
    for _ in markers:
        with pytest.raises(InputError, match="no value") as error:
            prepared(tmp_path, ignore=known or None)
        known = json.loads(str(error.value).split("=")[1].partition(", or")[0])
    np.testing.assert_allclose(prepared(tmp_path, ignore=known).spec.target_scales, [[5, 1]], 0.05)
    assert prepared(tmp_path, ignore=[]).spec.target_scales[0][1] > 50


def test_the_marker_that_a_las_file_declares_is_no_value(tmp_path):
    scan = laspy.create(point_format=6)
    scan.add_extra_dim(laspy.ExtraBytesParams("depth", "i2", "", [1], [0.01], [-5]))
    scan.xyz = xyz = street(0).xyz
    scan.points.array["depth"] = np.where(xyz[:, 0] < 8, -5, np.arange(len(xyz)) % 201)
    scan.write(tmp_path / "a.las")
    assert prepared(tmp_path).spec.target_scales[0][0] == pytest.approx(2, abs=0.02)


def test_a_few_values_in_a_large_scan_give_their_scale(tmp_path):
    cloud = street(0, density=30)
    depth = np.full(len(cloud), np.nan)
    depth[[1, 20_003, 40_001]] = 10, 20, 60
    write_cloud(tmp_path / "a.ply", Cloud(cloud.xyz, None, {"depth": depth}))
    data = prepared(tmp_path)
    np.testing.assert_allclose(data.spec.target_scales, [[30, np.nanstd(depth)]])
    assert data.augmentation.scale == data.augmentation.stretch == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "Name the field to learn"),
        (["data.label_field=depth"], "has no field depth"),
        (["data.label_field=height", "data.inputs=[height]"], "would give data.targets away"),
        (["data.label_field=height", "data.classes=[a,b]"], "do not apply to values"),
    ],
)
def test_a_wrong_setting_is_named(given, message, values, tmp_path):
    given = *TRAINING, f"data.root={values}", *given, f"output_dir={tmp_path}"
    assert message in run("train", *given, status=1)


def test_a_level_that_whole_crops_share_is_learnt(tmp_path):
    for seed, lift in enumerate([*range(0, 70, 7), 30]):
        xyz = street(seed, density=1).xyz + [100 * seed, 0, lift]
        cloud = Cloud(xyz, None, {"depth": 90 - xyz[:, 2]})
        write_cloud(tmp_path / f"{'val' if lift == 30 else 'train'}/{seed}.ply", cloud)
    given = f"data.root={tmp_path}", "data.label_field=depth", "data.steps_per_epoch=200"
    given += "data.inputs=[z]", "data.input_dropout=0"
    run("train", *TRAINING, *given, f"output_dir={tmp_path / 'run'}")
    model, xyz = flexnet.load(tmp_path / "run"), street(99, density=1).xyz
    for lift in (10, 50):
        assert np.abs(model(xyz + [0, 0, lift])["depth"] - (90 - lift - xyz[:, 2])).mean() < 5


def test_the_viewer_shows_predicted_values(tmp_path):
    xyz = np.random.default_rng(0).random((50, 3))
    fields = {"predicted_depth": np.arange(50.0), "label": np.ones(50)}
    write_cloud(tmp_path / "a.laz", Cloud(xyz, None, fields))
    file = open_cloud(tmp_path / "a.laz")
    _, colors, legend = viewer.colored_points(file, viewer._default_color(file), {"max_points": 99})
    assert list(legend) == ["0.49", "24.5", "48.51"] and len(np.unique(colors, axis=0)) == 50


def test_batch_norms_keep_their_statistics_from_halfway(value_run):
    state = last_checkpoint(value_run)["state_dict"]
    assert {int(count) for name, count in state.items() if "num_batches" in name} == {50}
