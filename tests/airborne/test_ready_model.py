"""The model that ships, its outputs, and adapting it."""

import laspy
import numpy as np
import pytest
import torch

import flexnet
from benchmarks import airborne_scores
from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.data.airborne import crops
from flexnet.errors import InputError
from flexnet.models.terrain import terrain_features
from flexnet.store.checkpoint import load_checkpoint
from flexnet.tasks import evaluate
from flexnet.tasks.segmentation.heights import heights_above
from tests.commands import AWKWARD, SHORT, last_checkpoint, metrics, run

CONTROL = AWKWARD / "control_metres.las"


@pytest.fixture(scope="module")
def model():
    return flexnet.load("airborne")


def test_it_is_small_and_is_what_its_experiment_trains(real_data, tmp_path):
    shipped = load_checkpoint("airborne")
    assert shipped.path.stat().st_size < 4e6 and shipped.path.with_suffix(".md").exists()
    few = [f"data.sources.{name}=null" for name in ("sparse", "field", "roofs_in_1")]
    few += ["data.sources.lidarhd.splits={train:'train/south_77050_627760*',val:'val/south*'}"]
    run(
        "train",
        "experiment=airborne",
        *SHORT,
        *few,
        "logger=csv",
        f"data.root={real_data}",
        f"output_dir={tmp_path}",
    )
    trained = load_checkpoint(tmp_path)
    assert (trained.model, trained.preprocessing) == (shipped.model, shipped.preprocessing)


@pytest.mark.parametrize(
    ("name", "score", "limit"),
    [("isprs/samp12", "total_error", 4), ("terrain/us_california_steep", "terrain_error", 0.25)],
)
def test_it_finds_the_ground_of_real_surveys(model, real_data, name, score, limit):
    cloud = read_cloud(real_data / f"airborne/{name}.laz")
    arguments = cloud.classification, model(cloud.xyz, **cloud.fields).codes
    assert (
        getattr(airborne_scores, score)(*[cloud.xyz] * (score == "terrain_error"), *arguments)
        < limit
    )


def test_low_points_are_noise_and_change_nothing_else(model, real_data):
    cloud = read_cloud(real_data / "airborne/terrain/us_california_steep.laz")
    random = np.random.default_rng(1)
    low = random.choice(cloud.xyz[cloud.classification == 2], 55) - random.uniform(
        2, 30, (55, 1)
    ) * [0, 0, 1]
    low = np.concatenate([low[:50], low[50:].repeat(10, 0) + random.normal(0, 0.4, (50, 3))])
    before = model(cloud.xyz).codes
    after = model(np.concatenate([cloud.xyz, low, low[:1] + [0, 0, 200]])).codes
    assert np.mean(after[-101:-1] == 7) >= 0.9 and after[-1] == 18
    assert np.mean(after[:-101] == before) >= 0.99


def test_constant_return_numbers_count_as_none(model):
    xyz = read_cloud(CONTROL).xyz
    first_of_two = {"return_number": np.ones(len(xyz)), "number_of_returns": np.full(len(xyz), 2)}
    np.testing.assert_array_equal(model(xyz, **first_of_two).confidence, model(xyz).confidence)


def test_vegetation_is_written_by_height_and_kept_classes_stay(tmp_path):
    scan = laspy.read(CONTROL)
    delivered = np.where(np.arange(12_000) % 7, scan.classification, 9)
    scan.classification = delivered
    scan.write(tmp_path / "in.las")
    settings = "keep=[9]", "height=true", "confidence=true", "vegetation_heights=[5,7]"
    run(
        "predict",
        "ckpt=airborne",
        f"input={tmp_path}/in.las",
        f"output={tmp_path}/out.laz",
        *settings,
    )
    out = laspy.read(tmp_path / "out.laz")
    codes, heights = np.asarray(out.classification), np.asarray(out.HeightAboveGround)
    np.testing.assert_array_equal(codes == 9, delivered == 9)
    plants = np.isin(codes, (3, 4, 5))
    assert set(codes[plants]) == {3, 4, 5} and (out.confidence[codes == 9] == 1).all()
    np.testing.assert_array_equal(codes[plants], 3 + np.digitize(heights[plants], [5, 7]))
    design = np.column_stack([out.xyz[:, :2] - out.xyz[0, :2], np.ones(12_000)])
    ground = np.linalg.lstsq(design[delivered == 2], out.xyz[delivered == 2, 2])[0]
    assert np.abs(heights - (out.xyz[:, 2] - design @ ground)).max() < 0.2


def test_settings_that_cannot_apply_are_named(scan_run, photo_run, pairs, tmp_path):
    with pytest.raises(InputError, match="vegetation_heights: expected"):
        flexnet.load("airborne", vegetation_heights=[2, 1])
    with pytest.raises(InputError, match="no classes for keep"):
        flexnet.load("airborne", keep=2)(np.eye(3))
    paths = f"input={pairs}/val/input", f"output={tmp_path}"
    assert "report does not apply" in run("predict", f"ckpt={photo_run}", *paths, "report=a.html")


@pytest.mark.parametrize("seed", range(3))
def test_heights_and_terrain_inputs_do_not_change_with_the_slope(seed):
    random = np.random.default_rng(seed)
    ground, slope = random.random((4000, 3)) * [60, 60, 0], random.uniform(-0.8, 0.8, 2)
    above = random.random((300, 3)) * [40, 40, 20] + [10, 10, 3]
    xyz = np.concatenate([ground, above])
    xyz[:, 2] += xyz[:, :2] @ slope
    xyz += [7e5, 6e6, 900]
    np.testing.assert_allclose(heights_above(xyz[:4000], xyz[4000:], 1.0), above[:, 2], atol=0.1)
    features = terrain_features(torch.from_numpy(xyz), None, 0.5, (6, 18))
    # A height above a cell's lowest point would be off by the whole rise across that cell.
    errors = np.abs(features[4000:, :2].expm1().numpy() / 8 - above[:, 2:])
    assert (errors < 0.12 * np.hypot(*slope) * np.array([3, 9])).all()
    np.testing.assert_allclose(features[4000:, 6].expm1(), np.hypot(*slope), atol=0.05)
    order = torch.randperm(4300)
    shuffled = terrain_features(torch.from_numpy(xyz)[order], None, 0.5, (6, 18))
    torch.testing.assert_close(shuffled, features[order], rtol=0, atol=1e-3)


def test_generated_land_is_finite_and_has_every_class():
    seen = 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        patch = (
            crops.forest(random, 1500) if seed % 3 == 0 else crops.town(random, 1500, seed % 3 == 1)
        )
        patch = crops.as_surveyed(random, patch, rough=True)
        assert len(patch.xyz) and np.isfinite(patch.xyz).all() and patch.candidates.any(1).all()
        seen += patch.candidates.sum(0)
    assert seen.all()


@pytest.mark.usefixtures("undrawn")
def test_painted_patches_add_a_class_and_the_others_survive(model, tmp_path):
    cloud = read_cloud(CONTROL)
    before, (x, y, _) = model(cloud.xyz).codes, (cloud.xyz - cloud.xyz.min(0)).T
    roof = cloud.classification == 6
    painted = np.where(roof & (x < 10), 64, np.where((cloud.classification == 2) & (y < 3), 2, 1))
    write_cloud(tmp_path / "scans/a.las", Cloud(cloud.xyz, None, {"classification": painted}))
    schedule = (
        "trainer.max_epochs=1",
        "data.steps_per_epoch=30",
        "data.crop_points=3000",
        "data.batch_size=1",
        "task.lr=0.004",
    )
    printed = run(
        "train",
        "init=airborne",
        "data=clouds",
        *schedule,
        "logger=csv",
        f"data.root={tmp_path}/scans",
        f"output_dir={tmp_path}/run",
    )
    assert 'probably means "not painted"' in printed and "Before adapting" in printed
    after = flexnet.load(tmp_path / "run")(cloud.xyz).codes
    assert np.mean(after[roof] == 64) > 0.8 and np.mean(after[~roof] == before[~roof]) > 0.97
    assert 5 in after  # which nobody painted
    scored = sum(map(sum, metrics(tmp_path / "run")["confusion"]))
    assert 0.15 < scored / (painted != 1).sum() < 0.35
    assert evaluate(tmp_path / "run").confusion == metrics(tmp_path / "run")["confusion"]
    run("train", f"resume={tmp_path}/run", "trainer.max_epochs=2", "data.steps_per_epoch=1")
    assert last_checkpoint(tmp_path / "run")["state_dict"]["teacher.known"].tolist() == [
        True
    ] * 6 + [False]


def test_held_out_squares_are_never_learnt_from(tmp_path):
    cloud = read_cloud(CONTROL)
    painted = np.where(cloud.y < cloud.y.min() + 8, cloud.classification, 0)
    write_cloud(tmp_path / "a.las", Cloud(cloud.xyz, None, {"classification": painted}))
    data = flexnet.data.CloudData(tmp_path)
    data.prepare(load_checkpoint("airborne").preprocessing)
    (train,), (val,) = data.samples.scenes, data.held_out["val"]
    records = train.store.sample(12_000)
    learnt, scored = (scene.codes(records) > 0 for scene in (train, val))
    assert not (learnt & scored).any() and (learnt | scored).sum() == (painted > 0).sum()
