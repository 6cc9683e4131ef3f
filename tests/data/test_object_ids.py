"""Reading the ids of objects as people number them."""

import numpy as np
import pytest

from flexnet.data import Cloud, CloudData, write_cloud
from flexnet.errors import InputError
from tests.objects import BALL, POST, share_of_same, yard


def prepared(root, **settings):
    data = CloudData(root, instance_field="thing", voxel_size=0.3, **settings)
    data.prepare()
    return data


def read_back(ids, path, **settings):
    cloud = yard(0)
    write_cloud(path, Cloud(cloud.xyz, None, {"thing": ids}))
    data = prepared(path, **settings)
    store = data.samples.scenes[0].store
    records = np.sort(store.read(np.arange(len(store.spans))), order="row")
    return data.spec.objects_of(records)


def renumbered(ids, none, dtype):
    things = yard(0).thing
    return np.where(things > 0, np.array(ids, dtype)[things - 1], np.array(none, dtype))


COUNT = np.arange(1, 37)


@pytest.mark.parametrize(
    ("ids", "none", "dtype", "suffix"),
    [
        (COUNT * 65_536, 0, "i4", "laz"),
        (COUNT + 2**31, 2**32 - 1, "u4", "ply"),
        (COUNT + 2**60, 0, "i8", "laz"),
        (COUNT, -1, "i4", "laz"),
        (COUNT - 1, -1, "i4", "laz"),
        (COUNT + 200, 255, "u1", "ply"),
        (COUNT, -9999, "f4", "pcd"),
        (-COUNT, 0, "i4", "laz"),
        (-COUNT - 1, -1, "i2", "ply"),
        (COUNT - 10.5, np.nan, "f8", "csv"),
        (COUNT, np.nan, "f4", "laz"),
        (COUNT, 65_535, "u2", "laz"),
        (65_536 - COUNT, 0, "u2", "laz"),
        (COUNT, 2**31 - 1, "i4", "laz"),
        (COUNT * 1e-310, np.finfo(float).max, "f8", "laz"),  # lidR's "bitmerge"
    ],
)
def test_any_numbering_gives_the_same_objects(ids, none, dtype, suffix, tmp_path):
    found = read_back(renumbered(ids, none, dtype), tmp_path / f"a.{suffix}")
    assert share_of_same(yard(0).thing, found) == 1
    assert np.array_equal(found == 0, yard(0).thing == 0)


def test_the_user_may_say_what_means_none(tmp_path):
    ids = renumbered(COUNT + 1, 1, "i4")
    found = read_back(ids, tmp_path / "a.laz", no_instance=[1])
    assert np.array_equal(found == 0, ids == 1)


def test_ids_that_float32_has_rounded_are_refused(tmp_path):
    with pytest.raises(InputError, match="float32, which rounds"):
        read_back(renumbered(COUNT + 2**25, 0, "f4"), tmp_path / "a.ply")


def test_ids_may_restart_in_each_file_but_not_within_one(tmp_path):
    yards = [yard(seed) for seed in range(3)]
    for seed, cloud in enumerate(yards):
        write_cloud(tmp_path / f"tiles/{seed}.laz", cloud)
    assert "108 in thing" in str(prepared(tmp_path / "tiles").choices)
    xyz, things = (np.concatenate([getattr(c, name) for c in yards]) for name in ("xyz", "thing"))
    write_cloud(tmp_path / "merged.laz", Cloud(xyz, None, {"thing": things}))
    with pytest.raises(InputError, match="36 of the 36 ids in thing are in several places"):
        prepared(tmp_path / "merged.laz")


def test_ids_that_restart_in_each_class_are_refused(tmp_path):
    cloud, ids = yard(0), np.zeros(len(yard(0).xyz), np.int32)
    for rows in (cloud.label == BALL, cloud.label == POST):
        ids[rows] = 1 + np.unique(cloud.thing[rows], return_inverse=True)[1]
    with pytest.raises(InputError, match="each class counts from 1"):
        read_back(ids, tmp_path / "a.laz")


def test_each_source_names_its_field_and_that_is_no_input(tmp_path):
    for seed, name in enumerate(["intensity", "gt"]):
        write_cloud(
            tmp_path / name / "a.ply", Cloud(yard(seed).xyz, None, {name: yard(seed).thing})
        )
    sources = {"a": {"root": "intensity"}, "b": {"root": "gt", "instance_field": "gt"}}
    data = CloudData(tmp_path, instance_field="intensity", sources=sources)
    data.prepare()
    assert data.spec.inputs == [] and "72 in intensity" in str(data.choices)


@pytest.mark.parametrize(
    ("fields", "settings", "message"),
    [
        ({"other": 1}, {}, "no field thing.* data.instance_field"),
        ({"thing": 0}, {}, "No training point has an object"),
        ({"thing": 1}, {"inputs": ["thing"]}, "give the labels away"),
        ({"thing": 1}, {"targets": ["z"]}, "learns no values"),
    ],
)
def test_mistakes_are_named(fields, settings, message, tmp_path):
    xyz = yard(0).xyz
    columns = {name: np.full(len(xyz), value, np.int32) for name, value in fields.items()}
    write_cloud(tmp_path / "a.ply", Cloud(xyz, None, columns))
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, **settings)
