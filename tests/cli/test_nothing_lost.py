"""A batch accounts for every file, survives any one of them, and harms none."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import flexnet
from flexnet.data import CloudData, ImagePairs, read_cloud
from flexnet.formats.clouds.ply import PlyFile
from flexnet.inference.blocks import BlockRunner
from tests.commands import AWKWARD, installed, run, run_installed


def predict(source, target, *more, status=0, model="airborne"):
    return run(
        "predict", f"ckpt={model}", f"input={source}", f"output={target}", *more, status=status
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def site(scans, tmp_path):
    (tmp_path / "site/north").mkdir(parents=True)
    shutil.copy(scans / "test/3.ply", tmp_path / "site/a.ply")
    shutil.copy(scans / "test/4.ply", tmp_path / "site/north/a.ply")
    return tmp_path / "site"


def test_no_output_replaces_an_original(site, tmp_path):
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/north").symlink_to(site)
    before = contents(site)
    for source, target in [
        (site, site / "north"),
        (f"{site}/**/*.ply", site / "north"),
        (site, tmp_path / "linked"),
    ]:
        assert "never overwritten" in predict(source, target, "overwrite=true", status=1)
    assert "already exists" in predict(site, site / "north", status=1)
    assert contents(site) == before


def test_two_inputs_never_share_an_output(site, tmp_path):
    shutil.copy(AWKWARD / "mixed_scans/b.ptx", site / "a.ptx")
    assert "would both be written" in predict(site, tmp_path / "out", status=1)
    assert not (tmp_path / "out").exists()


def test_an_input_that_is_replaced_meanwhile_is_noticed(site, tmp_path, monkeypatch):
    plan, path = BlockRunner.plan, site / "a.ply"

    def replacing(labeller, scene):
        data, status = path.read_bytes(), path.stat()
        path.write_bytes(data[:-1] + b"\7")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # as cp -p does
        return plan(labeller, scene)

    with monkeypatch.context() as patch:
        patch.setattr(BlockRunner, "plan", replacing)
        assert "changed while it was being read" in predict(path, tmp_path / "out/a.ply", status=1)
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".flexnet"]
    assert "1 written" in predict(path, tmp_path / "out/a.ply")


def test_every_file_is_read_or_counted_and_named(photo_run, tmp_path, monkeypatch):
    assert "2 written, 0 skipped, 0 failed" in predict(AWKWARD / "mixed_scans", tmp_path / "scans")
    assert len(read_cloud(tmp_path / "scans/b.ply").prediction) == 500
    photos = shutil.copytree(AWKWARD / "mixed_photos", tmp_path / "in")
    (
        (photos / "c.CR3").touch(),
        (photos / "locked").mkdir(),
        (photos / "gone.jpg").symlink_to("absent"),
    )
    scandir = os.scandir

    def locked(path):  # root, which runs CI, could read it whatever its mode
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", locked)
    printed = predict(photos, tmp_path / "out", model=photo_run, status=1)
    assert "2 written, 0 skipped, 3 failed" in printed and (tmp_path / "out/b.avif").exists()
    assert all(
        text in printed for text in ("camera RAW", "c.CR3", "locked: Permission denied", "gone.jpg")
    )


def test_las_1_0_and_a_folder_of_kitti_scans_are_labelled(tmp_path):
    assert "2 written" in predict(AWKWARD / "las10_folder", tmp_path / "out")
    (tmp_path / "drive").mkdir()
    (np.random.default_rng(0).random((90, 4), np.float32) * 9).tofile(tmp_path / "drive/000001.bin")
    (tmp_path / "drive/firmware.bin").write_bytes(bytes(range(256)))
    assert "1 written, 1 skipped" in predict(tmp_path / "drive", tmp_path / "out")
    assert len(read_cloud(tmp_path / "out/000001.ply").prediction) == 90


def test_a_batch_goes_on_whatever_is_raised(site, tmp_path, monkeypatch):
    class Panic(BaseException):
        pass

    chunks = PlyFile.chunks

    def panicking(file):
        if file.path.parent == site:
            raise Panic("index out of bounds")
        return chunks(file)

    monkeypatch.setattr(PlyFile, "chunks", panicking)
    summary = flexnet.load("airborne", survey=False).predict_files(site, tmp_path / "out")
    assert (
        len(summary.written) == 1 and "Panic: index out of bounds" in summary.failed[site / "a.ply"]
    )


PLUGIN = """
import os, pathlib, time
from flexnet.formats.clouds.ply import PlyFile
chunks = PlyFile.chunks
def faulty(file):
    if file.path.stem == "aborts":
        os.abort()
    if file.path.stem == "hangs":
        pathlib.Path("hanging").touch(), time.sleep(600)
    return chunks(file)
PlyFile.chunks = faulty
"""


def test_a_batch_goes_on_after_an_abort(site, tmp_path):
    (tmp_path / "faulty.py").write_text(PLUGIN)
    shutil.copy(site / "a.ply", site / "aborts.ply")
    arguments = (
        "--config-dir",
        tmp_path,
        "plugins=[faulty]",
        "ckpt=airborne",
        "survey=false",
        "overwrite=true",
    )
    printed = run_installed(
        "flexnet-predict", *arguments, f"input={site}", f"output={tmp_path}/out", status=1
    )
    assert (
        "2 written, 0 skipped, 1 failed" in printed and "aborts.ply crashes its decoder" in printed
    )
    assert sorted(path.name for path in (tmp_path / "out").rglob("*.ply")) == ["a.ply"] * 2
    assert not list((tmp_path / "out").rglob(".partial*"))


def test_a_rerun_removes_what_a_killed_job_left_but_not_a_running_ones(site, tmp_path):
    (tmp_path / "faulty.py").write_text(PLUGIN)
    arguments = (
        "--config-dir",
        ".",
        "plugins=[faulty]",
        "ckpt=airborne",
        "input=hangs.ply",
        "output=out",
    )
    shutil.copy(site / "a.ply", tmp_path / "hangs.ply")
    with subprocess.Popen(
        installed("flexnet-predict", *arguments), cwd=tmp_path, stdout=subprocess.PIPE
    ) as job:
        while not (tmp_path / "hanging").exists() and job.poll() is None:
            time.sleep(0.3)
        time.sleep(0.3)
        predict(site / "a.ply", tmp_path / "out")
        held = sorted(path.suffix for path in (tmp_path / "out").glob(".partial*"))
        job.kill()
        job.communicate(timeout=30)  # which waits for its child too
    predict(site / "a.ply", tmp_path / "out")
    assert held == ["", ".lock"] and not list((tmp_path / "out").glob(".partial*"))


def test_truncated_cache_files_are_rebuilt(scans, pairs, site, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEXNET_CACHE", str(cache := tmp_path / "cache"))

    def first_samples():
        modules = CloudData(scans, crop_points=200), ImagePairs(pairs)
        return [data.prepare() or next(iter(data.samples[0].values())).tolist() for data in modules]

    expected = first_samples()
    for pattern in ("scans/*/points.bin", "scans/*/spans.npy", "scans/*/summary.json", "pairs/*"):
        paths = list(cache.glob(pattern))
        assert paths, pattern
        for path in paths:
            os.truncate(path, path.stat().st_size // 2)
        assert first_samples() == expected
    predict(site / "a.ply", tmp_path / "a.ply")
    os.truncate(next(tmp_path.glob(".flexnet/*.output.json")), 9)
    assert "already exists" in predict(site / "a.ply", tmp_path / "a.ply", status=1)


def test_escape_codes_in_a_name_are_shown_escaped(site, tmp_path):
    (site / "\x1b]0;title\x07\x9b2J.ply").write_text("no scan")
    printed = predict(site, tmp_path / "\x1b[31mout", status=1)
    assert r"\x1b]0;title\x07\x9b2J.ply" in printed and not set(printed) & set("\x1b\x07\x9b")
