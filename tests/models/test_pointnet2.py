import pytest
import torch

import flexnet
from flexnet.models.pointnet2 import PointNet2
from tests.commands import SHORT, metrics, run, street


def test_clouds_do_not_see_each_other_and_every_weight_learns():
    model = PointNet2(2, 3, 0.1, widths=(8, 16))
    points, features = torch.rand(701, 3, dtype=torch.float64), torch.rand(701, 2)
    model(points, features, torch.tensor([0, 300, 300, 700, 701])).square().sum().backward()
    assert all(weights.grad.any() for weights in model.parameters())
    together = model.eval()(points, features, torch.tensor([0, 300, 701]))
    torch.testing.assert_close(model(points[:300] + 5e6, features[:300]), together[:300])
    assert model(points[:0], features[:0]).shape == (0, 3)


def test_the_backbone_and_its_last_layer_give_the_logits():
    model, inputs = (
        PointNet2(2, 3, 0.1, widths=(8, 16)).eval(),
        (torch.rand(300, 3), torch.rand(300, 2)),
    )
    offsets = torch.tensor([0, 100, 300])
    vectors = model.features(*inputs, offsets)
    assert vectors.shape == (300, model.head.in_features) and vectors.std(0).any()
    assert torch.equal(model.head(vectors), model(*inputs, offsets))
    assert not torch.equal(vectors, model.features(*inputs))  # so the offsets did count


@pytest.mark.usefixtures("undrawn")
def test_it_plugs_into_training_and_prediction(scans, tmp_path):
    small = "model.widths=[16,32]", "data.crop_points=1000", "data.steps_per_epoch=60"
    data = "data=clouds", f"data.root={scans}", "data.batch_size=2"
    run("train", *SHORT, "model=pointnet2", *small, *data, f"output_dir={tmp_path}")
    cloud = street(9)
    assert metrics(tmp_path)["miou"] > 50
    assert (flexnet.load(tmp_path)(cloud.xyz, rgb=cloud.rgb).codes == cloud.label).mean() > 0.8
