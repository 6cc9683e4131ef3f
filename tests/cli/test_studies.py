"""Sweeps over settings, seeds and folds."""

import csv
import shutil

import numpy as np
import pytest
import yaml
from scipy import stats

from flexnet._files import write_json
from flexnet.data import CloudData, ImagePairs, ShapeData, write_cloud
from flexnet.errors import InputError
from flexnet.store.checkpoint import model_in
from flexnet.training.study import INCOMPLETE, TIED, WORSE, Study
from tests.commands import PHOTOS, SCANS, SHORT, metrics, run, street

pytestmark = pytest.mark.usefixtures("undrawn")
SWEEP = "--multirun", *SCANS, "logger=csv", "task.lr=0.0001,0.02", "seed=0,1", "data.folds=2"


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def study(shared, scans):
    def make(folder):
        printed = run(
            "train", *SWEEP, "data.fold=0,1", f"data.root={scans}", f"output_dir={folder}"
        )
        assert "Scores (test" not in printed and "Best by validation" in printed

    return shared("study", make)


def test_its_figures_are_those_of_the_runs_own_files(study):
    rows, runs = rows_of(study / "study.csv"), sorted(study.glob("[0-9]"))
    for row in rows:
        configs = {r: yaml.safe_load((r / "config.yaml").read_text()) for r in runs}
        own = [metrics(r) for r in runs if configs[r]["task"]["lr"] == float(row["task.lr"])]
        first = own[0]["validation_classes"][0]["class"]
        expected = {
            "val_miou": [each["validation"]["miou"] for each in own],
            f"val_iou/{first}": [each["validation_classes"][0]["iou"] for each in own],
            "seconds": [each["training_seconds"] for each in own],
        }
        if row["rank"] == "1":
            expected["test_miou"] = [each["miou"] for each in own]
            assert metrics(model_in(study).parents[1])["validation"]["miou"] == max(
                expected["val_miou"]
            )
        for key, values in expected.items():
            assert len(values) == 4 and float(row[f"{key}_mean"]) == pytest.approx(np.mean(values))
            assert float(row[f"{key}_std"]) == pytest.approx(np.std(values, ddof=1))
    assert float(rows[0]["val_miou_mean"]) > float(rows[1]["val_miou_mean"])
    assert rows[1]["test_miou_mean"] == ""


def test_a_fold_is_scored_again_as_it_was(study, tmp_path):
    run("evaluate", f"ckpt={study / '5'}", "split=val", f"output_dir={tmp_path}")
    expected = metrics(study / "5")["validation"]["miou"]
    assert metrics(tmp_path)["miou"] == pytest.approx(expected, abs=0.2)


def test_a_stopped_sweep_goes_on_and_takes_further_settings(pairs, tmp_path):
    given = "--multirun", *PHOTOS, f"data.root={pairs}", f"output_dir={tmp_path}", "logger=wandb"
    run("train", *given, "model.depth=4,6")
    stamp = (tmp_path / "0/metrics.json").stat().st_mtime_ns
    shutil.rmtree(tmp_path / "1")
    run("train", *given, "model.depth=4,6")
    run("train", *given, "model.depth=2,4", "seed=0", "resume=true")  # which is the default
    assert (tmp_path / "0/metrics.json").stat().st_mtime_ns == stamp
    assert sorted(row["model.depth"] for row in rows_of(tmp_path / "study.csv")) == [*"246"]
    configs = [yaml.safe_load(path.read_text()) for path in tmp_path.glob("*/config.yaml")]
    assert sorted(each["model"]["depth"] for each in configs) == [2, 4, 6]
    (group,) = {each["logger"]["wandb"]["group"] for each in configs}
    assert all(group.encode() in p.read_bytes() for p in tmp_path.glob("*/wandb/offline*/*.wandb"))


@pytest.mark.parametrize(("direction", "sign"), [("minimize", -1), ("maximize", 1)])
def test_optuna_seeks_the_better_score_past_failed_trials(direction, sign, pairs, tmp_path):
    sweeper = [
        f"hydra.sweeper.{s}" for s in ("n_trials=5", "sampler.seed=1", f"direction={direction}")
    ]
    given = *PHOTOS, f"data.root={pairs}", f"output_dir={tmp_path}", "model.depth=0,2,4"
    run("train", "--multirun", "hydra/sweeper=optuna", *sweeper, *given, status=1)
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    winner, *_, last = rows_of(tmp_path / "study.csv")
    assert best["best_params"]["model.depth"] == int(winner["model.depth"])
    assert best["best_value"] == pytest.approx(sign * float(winner["val_psnr_mean"]))
    assert last["verdict"] == "failed"


def test_what_would_spoil_a_study_is_refused(shapes, tmp_path):
    root, out = shutil.copytree(shapes, tmp_path / "shapes"), f"output_dir={tmp_path / 'study'}"
    (config := tmp_path / "mine/experiment/a.yaml").parent.mkdir(parents=True)
    config.write_text("# @package _global_\ntask: {lr: 0.01}")
    given = "-m", f"--config-dir={tmp_path / 'mine'}", *SHORT, "task=classification", "experiment=a"
    given += f"data.root={root}", "data.points=32", "data.folds=2", "data.fold=0,1", out
    assert "luckiest data.fold" in run("train", *given, "hydra/sweeper=optuna", status=1)
    run("train", *given)
    assert "holds a study" in run("train", "resume=true", out, status=1)
    scoring = "-m", f"ckpt={tmp_path / 'study'}", "split=val,test", out, "overwrite=true"
    assert "sweep of flexnet-train" in run("evaluate", *scoring, status=1)
    shutil.rmtree(tmp_path / "study/1")
    (root / "tree/train/0.ply").unlink()
    assert "data changed" in run("train", *given, status=1)
    config.write_text("# @package _global_\ntask: {lr: 0.02}")
    assert "config files have changed" in run("train", *given, status=1)


def test_copies_of_a_scan_are_in_the_same_fold(tmp_path):
    """Off any map, where nothing but their content shows that they are the same ground."""
    for name, seed in {"train/a": 0, "val/a": 0, "train/b": 1, "train/c": 2}.items():
        write_cloud(tmp_path / f"{name}.ply", street(seed))
    for data in folds_of(CloudData, tmp_path, 3):
        boxes = {entry["file"]: entry["boxes"] for entry in data.carved["val"]}
        assert boxes["train/a.ply"] == boxes["val/a.ply"]


def written(folder, scores, task="segmentation", key="miou"):
    for name, values in scores.items():
        for seed, value in enumerate(values):
            write_json(folder / f"{name}{seed}/overrides.json", {"a": name, "seed": str(seed)})
            if value is not None:
                found = {"task": task, "validation": {key: value}, "training_seconds": 1.0}
                write_json(folder / f"{name}{seed}/metrics.json", found)
    return {choice.settings["a"]: choice.verdict for choice in Study(folder).choices}


@pytest.mark.parametrize("seed", range(8))
def test_verdicts_are_scipys(seed, tmp_path):
    random = np.random.default_rng(seed)
    top = random.normal(80, 5, 4)
    other = top - 0.3 * seed - np.abs(random.normal(0, 2, 4))
    expected = WORSE if stats.ttest_rel(top, other).pvalue < 0.05 else TIED
    assert written(tmp_path, {"b": other.tolist(), "t": top.tolist()}) == {
        "t": "best",
        "b": expected,
    }


def test_lower_may_be_better_and_a_lucky_survivor_does_not_win(tmp_path):
    scores = {"high": [3.0, 3.1, 3.2], "low": [1.0, 1.1], "lucky": [0.1, None]}
    verdicts = written(tmp_path, scores, "regression", "rmse")
    assert list(verdicts.items()) == [("low", "best"), ("high", WORSE), ("lucky", INCOMPLETE)]


def folds_of(kind, root, count):
    modules = [kind(root, folds=count, fold=fold, seed=fold) for fold in range(count)]
    for module in modules:
        module.prepare()
    return modules


def test_folds_of_scans_share_no_ground_and_leave_none_out(scans):
    counts = {}
    for data in folds_of(CloudData, scans, 3):
        for scene in data.held_out["val"]:
            own = scene.owns(np.arange(len(scene.store.spans)))
            counts[scene.name] = counts.get(scene.name, 0) + own
            for other in data.samples.scenes:
                assert other.name != scene.name or not (other.own & own).any()
    assert {name.partition("/")[0] for name in counts} == {"train", "val"}
    assert all(each.max() == 1 and each.mean() > 0.95 for each in counts.values())


@pytest.mark.parametrize(("kind", "data"), [(ShapeData, "shapes"), (ImagePairs, "pairs")])
def test_each_file_is_in_one_fold(kind, data, request):
    records = [each.carved for each in folds_of(kind, request.getfixturevalue(data), 3)]
    held = [entry["file"] for record in records for entry in record["val"]]
    for record in records:
        assert sorted(e["file"] for e in record["train"] + record["val"]) == sorted(held)
    assert not any("test" in name for name in held)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"fold": 1}, "data.folds too"), ({"folds": 2, "fold": 2}, "0 to 1"), ({"folds": 99}, "only")],
)
def test_wrong_folds_are_refused(settings, message, shapes):
    with pytest.raises(InputError, match=message):
        ShapeData(shapes, **settings).prepare()
