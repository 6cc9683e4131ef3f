"""PyTorch Geometric on `stand_in`, against brute force."""

import pytest
import torch
import torch_geometric
from torch_geometric import nn as pyg
from torch_geometric import transforms
from torch_geometric.data import Data

from benchmarks import pyg_nets
from flexnet import ops

BATCH = torch.tensor([0] * 40 + [2] * 25)  # cloud 1 is empty


@pytest.fixture
def pos():
    ops.stand_in()
    return torch.rand(len(BATCH), 3)


def apart(a, b, batch_a=BATCH, batch_b=BATCH):
    return torch.cdist(a.double(), b.double()).where(batch_a[:, None] == batch_b, torch.inf)


def nearest_edges(x, k, loop=True):
    """Neighbours above their points, nearest first."""
    found = apart(x, x).argsort(1)[:, (not loop) : k + (not loop)]
    return torch.stack([found.flatten(), torch.arange(len(x)).repeat_interleave(k)])


def pairs(edges):
    return sorted(map(tuple, edges.T.tolist()))


def test_graphs_and_their_transforms(pos):
    near = nearest_edges(pos, 5, loop=False)
    within = (apart(pos, pos).fill_diagonal_(9) < 0.3).nonzero().T
    assert torch.equal(pyg.knn_graph(pos, 5, BATCH), near)
    assert pairs(pyg.radius_graph(pos, 0.3, BATCH)) == pairs(within)
    assert pairs(transforms.KNNGraph(5)(Data(pos=pos, batch=BATCH)).edge_index) == pairs(near)
    assert pairs(transforms.RadiusGraph(0.3)(Data(pos=pos, batch=BATCH)).edge_index) == pairs(
        within
    )
    with pytest.raises(ValueError, match="ptr_x"):
        torch.ops.pyg.knn(pos, pos, torch.tensor([0, 9]), torch.tensor([0, 65]), 1)


def test_sampling_and_interpolation(pos):
    picks, distances = pyg.fps(pos, BATCH, 0.2, random_start=False), apart(pos, pos)
    expected = []
    for first, count in ((0, 8), (40, 5)):
        own = [first]
        while len(own) < count:
            own.append(int(distances[own].amin(0).nan_to_num(posinf=-1).argmax()))
        expected += own
    assert picks.tolist() == expected
    assert torch.equal(
        pyg.nearest(pos, pos[picks], BATCH, BATCH[picks]), distances[:, picks].argmin(1)
    )
    values, (lengths, rows) = torch.rand(13, 4), distances[:, picks].topk(3, largest=False)
    weights = (1 / lengths.square().clamp(min=1e-16))[..., None]
    found = pyg.knn_interpolate(values, pos[picks], pos, BATCH[picks], BATCH)
    torch.testing.assert_close(found, ((values[rows] * weights).sum(1) / weights.sum(1)).float())


def test_voxels(pos):
    cells = torch.cat([((pos - pos.amin(0)) / 0.4).floor(), BATCH[:, None]], 1)
    found = pyg.voxel_grid(pos, 0.4, BATCH)
    assert torch.equal(found[:, None] == found, (cells[:, None] == cells).all(2))
    means = torch.stack([pos[found == cell].mean(0) for cell in found.unique()])
    torch.testing.assert_close(transforms.GridSampling(0.4)(Data(pos=pos, batch=BATCH)).pos, means)


@pytest.mark.parametrize("name", ["DynamicEdgeConv", "XConv", "GravNetConv"])
def test_layers_that_search(pos, name, monkeypatch):
    x = torch.rand(len(pos), 8, requires_grad=True)
    layer, inputs = {
        "DynamicEdgeConv": lambda: (pyg.DynamicEdgeConv(torch.nn.Linear(16, 5), 4), [x]),
        "XConv": lambda: (pyg.XConv(8, 5, dim=3, kernel_size=4, dilation=2), [x, pos]),
        "GravNetConv": lambda: (pyg.GravNetConv(8, 5, 3, 6, k=4), [x]),
    }[name]()
    found = layer(*inputs, BATCH)
    monkeypatch.setattr(
        torch.ops.pyg, "knn", lambda x, y, _, __, k, *___: nearest_edges(x, k).flip(0)
    )
    expected = layer(*inputs, BATCH)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), x) for y in (found, expected))
    )


def test_a_pointnet_trains(pos):
    net = pyg_nets.PointNet2(pyg, 2, width=16)
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(30):
        pyg_nets.train_step(net, optimizer, *pyg_nets.shapes(8, 128))
    points, batch, labels = pyg_nets.shapes(20, 128)
    assert (net(points, batch).argmax(1) == labels).sum() >= 18


def test_the_rest_of_pyg_goes_without_pyg_lib(pos):
    flags = torch_geometric.typing
    assert not (flags.WITH_PYG_LIB or flags.WITH_SEGMM or flags.WITH_GMM or flags.WITH_INDEX_SORT)
    edges = pyg.knn_graph(pos, 3)
    assert pyg.GCNConv(3, 4)(pos, edges).shape == (65, 4)
    assert pyg.RGCNConv(3, 4, 2)(pos, edges, edges[0] % 2).shape == (65, 4)
    layer = pyg.HeteroLinear(3, 4, 3)
    expected = (pos[:, None] @ layer.weight[BATCH])[:, 0] + layer.bias[BATCH]
    torch.testing.assert_close(layer(pos, BATCH), expected)
