"""model.safetensors, and the split that a run stores."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

import flexnet
from flexnet.data import Image, write_cloud, write_image
from flexnet.errors import InputError
from flexnet.store.checkpoint import load_checkpoint
from flexnet.tasks import evaluate
from flexnet.training.task_table import entry_of
from tests.commands import PHOTOS, SCANS, last_checkpoint, metrics, run, street

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.mark.parametrize("task", ["scan", "photo"])
def test_a_model_file_is_slim_and_does_all_that_a_checkpoint_does(task, request, tmp_path):
    folder = request.getfixturevalue(f"{task}_run")
    root = request.getfixturevalue("scans" if task == "scan" else "pairs")
    run("export", f"ckpt={folder}/checkpoints/best.ckpt", f"output={tmp_path}/m.safetensors")
    slim, best = tmp_path / "m.safetensors", load_checkpoint(folder)
    for path in (slim, folder / "model.safetensors"):
        with safetensors.safe_open(path, "pt") as file:
            assert set(file.keys()) == set(best.weights) and "/" not in file.metadata()["flexnet"]
        torch.testing.assert_close(load_checkpoint(path).weights, best.weights, rtol=0, atol=0)
    key = entry_of(best).primary_metric
    assert evaluate(slim, {"root": root}).scores[key] == metrics(folder)[key]
    assert "Pass data.root" in run("evaluate", f"ckpt={slim}", f"output_dir={tmp_path}/e", status=1)
    source = root / ("val" if task == "scan" else "val/input")
    assert "1 written" in run("predict", f"ckpt={slim}", f"input={source}", f"output={tmp_path}/o")
    assert "1 skipped" in run(
        "predict", f"ckpt={folder}", f"input={source}", f"output={tmp_path}/o"
    )
    assert "never overwritten" in run("export", f"ckpt={slim}", f"output={slim}", status=1)
    arguments = [a for a in (SCANS if task == "scan" else PHOTOS) if not a.startswith("model")]
    run(
        "train",
        *arguments,
        f"data.root={root}",
        f"init={slim}",
        "task.lr=0",
        f"output_dir={tmp_path}/t",
    )
    layer = "head.weight" if task == "scan" else "matrices.weight"
    torch.testing.assert_close(
        last_checkpoint(tmp_path / "t")["weights"][layer], best.weights[layer]
    )


def test_damaged_and_foreign_model_files(scan_run, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes((scan_run / "model.safetensors").read_bytes()[:-9])
    safetensors.torch.save_file({"a": torch.zeros(1)}, tmp_path / "other.safetensors")
    for name, message in [("cut", "damaged"), ("other", "not a flexnet checkpoint")]:
        with pytest.raises(InputError, match=message):
            flexnet.load(tmp_path / f"{name}.safetensors")


def write_unsplit(task, root, numbers):
    for number in numbers:
        if task == "scan":
            write_cloud(root / f"{number}.ply", street(number))
            continue
        for shot in range(6):
            target = np.random.default_rng([number, shot]).integers(
                256, size=(16, 16, 3), dtype="u1"
            )
            write_image(root / f"target/{number}_{shot}.png", Image(target))
            write_image(root / f"input/{number}_{shot}.png", Image(target // 2))


@pytest.mark.parametrize("task", ["scan", "photo"])
def test_a_carved_split_is_stored_and_found_again(task, tmp_path, warnings_logged):
    write_unsplit(task, root := tmp_path / "data", [0, 1])
    arguments = *(SCANS if task == "scan" else PHOTOS), "logger=csv", f"data.root={root}"
    run("train", *arguments, f"output_dir={(folder := tmp_path / 'run')}")
    stored = json.loads((folder / "split.json").read_text())
    assert list(stored) == ["train", "val", "test"] and str(tmp_path) not in str(stored)
    key, moved = entry_of(load_checkpoint(folder)).primary_metric, {"root": tmp_path / "moved"}
    shutil.copytree(root, moved["root"])
    for model in (folder, folder / "model.safetensors"):
        assert evaluate(model, moved).scores[key] == metrics(folder)[key]
    assert evaluate(folder, split="val").scores[key] == metrics(folder)["validation"][key]
    assert not warnings_logged
    assert evaluate(folder, split="all").scores[key] != metrics(folder)[key]
    assert "include training data" in warnings_logged.pop()
    write_unsplit(task, root, [2])
    assert evaluate(folder).scores[key] == metrics(folder)[key]
    assert "did not have" in warnings_logged.pop()
    assert "split (" in run("train", f"resume={folder}", "trainer.max_epochs=2", status=1)
    write_unsplit(task, tmp_path / "other", [5])
    assert evaluate(folder, {"root": tmp_path / "other"}).protocol["split"] == "all"


def test_a_resumed_run_keeps_its_spec_and_refuses_what_would_change_it(scans, tmp_path):
    root, folder = shutil.copytree(scans, tmp_path / "data"), tmp_path / "run"
    run("train", *SCANS, "logger=csv", f"data.root={root}", f"output_dir={folder}")
    assert "data.voxel_size changed" in run(
        "train", f"resume={folder}", "data.voxel_size=9", status=1
    )
    cloud = street(8, density=1)
    cloud.label[:50] = 77
    write_cloud(root / "train/new.ply", cloud)
    assert "now have the code 77" in run("train", f"resume={folder}", status=1)
