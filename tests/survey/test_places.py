"""However a site is cut into files, it gets the labels that it gets in one."""

import logging
import platform
import shutil
import subprocess
import sys

import numpy as np
import pyproj
import pytest

import flexnet
from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.formats.clouds import laz
from flexnet.survey.blocks import Block
from flexnet.tasks.segmentation.classifier import Classifier
from tests.commands import AWKWARD
from tests.survey.sites import CORNER, joined, parts, village, write_las, write_parts

XYZ, CODES = village()
BOXES = parts("boxes", XYZ, np.random.default_rng(1))


def labelled(folder, numbers, model="airborne", field="confidence", **settings):
    model = flexnet.load(model, confidence=True, **settings)
    assert not model.predict_files(folder, folder.with_name(f"{folder.name}_out")).failed
    return joined(folder.with_name(f"{folder.name}_out"), numbers, field)


@pytest.fixture(scope="module")
def whole():
    return flexnet.load("airborne")(XYZ)


@pytest.mark.parametrize("seed", range(8))
def test_any_cut_gets_the_labels_of_the_whole(tmp_path, seed):
    random, (xyz, _) = np.random.default_rng(seed), village(seed, size=150, density=1)
    numbers = parts(["boxes", "strips", "lines", "layers"][seed % 4], xyz, random)
    write_parts(tmp_path / "in", xyz, numbers, buffer=random.choice([0, 5]), lying=seed > 3)
    settings = {"tile_points": 12_000} if seed % 3 == 0 else {}
    one = flexnet.load("airborne", **settings)(xyz)
    codes = labelled(tmp_path / "in", numbers, field="classification", **settings)
    assert np.mean(codes == one.codes) > 0.998
    assert np.abs(joined(tmp_path / "in_out", numbers, "confidence") - one.confidence).mean() < 1e-4


def test_files_that_are_told_apart_do_not_see_each_other(tmp_path, whole):
    apart = labelled(write_parts(tmp_path / "in", XYZ, BOXES), BOXES, survey=False)
    assert np.abs(apart - whole.confidence).mean() > 1e-3


def test_a_stray_point_far_away_and_subfolders_change_nothing(tmp_path, whole):
    xyz, numbers = np.vstack([XYZ, CORNER + [9000, 7000, 50]]), np.append(BOXES, 0)
    write_parts(tmp_path / "in", xyz, numbers)
    (tmp_path / "in/more").mkdir(), (tmp_path / "in/1.laz").rename(tmp_path / "in/more/1.laz")
    flexnet.load("airborne", confidence=True).predict_files(tmp_path / "in", tmp_path / "out")
    (tmp_path / "out/more/1.laz").rename(tmp_path / "out/1.laz")
    assert (
        np.abs(joined(tmp_path / "out", numbers, "confidence")[:-1] - whole.confidence).mean()
        < 1e-4
    )


def test_two_maps_stay_apart_but_two_wordings_of_one_do_not(tmp_path, whole):
    halves = (XYZ[:, 0] > CORNER[0] + 45).astype(int)
    write_parts(tmp_path / "in", XYZ, halves)
    write_las(tmp_path / "in/1.laz", XYZ[halves == 1], crs="EPSG:32633")
    alone = flexnet.load("airborne")(XYZ[halves == 1]).confidence
    np.testing.assert_allclose(labelled(tmp_path / "in", halves)[halves == 1], alone, atol=1e-3)
    write_las(tmp_path / "in/1.laz", XYZ[halves == 1], crs=None)
    (tmp_path / "in/1.prj").write_text(pyproj.CRS(32632).to_wkt("WKT1_ESRI"))
    assert np.abs(labelled(tmp_path / "in", halves) - whole.confidence).mean() < 1e-4
    assert (tmp_path / "in_out/1.prj").read_text() == (tmp_path / "in/1.prj").read_text()


def test_a_tile_without_a_crs_takes_its_neighbours(tmp_path, caplog):
    feet = XYZ / (1200 / 3937)
    expected = labelled(write_parts(tmp_path / "all", feet, BOXES, crs="EPSG:6424"), BOXES)
    shutil.copytree(tmp_path / "all", tmp_path / "in")
    write_las(tmp_path / "in/101.laz", feet[BOXES == 101], crs=None)
    with caplog.at_level(logging.INFO, "flexnet"):
        np.testing.assert_allclose(labelled(tmp_path / "in", BOXES), expected, atol=1e-3)
    assert "101.laz has no CRS, and is read in that of" in caplog.text


def test_tiles_in_degrees_share_one_local_map(tmp_path):
    cloud = read_cloud(AWKWARD / "degrees.las")
    xyz = cloud.xyz - [np.median(cloud.xyz[:, 0]) % 1 - 0.5, 0, 0]  # astride half a degree
    east = xyz[:, 0] % 1 > 0.5
    for name, chosen in {"a": ~east, "b": east}.items():
        write_cloud(tmp_path / f"in/{name}.ply", Cloud(xyz[chosen], None, {}, cloud.crs))
    (model := flexnet.load("airborne", confidence=True)).predict_files(
        tmp_path / "in", tmp_path / "out"
    )
    one = model(np.vstack([xyz[~east], xyz[east]]), units="degrees").confidence
    both = [read_cloud(tmp_path / f"out/{name}.ply").confidence for name in "ab"]
    assert np.abs(np.concatenate(both) - one).mean() < 1e-4


def test_near_the_origin_strips_join_and_rooms_do_not(scan_run, scans, tmp_path):
    local, strips = XYZ - CORNER, parts("strips", XYZ, np.random.default_rng(0))
    one = flexnet.load("airborne")(local).confidence
    assert (
        np.abs(labelled(write_parts(tmp_path / "in", local, strips, crs=None), strips) - one).mean()
        < 1e-4
    )
    model, room = flexnet.load(scan_run, confidence=True), read_cloud(scans / "test/4.ply")
    model.predict_files(scans / "test", tmp_path / "rooms")
    alone = model(room.xyz, **room.fields).confidence
    np.testing.assert_array_equal(read_cloud(tmp_path / "rooms/4.ply").confidence, alone)


@pytest.mark.parametrize(
    ("memory_gb", "early_bytes", "passes"), [(2, 4e9, 1), (1e-3, 4e9, 1), (1e-3, 0, 2)]
)
def test_each_file_is_decoded_once_where_there_is_room(
    tmp_path, monkeypatch, memory_gb, early_bytes, passes
):
    decoded, decode = [], laz.Chunks.decoded
    monkeypatch.setattr(
        laz.Chunks, "decoded", lambda s, f, *a: decoded.append(f.name) or decode(s, f, *a)
    )
    monkeypatch.setattr("flexnet.survey.tiles._MOST_EARLY_BYTES", early_bytes)
    model = flexnet.load("airborne", memory_gb=memory_gb, tile_points=10_000)
    model.blocks.most_load = 10**6
    model.predict_files(write_parts(tmp_path / "in", XYZ, BOXES), tmp_path / "out")
    assert len(decoded) == passes * len(set(decoded)) == passes * len(set(BOXES))
    assert (
        np.mean(
            joined(tmp_path / "out", BOXES)
            == flexnet.load("airborne", tile_points=10_000)(XYZ).codes
        )
        > 0.998
    )


def blocks_for(xyz, monkeypatch, **settings):
    """Each block's points, and how many of them are its own."""
    found, read = [], Block.read

    def noting(*arguments):
        found.append(read(*arguments))
        return found[-1]

    monkeypatch.setattr(Block, "read", noting)

    def anything(_, block):
        return np.zeros(len(block.records), "u1"), np.ones(len(block.records), "f4")

    monkeypatch.setattr(Classifier, "__call__", anything)
    flexnet.load("airborne", **settings)(xyz, units="m")
    rows = np.concatenate([records["row"][:own] for records, own in found])
    np.testing.assert_array_equal(np.sort(rows), np.arange(len(xyz)))
    return [records for records, _ in found]


def test_a_wide_context_is_thinned_to_fit_in_memory(monkeypatch):
    xyz = np.random.default_rng(0).random((400_000, 3)) * [100, 100, 1] + CORNER
    blocks = blocks_for(xyz, monkeypatch, memory_gb=0.8)
    assert 1 < len(blocks) < 9 and max(map(len, blocks)) < 330_000
    assert all(np.ptp(records["xyz"][:, :2], axis=0).min() > 99 for records in blocks)


def test_sparse_points_go_in_smaller_blocks(monkeypatch):
    xyz = np.random.default_rng(0).random((200_000, 3))
    dense, sparse = (
        blocks_for(xyz * [w, w, 1] + CORNER, monkeypatch, memory_gb=0.8) for w in (100, 2200)
    )
    assert len(dense) == 1 and max(map(len, sparse)) < 90_000


def test_a_long_diagonal_corridor_costs_its_points(monkeypatch):
    along, across, z = np.random.default_rng(0).random((3, 200_000)) * [[14_000], [30], [1]]
    blocks = blocks_for(
        np.column_stack([along + across, along, z]) + CORNER, monkeypatch, tile_points=40_000
    )
    assert len(blocks) < 9 and sum(map(len, blocks)) < 215_000


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="counts glibc's arenas")
def test_the_threads_of_a_batch_reuse_one_heap(tmp_path):
    write_parts(tmp_path / "in", XYZ, BOXES)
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
