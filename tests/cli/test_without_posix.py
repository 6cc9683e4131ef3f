"""The commands as macOS and Windows run them: new processes are spawned, and nothing forks."""

import os
import subprocess
import sys

from flexnet import _files
from tests.commands import PHOTOS, SCANS, metrics, run_installed

WITHOUT_FORK = """
import multiprocessing, os
multiprocessing.set_start_method("spawn", force=True)
def refuse():
    raise OSError("there is no fork here")
os.fork = refuse
del os.sched_getaffinity
"""


def test_training_and_predicting_under_spawn(tmp_path, scans, pairs):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_FORK)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    for name, settings, root in (("scans", SCANS, scans), ("photos", PHOTOS, pairs)):
        more = f"data.root={root}", "data.num_workers=1", "logger=csv", f"output_dir={name}"
        run_installed("flexnet-train", *settings, *more, **options)
        assert metrics(tmp_path / name)
    run_installed("flexnet-predict", "ckpt=scans", f"input={scans}/test", "output=out", **options)
    assert len(list(tmp_path.glob("out/*.ply"))) == 3


def test_leftovers_go_once_their_process_has_died(tmp_path):
    script = "from flexnet._files import atomic\nwith atomic('a'): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        for is_alive in (True, False):
            for path in tmp_path.iterdir():
                os.utime(path, (0, 0))
            _files.remove_leftovers(tmp_path)
            assert len(list(tmp_path.iterdir())) == 2 * is_alive
            writer.kill()
            writer.wait()
