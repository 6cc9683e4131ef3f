"""What is finished is known wherever the outputs go, and nothing unfinished passes for it."""

import errno
import os
import re
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import flexnet
from flexnet.batch import ledger
from flexnet.survey import tiles
from tests.commands import run, run_installed
from tests.survey.sites import joined, parts, village, write_las, write_parts

XYZ, _ = village(size=90, density=1)
QUARTERS = (XYZ[:, :2] > np.median(XYZ[:, :2], axis=0)) @ [2, 1]


def predict(*more, source="in", status=0):
    return run("predict", "ckpt=airborne", f"input={source}", "output=out", *more, status=status)


def contents(folder):
    return {p.name: p.read_bytes() for p in Path(folder).iterdir() if p.is_file()}


@pytest.fixture
def project(tmp_path, monkeypatch):
    write_parts(tmp_path / "project/in", XYZ, QUARTERS)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = write_parts(tmp_path_factory.mktemp("site") / "in", XYZ, QUARTERS)
    flexnet.load("airborne", tile_points=3000).predict_files(folder, folder.with_name("out"))
    return contents(folder.with_name("out"))


def test_the_record_travels_with_the_outputs(project, tmp_path, monkeypatch):
    predict("report=qa.html")
    page = Path("qa.html").read_bytes()
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "copy", copy_function=shutil.copyfile))
    monkeypatch.setenv("FLEXNET_CACHE", str(tmp_path / "empty"))
    assert (
        "0 written, 4 skipped" in predict("report=qa.html") and Path("qa.html").read_bytes() == page
    )
    assert "4 written" in predict("report=qa.html", "votes=2")
    assert not any(str(tmp_path).encode() in p.read_bytes() for p in Path().rglob(".flexnet/*"))


def test_only_what_would_change_is_done_again(project, monkeypatch):
    predict()
    Path("in/0.laz").chmod(0o400), os.utime("in/1.laz", (0, 0))
    assert (
        "0 written, 4 skipped" in predict("report=qa.html", "memory_gb=3")
        and Path("qa.html").exists()
    )
    write_las(project / "in/far.laz", XYZ + [5000, 0, 0])
    with monkeypatch.context() as patch:
        read, names = tiles.LoadedTiles.read, []
        patch.setattr(
            tiles.LoadedTiles,
            "read",
            lambda s, t, *a, **k: names.append(t.path.name) or read(s, t, *a, **k),
        )
        assert "1 written, 4 skipped" in predict() and names == ["far.laz"]
    write_las(project / "in/2.laz", XYZ[QUARTERS == 2][1:])
    assert "4 written, 1 skipped" in predict()


def test_naming_some_tiles_leaves_their_outputs(project):
    predict()
    before = contents("out")
    assert "0 written, 2 skipped" in predict(source="in/[01].laz")
    assert "0 written, 1 skipped" in predict(source="in/3.laz")
    assert "would get a seam" in predict("votes=2", source="in/[01].laz", status=1)
    assert contents("out") == before


def test_work_that_is_not_done_fails_and_replaces_no_report(project):
    predict("report=qa.html")
    page = Path("qa.html").read_bytes()
    shutil.rmtree("out/.flexnet")
    assert predict("report=qa.html", status=1).count("already exists") == 4
    assert Path("qa.html").read_bytes() == page
    write_parts(project / "other", XYZ + 1, QUARTERS)
    predict("overwrite=true")
    assert "4 failed" in predict(source="other", status=1)


def test_other_outputs_replace_only_their_own_earlier_versions(project, scan_run, photo_run):
    for command, same, other in [
        ("export", [f"ckpt={scan_run}", "output=a.safetensors"], [f"ckpt={photo_run}"]),
        ("view", ["input=in/0.laz", "output=a.png"], ["input=in/1.laz"]),
        (
            "predict",
            ["ckpt=airborne", "input=in/0.laz", "output=a.laz", "report=a.html"],
            ["input=in/1.laz", "output=b.laz"],
        ),
    ]:
        run(command, *same), run(command, *same)
        before = contents(".")
        assert "overwrite=true" in run(command, *same, *other, status=1) and contents(".") == before
        run(command, *same, *other, "overwrite=true")


def killed_at(step):
    """In a forked child, which dies without cleaning up when it renames a file that often."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    renames, replace = iter(range(10**6)), Path.replace

    def dying(*arguments):
        if (count := 2 * next(renames)) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        replace(*arguments)
        if count + 1 == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        Path.replace = dying
        flexnet.load("airborne", tile_points=3000).predict_files("in", "out")
    finally:
        os._exit(0)


def test_a_kill_before_or_after_any_rename_loses_nothing(project, unbroken):
    for step in range(5, 21):
        shutil.rmtree("out", ignore_errors=True)
        assert killed_at(step)
        for leftover in Path("out").rglob(".partial-*"):
            os.utime(leftover, (0, 0))  # as after the second that a command takes to start
        assert not flexnet.load("airborne", tile_points=3000).predict_files("in", "out").failed
        assert contents("out") == unbroken and not list(Path("out").rglob(".partial-*"))


def test_a_full_disk_fails_cleanly_and_the_rerun_finishes(project, unbroken):
    model = flexnet.load("airborne", tile_points=3000, memory_gb=1e-4)
    model.blocks.most_load, usual = 10**6, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, usual[1]))
    try:
        summary = model.predict_files("in", "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert len(summary.failed) == 4 and all("Free some disk" in c for c in summary.failed.values())
    assert [path.name for path in Path("out").iterdir()] == [ledger.FOLDER]
    assert len(model.predict_files("in", "out").written) == 4 and contents("out") == unbroken


@pytest.mark.parametrize("failing", [{0}, {1, 4}, {2, 4, 5}])
def test_no_file_is_labelled_without_a_neighbour_that_failed(
    project, unbroken, monkeypatch, failing
):
    collect, calls = tiles.collected, iter(range(99))

    def now_and_then(*arguments):
        if next(calls) in failing:
            raise OSError(errno.EFBIG, "File too large")
        return collect(*arguments)

    monkeypatch.setattr(tiles, "collected", now_and_then)
    summary = (model := flexnet.load("airborne", tile_points=3000)).predict_files("in", "out")
    assert (
        bool(summary.failed) == (len(failing) > 1) and contents("out").items() <= unbroken.items()
    )
    assert not model.predict_files("in", "out").failed and contents("out") == unbroken


def test_ranks_share_a_survey_and_its_report(project):
    strips = parts("strips", XYZ, np.random.default_rng(0))
    shutil.rmtree("in"), write_parts(project / "in", XYZ, strips)
    Path("in/broken <b>.las").write_bytes(b"LASF")
    paths = f"input={project}/in", f"output={project}/out", "report=qa.html"
    printed = run_installed("flexnet-predict", "ckpt=airborne", *paths, "trainer=ddp_cpu", status=1)
    written = [int(count) for count in re.findall(r"Rank \d: (\d) written", printed)]
    assert min(written) > 0 and sum(written) == len(set(strips))
    assert np.mean(joined(project / "out", strips) == flexnet.load("airborne")(XYZ).codes) > 0.998
    page = Path("qa.html").read_text()
    assert "Incomplete" in page and "Not labelled: broken &lt;b&gt;.las" in page
    assert str(project) not in page and not re.search(r'(src|href)="(?!data:)', page)
