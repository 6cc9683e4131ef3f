"""What users stored with a release opens whole."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import flexnet
from flexnet.data import read_cloud, read_image
from flexnet.store.building import locate
from flexnet.store.migrations import FORMAT_VERSION
from flexnet.store.names import STORED_NAMES, stored_name
from tests.commands import AWKWARD, FIXTURES, ROOT, last_checkpoint, metrics, run

FORMAT_1, FORMAT_2 = (Path(__file__).parent / name for name in ("v0.1.0", "v0.2.0"))
RUNS = [FORMAT_1 / "segmentation", FORMAT_1 / "enhancement", FORMAT_2 / "segmentation"]
pytestmark = pytest.mark.usefixtures("undrawn")
each_run = pytest.mark.parametrize("stored", RUNS, ids=lambda run: "/".join(run.parts[-2:]))
# Every `_target_` that a release has put in a checkpoint or in a run's config.
RELEASED_NAMES = {
    "models": "FlexConvNet HDRNet LowLightNet PointNet2",
    "data": "AirborneSurveys CloudData ImagePairs S3DIS ShapeNetPart StreetScenes TonedPhotos",
    "tasks": "Checkpoints Enhancement Progress Segmentation",
    "report": "CsvLogger TensorBoardLogger WandbLogger",
}


def uninterrupted(stored):
    return json.loads(stored.with_name("uninterrupted.json").read_text())[stored.name]


def test_every_released_name_finds_its_class_and_is_stored_again():
    for package, names in RELEASED_NAMES.items():
        for name in names.split():
            kind = locate("model", f"flexnet.{package}.{name}")
            assert (kind.__name__, stored_name(kind)) == (name, f"flexnet.{package}.{name}")


def test_the_configs_that_runs_store_name_classes_through_the_table():
    paths = [path for path in ROOT.glob("configs/**/*.yaml") if path.parent.name != "runtime"]
    named = {n for path in paths for n in re.findall(r"_target_: (flexnet\S+)", path.read_text())}
    assert named == set(STORED_NAMES)


@pytest.mark.parametrize("release", [FORMAT_1, FORMAT_2], ids=lambda path: path.name)
def test_a_stored_model_labels_as_it_did(release, tmp_path):
    model = flexnet.load(release / "segmentation/checkpoints/last.ckpt", confidence=True)
    model.predict_file(FIXTURES / "labelled.ply", tmp_path / "out.ply")
    found, expected = read_cloud(tmp_path / "out.ply"), read_cloud(release / "labelled.ply")
    np.testing.assert_array_equal(found.prediction, expected.prediction)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-3)


def test_a_stored_airborne_model_keeps_the_roles_of_its_classes():
    model = flexnet.load(FORMAT_2 / "airborne.safetensors")
    roles = [None, "ground", "vegetation by height", None, "low noise", "high noise"]
    assert [each.role for each in model.spec.classes] == roles
    cloud, expected = read_cloud(AWKWARD / "control_metres.las"), FORMAT_2 / "airborne_codes.npz"
    # Other processors round otherwise, which may turn a near tie.
    assert np.mean(model(cloud.xyz, **cloud.fields).codes == np.load(expected)["codes"]) > 0.999


@pytest.mark.parametrize(
    ("release", "model"),
    [(FORMAT_1, "enhancement/checkpoints/last.ckpt"), (FORMAT_2, "low_light.safetensors")],
    ids=["v0.1.0", "v0.2.0"],
)
def test_a_stored_model_enhances_as_it_did(release, model):
    found = flexnet.load(release / model)(read_image(FIXTURES / "photo.png").data)
    assert np.abs(found.astype(int) - read_image(release / "enhanced.png").data).max() <= 1


@each_run
def test_a_stored_run_resumes_to_the_releases_result(stored, tmp_path):
    folder, expected = shutil.copytree(stored, tmp_path / "run"), uninterrupted(stored)
    printed = run("train", f"resume={folder}")
    assert "Epoch 1/2" not in printed and "Epoch 2/2" in printed
    assert last_checkpoint(folder)["format_version"] == FORMAT_VERSION
    weights = last_checkpoint(folder)["weights"][expected["weight"]].flatten()[:9]
    # Other processors round otherwise. A lost optimiser state moves these ten times as far.
    tolerance = {"segmentation": 2e-3, "enhancement": 2e-5}[stored.name]
    assert weights.tolist() == pytest.approx(expected["values"], abs=tolerance)
    assert metrics(folder)[expected["score"]] == pytest.approx(expected["test"], rel=0.01)
    steps = [line.partition(",")[0] for line in (folder / "history.csv").read_text().splitlines()]
    assert steps[1:5] == ["9", "19", "29", "39"]


@each_run
def test_a_stored_model_scores_as_it_did_and_can_be_tuned(stored, tmp_path):
    task, best, key = stored.name, stored / "checkpoints/best.ckpt", uninterrupted(stored)["score"]
    header, *rows = (line.split(",") for line in (stored / "history.csv").read_text().splitlines())
    validated = float(rows[1][header.index(f"val/{key}")])
    run("evaluate", f"ckpt={best}", "split=val", f"output_dir={tmp_path}/eval")
    assert metrics(tmp_path / "eval")[key] == pytest.approx(validated, abs=0.05)
    frozen = ["task.lr=0", "trainer.max_epochs=1", "data.steps_per_epoch=1", "logger=csv"]
    frozen += ["data.thumbnail_size=8"] * (task == "enhancement")
    run("train", f"task={task}", f"init={best}", *frozen, f"output_dir={tmp_path}/tuned")
    assert metrics(tmp_path / "tuned")["validation"][key] == pytest.approx(validated, rel=0.2)
