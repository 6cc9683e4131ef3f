"""Training, scoring and using a model of shapes."""

import csv
import shutil

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from scipy.special import softmax

import flexnet
from flexnet.data import ShapeData
from flexnet.data.shapes.spec import pack_shapes
from flexnet.errors import InputError
from flexnet.models import Rebuildable
from flexnet.report import Evaluation
from flexnet.tasks import Classification
from flexnet.tasks.classification.module import temperature_for
from tests.commands import last_checkpoint, metrics, run, run_installed
from tests.shapes import KINDS, PLACE, TRAINING, generated, write_shape

pytestmark = pytest.mark.usefixtures("undrawn")


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def train(shapes, folder, *more):
    given = f"data.root={shapes}", f"output_dir={folder}", "data.steps_per_epoch=2"
    return run("train", *TRAINING, *given, *more)


def test_it_learns_size_and_form_with_no_settings(shape_run):
    assert metrics(shape_run)["accuracy"] == 100
    model = flexnet.load(shape_run)
    for count in (40, 100_000):
        assert [model(generated(kind, 99, count)).name for kind in KINDS] == list(KINDS)
    page = (shape_run / "report.html").read_text()
    assert "Confusion matrix, in shapes" in page and "right with a confidence" in page
    assert (shape_run / "pictures/worst_6.png").exists()


def test_scores_are_those_of_the_table_that_prediction_writes(shape_run, shapes, tmp_path):
    root = shutil.copytree(shapes, tmp_path / "shapes")
    for seed in (12, 13):  # so that some are wrong, and the classes differ in number
        (root / f"tree/test/{seed}.ply").rename(root / f"shed/test/tree_{seed}.ply")
    run("evaluate", f"ckpt={shape_run}", f"data.root={root}", f"output_dir={tmp_path / 'eval'}")
    run("predict", f"ckpt={shape_run}", f"input={root}/*/test/*", f"output={tmp_path / 'c.csv'}")
    rows = rows_of(tmp_path / "c.csv")
    assert list(rows[0]) == ["file", "class", "confidence"] and len(rows) == 15
    truth = np.array([row["file"].split("/")[0] for row in rows])
    is_right = truth == [row["class"] for row in rows]
    scores = metrics(tmp_path / "eval")
    assert scores["accuracy"] == pytest.approx(100 * is_right.mean()) and not is_right.all()
    recalls = [is_right[truth == kind].mean() for kind in KINDS]
    assert scores["mean_accuracy"] == pytest.approx(100 * np.mean(recalls))
    assert "shed, taken for tree" in (tmp_path / "eval/report.html").read_text()


def test_the_carved_split_is_found_again(shape_run, tmp_path):
    run("evaluate", f"ckpt={shape_run}", "split=val", f"output_dir={tmp_path}")
    listed = [entry["file"] for entry in last_checkpoint(shape_run)["carved"]["val"]]
    assert [row["file"] for row in rows_of(tmp_path / "scores.csv")] == listed


def test_a_call_is_the_same_anywhere_in_any_unit_and_in_a_batch(shape_run):
    model, clouds = flexnet.load(shape_run), [generated(kind, 50) for kind in KINDS]
    batch = pack_shapes([model.spec.sample_of(xyz[:128]) for xyz in clouds])
    with torch.no_grad():
        logits = model.model(batch["points"], batch["features"], batch["offsets"]).numpy()
    expected = softmax(logits / model.spec.temperature, axis=1)
    clouds = [xyz[:128] for xyz in clouds]
    for answers in (
        [model(xyz) for xyz in clouds],
        [model(xyz.tolist()) for xyz in clouds],
        model(clouds),
        model(torch.from_numpy(np.stack(clouds) - PLACE)),
        model([xyz[:, [1, 2, 0]] * 1000 for xyz in clouds], units="mm", up_axis="y"),
        model([np.vstack([xyz, [np.nan, 0, 0]]) for xyz in clouds]),
    ):
        np.testing.assert_allclose([each.probabilities for each in answers], expected, atol=1e-3)
    assert [KINDS[each.index] for each in answers] == [each.name for each in answers]
    with pytest.raises(InputError, match="units="):
        model(clouds[0] * 1000)


@pytest.mark.parametrize(("smoothing", "classes"), [(0.2, 40), (0.2, 2), (0.1, 5)])
def test_the_temperature_undoes_label_smoothing(smoothing, classes):
    taught = np.full(classes, smoothing / classes) + (1 - smoothing) * np.eye(classes)[0]
    assert softmax(np.log(taught) / temperature_for(smoothing, classes))[0] == pytest.approx(0.99)


def test_a_bad_file_stops_no_other_and_nothing_is_overwritten(shape_run, tmp_path):
    write_shape(tmp_path / "tree.ply", generated("tree", 50))
    write_shape(scan := tmp_path / "house.csv", generated("house", 50))
    (tmp_path / "empty.off").touch()
    (tmp_path / "link.doc").symlink_to(tmp_path / "gone")
    table, given = tmp_path / "classes.csv", (f"ckpt={shape_run}", f"input={tmp_path}")
    for _ in range(2):  # its own table is no input, and is replaced
        assert "empty.off is empty" in run("predict", *given, f"output={tmp_path}", status=1)
        assert [row["class"] for row in rows_of(table)] == ["house", "tree"]
    table.write_text("my notes")
    assert "overwrite=true" in run("predict", *given, f"output={table}", status=1)
    assert "input" in run("predict", *given, f"output={scan}", "overwrite=true", status=1)
    assert ".csv" in run("predict", *given, f"output={tmp_path / 'a.ply'}", status=1)
    assert table.read_text() == "my notes" and len(rows_of(scan)) == 300


def test_class_names_stay_text(shapes, tmp_path):
    root, names = shutil.copytree(shapes, tmp_path / "shapes"), ["007", "=SUM(1,2)", '<b>"é$']
    for kind, name in zip(KINDS, names, strict=True):
        (root / kind).rename(root / name)
    train(root, tmp_path / "run")
    model = flexnet.load(tmp_path / "run/model.safetensors")
    assert model.spec.class_names == sorted(names)
    assert '<b>"' not in (tmp_path / "run/report.html").read_text()
    model.model.head.mlp[-1].bias.data[2] = 99
    model.predict_files(root / "007", tmp_path / "c.csv")
    assert {row["class"] for row in rows_of(tmp_path / "c.csv")} == {"'=SUM(1,2)"}


def test_a_resumed_run_ends_as_an_unbroken_one(shapes, tmp_path):
    constant = "task.schedule=constant", "task.warmup=0"
    printed = train(shapes, tmp_path / "whole", *constant, "trainer.max_epochs=2")
    assert "Size: counts" in printed and "Turned: by any angle" in printed
    train(shapes, tmp_path / "parts", *constant)
    run("train", f"resume={tmp_path / 'parts'}", "trainer.max_epochs=2")
    whole, parts = (last_checkpoint(tmp_path / name)["weights"] for name in ("whole", "parts"))
    torch.testing.assert_close(whole, parts, rtol=0, atol=0)


@pytest.mark.parametrize(("scores", "best"), [([100, 66.7, 66.7], 2), ([100, 66.7, 0], 1)])
def test_a_later_epoch_wins_unless_it_is_clearly_worse(scores, best, shapes, tmp_path, monkeypatch):
    def evaluate(task, items, final):
        return Evaluation({"accuracy": scores[min(task.current_epoch, 2)]}, [{"file": "a"}])

    monkeypatch.setattr(Classification, "evaluate", evaluate)
    train(shapes, tmp_path, "trainer.max_epochs=3")
    assert torch.load(tmp_path / "checkpoints/best.ckpt")["epoch"] == best


def test_fine_tuning_keeps_the_backbone_and_starts_a_new_head(shape_run, shapes, tmp_path):
    (shutil.copytree(shapes, tmp_path / "shapes") / "house").rename(tmp_path / "shapes/villa")
    printed = train(tmp_path / "shapes", tmp_path / "run", f"init={shape_run}", "task.lr=0")
    assert "Fresh: head" in printed
    old, new = (last_checkpoint(folder)["weights"] for folder in (shape_run, tmp_path / "run"))
    torch.testing.assert_close(old["enter.1.linear.weight"], new["enter.1.linear.weight"])
    assert "Pass task=classification" in run("train", f"init={shape_run}", status=1)


def test_a_plain_trainer_predicts_and_scores(shape_run, shapes):
    task = Classification.load_from_checkpoint(shape_run / "checkpoints/last.ckpt")
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    (answers,) = trainer.predict(task, datamodule=ShapeData(shapes))
    assert [answer.name for answer in answers] == [kind for kind in KINDS for _ in range(5)]
    assert trainer.test(task, datamodule=ShapeData(shapes))[0]["test/accuracy"] == 100


class PerPoint(torch.nn.Module, Rebuildable):
    def __init__(self, in_channels):
        super().__init__()
        self.linear = torch.nn.Linear(in_channels, 8)

    def forward(self, points, features, offsets):
        return self.linear(features)


@pytest.mark.parametrize("model", ["pointnet2", "mine"])
def test_other_backbones_get_its_head(model, shapes, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/mine.yaml").write_text(f"_target_: {__name__}.PerPoint")
    train(shapes, tmp_path / "run", f"model={model}", f"--config-dir={tmp_path}")
    assert len(flexnet.load(tmp_path / "run", trust=True)(generated("tree", 0)).probabilities) == 3


def test_ranks_share_training_scoring_and_files(shapes, tmp_path):
    folder, ranks = tmp_path / "run", ["trainer=ddp_cpu"]
    given = f"data.root={shapes}", f"output_dir={folder}", "data.steps_per_epoch=3"
    run_installed("flexnet-train", *TRAINING[1:], *ranks, *given)
    run("evaluate", f"ckpt={folder}", f"output_dir={tmp_path / 'eval'}")
    assert metrics(folder)["confusion"] == metrics(tmp_path / "eval")["confusion"]
    given = f"ckpt={folder}", f"input={shapes}"
    run_installed("flexnet-predict", *given, *ranks, f"output={tmp_path / 'two.csv'}")
    run("predict", *given, f"output={tmp_path / 'one.csv'}")
    one, two = (
        [(r["file"], r["class"]) for r in rows_of(tmp_path / f"{n}.csv")] for n in ("one", "two")
    )
    assert one == two and len(one) == 51
