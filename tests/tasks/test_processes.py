"""Models in forked pools, and on several threads."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import flexnet
from tests.survey.sites import village, write_las, write_parts

POOL = """
import multiprocessing, torch, flexnet
torch.set_num_threads(2)
model = flexnet.load("airborne", "cpu")
def label(name):
    return model.predict_file("a.laz", name)
label("first.laz")
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(label, ["b.laz", "c.laz"]).get(60))
"""


def test_a_pool_that_is_forked_after_a_labelling_works(tmp_path):
    write_las(tmp_path / "a.laz", village(size=180)[0])
    assert (
        subprocess.check_output([sys.executable, "-c", POOL], cwd=tmp_path) == b"[64800, 64800]\n"
    )


def test_one_jobs_end_does_not_stop_another_on_the_same_model(tmp_path, monkeypatch):
    xyz, model = village(size=40)[0], flexnet.load("airborne", tile_points=500)
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    shutdown = ThreadPoolExecutor.shutdown

    def slow_shutdown(*arguments, **settings):  # so that the other jobs work while one ends
        time.sleep(0.2)
        shutdown(*arguments, **settings)

    monkeypatch.setattr(ThreadPoolExecutor, "shutdown", slow_shutdown)
    write_parts(tmp_path / "in", xyz, np.arange(len(xyz)) % 3)
    with ThreadPoolExecutor(3) as pool:
        summaries = pool.map(
            lambda n: model.predict_files(tmp_path / "in", tmp_path / str(n)), range(6)
        )
        assert [len(summary.written) for summary in summaries] == [3] * 6
