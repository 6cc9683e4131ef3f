import pytest
import torch

from flexnet.models import FlexConvNet, PointHead, PointNet2, ShapeHead, with_head

BACKBONES = {
    FlexConvNet: {"widths": [8, 12], "depths": [1, 1]},
    PointNet2: {"widths": [8, 12]},
}


@pytest.mark.parametrize("kind", BACKBONES)
def test_the_encoder_runs_without_the_decoder(kind):
    whole = kind(2, voxel_size=0.1, **BACKBONES[kind]).eval()
    encoder = kind(2, voxel_size=0.1, encoder_only=True, **BACKBONES[kind]).eval()
    fit = encoder.load_state_dict(whole.state_dict(), strict=False)
    assert not fit.missing_keys and fit.unexpected_keys
    inputs = torch.rand(500, 3), torch.rand(500, 2), torch.tensor([0, 300, 500])
    vectors, offsets = whole.encode(*inputs)
    assert torch.equal(encoder(*inputs), vectors) and vectors.shape[1] == encoder.out_channels
    assert 0 == offsets[0] < offsets[1] < offsets[2] == len(vectors) < 200
    with pytest.raises(ValueError, match="leaves out the decoder"):
        encoder.set_head(PointHead(encoder.out_channels, 3))
    assert kind(2, num_classes=3, encoder_only=True).eval()(*inputs).shape == (2, 3)


@pytest.mark.parametrize("encoder_only", [True, False])
def test_a_shape_head_pools_each_cloud_by_itself(encoder_only):
    backbone = FlexConvNet(2, voxel_size=0.1, encoder_only=encoder_only, **BACKBONES[FlexConvNet])
    head = ShapeHead(backbone.out_channels, 5)
    network = with_head(backbone, head, backbone.out_channels).eval()
    points, features = torch.rand(500, 3), torch.rand(500, 2)
    both = network(points, features, torch.tensor([0, 300, 500]))
    torch.testing.assert_close(both[1:], network(points[300:], features[300:]), atol=1e-4, rtol=0)
    vectors = torch.randn(7, backbone.out_channels)
    pooled = [torch.cat([part.amax(0), part.mean(0)]) for part in vectors.split([3, 4])]
    torch.testing.assert_close(
        head(vectors, torch.tensor([0, 3, 7])), head.mlp(torch.stack(pooled))
    )
