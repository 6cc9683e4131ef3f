"""No score rests on trained ground, and no class vanishes from one."""

import csv
import shutil

import laspy
import numpy as np
import pytest
from scipy.spatial import cKDTree

from flexnet.data import Cloud, CloudData, write_cloud
from flexnet.errors import InputError
from tests.commands import FAULTS, SCANS, metrics, run
from tests.survey.sites import CORNER, parts, village, write_las, write_parts

pytestmark = pytest.mark.usefixtures("undrawn")


def places(scenes):
    return np.concatenate(
        [
            s.store.read(np.flatnonzero(s.owns(np.arange(len(s.store.spans)))))["xyz"][:, :2]
            + s.store.origin[:2]
            for s in scenes
        ]
    )


def prepared(root, **settings):
    data = CloudData(str(root), **settings)
    data.prepare()
    return data


def leak(data, split="test"):
    """The share of held-out points with a trained point within 0.3 m."""
    distances = cKDTree(places(data.samples.scenes)).query(places(data.held_out[split]))[0]
    return np.mean(distances < 0.3)


@pytest.mark.parametrize("how", ["chips", "local chips", "lines"])
def test_overlapping_scans_are_split_by_ground(tmp_path, how):
    root = FAULTS / "split_leak" if how == "chips" else tmp_path
    if how == "lines":
        xyz, codes = village(size=120, density=6)
        write_parts(root, xyz, parts("lines", xyz, np.random.default_rng(0)), codes)
    for path in FAULTS.glob("split_leak/*") if how == "local chips" else ():
        scan = laspy.read(path)
        cloud = Cloud(scan.xyz - [6e5, 57e5, 0], None, {"label": np.asarray(scan.classification)})
        write_cloud(root / f"{path.stem}.ply", cloud)
    data = prepared(root)
    assert leak(data) < 0.03 and leak(data, "val") < 0.03


def test_a_run_split_by_ground_resumes_and_is_scored_on_the_same_points(tmp_path):
    run("train", *SCANS, f"data.root={FAULTS}/split_leak", f"output_dir={tmp_path}/run")
    run("train", f"resume={tmp_path}/run", "trainer.max_epochs=2")
    run("evaluate", f"ckpt={tmp_path}/run", f"output_dir={tmp_path}/eval")
    assert metrics(tmp_path / "eval")["confusion"] == metrics(tmp_path / "run")["confusion"]


def test_ground_that_a_test_scan_has_is_not_trained_on(tmp_path):
    xyz, codes = village(size=120, density=4)
    x = xyz[:, 0] - CORNER[0]
    for split, own in {"train": x < 90, "val": x > 110, "test": (x > 70) & (x < 110)}.items():
        write_las(tmp_path / split / "a.laz", xyz[own], codes[own])
    assert leak(prepared(tmp_path)) == 0 and leak(prepared(tmp_path, allow_overlap=True)) > 0.4
    write_las(tmp_path / "test/a.laz", xyz[::2], codes[::2])
    with pytest.raises(InputError, match=r"test/a\.laz lies on the ground of train/a\.laz"):
        prepared(tmp_path)


def test_one_file_in_two_splits_is_refused(scans, tmp_path):
    with pytest.raises(InputError, match=r"train/1\.ply is in both the train and the test split"):
        prepared(scans, splits={"train": ["train/*"], "test": ["test/*", "train/1.ply"]})
    shutil.copytree(scans, tmp_path / "copy")
    shutil.copy(scans / "train/0.ply", tmp_path / "copy/val/new.ply")
    with pytest.raises(InputError, match=r"val/new\.ply, a copy of train/0\.ply"):
        prepared(tmp_path / "copy")


def test_a_code_that_only_the_test_split_has_is_refused_by_name(tmp_path):
    root = f"data.root={FAULTS}/unseen_class"
    printed = run("train", *SCANS, root, f"output_dir={tmp_path}/a", status=1)
    assert "test/tile.laz has the code 17" in printed and "data.ignore=[17]" in printed
    assert "Ignored codes: [17]" in run(
        "train", *SCANS, root, "data.ignore=[17]", f"output_dir={tmp_path}/a"
    )
    assert metrics(tmp_path / "a")["protocol"]["ignored_codes"] == "17"
    run("train", *SCANS, f"{root}/train", f"output_dir={tmp_path}/b")
    scoring = "evaluate", f"ckpt={tmp_path}/b", f"{root}/test", f"output_dir={tmp_path}/c"
    assert "has the code 17" in run(*scoring, status=1)
    run(*scoring, "data.ignore=[17]")


@pytest.mark.parametrize("field", [None, "label"])
def test_an_extra_field_of_a_las_file_has_no_asprs_meanings(field):
    spec = prepared(FAULTS / "zero_class", label_field=field).spec
    assert spec.label_field == "label" and spec.class_names == ["class 0", "class 1", "class 2"]
    assert spec.ground_code is None


def test_a_sweep_without_a_test_split_says_what_it_scored(scans, tmp_path):
    splits = "data.splits={train:[train/*],val:[val/*]}"
    run(
        "train",
        "-m",
        *SCANS,
        f"data.root={scans}",
        splits,
        "seed=0,1",
        f"output_dir={tmp_path}/s",
    )
    with (tmp_path / "s/comparison.csv").open() as file:
        assert [row["split"] for row in csv.DictReader(file)] == ["val", "val"]
