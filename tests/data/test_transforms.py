import hydra
import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from flexnet.data import CloudData, transforms
from flexnet.data.steps import _Transformed
from flexnet.errors import InputError
from tests.commands import ROOT


def samples_of(scans, *steps):
    data = CloudData(scans, crop_points=500, augment=False, input_dropout=0, transforms=steps)
    data.prepare()
    return data.samples, _Transformed(data)


@pytest.mark.parametrize(
    "transform", [transforms.Rotate(), transforms.Stretch(2), transforms.Scale()]
)
def test_normals_stay_perpendicular_to_their_plane(transform):
    normal = torch.tensor([1.0, 2, 2]) / 3
    points = torch.linalg.cross(torch.randn(50, 3), normal.expand(50, 3))
    sample = {
        "points": points.clone(),
        "features": torch.cat([normal, torch.ones(1)]).repeat(50, 1),
    }
    after = transform.bind(1.0, {"normals": slice(0, 4)})(sample)
    normals = after["features"][:, :3]
    assert not torch.allclose(after["points"], points)
    assert (after["points"] * normals).sum(1).abs().max() < 1e-5
    torch.testing.assert_close(normals.norm(dim=1), torch.ones(50))


def test_a_list_of_built_in_transforms_runs_in_order_and_repeats(scans):
    steps = transforms.Recolor("color"), transforms.DropInput("color", 1), transforms.Jitter(0.5)
    plain, changed = samples_of(scans, *steps, transforms.Hills(0))
    moves = torch.stack([(changed[n]["points"] - plain[n]["points"]).std() for n in range(20)])
    assert 0.2 < moves.max() / plain.spec.voxel_size < 0.55
    assert plain[0]["features"].any() and not changed[0]["features"].any()
    torch.testing.assert_close(changed[3], changed[3], rtol=0, atol=0)


def test_thinning_keeps_each_point_with_its_label(scans):
    plain, thinned = (each[1] for each in samples_of(scans, transforms.Thin(0.9)))
    rows = torch.cdist(thinned["points"].double(), plain["points"].double()).argmin(1)
    assert len(rows) < len(plain["points"]) and torch.equal(
        thinned["labels"], plain["labels"][rows]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: None, "must return the sample"),
        (lambda s: s["points"], "returned a Tensor"),
        (lambda s: s["colour"], "raised KeyError: 'colour'"),
        (lambda s: {"points": s["points"]}, "lost features"),
        (lambda s: s | {"points": s["points"][:9]}, "left 9 points, but features of shape"),
        (lambda s: s | {"points": s["points"][:, :2]}, r"points of shape \(\d+, 2\)"),
        (lambda s: s | {"points": s["points"].numpy()}, "points from torch.float32 to ndarray"),
        (lambda s: s | {"labels": s["labels"].float()}, "labels from torch.int64 to torch.float32"),
        (lambda s: s | {"points": s["points"] * np.nan}, "NaN or infinity in points"),
        (lambda s: {name: values[:0] for name, values in s.items()}, "left no points"),
    ],
)
def test_a_transform_that_breaks_a_sample_is_named(scans, change, message):
    def broken(sample):
        return change(sample)

    with pytest.raises(InputError, match=rf"data\.transforms\.1, broken, .*{message}"):
        samples_of(scans, transforms.Scale(), broken, transforms.Shift())[1][0]


def test_hydra_itself_builds_the_data_and_the_model(scans):
    data_config, model_config = (
        OmegaConf.load(ROOT / f"configs/{name}.yaml") for name in ("data/clouds", "model/pointnet2")
    )
    data_config.transforms = [{"_target_": "flexnet.data.transforms.Thin"}]
    data_config.classes = {"ground": [2], "rest": [6, 9]}
    data = hydra.utils.instantiate(data_config, root=str(scans))
    model = hydra.utils.instantiate(model_config, **data.model_arguments, widths=[8, 8])
    assert data.spec.codes == {"ground": [2], "rest": [6, 9]}
    assert len(_Transformed(data)[0]["points"]) < len(data.samples[0]["points"])
    assert model.as_config()["widths"] == [8, 8] and model.head.out_features == 2
