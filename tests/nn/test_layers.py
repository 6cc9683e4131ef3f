import pytest
import torch

from flexnet import nn, ops


@pytest.mark.parametrize(
    "layer",
    [
        lambda **scale: nn.FlexConv(64, 96, **scale),
        lambda **scale: nn.FlexConvTranspose(64, 96, **scale),
        lambda **scale: nn.DepthwiseFlexConv(512, **scale),
    ],
)
def test_initial_weights_keep_the_variance(layer):
    positions = torch.rand(2000, 3)
    distances, neighbors, _ = ops.KnnIndex(positions).query(positions, 12)
    conv = layer(neighbors=12, reach=float(distances.mean().sqrt()))
    out = conv(torch.randn(2000, len(conv.bias)), positions, neighbors)
    assert 0.85 < out.var() < 1.15


def test_max_pool_layer():
    assert nn.FlexMaxPool()(torch.tensor([[1.0], [3]]), torch.tensor([[0, 1]])).item() == 3


def test_a_bilateral_grid_learns_each_view_alone():
    grid, images = nn.BilateralGrid(3, 4, 4, 4), torch.rand(1, 16, 20, 3)
    torch.testing.assert_close(grid(images[0], 1), images[0])
    assert grid.tv_loss() == 0
    optimizer = torch.optim.Adam(grid.parameters(), 0.02)
    for _ in range(150):
        optimizer.zero_grad()
        error = (grid(images, torch.tensor([1])) - 0.5 * images).square().mean()
        (error + 0.1 * grid.tv_loss()).backward()
        optimizer.step()
    assert error < 1e-4
    torch.testing.assert_close(grid(images, 2), images)


def test_the_smoothness_loss_of_a_ramp():
    grid = nn.BilateralGrid(2, 3, 4, 5)
    grid.grids.data += 2 * torch.arange(5.0)[:, None, None]
    assert grid.tv_loss() == 4


@pytest.mark.parametrize("kind", [nn.FlexConv, nn.FlexConvTranspose])
def test_a_layer_without_features_learns_from_the_positions(kind):
    positions, conv = torch.rand(50, 3), kind(0, 4)
    neighbors = ops.KnnIndex(positions).query(positions, 8)[1]
    (out := conv(torch.zeros(50, 0), positions, neighbors)).square().sum().backward()
    assert out.std(0).min() > 0.01 and conv.theta.grad.abs().min() > 0
