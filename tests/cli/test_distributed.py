import os
import signal
import socket
import subprocess

import pytest

from flexnet.data.steps import _SampleNumbers
from flexnet.training.ranks import launch
from tests.commands import ROOT, SCANS, installed, last_checkpoint, metrics, run, run_installed

pytestmark = pytest.mark.usefixtures("undrawn")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_together(commands, cwd):
    """Each command comes with its own variables."""
    shared = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    processes = [subprocess.Popen(command, cwd=cwd, env=shared | own) for command, own in commands]
    try:
        assert [process.wait(200) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.terminate()


def test_two_ranks_make_one_run_and_count_each_scene_once(scans, tmp_path):
    arguments = *SCANS, "trainer=ddp_cpu", f"data.root={scans}", f"data.cache_dir={tmp_path}/cache"
    printed = run_installed("flexnet-train", *arguments, cwd=tmp_path)
    (folder,) = (tmp_path / "outputs").iterdir()
    assert printed.count("Epoch 1/1") == 1
    assert len([path for path in (tmp_path / "cache/scans").iterdir() if path.is_dir()]) == 6
    run("evaluate", f"ckpt={folder}/checkpoints/best.ckpt", f"output_dir={tmp_path}/alone")
    assert metrics(folder)["confusion"] == metrics(tmp_path / "alone")["confusion"]


def test_one_scene_on_two_slurm_tasks(scan_model, scans, tmp_path):
    arguments = f"ckpt={scan_model}", f"data.root={scans}", "split=val"
    job = {
        "SLURM_NTASKS": "2",
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_NUM_NODES": "2",
        "SLURM_LOCALID": "0",
    }
    job |= {
        "SLURM_NODELIST": "127.0.0.1",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
    }
    command = installed("flexnet-eval", *arguments, "trainer=cpu", "output_dir=two")
    run_together([(command, job | {"SLURM_PROCID": rank}) for rank in "01"], tmp_path)
    run("evaluate", *arguments, f"output_dir={tmp_path}/one")
    assert metrics(tmp_path / "two")["confusion"] == metrics(tmp_path / "one")["confusion"]


def test_two_nodes_through_torchrun(scans, tmp_path):
    meeting = [
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
        "--local-addr=127.0.0.1",
    ]
    script = [ROOT / "train.py", *SCANS, f"data.root={scans}"]
    run_together(
        [(installed("torchrun", *meeting, f"--node-rank={n}", *script), {}) for n in (0, 1)],
        tmp_path,
    )
    (folder,) = (tmp_path / "outputs").iterdir()
    assert last_checkpoint(folder)["global_step"] == 3
    run("evaluate", f"ckpt={folder}", f"output_dir={tmp_path}/alone")
    assert metrics(folder)["confusion"] == metrics(tmp_path / "alone")["confusion"]


def test_no_two_ranks_or_epochs_draw_the_same_sample():
    class Trainer:
        world_size = 2

    drawn = []
    for Trainer.global_step, Trainer.global_rank in [(0, 0), (0, 1), (5, 0), (5, 1)]:
        drawn += _SampleNumbers(Trainer, 3, 5, least_step=0)
    assert sorted(drawn) == list(range(60))


def test_a_sweep_through_submitit(scans, tmp_path):
    arguments = (
        "--multirun",
        "hydra/launcher=submitit_local",
        *SCANS,
        f"data.root={scans}",
        "seed=0,1",
    )
    assert run_installed("flexnet-train", *arguments, f"output_dir={tmp_path}").count("done") == 2
    first, second = (last_checkpoint(tmp_path / job)["weights"]["head.weight"] for job in "01")
    assert not first.equal(second)
    assert all(metrics(tmp_path / job)["confusion"] for job in "01")


def test_a_launch_gives_the_signals_back():
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

    before = handlers()
    assert launch(int, 2) == [0, 0]
    assert handlers() == before
