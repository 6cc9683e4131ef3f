"""Point models in onnxruntime, against flexnet's own answers."""

import json
from dataclasses import asdict

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from scipy.special import softmax

import flexnet
from flexnet.data import Cloud
from flexnet.data.clouds.spec import ScanSpec
from flexnet.errors import InputError
from flexnet.models import FlexConvNet, PointNet2
from flexnet.store.checkpoint import Checkpoint
from flexnet.store.instantiate import config_of
from flexnet.tasks import export_model
from tests.commands import run, street
from tests.shapes import KINDS, PLACE, generated

SMALL = {"widths": (8, 16, 16), "depths": (1, 0, 2), "voxel_size": 0.4}


class Exported:
    def __init__(self, model, folder, **settings):
        export_model(model, path := folder / "model.onnx", overwrite=True, **settings)
        onnx.checker.check_model(graph := onnx.load(path), full_check=True)
        assert [(each.domain, each.version) for each in graph.opset_import] == [("", 18)]
        self.facts = {each.key: json.loads(each.value) for each in graph.metadata_props}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(path, options)

    def __call__(self, points, features=None):
        more = {} if features is None else {"features": features.astype(np.float32)}
        return self.session.run(None, {"points": points} | more)[0]


def untrained(folder, spec, kind=FlexConvNet, **settings):
    """A model of two values, whose every weight and statistic counts."""
    spec.targets, spec.target_scales, spec.metric = ["a", "b"], [[100, 3], [0, 1]], True
    model = kind(spec.in_channels, 2, **settings)
    for norm in (each for each in model.modules() if isinstance(each, torch.nn.BatchNorm1d)):
        torch.nn.init.uniform_(norm.running_var, 0.5, 2)
        torch.nn.init.normal_(norm.running_mean, 0, 0.3)
    sections = config_of(model), {}, asdict(spec), model.state_dict()
    Checkpoint(folder, "regression", *sections).save_model(path := folder / "model.safetensors")
    return path


def assert_mostly_close(found, expected):
    """Where two neighbours are equally far, the two may each take another."""
    assert np.mean(np.abs(found - expected).max(1) < 1e-3) > 0.98
    assert len(expected) < 10 or expected.std(0).min() > 0.01


def values_of(answer):
    return np.column_stack([answer["a"], answer["b"]])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"conv": "dense", "decoder": "mlp", "max_branch": False, "refine": False},
        {"anchored": True, "coarsening": 1.5, "height_cells": (), "neighbors": 5, "growth": 2},
        {"widths": (8,), "depths": (1,)},
    ],
    ids=["default", "dense", "anchored", "one level"],
)
def test_values_are_flexnets_for_any_number_of_points(settings, tmp_path):
    path = untrained(tmp_path, ScanSpec(0.4, []), **SMALL | settings)
    exported, model = Exported(path, tmp_path, dtype="float64"), flexnet.load(path)
    xyz = np.random.default_rng(0).permutation(street(0).xyz) + PLACE
    for count in (1, 2, 7, 256, 1000, len(xyz)):
        assert_mostly_close(exported(xyz[:count]), values_of(model(xyz[:count])))


@pytest.mark.parametrize("full_color", [1, 255, 65535, 0])
def test_features_go_in_as_a_file_has_them(full_color, tmp_path):
    inputs = ["color", "intensity", "returns", "normals", "angle"]
    spec = ScanSpec(0.4, [], None, inputs, True, {"angle": [2, 5]}, up_axis="y")
    path, random = untrained(tmp_path, spec, **SMALL), np.random.default_rng(0)
    xyz = street(1).xyz[:, [1, 2, 0]].astype(np.float32)
    raw = random.random((len(xyz), 10)) * [*[full_color] * 3, 4000, 3, 3, 1, 1, 1, 20]
    raw[:, 4:6] = np.ceil(raw[:, 4:6])
    exported = Exported(path, tmp_path)
    expected = flexnet.load(path)(xyz, **dict(zip(exported.facts["features"], raw.T, strict=True)))
    assert_mostly_close(exported(xyz, raw), values_of(expected))


def test_a_trained_model_gives_its_labels(scan_run, tmp_path):
    run("export", f"ckpt={scan_run}", f"output={tmp_path / 'by_command.onnx'}")
    exported, cloud = Exported(scan_run, tmp_path), street(9, density=30)
    assert (tmp_path / "by_command.onnx").read_bytes() == (tmp_path / "model.onnx").read_bytes()
    cloud = Cloud(cloud.xyz.astype(np.float32), cloud.rgb, {})
    codes = np.take(exported.facts["codes"], exported(cloud.xyz, cloud.rgb).argmax(1))
    assert len(cloud) > 40_000 and len(set(codes)) > 2
    assert np.mean(codes == flexnet.load(scan_run)(cloud.xyz, rgb=cloud.rgb).codes) > 0.999


@pytest.mark.parametrize("count", [20, 1000, 50_000])
def test_shapes_get_their_probabilities(shape_run, count, tmp_path):
    exported, model = Exported(shape_run, tmp_path, dtype="float64"), flexnet.load(shape_run)
    assert exported.facts["classes"] == list(KINDS)
    for xyz in (generated(kind, 99, count) for kind in KINDS):
        np.testing.assert_allclose(softmax(exported(xyz))[0], model(xyz).probabilities, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda xyz: xyz + PLACE, "too large for float32"),
        (lambda xyz: np.vstack([xyz, [0, np.nan, 0]]), "NaN"),
        (lambda xyz: xyz[:0], "from 1 to 500,000"),
        (lambda xyz: np.zeros((500_001, 3)), "from 1 to 500,000"),
    ],
)
def test_the_file_refuses_what_it_would_misread(change, message, tmp_path):
    exported = Exported(untrained(tmp_path, ScanSpec(0.4, []), **SMALL), tmp_path)
    with pytest.raises(Exception, match=message):
        exported(change(street(0).xyz).astype(np.float32))


def test_a_shape_in_another_unit_is_refused(shape_run, tmp_path):
    with pytest.raises(Exception, match="in metres"):
        Exported(shape_run, tmp_path, dtype="float64")(1000 * generated("house", 0))


def test_what_a_file_cannot_hold_is_refused(tmp_path):
    target = tmp_path / "model.onnx"
    with pytest.raises(InputError, match=r"stages after its network .*map"):
        export_model("airborne", target)
    with pytest.raises(InputError, match="is a PointNet2"):
        export_model(untrained(tmp_path, ScanSpec(0.4, []), PointNet2), target)
    with pytest.raises(InputError, match="terrain_cells"):
        export_model(untrained(tmp_path, ScanSpec(0.4, []), terrain_cells=[4], **SMALL), target)
    path = untrained(tmp_path, ScanSpec(0.4, [], stages={"second_look": {}}), **SMALL)
    with pytest.raises(InputError, match=r"second_look.*stages=false"):
        export_model(path, target)
    assert not target.exists()
    run("export", f"ckpt={path}", f"output={target}", "stages=false")
    assert target.exists()
