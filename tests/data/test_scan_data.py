from types import SimpleNamespace

import numpy as np
import pytest
import torch

from flexnet.data import Cloud, CloudData, write_cloud
from flexnet.data.clouds import store
from flexnet.data.clouds.streets import street_scene
from flexnet.errors import InputError
from flexnet.survey.blocks import Limits, plan_blocks
from flexnet.survey.records import record_type
from flexnet.survey.store import Sorter, stretches_of
from flexnet.survey.tiles import FileStore


def field(path, count=20_000, side=100, **extra):
    random = np.random.default_rng(0)
    xyz = random.random((count, 3)) * [side, side, 0.01] + [627285, 4841948, 0]
    codes = np.uint8([2, 6, 65, 0])[random.integers(4, size=count)]
    write_cloud(path, Cloud(xyz, None, {"classification": codes, **extra}))


def prepared(root, **settings):
    data = CloudData(root=str(root), crop_points=500, **settings)
    data.prepare()
    return data


def own_rows(scenes):
    tiles = [
        (scene, tile)
        for scene in scenes
        for tile in plan_blocks(scene.store, Limits(3000, 10**6, 16), scene.own)
    ]
    return [
        row
        for scene, tile in tiles
        for records, own in [tile.read(scene.store, scene.own)]
        for row in records["row"][:own]
    ]


def test_one_las_file_needs_no_settings(tmp_path, monkeypatch):
    monkeypatch.setattr("flexnet.formats.clouds.chunks.CHUNK_POINTS", 7000)
    leak = np.arange(20_000, dtype=np.float32)
    field(tmp_path / "a.laz", intensity=leak.astype(np.uint16), oakland_label=leak, confidence=leak)
    data = prepared(tmp_path)
    assert data.spec.codes == {"ground": [2], "building": [6], "class 65": [65]}
    assert data.spec.inputs == ["intensity"]
    assert 0.9 < data.spec.voxel_size < 1.2  # 1.6 spacings, at 2 points per square metre
    rows = [own_rows(scenes) for scenes in (data.samples.scenes, *data.held_out.values())]
    assert sorted(np.concatenate(rows)) == list(range(20_000))
    assert all(1200 < len(part) < 3000 for part in rows[1:])
    scene = data.samples.scenes[0]
    crop = data.samples._around(scene, np.zeros(3), 15_000)
    assert len(crop) > 10_000 and set(crop["row"]) <= set(rows[0])
    with pytest.raises(InputError, match="give the labels away"):
        prepared(tmp_path, inputs=["oakland_label"])


def test_classes_are_named_merged_and_ignored(tmp_path):
    field(tmp_path / "a.ply", amplitude=np.linspace(100, 300, 20_000))
    data = prepared(
        tmp_path, classes={"bâti": [65, 6], "sol": 2, "rest": [0]}, ignore=[0], inputs=["amplitude"]
    )
    assert data.spec.output_codes == [65, 2]
    assert data.spec.label_map.indices(np.array([6, 2, 0, 65, 99])).tolist() == [0, 1, -1, 0, -1]
    assert data.spec.field_scales["amplitude"] == pytest.approx([200, 80], rel=0.01)
    with pytest.raises(InputError, match="each in one class only"):
        prepared(tmp_path, classes={"a": [2], "b": [2]})


def test_crops_repeat_and_differ(tmp_path):
    write_cloud(tmp_path / "a.ply", street_scene(0, density=5))
    first, again, other = (prepared(tmp_path, seed=seed).samples for seed in (0, 0, 1))
    assert all(torch.equal(first[7][key], again[7][key]) for key in first[7])
    assert len({float(crop["points"][0, 0]) for crop in (first[7], first[8], other[7])}) == 3


def test_the_cache_goes_by_content_and_leaves_the_data_alone(tmp_path, monkeypatch):
    field(tmp_path / "a/scan.ply")
    field(tmp_path / "b/renamed.ply")
    field(tmp_path / "c/scan.ply", side=90)
    built, build = [], store.build_store
    monkeypatch.setattr(store, "build_store", lambda *args: built.append(build(*args)))
    for folder, size, total in [("a", 1, 1), ("b", 1, 1), ("a", 2, 2), ("c", 1, 3)]:
        prepared(tmp_path / folder, voxel_size=size, cache_dir=str(tmp_path / "cache"))
        assert len(built) == total and len(list((tmp_path / folder).iterdir())) == 1


def test_copies_of_a_point_add_no_training_work(tmp_path):
    cloud = street_scene(0, density=5)
    rows = np.concatenate([np.arange(len(cloud)), np.zeros(10_000, int)])
    write_cloud(tmp_path / "a/s.ply", cloud)
    write_cloud(tmp_path / "b/s.ply", Cloud(cloud.xyz[rows], None, {"label": cloud.label[rows]}))
    plain, copied = (prepared(tmp_path / name) for name in "ab")
    assert copied.spec.voxel_size == pytest.approx(plain.spec.voxel_size, rel=0.1)
    assert copied.class_counts.sum() == pytest.approx(plain.class_counts.sum(), rel=0.1)


def test_tiles_fit_the_memory_budget_even_in_one_dense_spot(tmp_path):
    field(tmp_path / "a.ply", side=3)
    scene = prepared(tmp_path, voxel_size=1).samples.scenes[0]
    scene.own = None
    reads = [tile.read(scene.store) for tile in plan_blocks(scene.store, Limits(10**6, 3000, 48))]
    assert max(len(records) for records, _ in reads) <= 3000
    assert sorted(np.concatenate([records["row"][:own] for records, own in reads])) == list(
        range(20_000)
    )


@pytest.mark.parametrize("parts", [2, 3, 4, 8])
def test_a_dense_spot_at_map_coordinates_is_shared_evenly_and_can_be_shared_again(parts):
    records = np.zeros(24_000, record_type(0))
    records["xyz"] = np.random.default_rng(0).random((24_000, 3)) * 3 + [627200, 6441600, 90]
    records["row"] = np.arange(24_000)
    sorter = Sorter(8.0)
    held = sorter.sorted(records)
    reader = SimpleNamespace(dtype=held.dtype, rows=len(held), origin=None, scales=dict)
    spot, limits = FileStore(reader, sorter, held), Limits(10**6, 24_500 / parts, 32)

    def rows_of(block):
        found, own = block.read(spot)
        return found["row"][:own].tolist()

    blocks = plan_blocks(spot, limits)
    assert sorted(row for block in blocks for row in rows_of(block)) == list(range(24_000))
    for block in blocks:
        first, second = map(rows_of, plan_blocks(spot, limits, within=block))
        assert sorted(first + second) == sorted(rows_of(block))
        assert [len(first), len(second)] == pytest.approx([12_000 / parts] * 2, rel=0.1)


def test_missing_data_is_explained(tmp_path):
    for root, message in [(tmp_path / "absent", "does not exist"), (tmp_path, "has no scans")]:
        with pytest.raises(InputError, match=message):
            prepared(root)


def test_no_crop_has_a_stray_point(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_STRAY_BLOCKS", store._STRAY_BLOCKS._replace(own_points=3000))
    random = np.random.default_rng(0)
    xyz = random.random((20_000, 3)) * [100, 100, 0.01]
    xyz[:40, 2] = np.resize([-60, 300], 40)
    write_cloud(tmp_path / "a.ply", Cloud(xyz, None, {"label": np.uint8(xyz[:, 0] > 50)}))
    data = prepared(tmp_path, voxel_size=0.5, up_axis="z")
    assert data.samples.scenes[0].store.strays.tolist() == list(range(40))
    assert max(np.ptp(data.samples[i]["points"][:, 2].numpy()) for i in range(30)) < 25


@pytest.mark.parametrize("longest", [3, 900])  # short runs are gathered, and long ones copied
def test_stretches_are_the_same_from_memory_and_from_a_file(tmp_path, longest):
    records, random = np.zeros(5000, record_type(2)), np.random.default_rng(0)
    records["row"] = np.arange(len(records))
    records.tofile(path := tmp_path / "points.bin")
    starts, counts = random.integers(0, 3000, 40), random.integers(0, longest, 40)
    starts[1] = starts[0] + counts[0]
    expected = [row for at, n in zip(starts, counts, strict=True) for row in range(at, at + n)]
    for source in (records, path):
        assert stretches_of(source, records.dtype, starts, counts)["row"].tolist() == expected
    with pytest.raises(InputError, match="cut short"):
        stretches_of(path, records.dtype, np.array([4900]), np.array([200]))
