import contextlib
import csv
import errno
import json
import signal
import subprocess
from pathlib import Path

import pytest
import torch
import yaml

from flexnet.data import Cloud, write_cloud
from flexnet.models.folded import FoldedNet
from tests.commands import PHOTOS, SCANS, drawing, installed, last_checkpoint, metrics, run, street
from tests.interruptions import FOUR_EPOCHS, stop_in_third_epoch

pytestmark = pytest.mark.usefixtures("undrawn")


def history(folder):
    with (folder / "history.csv").open() as file:
        return [
            [row[key] for key in ("step", "lr", "train/loss", "val/miou")]
            for row in csv.DictReader(file)
        ]


def assert_same_run(folder, other):
    ours, theirs = last_checkpoint(folder), last_checkpoint(other)
    torch.testing.assert_close(ours["state_dict"], theirs["state_dict"], rtol=0, atol=0)
    assert (
        ours["optimizer_states"][0]["param_groups"] == theirs["optimizer_states"][0]["param_groups"]
    )
    assert history(folder) == history(other)
    assert metrics(folder)["confusion"] == metrics(other)["confusion"]


@pytest.fixture(scope="module")
def straight(scans, tmp_path_factory):
    run(
        "train",
        *FOUR_EPOCHS,
        f"data.root={scans}",
        f"output_dir={(folder := tmp_path_factory.mktemp('run'))}",
    )
    return folder


def test_a_run_folder_is_complete_and_never_overwritten(straight, scans):
    names = "config.yaml versions.json train.log metrics.json history.csv report.html scores.csv"
    names += " tensorboard model.safetensors"
    assert all((straight / name).exists() for name in [*names.split(), "checkpoints/best.ckpt"])
    assert yaml.safe_load((straight / "config.yaml").read_text())["trainer"]["max_epochs"] == 4
    assert json.loads((straight / "versions.json").read_text())["torch"] == torch.__version__
    assert "Epoch 4/4" in (straight / "train.log").read_text()
    assert "already holds a run" in run(
        "train", *SCANS, f"data.root={scans}", f"output_dir={straight}", status=1
    )
    best = f"ckpt={straight}/checkpoints/best.ckpt"
    assert "holds a run" in run(
        "evaluate", best, f"output_dir={straight}", "overwrite=true", status=1
    )


def test_the_seed_alone_decides_the_result(straight, scans, tmp_path):
    for seed in (0, 1):
        run(
            "train",
            *FOUR_EPOCHS,
            f"data.root={scans}",
            f"seed={seed}",
            f"output_dir={tmp_path}/{seed}",
        )
    assert_same_run(tmp_path / "0", straight)
    assert history(tmp_path / "1") != history(straight)


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 0), (signal.SIGTERM, 1)])
def test_a_stopped_run_resumes_to_the_same_result(
    straight, scans, tmp_path, monkeypatch, number, workers
):
    with monkeypatch.context() as patch:
        stop_in_third_epoch(patch, lambda loss: signal.raise_signal(number) or loss)
        printed = run(
            "train",
            *FOUR_EPOCHS,
            f"data.root={scans}",
            f"output_dir={tmp_path}",
            status=128 + number,
        )
    assert f"resume={tmp_path}" in printed and last_checkpoint(tmp_path)["global_step"] == 6
    assert "cannot resume" in run("train", f"resume={tmp_path}", "model.growth=3", status=1)
    assert "Epoch 2/4" not in run("train", f"resume={tmp_path}", f"data.num_workers={workers}")
    assert_same_run(tmp_path, straight)


def test_a_kill_during_a_checkpoint_write(straight, scans, tmp_path):
    arguments = [*FOUR_EPOCHS, f"data.root={scans}", f"output_dir={tmp_path}/run", "resume=true"]
    (tmp_path / "dying.py").write_text(
        "import os, pathlib, flexnet.cli\n"
        "write = pathlib.Path.write_bytes\n"
        "def dying(path, data):\n"
        "    if (path.parent / 'last.ckpt').exists():\n"
        "        write(path, data[:999]), os.kill(os.getpid(), 9)\n"
        "    write(path, data)\n"
        "pathlib.Path.write_bytes = dying\n"
        "flexnet.cli.train()\n"
    )
    assert subprocess.run(installed("python", tmp_path / "dying.py", *arguments)).returncode == -9
    assert last_checkpoint(tmp_path / "run")["global_step"] == 3
    run("train", *arguments)
    assert_same_run(tmp_path / "run", straight)
    assert sorted(path.name for path in (tmp_path / "run/checkpoints").iterdir()) == [
        "best.ckpt",
        "last.ckpt",
    ]


def test_a_nan_loss_and_a_full_disk_stop_clearly(scans, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop_in_third_epoch(patch, lambda loss: loss * torch.nan)
        assert "The loss is nan at step 7" in run(
            "train", *FOUR_EPOCHS, f"data.root={scans}", f"output_dir={tmp_path}", status=1
        )

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert ".ckpt: No space left on device. Free some disk space" in run(
        "train", f"resume={tmp_path}", status=1
    )
    assert last_checkpoint(tmp_path)["global_step"] == 6


def test_fine_tuning_with_other_classes(scan_model, scans, tmp_path):
    arguments = [a for a in SCANS if not a.startswith("model=")] + [
        f"data.root={scans}",
        "task.lr=0",
    ]
    run(
        "train",
        *arguments,
        f"init={scan_model}",
        "data.classes={new:[255],soil:[2]}",
        f"output_dir={tmp_path}",
    )
    before, after = torch.load(scan_model)["weights"], last_checkpoint(tmp_path)["weights"]
    assert after["head.weight"].shape[0] == 2
    torch.testing.assert_close(after["head.weight"][1], before["head.weight"][0])
    torch.testing.assert_close(after["enter.2.linear.weight"], before["enter.2.linear.weight"])


@pytest.fixture(params=["segmentation", "enhancement"])
def either_task(request, scans, pairs):
    """The arguments of a short run, and the name of its last layer."""
    if request.param == "segmentation":
        return [*SCANS, f"data.root={scans}", "logger=csv"], "head"
    return [*PHOTOS, f"data.root={pairs}", "logger=csv"], "matrices"


@contextlib.contextmanager
def product_types():
    """The dtypes that linear layers return, fused or not, in training and otherwise."""
    seen = {True: set(), False: set()}

    def note(module, _, output):
        if isinstance(module, torch.nn.Linear) and module.out_features > 1:
            seen[module.training].add(output.dtype)
        elif isinstance(module, FoldedNet):
            seen[False].add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        yield seen


def test_mixed_precision_with_accumulation(either_task, tmp_path, scan_run, photo_run):
    mixed = "trainer.precision=bf16-mixed"
    with product_types() as seen:
        run(
            "train",
            *either_task[0],
            mixed,
            "trainer.accumulate_grad_batches=2",
            f"output_dir={tmp_path}/run",
        )
    assert seen == {True: {torch.bfloat16}, False: {torch.float32}}  # scores are in full precision
    checkpoint = last_checkpoint(tmp_path / "run")
    batches = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]["total"]["completed"]
    assert (batches, checkpoint["global_step"]) == (6, 3)
    # A longer run, since three steps leave a photo model nothing but its float32 colour fit.
    key, trained = (
        ("miou", scan_run) if checkpoint["task"] == "segmentation" else ("psnr", photo_run)
    )
    with product_types() as seen:
        run("evaluate", f"ckpt={trained}", mixed, f"output_dir={tmp_path}/eval")
    assert torch.bfloat16 in seen[False]
    full, half = (metrics(folder)[key] for folder in (trained, tmp_path / "eval"))
    assert half != full and half == pytest.approx(full, rel=0.005)


def test_compiling_changes_only_rounding(either_task, tmp_path, monkeypatch):
    # Both passes run as they were traced and decomposed. Inductor's code for the ops has its own
    # test; here it would add minutes of compiling.
    graphs, compile, (arguments, layer) = [], torch.compile, either_task

    def traced(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager_decomp_partition")(graph, inputs)

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", lambda f, **k: compile(f, **k, backend=traced))
    weights = {}
    for name in ("compile=true", "compile=false", "lr=0"):
        run("train", *arguments, f"task.{name}", f"output_dir={tmp_path}/{name}")
        weights[name] = last_checkpoint(tmp_path / name)["weights"][f"{layer}.weight"]
    assert 0 < len(graphs) < 30
    learnt = (weights["compile=false"] - weights["lr=0"]).norm()
    assert (weights["compile=true"] - weights["compile=false"]).norm() < 0.01 * learnt


def test_tiny_scans_train(tmp_path):
    cloud = street(0)
    for count in (0, 1, 2, 11):
        labels = {"label": torch.arange(count).numpy() % 2}
        write_cloud(tmp_path / f"scans/{count}.ply", Cloud(cloud.xyz[:count], None, labels))
    arguments = f"data.root={tmp_path}/scans", "trainer.max_steps=2", f"output_dir={tmp_path}/run"
    with drawing(True):
        run("train", *SCANS, *arguments)
    checkpoint = last_checkpoint(tmp_path / "run")
    assert checkpoint["global_step"] == 2
    assert all(weights.isfinite().all() for weights in checkpoint["weights"].values())
    assert "validation mIoU" in (tmp_path / "run/train.log").read_text()
    scored = sum(map(sum, metrics(tmp_path / "run")["confusion"]))
    held_out = json.loads((tmp_path / "run/split.json").read_text())["test"]
    assert 0 < scored < 14 and len(held_out) == 1


def test_a_sweep_gives_a_folder_per_value_and_a_table(pairs, tmp_path):
    arguments = "--multirun", *PHOTOS, f"data.root={pairs}", f"output_dir={tmp_path}/a,b"
    printed = run("train", *arguments, "model.depth=4,0,6", status=1)
    assert [last_checkpoint(tmp_path / "a,b" / n)["model"]["depth"] for n in "02"] == [4, 6]
    rows = [
        line.split()
        for line in printed.partition("Runs in")[2].partition("The study")[0].splitlines()
        if "done" in line or "failed" in line
    ]
    assert [(row[1], row[-1]) for row in rows] == [("4", "done"), ("0", "failed"), ("6", "done")]
    assert f"{metrics(tmp_path / 'a,b/2')['validation']['psnr']:.2f}" in rows[2]
    assert "already holds runs" in run("train", *arguments, "seed=1,2", status=1)


def test_a_fine_tuned_run_resumes_without_its_start(photo_model, pairs, tmp_path):
    (start := tmp_path / "start.ckpt").write_bytes(photo_model.read_bytes())
    arguments = [a for a in PHOTOS if not a.startswith("model.")]
    run(
        "train",
        *arguments,
        f"data.root={pairs}",
        f"init={start}",
        "resume=true",
        f"output_dir={tmp_path}/run",
    )
    start.unlink()
    assert "keeps its seed" in run("train", f"resume={tmp_path}/run", "seed=3", status=1)
    assert "Did you mean val_photos?" in run(
        "train", f"resume={tmp_path}/run", "task.val_photo=8", status=1
    )
    run("train", f"resume={tmp_path}/run", "task.val_photos=8", "trainer.max_epochs=2")
    assert last_checkpoint(tmp_path / "run")["model"]["grid_size"] == 4
    assert last_checkpoint(tmp_path / "run")["global_step"] == 6
