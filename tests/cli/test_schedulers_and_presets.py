"""Runs under a cluster's scheduler, and settings that meet other settings."""

import pytest
import torch
import yaml
from pytorch_lightning.utilities import rank_zero_only

import flexnet
from flexnet.ops._internal import backends
from flexnet.tasks.segmentation.class_matching import matching_classes
from flexnet.training import train
from tests.commands import (
    AWKWARD,
    PHOTOS,
    ROOT,
    SCANS,
    SHORT,
    last_checkpoint,
    metrics,
    run,
    run_installed,
)

pytestmark = pytest.mark.usefixtures("undrawn")

SIGNALS = """
import os, pathlib, signal
from pytorch_lightning import Callback
class Preempted(Callback):
    def on_train_batch_end(self, trainer, *_):
        with open("steps", "a") as file:
            print(trainer.global_step, file=file)
        if trainer.global_step == 4 and not os.path.exists("preempted"):
            signal.raise_signal(signal.SIGTERM)
        if trainer.global_step == 5 and not os.path.exists("preempted"):
            pathlib.Path("preempted").touch()
            signal.raise_signal(signal.SIGUSR2)
"""


def test_a_preempted_submitit_job_is_requeued_and_resumes(pairs, tmp_path):
    (tmp_path / "signals.py").write_text(SIGNALS)
    arguments = (
        "--multirun",
        "hydra/launcher=submitit_local",
        "--config-dir",
        tmp_path,
        *PHOTOS,
        "logger=csv",
    )
    more = (
        "+callbacks.signals._target_=signals.Preempted",
        "trainer.max_epochs=3",
        f"data.root={pairs}",
    )
    assert "done" in run_installed(
        "flexnet-train", *arguments, *more, "output_dir=sweep", cwd=tmp_path
    )
    assert (tmp_path / "steps").read_text().split() == list("12345456789")


@pytest.mark.parametrize("visible", [1, 4])
def test_a_rank_asks_only_for_a_gpu_that_it_can_see(tmp_path, monkeypatch, visible):
    """With srun --gpus-per-task=1, each of a node's tasks sees one GPU, as number 0."""
    monkeypatch.setattr(rank_zero_only, "rank", 0)  # which the Trainer changes for good
    for name, value in {"RANK": 7, "WORLD_SIZE": 8, "LOCAL_RANK": 3, "LOCAL_WORLD_SIZE": 4}.items():
        monkeypatch.setenv(name, str(value))
    config = yaml.safe_load(run("train", "trainer=ddp", "logger=csv", "--cfg", "job"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible)
    monkeypatch.setattr(backends, "cuda_problem", lambda _: None)
    for name, answer in {"is_initialized": True, "get_rank": 7, "get_world_size": 8}.items():
        monkeypatch.setattr(torch.distributed, name, lambda *_, answer=answer: answer)
    strategy = train._trainer(config, tmp_path).strategy  # Lightning's own, which checks the GPUs
    assert strategy.root_device == torch.device("cuda", visible - 1)
    assert (type(strategy).__name__, strategy.global_rank, strategy.world_size) == (
        "DDPStrategy",
        7,
        8,
    )


def test_early_stopping_with_validation_every_second_epoch(pairs, tmp_path):
    stopping = (
        "+callbacks.stop={_target_:pytorch_lightning.callbacks.EarlyStopping,"
        "monitor:val/psnr,mode:max,patience:1}"
    )
    schedule = (
        "task.lr=0",
        "trainer.max_epochs=20",
        "trainer.check_val_every_n_epoch=2",
        "logger=csv",
    )
    run("train", *PHOTOS, stopping, *schedule, f"data.root={pairs}", f"output_dir={tmp_path}")
    assert last_checkpoint(tmp_path)["global_step"] == 12 and metrics(tmp_path)["psnr"] > 5


def test_an_experiment_takes_a_model_of_your_own(real_data, tmp_path):
    arguments = (
        "--config-dir",
        ROOT / "tests/plugins",
        "experiment=oakland",
        "model=per_point",
        *SHORT,
    )
    more = (
        "data.splits={train:'val/*',val:'val/*'}",
        "data.allow_overlap=true",
        "data.inputs=[z]",
        "logger=csv",
    )
    run("train", *arguments, *more, f"data.root={real_data}/oakland", f"output_dir={tmp_path}")
    assert set(last_checkpoint(tmp_path)["weights"]) == {"weight", "bias"}


def test_classes_match_by_name_and_only_without_one_by_code(warnings_logged):
    before = {"building": [2], "Ground": [6], "vegetation": [3, 4, 5]}
    assert matching_classes({"ground": [2], "water": [6], "low vegetation": [3]}, before) == [
        [1],
        [],
        [2],
    ]
    assert matching_classes(
        {"vegetation": [5]}, {"low vegetation": [3], "high vegetation": [5]}
    ) == [[0, 1]]
    assert not warnings_logged
    assert matching_classes(
        {"class 2": [2], "class 3": [3], "class 9": [9]}, {"a": [2], "b": [5]}
    ) == [[0], [1], []]
    assert "by their codes: class 2 from a, class 3 from b" in warnings_logged[0]


def test_a_document_marker_before_the_package_line():
    shown = run("train", "--config-dir", AWKWARD / "yaml_marker", "experiment=site", "--cfg", "job")
    assert yaml.safe_load(shown)["data"]["voxel_size"] == 0.25


@pytest.mark.parametrize("typed", ["on the command line", "in a file", "as a label map"])
def test_class_names_stay_as_typed(scans, tmp_path, typed):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(
        "# @package _global_\ndata:\n  classes: {no: [2], on: [6], 010: [065]}"
    )
    setting = {
        "on the command line": "data.classes={no:[2],on:[6],010:[65]}",
        "in a file": "experiment=mine",
        "as a label map": "data.label_map={2:no,6:on,65:010}",
    }[typed]
    run(
        "train",
        "--config-dir",
        tmp_path,
        *SCANS,
        setting,
        "logger=csv",
        f"data.root={scans}",
        f"output_dir={tmp_path}/run",
    )
    assert flexnet.load(tmp_path / "run").spec.codes == {
        "no": [2],
        "on": [6],
        "010": [65],
    }
