"""The model that ships, its outputs, and adapting it."""

import laspy
import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree

import flexnet
from benchmarks import airborne_scores
from benchmarks.airborne_scores import surface_error
from flexnet._files import sha256
from flexnet.airborne.data_module import AirborneSurveys
from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.errors import InputError
from flexnet.models.terrain import terrain_features
from flexnet.store.checkpoint import load_checkpoint
from flexnet.tasks import evaluate
from flexnet.tasks.segmentation.heights import heights_above
from tests.commands import AWKWARD, ROOT, SHORT, last_checkpoint, metrics, run

pytestmark = pytest.mark.usefixtures("undrawn")

SIX_CLASSES = ROOT / "tests/release/v0.2.0/airborne.safetensors"
CONTROL = AWKWARD / "control_metres.las"


@pytest.fixture(scope="module")
def model():
    return flexnet.load("airborne")


def test_it_is_small_and_is_what_its_experiment_trains(real_data, tmp_path):
    shipped = load_checkpoint("airborne")
    assert shipped.path.stat().st_size < 4e6 and shipped.path.with_suffix(".md").exists()
    others = "sparse", "field", "roofs_in_1", "ditches", "open_water", "towers_in_1", "summit"
    few = [f"data.sources.{name}=null" for name in others]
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
    own = {"name": "airborne", "seen_codes": [], "target_scales": []}
    assert (trained.model, trained.head) == (shipped.model, shipped.head)
    assert trained.preprocessing | own == shipped.preprocessing | own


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
    with pytest.raises(InputError, match=r"vegetation_heights, or .*: expected"):
        flexnet.load("airborne", vegetation_heights=[2, 1])
    with pytest.raises(InputError, match="no classes for keep"):
        flexnet.load("airborne", keep=2)(np.eye(3))
    paths = f"input={pairs}/val/input", f"output={tmp_path}"
    assert "report does not apply" in run(
        "predict", f"ckpt={photo_run}", *paths, "report=a.html", status=1
    )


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


def test_a_run_that_began_with_six_classes_gets_samples_of_those(tmp_path):
    names = ["other", "ground", "vegetation", "building", "low noise", "high noise"]
    label_map = {1: "other", 2: "ground", 5: "vegetation", 6: "building", 7: names[4], 18: names[5]}
    settings = {"inputs": ["echoes"], "voxel_size": 0.5, "crop_points": 1500}
    data = AirborneSurveys(root=CONTROL, classes=names, label_map=label_map, **settings)
    data.resumed = load_checkpoint(SIX_CLASSES).preprocessing
    data.prepare()
    assert "surfaces" not in data.spec.stages
    for sample in (data.samples[number] for number in range(40)):
        assert sample["candidates"].shape[1] == 6 and sample["candidates"].any(1).all()


@pytest.mark.parametrize("shifts", [(1, 0), (1, 1)], ids=["numbers", "numbers and totals"])
def test_return_numbers_from_0_and_another_altitude_change_no_label(model, real_data, shifts):
    cloud = read_cloud(real_data / "airborne/terrain/us_california_steep.laz")
    names = "return_number", "number_of_returns"
    expected = model(cloud.xyz, **cloud.fields)
    from_zero = {name: cloud[name] - shift for name, shift in zip(names, shifts, strict=True)}
    np.testing.assert_array_equal(model(cloud.xyz, **from_zero).confidence, expected.confidence)
    assert np.mean(model(cloud.xyz + [0, 0, 47.3], **cloud.fields).codes == expected.codes) > 0.995


@pytest.mark.parametrize(
    ("name", "truth", "code"),
    [("power_line", 14, 14), ("big_roof", 6, 6), ("shallow_water", 40, 2), ("cliff", 2, 2)],
)
def test_what_once_misled_it(model, real_data, name, truth, code):
    cloud = read_cloud(real_data / f"awkward/{name}.laz")
    assert np.mean(model(cloud.xyz, **cloud.fields).codes[cloud.user_data == truth] == code) > 0.95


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
    # In 30 m, no painted ground lies well away from the rest, and the run says so.
    assert "validation scores the training data" in printed and scored == (painted != 1).sum()
    assert evaluate(tmp_path / "run").confusion == metrics(tmp_path / "run")["confusion"]
    run("train", f"resume={tmp_path}/run", "trainer.max_epochs=2", "data.steps_per_epoch=1")
    assert last_checkpoint(tmp_path / "run")["state_dict"]["teacher.known"].tolist() == [
        True
    ] * 10 + [False]


@pytest.mark.parametrize("seed", range(3))
def test_the_painted_labels_that_are_scored_lie_well_away_from_those_learnt(tmp_path, seed):
    random = np.random.default_rng(seed)
    xyz = random.random((40_000, 3)) * [200, 200, 0.1] + [7e5, 6e6, 0]
    is_painted = (np.abs(xyz[:, None, :2] - random.choice(xyz, 9)[:, :2]).max(2) < 7).any(1)
    painted = np.where(is_painted, random.choice([2, 9], len(xyz)), 0)
    write_cloud(tmp_path / "a.las", Cloud(xyz, None, {"classification": painted}))
    data = flexnet.data.CloudData(tmp_path)
    data.prepare(load_checkpoint("airborne").preprocessing)
    places = []
    for (scene,) in (data.samples.crops.scenes, data.held_out["val"]):
        records = scene.store.read(np.flatnonzero(scene.own))
        places.append(records["xyz"][records["code"] > 0, :2])
    assert cKDTree(places[0]).query(places[1])[0].min() >= 16
    assert len(places[0]) > 0.6 * is_painted.sum() and len(places[1]) > 0.08 * is_painted.sum()
    is_elsewhere = [bool(data.samples[number]["elsewhere"].all()) for number in range(4)]
    assert is_elsewhere == [False, True, False, False]


def test_the_squares_that_a_stored_run_holds_out_are_never_learnt_from(tmp_path):
    cloud = read_cloud(CONTROL)
    painted = np.where(cloud.y < cloud.y.min() + 8, cloud.classification, 0)
    write_cloud(tmp_path / "a.las", Cloud(cloud.xyz, None, {"classification": painted}))
    data = flexnet.data.CloudData(tmp_path)
    file = {"file": "a.las", "sha256": sha256(tmp_path / "a.las")}
    data.resumed = load_checkpoint(SIX_CLASSES).preprocessing | {"is_partly_labelled": True}
    data.resumed_split = {s: [file | {"squares": [2.0, s == "val"]}] for s in ("train", "val")}
    data.prepare()
    (train,), (val,) = data.samples.crops.scenes, data.held_out["val"]
    records = train.store.sample(12_000)
    learnt, scored = (scene.codes(records) > 0 for scene in (train, val))
    assert not (learnt & scored).any() and (learnt | scored).sum() == (painted > 0).sum()


@pytest.mark.parametrize("name", ["lowland/de_fields", "airborne/hard/fr_corsica_coast"])
def test_dry_land_gets_no_water(real_data, name):
    cloud = read_cloud(real_data / f"{name}.laz")
    returns = {name: cloud[name] for name in ("return_number", "number_of_returns")}
    codes = flexnet.load("airborne")(cloud.xyz, **returns).codes
    assert surface_error(cloud.xyz, cloud.classification, codes) < 0.45  # Corsica's cliff stays
    is_water = codes == 9
    assert np.mean(is_water & (cloud.classification != 9)) <= 0.001
    assert is_water.sum() >= 0.5 * (cloud.classification == 9).sum()
