"""A folder as one survey, and its quality report."""

import platform
import re
import subprocess
import sys

import laspy
import numpy as np
import pytest

import flexnet
from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.data.scans.scene import Scene
from flexnet.data.scans.store import build_store
from flexnet.formats.clouds.reading import open_cloud
from flexnet.survey.adjoining import Outline, groups, neighbors
from tests.commands import AWKWARD, run, run_installed

CONTROL = AWKWARD / "control_metres.las"


def cut(source, folder):
    """Into four files, through the middle of the roof. Returns each point's file."""
    scan = laspy.read(source)
    tile = (scan.xyz[:, :2] > np.median(scan.xyz[scan.classification == 6, :2], axis=0)) @ [2, 1]
    folder.mkdir()
    for number in range(4):
        scan[tile == number].write(folder / f"{number}.las")
    return tile


def joined(folder, tile, field="confidence"):
    values = np.zeros(len(tile))
    for number in range(4):
        values[tile == number] = read_cloud(folder / f"{number}.las")[field]
    return values


@pytest.mark.parametrize("name", ["control_metres.las", "feet.las", "degrees.las"])
def test_tiles_get_the_answers_of_the_whole(tmp_path, name):
    model, tile = flexnet.load("airborne", confidence=True), cut(AWKWARD / name, tmp_path / "in")
    model.predict_file(AWKWARD / name, tmp_path / "whole.las")
    whole = read_cloud(tmp_path / "whole.las")
    model.predict_files(tmp_path / "in", tmp_path / "out")
    assert np.mean(joined(tmp_path / "out", tile, "classification") == whole.classification) > 0.998
    assert np.abs(joined(tmp_path / "out", tile) - whole.confidence).mean() < 1e-5
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        f"{n}.las" for n in range(4)
    ]
    model = flexnet.load("airborne", confidence=True, survey=False)
    assert len(model.predict_files(tmp_path / "in", tmp_path / "out").written) == 4
    assert np.abs(joined(tmp_path / "out", tile) - whole.confidence).mean() > 1e-4


def test_rooms_near_the_origin_do_not_see_each_other(scan_run, scans, tmp_path):
    model = flexnet.load(scan_run, confidence=True)
    model.predict_files(scans / "test", tmp_path)
    cloud = read_cloud(scans / "test/4.ply")
    np.testing.assert_array_equal(
        read_cloud(tmp_path / "4.ply").confidence, model(cloud.xyz, **cloud.fields).confidence
    )


def outlines(*boxes, shift=0, kind=None):
    return [Outline(kind, np.reshape(box, (2, 2)) + shift, np.ones(2), False) for box in boxes]


def test_which_files_adjoin():
    row = [0, 0, 100, 100], [100, 0, 200, 100], [200, 0, 300, 100], [900, 0, 1000, 100]
    buffered = [0, 0, 120, 100], [80, 0, 200, 100]
    assert neighbors(outlines(*row), 30, False) == [[1], [0, 2], [1], []]
    assert groups(neighbors(outlines(*row), 30, False)) == [0, 0, 0, 3]
    assert neighbors(outlines(*buffered, shift=5e5), 30, False) == [[1], [0]]
    assert neighbors(outlines(*buffered), 30, False) == [[], []]
    assert neighbors(outlines(*buffered), 30, True) == [[1], [0]]
    assert neighbors(outlines(row[0], row[0], row[1], row[2], shift=5e5), 30, False) == [
        [],
        [],
        [3],
        [2],
    ]
    assert neighbors([*outlines(row[0]), None, *outlines(row[1], kind="feet")], 30, False) == [
        [],
        [],
        [],
    ]


def test_a_stopped_survey_resumes_and_a_changed_tile_redoes_its_neighbours(tmp_path, monkeypatch):
    cut(CONTROL, tmp_path / "in")
    model = flexnet.load("airborne", report=tmp_path / "qa.html")
    label_file = model.predict_file

    def stopping(source, *arguments):
        if source.name == "2.las":
            raise KeyboardInterrupt
        return label_file(source, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(model, "predict_file", stopping)
        model.predict_files(tmp_path / "in", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["0.las", "1.las"]
    assert str(model.predict_files(tmp_path / "in", tmp_path / "out")).startswith(
        "2 written, 2 skipped"
    )
    assert "Points labelled<b>12,000</b>" in (tmp_path / "qa.html").read_text()
    (tmp_path / "in/0.las").write_bytes((tmp_path / "in/0.las").read_bytes())
    assert len(model.predict_files(tmp_path / "in", tmp_path / "out").written) == 4


def test_ranks_share_a_survey_and_its_report(tmp_path):
    tile = cut(CONTROL, tmp_path / "in")
    (tmp_path / "in/broken <b>.las").write_bytes(b"LASF")
    (tmp_path / "in/y_up.xyz").write_bytes((AWKWARD / "y_up.xyz").read_bytes())
    paths = f"input={tmp_path}/in", f"output={tmp_path}/out", f"report={tmp_path}/qa.html"
    printed = run_installed("flexnet-predict", "ckpt=airborne", *paths, "trainer=ddp_cpu", status=1)
    assert "Rank 0: 2 written, 0 skipped, 1 failed" in printed and "Rank 1: 3 written" in printed
    cloud, page = read_cloud(CONTROL), (tmp_path / "qa.html").read_text()
    codes = flexnet.load("airborne")(cloud.xyz, **cloud.fields).codes
    assert np.mean(joined(tmp_path / "out", tile, "classification") == codes) > 0.998
    assert (
        "4 adjoining files" in page
        and "up_axis=y" in page
        and "Failed: broken &lt;b&gt;.las" in page
    )
    assert str(tmp_path) not in page and not re.search(r'(src|href)="(?!data:)', page)


def test_the_least_confident_place_is_a_point_of_the_file(tmp_path):
    paths = f"input={AWKWARD}/feet.las", f"output={tmp_path}/a.las", f"report={tmp_path}/qa.html"
    run("predict", "ckpt=airborne", *paths, "confidence=true")
    out, page = read_cloud(tmp_path / "a.las"), (tmp_path / "qa.html").read_text()
    place = re.search(r"<td>1</td><td>feet.las</td>" + r"<td>([\d.]+)</td>" * 3, page).groups()
    distances = np.abs(out.xyz - np.float64(place)).max(1)
    assert distances.min() < 0.01 and out.confidence[distances.argmin()] < np.percentile(
        out.confidence, 1
    )
    assert f"<td>{(out.classification == 6).sum():,}</td>" in page and "us-ft" in page


def test_a_wide_context_is_thinned_to_fit_in_memory(tmp_path):
    xyz = np.random.default_rng(0).random((400_000, 3)) * [100, 100, 1]
    write_cloud(tmp_path / "a.las", Cloud(xyz, None, {}))
    model = flexnet.load("airborne")
    model.blockwise.most_points = 300_000
    scene = Scene("a", build_store(open_cloud(tmp_path / "a.las"), model.spec))
    reads = [tile.read(scene) for tile in model.blockwise.blocks_of(scene)]
    assert 1 < len(reads) < 9 and max(len(records) for records, _ in reads) < 303_000
    assert all(np.ptp(records["xyz"][:, :2], axis=0).min() > 99 for records, _ in reads)
    rows = np.concatenate([records["row"][:own] for records, own in reads])
    np.testing.assert_array_equal(np.sort(rows), np.arange(400_000))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="counts glibc's arenas")
def test_the_threads_of_a_batch_reuse_one_heap(tmp_path):
    cut(CONTROL, tmp_path / "in")
    script = """
import ctypes, torch, flexnet
torch.set_num_threads(2)
model = flexnet.load("airborne", "cpu")
ctypes.CDLL(None).malloc_stats()
model.predict_files("in", "out")
ctypes.CDLL(None).malloc_stats()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    before, after = (part.count("Arena") for part in done.stderr.split("Arena 0:")[1:])
    assert after == before
