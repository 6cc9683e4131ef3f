"""Backbones, heads and `init=`, for segmentation and for the guide's own point task."""

import argparse
import importlib
import re
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from pytorch_lightning import Trainer

import flexnet
from flexnet.data import CloudData, read_cloud, write_cloud
from flexnet.errors import InputError
from flexnet.models import FlexConvNet, PointNet2, ShapeHead
from flexnet.nn import FlexConv
from flexnet.store.checkpoint import load_checkpoint
from flexnet.tasks import Segmentation, evaluate
from flexnet.training.task_table import TASKS
from tests.commands import ROOT, SCANS, last_checkpoint, metrics, run, street

pytestmark = pytest.mark.usefixtures("undrawn")
GUIDE = (ROOT / "docs/guides/extending.md").read_text()
FILES = dict(re.findall(r"^# mine/(\S+)\n(.*?)^```", GUIDE, re.S | re.M))
TUNING = [*(each for each in SCANS if not each.startswith("model=")), "logger=csv"]
SMALL = {"widths": [16, 16], "depths": [1, 1]}


@pytest.fixture(scope="module")
def colors(tmp_path_factory, scans):
    """A run of the guide's task, and the arguments that find its code."""
    folder = tmp_path_factory.mktemp("colors")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        more = (
            "task=colors",
            "task.backbone_lr=0.01",
            "data.steps_per_epoch=25",
            "trainer.max_epochs=2",
            "logger=csv",
        )
        paths = f"data.root={scans}", f"output_dir={folder}/run"
        run("train", "--config-dir", folder, *SCANS, *more, *paths)
        yield folder / "run"
    TASKS.pop("colors"), sys.modules.pop("colors")


def prepared(scans, earlier=None, **settings):
    data = CloudData(scans, crop_points=600, steps_per_epoch=2, batch_size=2, **settings)
    data.prepare(earlier and earlier.preprocessing)
    return data


def fitted(task, folder):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    trainer = Trainer(max_epochs=1, limit_val_batches=0, enable_checkpointing=False, **quiet)
    trainer.fit(task, datamodule=task.data)
    trainer.save_checkpoint(folder / "task.ckpt")
    return folder / "task.ckpt"


def test_the_guides_examples_are_short():
    lines = {name: len(text.splitlines()) for name, text in FILES.items()}
    assert lines["my_backbone.py"] + lines["model/two_layers.yaml"] < 30
    assert lines["colors.py"] + lines["task/colors.yaml"] < 80


def test_a_point_task_learns_and_its_score_is_that_of_its_outputs(colors, scans):
    model, errors = flexnet.load(colors), []
    assert model.spec.inputs == []  # colour would give the targets away
    for path in sorted(scans.glob("test/*.ply")):
        cloud = read_cloud(path)
        truth = np.column_stack([cloud[name] for name in ("red", "green", "blue")])
        errors.append(np.abs(np.column_stack(list(model(cloud.xyz).values())) - truth))
    assert metrics(colors)["mae"] == pytest.approx(np.vstack(errors).mean(), rel=1e-4)
    assert evaluate(colors).scores["mae"] == metrics(colors)["mae"]
    history = np.genfromtxt(colors / "history.csv", delimiter=",", names=True)["valmae"]
    first, last = history[~np.isnan(history)]
    assert last < first
    assert metrics(colors)["validation"]["mae"] == pytest.approx(last)


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".csv"])
def test_a_point_task_writes_its_fields_for_a_survey_in_small_blocks(colors, tmp_path, suffix):
    cloud = street(3)
    cloud.xyz[:] += [7e5, 6e6, 0]
    is_west = cloud.x < 7e5 + 20
    for name, rows in {"west": is_west, "east": ~is_west}.items():
        part = flexnet.data.Cloud(cloud.xyz[rows], None, {"label": cloud.label[rows]})
        write_cloud(tmp_path / f"in/{name}{suffix}", part)
    model = flexnet.load(colors, tile_points=1500, memory_gb=1e-4)  # so files wait on disk
    model.blocks.most_load, model.spec.fixed_grid = 10**6, True
    whole = model(cloud.xyz)
    assert len(model.predict_files(tmp_path / "in", tmp_path / "out").written) == 2
    west = read_cloud(tmp_path / f"out/west{suffix}")
    assert np.array_equal(west.label, cloud.label[is_west])
    assert np.corrcoef(west["shape_green"], whole["shape_green"][is_west])[0, 1] > 0.999
    with pytest.raises(InputError, match="already has a field shape_red"):
        model.predict_file(tmp_path / f"out/west{suffix}", tmp_path / f"again{suffix}")


def test_targets_must_exist_and_be_no_input(scans):
    with pytest.raises(InputError, match="has no field depth"):
        prepared(scans, targets=["depth"])
    with pytest.raises(InputError, match=r"color would give data\.targets away"):
        prepared(scans, targets=["red"], inputs=["color"])
    with pytest.raises(InputError, match="Segmentation learns classes"):
        Segmentation(model=FlexConvNet(0), data=prepared(scans, targets=["red"]))


def test_targets_of_any_scale_and_with_gaps_are_learnt_in_their_own_unit(colors, tmp_path):
    cloud = street(0)
    depth = np.where(cloud.x < 6, 30_000 + 900 * cloud.z, np.nan)
    fields = {"a": depth, "b": -depth, "c": depth / 1e6, "time": 3e8 + cloud.x}
    for split in ("train", "val"):
        write_cloud(tmp_path / f"{split}/a.ply", flexnet.data.Cloud(cloud.xyz, None, fields))
    data = prepared(tmp_path, targets=["a", "b", "c"], allow_overlap=True, augment=False)
    known = torch.cat([data.samples[n]["targets"] for n in range(9)])
    assert all(data.samples[n]["targets"].isfinite().any() for n in range(9))
    assert known.isnan().any() and 0.1 < known.abs().nanmean(0).min() < 3
    task = sys.modules["colors"].Colorize(FlexConvNet(**data.model_arguments, **SMALL), data)
    fitted(task, tmp_path)
    ((outputs, targets),) = task.predictor().outputs_and_targets(data.held_out["val"][0])
    assert len(targets) == (cloud.x < 6).sum()
    np.testing.assert_allclose(outputs.mean(0), targets.mean(0), rtol=0.2)
    with pytest.raises(InputError, match="Subtract an offset"):
        prepared(tmp_path, targets=["time"], allow_overlap=True)


@pytest.mark.parametrize(
    ("head", "message"), [(torch.nn.Linear, "could not rebuild"), (ShapeHead, "a row for each")]
)
def test_a_head_that_cannot_serve_is_refused(colors, scans, monkeypatch, head, message):
    kind, data = sys.modules["colors"].Colorize, prepared(scans, targets=["red", "green", "blue"])
    monkeypatch.setattr(kind, "make_head", lambda _, inputs: head(inputs, 3))
    with pytest.raises(InputError, match=message):
        kind(FlexConvNet(**data.model_arguments, **SMALL), data).predictor()(street(0).xyz)


def test_mistakes_with_init_name_their_cause(scans, tmp_path):
    arguments = "train", *SCANS, f"data.root={scans}", f"output_dir={tmp_path}/run"
    assert "Pass init= too" in run(*arguments, "task.freeze_backbone=true", status=1)
    for content, message in [
        ({"ema": {"a": torch.ones(1)}, "epoch": 3}, "It has: ema, epoch"),
        ({"model": {}, "args": argparse.Namespace()}, "holds a argparse.Namespace"),
    ]:
        torch.save(content, tmp_path / "a.pt")
        assert message in run(*arguments, f"init={tmp_path}/a.pt", status=1)


def test_init_takes_the_backbone_of_another_task_and_can_freeze_it(colors, scans, tmp_path):
    arguments = *TUNING, f"init={colors}", "task.freeze_backbone=true", f"data.root={scans}"
    # As many classes as that task has outputs, so that its head would fit.
    three = "data.classes={a:[2],b:[6],c:[65]}"
    printed = run("train", *arguments, three, f"output_dir={tmp_path}")
    before, after = load_checkpoint(colors).weights, last_checkpoint(tmp_path)["weights"]
    assert f"{len(before) - 2} of the model's {len(before)} tensors\nFresh: head\n" in printed
    assert {name for name in before if not torch.equal(before[name], after[name])} == {
        "head.weight",
        "head.bias",
    }
    thawed = run("train", f"resume={tmp_path}", "task.freeze_backbone=false", status=1)
    assert "task.freeze_backbone changed" in thawed
    run("train", f"resume={tmp_path}", "trainer.max_epochs=2")
    assert not torch.equal(last_checkpoint(tmp_path)["weights"]["head.bias"], after["head.bias"])


@pytest.mark.parametrize("optimizer", ["adamw", torch.optim.Adam])
def test_the_backbone_has_its_own_learning_rate(scans, tmp_path, optimizer):
    data = prepared(scans)
    network = FlexConvNet(**data.model_arguments, **SMALL)
    before = {name: value.clone() for name, value in network.named_parameters()}
    settings = {"lr": 0.1, "backbone_lr": 1e-3, "schedule": "constant", "warmup": 0}
    fitted(Segmentation(model=network, data=data, optimizer=optimizer, **settings), tmp_path)
    moves = {name: (value - before[name]).abs().max() for name, value in network.named_parameters()}
    # Each of Adam's two steps is at most about the learning rate.
    assert 0.1 < moves.pop("head.weight") < 0.21 and moves.pop("head.bias") > 0.1
    assert 1e-3 < max(moves.values()) < 2.1e-3


@pytest.mark.parametrize("form", ["a.pt", "ddp.pth", "a.safetensors"])
def test_init_takes_a_plain_state_dict(scan_run, scans, tmp_path, form):
    weights = load_checkpoint(scan_run).weights
    if form.endswith("safetensors"):
        safetensors.torch.save_file(weights, tmp_path / form)
    elif form == "ddp.pth":  # with the head's name of format 3
        named = {f"module.{n}".replace(".head.", ".classify."): w for n, w in weights.items()}
        torch.save({"epoch": 3, "state_dict": named}, tmp_path / form)
    else:
        torch.save(weights, tmp_path / form)
    arguments = *SCANS, "logger=csv", f"data.root={scans}", f"init={tmp_path / form}", "task.lr=0"
    assert "Fresh: none" in run("train", *arguments, f"output_dir={tmp_path}/run")
    assert torch.equal(
        last_checkpoint(tmp_path / "run")["weights"]["head.bias"], weights["head.bias"]
    )


def test_init_refuses_weights_that_do_not_fit(scan_run, scans):
    start = load_checkpoint(scan_run)
    data = prepared(scans, start)
    with pytest.raises(InputError, match=r"no weights in .* fit this model.*has the shape"):
        Segmentation(model=PointNet2(**data.model_arguments), data=data).start_from(start)
    deeper = FlexConvNet(**data.model_arguments, widths=[16, 32, 48, 64], depths=[2, 1, 1, 1])
    with pytest.raises(InputError, match=r"keep these layers random.*: blocks\.0\."):
        Segmentation(model=deeper, data=data, freeze_backbone=True).start_from(start)


class ThroughFlexConv(torch.nn.Module):
    """Its classes lie along the last axis of its weights."""

    def __init__(self, in_channels, num_classes):
        super().__init__()
        self.conv = FlexConv(in_channels, num_classes, neighbors=4)

    def forward(self, points, features, offsets):
        points = points.float()
        return self.conv(features, points, flexnet.ops.KnnIndex(points).query(points, 4)[1])


class Square(torch.nn.Sequential):
    """Every layer is as wide as there are classes, and all outputs depend on each other."""

    def __init__(self, in_channels, num_classes):
        last = torch.nn.Linear(4, num_classes), torch.nn.BatchNorm1d(num_classes)
        super().__init__(torch.nn.Linear(in_channels, 4), torch.nn.Tanh(), *last)

    def forward(self, points, features, offsets):
        return super().forward(features).log_softmax(1)


@pytest.mark.parametrize("network", [ThroughFlexConv, Square])
def test_any_network_keeps_each_class_when_they_are_reordered(scans, tmp_path, network):
    classes = {"a": [2], "b": [6], "c": [9], "d": [65]}
    task = Segmentation(model=network(4, 4), data=prepared(scans, classes=classes), lr=0.1)
    start = load_checkpoint(fitted(task, tmp_path))
    data = prepared(scans, start, classes={name: classes[name] for name in "cabd"})
    tuned = Segmentation(model=network(4, 4), data=data)
    assert tuned.start_from(start) == []
    batch = data.collate([data.samples[0]])
    torch.testing.assert_close(tuned.eval()(batch), task.eval()(batch)[:, [2, 0, 1, 3]])


def test_pyg_layers_are_a_backbone(scans, tmp_path):
    pyg = importlib.import_module("torch_geometric.nn")

    class Edges(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = pyg.PointNetConv(pyg.MLP([-1, 10, 10]), add_self_loops=False)

        def forward(self, points, features, offsets):
            points, batch = (points - points[0]).float(), torch.repeat_interleave(offsets.diff())
            return self.conv(features, points, flexnet.ops.cluster.knn_graph(points, 6, batch))

    task, cloud = Segmentation(model=Edges(), data=prepared(scans)), street(3)
    loaded = Segmentation.load_from_checkpoint(fitted(task, tmp_path), model=Edges())
    expected, found = (each.predictor()(cloud.xyz, rgb=cloud.rgb) for each in (task, loaded))
    np.testing.assert_array_equal(found.confidence, expected.confidence)
    vectors = loaded.predictor().features(cloud.xyz, rgb=cloud.rgb)
    assert vectors.shape == (len(cloud), 10) and vectors.std(0).all()


def test_a_head_in_a_checkpoint_cannot_name_code_to_run(scan_model, tmp_path):
    head = {"_target_": "os.makedirs", "name": str(tmp_path / "ran"), "inputs": 1}
    torch.save(torch.load(scan_model) | {"head": head}, tmp_path / "odd.ckpt")
    with pytest.raises(InputError, match="trust=true"):
        flexnet.load(tmp_path / "odd.ckpt")
    assert not (tmp_path / "ran").exists()
