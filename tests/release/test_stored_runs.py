"""What users stored with a release opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from flexnet.data import read_cloud, read_image
from tests.commands import FIXTURES, last_checkpoint, metrics, run

STORED = Path(__file__).parent / "v0.1.0"
UNINTERRUPTED = json.loads((STORED / "uninterrupted.json").read_text())


def predict(task, source, folder, *more):
    checkpoint = STORED / task / "checkpoints/last.ckpt"
    run("predict", f"ckpt={checkpoint}", f"input={FIXTURES / source}", f"output={folder}", *more)
    return folder / source


def test_a_stored_model_labels_as_it_did(tmp_path):
    found = read_cloud(predict("segmentation", "labelled.ply", tmp_path, "confidence=true"))
    expected = read_cloud(STORED / "labelled.ply")
    np.testing.assert_array_equal(found.prediction, expected.prediction)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-3)


def test_a_stored_model_enhances_as_it_did(tmp_path):
    found = read_image(predict("enhancement", "photo.png", tmp_path))
    assert np.abs(found.data.astype(int) - read_image(STORED / "enhanced.png").data).max() <= 1


@pytest.mark.parametrize("task", UNINTERRUPTED)
def test_a_stored_run_resumes_to_the_releases_result(task, tmp_path):
    folder, expected = shutil.copytree(STORED / task, tmp_path / "run"), UNINTERRUPTED[task]
    printed = run("train", f"resume={folder}")
    assert "Epoch 1/2" not in printed and "Epoch 2/2" in printed
    weights = last_checkpoint(folder)["weights"][expected["weight"]].flatten()[:9]
    # Other processors round otherwise. A lost optimiser state moves these ten times as far.
    tolerance = {"segmentation": 2e-3, "enhancement": 2e-5}[task]
    assert weights.tolist() == pytest.approx(expected["values"], abs=tolerance)
    assert metrics(folder)[expected["score"]] == pytest.approx(expected["test"], rel=0.01)
    steps = [line.partition(",")[0] for line in (folder / "history.csv").read_text().splitlines()]
    assert steps[1:5] == ["9", "19", "29", "39"]


@pytest.mark.parametrize("task", UNINTERRUPTED)
def test_a_stored_model_scores_as_it_did_and_can_be_tuned(task, tmp_path):
    best, key = STORED / task / "checkpoints/best.ckpt", UNINTERRUPTED[task]["score"]
    header, *rows = (
        line.split(",") for line in (STORED / task / "history.csv").read_text().splitlines()
    )
    validated = float(rows[1][header.index(f"val/{key}")])
    run("evaluate", f"ckpt={best}", "split=val", f"output_dir={tmp_path}/eval")
    assert metrics(tmp_path / "eval")[key] == pytest.approx(validated, abs=0.05)
    frozen = ["task.lr=0", "trainer.max_epochs=1", "data.steps_per_epoch=1", "logger=csv"]
    frozen += ["data.thumbnail_size=8"] * (task == "enhancement")
    run("train", f"task={task}", f"init={best}", *frozen, f"output_dir={tmp_path}/tuned")
    assert metrics(tmp_path / "tuned")["validation"][key] == pytest.approx(validated, rel=0.2)
