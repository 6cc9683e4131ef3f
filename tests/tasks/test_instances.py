"""Training, scoring and using a model of objects."""

import csv

import laspy
import numpy as np
import pytest
import torch

import flexnet
from flexnet.cli import viewer
from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.errors import InputError
from flexnet.formats.clouds.reading import open_cloud
from flexnet.tasks.instances.losses import objectness_loss
from flexnet.tasks.instances.matching import OUTCOMES, Matching, scores_of, tally
from tests.commands import SCANS, last_checkpoint, metrics, run, run_installed
from tests.objects import ious, share_of_same, write_yards, yard

pytestmark = pytest.mark.usefixtures("undrawn")
TRAINING = [*SCANS, "task=instances", "data.instance_field=thing", "data.voxel_size=0.4"]


@pytest.fixture(scope="module")
def yards(shared):
    return shared("yards", write_yards)


@pytest.fixture(scope="module")
def object_run(shared, yards):
    given = f"data.root={yards}", "data.label_field=label", "data.steps_per_epoch=200"
    return shared("object_run", lambda to: run("train", *TRAINING, *given, f"output_dir={to}"))


def matching_of(truth, found):
    return Matching(tally(truth, found, *[np.full(len(truth), -1)] * 2))


def by_brute_force(pairs):
    tables = []
    for truth, found in pairs:
        table, ids = ious(truth, found)
        tables.append(table[:, [(truth[found == each] > 0).mean() > 0.5 for each in ids]])
    matched = np.concatenate([table[table > 0.5] for table in tables])
    mean = sum(sum(table.shape) for table in tables) / 2
    best = np.concatenate([ious(*pair)[0].max(1, initial=0) for pair in pairs])
    return {"f1": len(matched) / mean, "pq": matched.sum() / mean, "mean_iou": best.mean()}


@pytest.mark.parametrize("seed", range(5))
def test_scores_are_those_of_brute_force(seed):
    random = np.random.default_rng(seed)
    places = np.arange(2000)
    truth, found = (np.searchsorted(np.sort(random.choice(2000, 25)), places) for _ in range(2))
    truth, found = truth * (truth % 4 > 0), found * (found % 7 > 0) * 100_003
    expected = by_brute_force([(truth, found)])
    assert scores_of(matching_of(truth, found).sums()) == pytest.approx(expected)


def test_errors_are_told_apart():
    truth = np.arange(1, 7).repeat([10, 10, 10, 10, 10, 4])
    found = np.array([1, 0, 2, 3, 4]).repeat([10, 10, 5, 5, 24])
    outcomes = [OUTCOMES[at] for at in matching_of(truth, found).outcomes[1:]]
    assert outcomes == ["found", "missed", "split", "merged", "merged", "merged"]


@pytest.mark.parametrize("labelled", [0.05, 0.3, 1])
def test_objects_that_were_skipped_are_not_learnt_as_background(labelled):
    kinds, logits = torch.arange(2000) % 2, torch.zeros(2, requires_grad=True)
    has_id, optimizer = (
        (kinds == 1) & (torch.rand(2000) < labelled),
        torch.optim.Adam([logits], 0.1),
    )
    for _ in range(150):
        optimizer.zero_grad()
        objectness_loss(logits[kinds], has_id).backward()
        optimizer.step()
    assert logits[0] < -1 and logits[1] > 1


def test_it_learns_objects_and_their_classes(object_run):
    scores = metrics(object_run)
    assert scores["f1"] > 0.95 and scores["pq"] > 0.85 and scores["miou"] > 90
    page = (object_run / "report.html").read_text()
    assert "Panoptic quality" in page and "Merged" in page
    assert (object_run / "pictures/worst_1.png").exists()


def test_scores_are_those_of_the_written_files(object_run, yards, tmp_path):
    given = f"ckpt={object_run}", "merge_distance=4.2"  # so that some are wrong
    run("predict", *given, f"input={yards / 'test'}", f"output={tmp_path}")
    run("evaluate", *given, f"output_dir={tmp_path / 'eval'}")
    scans = [laspy.read(path) for path in sorted(tmp_path.glob("*.laz"))]
    expected = by_brute_force([(np.array(s.thing), np.array(s.instance)) for s in scans])
    scores = metrics(tmp_path / "eval")
    assert 0 < scores["f1"] < 0.95 and scores["f1"] == pytest.approx(expected["f1"])
    assert scores["mean_iou"] == pytest.approx(expected["mean_iou"])
    with (tmp_path / "eval/scores.csv").open() as file:
        assert sum(int(row["merged"]) for row in csv.DictReader(file)) > 0
    assert not {*scans[0].instance} & {*scans[1].instance} - {0}


def test_arrays_give_ids_from_one_and_a_class_for_each_object(object_run):
    cloud = yard(9)
    cloud.xyz[0] = np.nan
    found = flexnet.load(object_run)(cloud.xyz)
    assert (found.ids[0], found.codes[0]) == (0, -1)
    assert np.array_equal(np.unique(found.ids), np.arange(37))
    assert len({*zip(found.ids[found.ids > 0], found.codes[found.ids > 0], strict=True)}) == 36
    assert (found.codes == cloud.label).mean() > 0.95
    assert len(flexnet.load(object_run)(np.zeros((0, 3))).ids) == 0


@pytest.fixture(scope="module")
def wide():
    return yard(7, side=64)


def write_nine(folder, cloud):
    numbers = ((cloud.xyz - cloud.xyz.min(0))[:, :2] // 22.1 @ [1, 3]).astype(int)
    for number in range(9):
        write_cloud(folder / f"{number}.laz", Cloud(cloud.xyz[numbers == number], None, {}))
    return numbers


def joined(folder, numbers):
    ids = np.zeros(len(numbers), np.int64)
    for number in np.unique(numbers):
        ids[numbers == number] = laspy.read(folder / f"{number}.laz").instance
    return ids


def test_an_object_has_one_id_across_blocks_files_and_reruns(object_run, wide, tmp_path):
    numbers = write_nine(source := tmp_path / "tiles", wide)
    model, out = flexnet.load(object_run, tile_points=3000), tmp_path / "out"
    model.predict_files(source, out)
    ids = joined(out, numbers)
    assert share_of_same(flexnet.load(object_run)(wide.xyz).ids, ids) > 0.99
    assert sum(len({*numbers[ids == each]}) > 1 for each in {*ids} - {0}) > 20
    (out / "4.laz").unlink()
    assert len(model.predict_files(source, out).written) == 1
    assert np.array_equal(joined(out, numbers), ids)


@pytest.mark.parametrize("survey", [None, False])
def test_ids_stay_as_they_are_when_files_come_and_go(survey, object_run, tmp_path):
    model, plots, out = flexnet.load(object_run, survey=survey), tmp_path / "in", tmp_path / "out"
    for seed in (5, 3, 4):
        write_cloud(plots / f"{seed}.laz", yard(seed))
        assert len(model.predict_files(plots, out).written) == 1
    ids = [{*laspy.read(path).instance} - {0} for path in sorted(out.glob("*.laz"))]
    assert len(set.union(*ids)) == sum(map(len, ids)) > 100
    (plots / "3.laz").unlink()
    assert not model.predict_files(plots, out).written
    model.predict_file(plots / "4.laz", out / "4.laz")
    assert {*laspy.read(out / "4.laz").instance} - {0} == ids[1]
    model.predict_file(plots / "4.laz", out / "alone.laz")
    assert {*laspy.read(out / "alone.laz").instance} == {*range(len(ids[1]) + 1)}


def test_ground_too_dense_for_one_block_keeps_its_objects_whole(object_run):
    cloud, random = yard(9, side=12), np.random.default_rng(0)
    xyz = cloud.xyz.repeat(12, axis=0) + random.normal(0, 0.02, (12 * len(cloud.xyz), 3))
    ids = flexnet.load(object_run, memory_gb=0.006)(xyz).ids
    assert share_of_same(cloud.thing.repeat(12), ids) == 1
    with pytest.raises(InputError, match="Raise memory_gb"):
        flexnet.load(object_run, memory_gb=0.0005)(cloud.xyz)


def test_ranks_give_the_ids_of_one_process(object_run, wide, tmp_path):
    numbers = write_nine(tmp_path / "tiles", wide)
    given = f"ckpt={object_run}", f"input={tmp_path / 'tiles'}", "tile_points=6000"
    run_installed("flexnet-predict", *given, "trainer=ddp_cpu", f"output={tmp_path / 'two'}")
    run("predict", *given, f"output={tmp_path / 'one'}")
    assert np.array_equal(joined(tmp_path / "one", numbers), joined(tmp_path / "two", numbers))


@pytest.mark.parametrize("suffix", ["laz", "ply", "pcd", "csv"])
def test_a_field_of_the_scans_own_stays_and_ours_is_replaced(suffix, object_run, tmp_path):
    cloud, model = yard(9), flexnet.load(object_run)
    paths = [tmp_path / f"{step}.{suffix}" for step in range(3)]
    write_cloud(paths[0], Cloud(cloud.xyz, None, {"instance": cloud.thing + 500}))
    model.predict_file(*paths[:2])
    model.predict_file(*paths[1:])
    last = read_cloud(paths[2])
    assert np.array_equal(last["instance"], cloud.thing + 500)
    assert share_of_same(cloud.thing, last["predicted_instance"]) > 0.9
    file = open_cloud(paths[2])
    colors = viewer.colored_points(file, viewer._default_color(file), {"max_points": 1e6})[1]
    assert len(np.unique(colors, axis=0)) == len(np.unique(last["predicted_instance"]))


def test_a_field_that_cannot_hold_the_ids_is_refused(object_run, tmp_path):
    cloud = yard(9)
    write_cloud(
        tmp_path / "a.laz", Cloud(cloud.xyz, None, {"predicted_instance": np.uint8(cloud.thing)})
    )
    with pytest.raises(InputError, match="predicted_instance of its own"):
        flexnet.load(object_run).predict_file(tmp_path / "a.laz", tmp_path / "b.laz")


def test_the_field_may_have_another_name_later(object_run, tmp_path):
    for seed in (3, 4):
        cloud = yard(seed)
        cloud.fields = {"gt": cloud.thing + 1, "label": cloud.label}
        write_cloud(tmp_path / f"other/{seed}.laz", cloud)
    given = f"data.root={tmp_path / 'other'}", "data.instance_field=gt", "data.no_instance=[1]"
    run("evaluate", f"ckpt={object_run}", *given, f"output_dir={tmp_path / 'eval'}")
    assert metrics(tmp_path / "eval")["pq"] == pytest.approx(metrics(object_run)["pq"])


def test_it_needs_no_classes_and_resumes_as_if_unbroken(yards, tmp_path):
    given = *TRAINING, f"data.root={yards}", "task.schedule=constant", "task.warmup=0"
    run("train", *given, "trainer.max_epochs=2", f"output_dir={tmp_path / 'whole'}")
    run("train", *given, f"output_dir={tmp_path / 'parts'}")
    run("train", f"resume={tmp_path / 'parts'}", "trainer.max_epochs=2")
    whole, parts = (last_checkpoint(tmp_path / name)["weights"] for name in ("whole", "parts"))
    torch.testing.assert_close(whole, parts, rtol=0, atol=0)
    flexnet.load(tmp_path / "whole").predict_file(yards / "val/2.laz", tmp_path / "out.laz")
    before, after = laspy.read(yards / "val/2.laz"), laspy.read(tmp_path / "out.laz")
    assert after.instance.dtype == np.uint32
    assert np.array_equal(before.classification, after.classification)


def test_another_backbone_and_another_start(object_run, yards, tmp_path):
    given = *TRAINING, f"data.root={yards}"
    run("train", *given, "model=pointnet2", f"output_dir={tmp_path / 'a'}")
    assert "Fresh: head" in run("train", *given, f"init={object_run}", f"output_dir={tmp_path}/b")


def test_the_task_and_its_field_go_together(yards, tmp_path):
    given = *SCANS, f"data.root={yards}", f"output_dir={tmp_path}"
    assert "data.instance_field" in run("train", *given, "task=instances", status=1)
    assert "task=instances" in run("train", *given, "data.instance_field=thing", status=1)
