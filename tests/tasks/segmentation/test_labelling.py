import time

import numpy as np
import pytest
import torch

from flexnet.batch.overlap import NetworkLock, overlapped
from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.errors import InputError
from flexnet.inference import point_predictor
from flexnet.inference.blocks import BlockRunner
from flexnet.store.checkpoint import load_checkpoint
from flexnet.tasks import Segmentation
from flexnet.tasks.segmentation.labeller import ScanLabeller
from flexnet.tasks.segmentation.losses import lovasz_loss
from flexnet.tasks.segmentation.scores import class_ious, confusion_matrix, summary
from tests.commands import metrics, run, street

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def label(scan_model, tmp_path):
    def labelled(cloud, suffix=".ply", **settings):
        write_cloud(tmp_path / f"in{suffix}", cloud)
        labeller = ScanLabeller.from_checkpoint(load_checkpoint(scan_model), **settings)
        labeller.predict_file(tmp_path / f"in{suffix}", tmp_path / f"out{suffix}")
        assert not list(tmp_path.glob(".*"))
        return read_cloud(tmp_path / f"out{suffix}")

    return labelled


def test_the_users_codes_come_back_and_ignored_ones_do_not(label, scan_run):
    assert metrics(scan_run)["miou"] > 60
    assert set(label(street(9)).prediction) == {2, 6, 9, 65}
    assert [row["codes"] for row in metrics(scan_run)["classes"]] == ["2", "6", "9", "65"]


def test_moving_a_scan_changes_no_label(label):
    cloud = street(9)
    moved = Cloud(cloud.xyz + np.array([627285, 4841948, 0]), cloud.rgb, {})
    np.testing.assert_array_equal(label(cloud).prediction, label(moved).prediction)


@pytest.mark.parametrize("count", [0, 1, 2, 11])
@pytest.mark.parametrize("suffix", [".ply", ".laz"])
def test_tiny_scans(label, count, suffix):
    cloud = street(9)
    out = label(Cloud(cloud.xyz[:count], cloud.rgb[:count], {}), suffix, confidence=True)
    assert len(out) == count and set(
        out["prediction" if suffix == ".ply" else "classification"]
    ) <= {2, 6, 9, 65}


def test_a_long_strip_with_an_outlier_is_labelled_like_its_parts(label, monkeypatch):
    monkeypatch.setattr("flexnet.formats.clouds.chunks.CHUNK_POINTS", 20_000)
    part = street(9, density=1)
    strip = np.concatenate(
        [part.xyz + np.array([40 * step, 0, 0]) for step in range(75)]
        + [[[1e12, -1e9, 5], [np.nan] * 3]]
    )
    order = np.random.default_rng(0).permutation(len(strip))
    cloud = Cloud(strip[order], np.resize(part.rgb, strip.shape)[order], {})
    whole, tiled = (label(cloud, tile_points=size).prediction for size in (10**6, 8000))
    assert (tiled == -1).tolist() == np.isnan(cloud.xyz[:, 0]).tolist()
    assert np.mean(whole == tiled) > 0.995


def test_votes_and_confidence(label):
    cloud = street(9)
    once, voted = (label(cloud, votes=votes, confidence=True) for votes in (1, 3))
    right = voted.prediction == cloud.label
    assert 0.85 < np.mean(once.prediction == voted.prediction) < 1
    assert voted.confidence.min() >= 0.25 and voted.confidence.max() <= 1.0001
    assert voted.confidence[right].mean() > voted.confidence[~right].mean() + 0.1


def test_a_scan_without_the_colour_that_the_model_knows(
    label, scan_model, tmp_path, warnings_logged
):
    assert len(label(Cloud(street(9).xyz, None, {})).prediction)
    assert "has no color" in warnings_logged[0]
    labeller = ScanLabeller.from_checkpoint(load_checkpoint(scan_model))
    labeller.spec.inputs_optional = False
    with pytest.raises(InputError, match=r"in\.ply has no usable color \(red, green, blue\)"):
        labeller.predict_file(tmp_path / "in.ply", tmp_path / "refused.ply")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.ply", "out.ply"]


def test_scoring_what_predict_wrote_gives_evals_matrix(scan_model, scans, scan_run, tmp_path):
    run("evaluate", f"ckpt={scan_model}", f"data.root={scans}", f"output_dir={tmp_path}/eval")
    run("predict", f"ckpt={scan_model}", f"input={scans}/test", f"output={tmp_path}/out")
    clouds, codes = [read_cloud(path) for path in (tmp_path / "out").glob("*.ply")], [2, 6, 9, 65]
    counted = [
        [sum(int(((c.label == t) & (c.prediction == p)).sum()) for c in clouds) for p in codes]
        for t in codes
    ]
    assert counted == metrics(tmp_path / "eval")["confusion"] == metrics(scan_run)["confusion"]


def test_miou_leaves_out_an_absent_class():
    confusion = confusion_matrix(np.array([0, 0, 1, -1]), np.array([0, 1, 1, 2]), 3)
    assert class_ious(confusion) == [50, 50, None] and summary(confusion)["miou"] == 50
    assert summary(confusion, parts=[0, 1, 2])["miou"] == pytest.approx(200 / 3)


def test_the_lovasz_loss_of_hard_predictions_is_one_minus_miou():
    truth, prediction = torch.randint(-1, 4, (500,)), torch.randint(4, (500,))
    miou = summary(confusion_matrix(truth.numpy(), prediction.numpy(), 4))["miou"]
    assert float(lovasz_loss(torch.eye(4)[prediction], truth)) == pytest.approx(1 - miou / 100)


def test_ignored_points_are_absent_from_the_loss():
    logits = torch.randn(50, 4, requires_grad=True)
    task = Segmentation(model=torch.nn.Identity(), label_smoothing=0.1)
    task.class_weights = torch.tensor([1.0, 2, 3, 4])
    task.model.forward = lambda *_: logits
    batch = dict.fromkeys(["points", "features", "offsets"])
    assert task.loss(batch | {"labels": torch.full((50,), -1)}) == 0
    labels = torch.randint(-1, 4, (50,))
    task.loss(batch | {"labels": labels}).backward()
    assert logits.grad.any(1).tolist() == (labels >= 0).tolist()


def test_threads_and_the_place_of_the_store_change_no_label(label, monkeypatch):
    cloud, results = street(9), []
    for workers, share in [(1, 0), (2, 1), (3, 0)]:
        monkeypatch.setattr(BlockRunner, "workers", workers)
        monkeypatch.setattr(point_predictor, "_LOADED_SHARE", share)
        results.append(label(cloud, tile_points=2000).prediction)
    assert len(set(results[0])) == 4
    np.testing.assert_array_equal(results[1:], [results[0]] * 2)


def test_a_failure_in_one_tile_stops_the_others():
    done, turns = [], NetworkLock()

    def work(item):
        with turns:
            time.sleep(0.01)
            done.append(1 / item)

    with pytest.raises(ZeroDivisionError):
        list(overlapped(work, range(100), 2))
    assert len(done) < 50
    assert len(list(overlapped(work, [1, 2], 2))) == 2
