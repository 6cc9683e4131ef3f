"""Models in forked pools, and on several threads."""

import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flexnet
from flexnet.formats.clouds.lines import parse
from flexnet.survey.records import PointReader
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


def test_threads_that_hide_warnings_leave_the_filters_as_they_were():
    before = list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: parse([b"1.5 2.5 3.5"] * 100_000, 3), range(8)))
    assert warnings.filters == before


def test_an_interrupt_does_not_wait_for_the_files_that_are_being_read(tmp_path, monkeypatch):
    xyz, read, records = village(size=60)[0], [], PointReader.records
    write_parts(tmp_path / "in", xyz, np.arange(len(xyz)) % 2)

    def slowly(self, columns):
        read.append(time.sleep(0.05))
        if len(read) == 4:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return records(self, columns)

    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    monkeypatch.setattr("flexnet.formats.clouds.chunks.CHUNK_POINTS", 100)
    monkeypatch.setattr(PointReader, "records", slowly)
    with pytest.raises(KeyboardInterrupt):
        flexnet.load("airborne").predict_files(tmp_path / "in", tmp_path / "out")
    assert len(read) < 30 and not list(tmp_path.rglob(".partial*"))  # of 72 chunks


def test_a_job_folds_the_network_once_and_the_next_sees_new_weights(tmp_path, monkeypatch):
    xyz, labeller = village(size=30)[0], flexnet.load("airborne", tile_points=500, survey=False)
    write_parts(tmp_path / "in", xyz, np.arange(len(xyz)) % 3)
    folds, fold = [], labeller.model.folded
    monkeypatch.setattr(labeller.model, "folded", lambda: folds.append(1) or fold())
    labeller.predict_files(tmp_path / "in", tmp_path / "out")
    assert len(folds) == 1
    before = labeller(xyz).codes
    labeller.model.head.weight.data.neg_()
    assert (labeller(xyz).codes != before).mean() > 0.5
