"""What users stored with a release opens whole."""

import json
import re
import shutil
from pathlib import Path

import hydra
import numpy as np
import pytest

import flexnet
from flexnet.data import read_cloud, read_image
from flexnet.store.instantiate import locate
from flexnet.store.migrations import FORMAT_VERSION
from flexnet.store.names import TARGETS, stored_name
from tests.commands import AWKWARD, FIXTURES, ROOT, last_checkpoint, metrics, run

RELEASES = FORMAT_1, FORMAT_2, FORMAT_3 = [Path(__file__).parent / f"v0.{n}.0" for n in (1, 2, 3)]
RUNS = [FORMAT_1 / "enhancement", *(release / "segmentation" for release in RELEASES)]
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


def test_every_released_name_finds_its_class():
    for package, names in RELEASED_NAMES.items():
        for name in names.split():
            kind = locate("model", f"flexnet.{package}.{name}")
            assert (kind.__name__, stored_name(kind)) == (name, TARGETS[name])


def test_every_name_in_a_config_imports_and_is_in_the_table():
    paths = [path for path in ROOT.glob("configs/**/*.yaml") if path.parent.name != "runtime"]
    named = {
        n for path in paths for n in re.findall(r"_target_: (flexnet[\w.]+)", path.read_text())
    }
    assert len(named) > 15 and named <= set(TARGETS.values())
    assert all(hydra.utils.get_class(target).__name__ == name for name, target in TARGETS.items())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_stored_model_labels_as_it_did(release, tmp_path):
    model = flexnet.load(release / "segmentation/checkpoints/last.ckpt", confidence=True)
    model.predict_file(FIXTURES / "labelled.ply", tmp_path / "out.ply")
    found, expected = read_cloud(tmp_path / "out.ply"), read_cloud(release / "labelled.ply")
    np.testing.assert_array_equal(found.prediction, expected.prediction)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "stages"),
    [
        (FORMAT_2 / "airborne", ["second_look", "vegetation_tiers"]),
        (FORMAT_3 / "airborne", ["second_look", "map", "surfaces", "vegetation_tiers"]),
        (FORMAT_3 / "pointnet2", []),
    ],
    ids=["v0.2.0", "v0.3.0", "pointnet2"],
)
def test_a_stored_model_file_keeps_its_stages_and_its_codes(model, stages):
    labeller = flexnet.load(f"{model}.safetensors")
    assert list(labeller.stages) == stages
    cloud = read_cloud(AWKWARD / "control_metres.las" if stages else FIXTURES / "labelled.ply")
    expected = np.load(f"{model}_codes.npz")["codes"]
    # Other processors round otherwise, which may turn a near tie.
    assert np.mean(labeller(cloud.xyz, **cloud.fields).codes == expected) > 0.999
    assert len(set(expected)) > 1


@pytest.mark.parametrize(
    ("model", "source", "output", "more"),
    [
        ("segmentation/checkpoints/last.ckpt", "labelled.ply", "labelled.ply", "confidence=true"),
        ("low_light.safetensors", "photo.png", "enhanced.png", "trainer=cpu"),
    ],
)
def test_finished_work_stays_finished(tmp_path, model, source, output, more):
    folder = shutil.copytree(FORMAT_3, tmp_path / "release")
    job = f"ckpt={folder / model}", f"input={FIXTURES / source}", f"output={folder / output}", more
    assert "1 skipped" in run("predict", *job)
    assert "1 written" in run("predict", *job, "votes=2" if "ply" in source else "strength=0.5")


@pytest.mark.parametrize(
    ("release", "model"),
    [
        (FORMAT_1, "enhancement/checkpoints/last.ckpt"),
        (FORMAT_2, "low_light.safetensors"),
        (FORMAT_3, "low_light.safetensors"),
    ],
    ids=["v0.1.0", "v0.2.0", "v0.3.0"],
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
    weights = last_checkpoint(folder)["weights"][
        expected["weight"].replace("classify", "head")
    ].flatten()[:9]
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
