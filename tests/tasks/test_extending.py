"""Tasks, formats and parts from outside the package, with no edit inside it."""

import csv
import importlib
import sys

import numpy as np
import pytest

import flexnet
from flexnet.data import read_cloud, write_cloud
from flexnet.formats import table as formats
from flexnet.training.task_table import TASKS
from tests.commands import (
    PHOTOS,
    ROOT,
    SCANS,
    SHORT,
    drawing,
    last_checkpoint,
    metrics,
    run,
    street,
)

pytestmark = pytest.mark.usefixtures("undrawn")

MINE = "--config-dir", ROOT / "tests/plugins"


@pytest.fixture(autouse=True)
def forgotten_afterwards(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(formats, "_FORMATS", list(formats._FORMATS))
    yield
    forget_plugins()


def forget_plugins():
    TASKS.pop("trend", None)
    for name in ("toy", "parts"):
        sys.modules.pop(name, None)


@drawing(True)
def test_a_third_task_trains_scores_and_predicts(tmp_path):
    random = np.random.default_rng(0)
    for split in ("train", "val", "test"):
        (tmp_path / "data" / split).mkdir(parents=True)
        for number, way in enumerate(["up", "down"] * 4):
            series = np.linspace(-1, 1, 6) * (1 if way == "up" else -1) + random.normal(0, 0.2, 6)
            np.savetxt(tmp_path / "data" / split / f"{number}_{way}.series", series)
    printed = run(
        "train",
        *MINE,
        "experiment=trend",
        "trainer.max_epochs=2",
        f"data.root={tmp_path}/data",
        f"output_dir={tmp_path}/run",
    )
    assert "validation Hits 100" in printed and metrics(tmp_path / "run")["hits"] == 100

    forget_plugins()
    model = f"ckpt={tmp_path}/run/model.safetensors", "trust=true"
    scoring = *MINE, *model, f"data.root={tmp_path}/data", f"output_dir={tmp_path}/eval"
    assert "plugins=[MODULE]" in run("evaluate", *scoring, status=1)
    run("evaluate", *scoring, "plugins=[toy]")
    assert "Hits, %<b>100</b>" in (tmp_path / "eval/report.html").read_text()
    paths = f"input={tmp_path}/data/test", f"output={tmp_path}/out"
    run("predict", *MINE, *model, *paths, "plugins=[toy]", "+words=[falls,rises]")
    assert [path.read_text() for path in sorted(tmp_path.glob("out/[!.]*"))] == [
        "rises",
        "falls",
    ] * 4
    # These have the names of settings of the built-in tasks, on which no output depends there.
    job = "predict", *MINE, *model, *paths, "plugins=[toy]", "+words=[falls,rises]"
    assert "8 skipped" in run(*job, "resolution=1")
    assert "8 written" in run(*job, "resolution=2") and "8 written" in run(*job, "workers=5")
    assert "8 written" in run(*job)
    assert flexnet.load(tmp_path / "run", trust=True)(np.arange(6, dtype="f4") - 3) == "up"


def test_a_format_of_your_own_trains_scores_and_is_labelled(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(MINE[1])
    importlib.import_module("toy")
    for seed, split in enumerate(["train", "val"]):
        write_cloud(tmp_path / f"data/{split}/a.jcloud", street(seed))
    run("train", *SCANS, f"data.root={tmp_path}/data", f"output_dir={tmp_path}/run")
    run("predict", f"ckpt={tmp_path}/run", f"input={tmp_path}/data/val", f"output={tmp_path}/out")
    out = read_cloud(tmp_path / "out/a.jcloud")
    scored = flexnet.tasks.evaluate(tmp_path / "run").scores["accuracy"]
    assert 100 * np.mean((out.prediction == out.label)[out.label != 255]) == pytest.approx(scored)


def test_predict_reads_as_training_did(scans, tmp_path):
    for seed, split in enumerate(["train", "val"]):
        (tmp_path / "data" / split).mkdir(parents=True)
        cloud = street(seed)
        np.savez(
            tmp_path / f"data/{split}/a.npz", x=cloud.x, y=cloud.y, z=cloud.z, label=cloud.label
        )
    run(
        "train",
        *MINE,
        *SCANS,
        "data._target_=parts.Archives",
        f"data.root={tmp_path}/data",
        f"output_dir={tmp_path}/run",
    )
    arguments = (
        f"ckpt={tmp_path}/run/model.safetensors",
        f"input={tmp_path}/data/val",
        f"output={tmp_path}/out",
    )
    assert "trust=true" in run("predict", *MINE, *arguments, status=1)
    run("predict", *MINE, *arguments, "trust=true")
    out = read_cloud(tmp_path / "out/a.ply")
    accuracy = 100 * np.mean((out.prediction == out.label)[out.label != 255])
    assert accuracy == pytest.approx(metrics(tmp_path / "run")["accuracy"])


def test_another_layout_alone_needs_no_trust_to_predict(scans, tmp_path):
    run(
        "train",
        *MINE,
        *SCANS,
        "data._target_=parts.OtherLayout",
        f"data.root={scans}",
        f"output_dir={tmp_path}",
    )
    assert "1 written" in run(
        "predict", f"ckpt={tmp_path}", f"input={scans}/val", f"output={tmp_path}/out"
    )


def test_every_part_of_segmentation_is_replaceable(scans, tmp_path):
    parts = [
        "~model",
        "+model={_target_:parts.PerPoint}",
        "task.loss={_target_:torch.nn.CrossEntropyLoss,label_smoothing:1.0}",
        "task.optimizer={_target_:torch.optim.SGD,_partial_:true,lr:0.5,momentum:0.25}",
        "task.scheduler={_target_:torch.optim.lr_scheduler.StepLR,_partial_:true,"
        "step_size:1,gamma:0.5}",
        "data.transforms=[{_target_:parts.marked,_partial_:true,mark:7}]",
        "data.augment=false",
    ]
    arguments = *SHORT, "data=clouds", "data.batch_size=1", "trainer.log_every_n_steps=1"
    run("train", *MINE, *arguments, *parts, f"data.root={scans}", f"output_dir={tmp_path}")
    checkpoint = last_checkpoint(tmp_path)
    assert set(checkpoint["weights"]) == {"weight", "bias"}
    assert checkpoint["optimizer_states"][0]["param_groups"][0]["momentum"] == 0.25
    with (tmp_path / "history.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["lr"]]
    assert [float(row["lr"]) for row in rows] == [0.5, 0.25, 0.125]
    # With all of the label smoothed away, the loss is least, at log(4), for even odds.
    assert all(np.log(4) <= float(row["train/loss"]) < 1.6 for row in rows)
    marks, draws = zip(*sys.modules["parts"].calls, strict=True)
    assert set(marks) == {7} and len(set(draws)) == 3


def test_a_loss_with_weights_and_a_scheduler_that_watches_validation(pairs, tmp_path):
    plateau = (
        "{_target_:torch.optim.lr_scheduler.ReduceLROnPlateau,_partial_:true,patience:0,"
        "threshold:9}"
    )
    parts = "task.loss={_target_:parts.Scaled}", f"task.scheduler={plateau}", "trainer.max_epochs=3"
    run("train", *MINE, *PHOTOS, *parts, f"data.root={pairs}", f"output_dir={tmp_path}")
    checkpoint = last_checkpoint(tmp_path)
    assert checkpoint["state_dict"]["criterion.log_scale"] < 0
    assert checkpoint["lr_schedulers"][0]["mode"] == "max"
    assert checkpoint["optimizer_states"][0]["param_groups"][1]["lr"] < 2e-4
    flexnet.load(tmp_path)  # the loss is no part of the model, so it needs no trust
