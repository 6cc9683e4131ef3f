"""Two classifiers in PyTorch Geometric's layers. `searches` has `fps`, `knn_graph` and `radius`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import MLP, EdgeConv, PointNetConv, global_max_pool


class PointNet2(nn.Module):
    def __init__(self, searches: Any, classes: int, width: int = 64) -> None:
        super().__init__()
        self.searches = searches
        sizes = [3, width, width, 2 * width], [2 * width + 3, 2 * width, 2 * width, 4 * width]
        self.layers = nn.ModuleList(PointNetConv(MLP(each), add_self_loops=False) for each in sizes)
        self.head = MLP([4 * width, 4 * width, classes], norm=None)

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        x = None
        for layer, ratio, reach in zip(self.layers, (0.5, 0.25), (0.2, 0.4), strict=True):
            picks = self.searches.fps(pos, batch, ratio)
            edges = self.searches.radius(pos, pos[picks], reach, batch, batch[picks], 64)
            x = layer((x, None), (pos, pos[picks]), edges.flip(0))
            pos, batch = pos[picks], batch[picks]
        return self.head(global_max_pool(x, batch))


class Dgcnn(nn.Module):
    def __init__(self, searches: Any, classes: int, width: int = 64) -> None:
        super().__init__()
        self.searches = searches
        sizes = [6, width, width], [2 * width, 2 * width]
        self.layers = nn.ModuleList(EdgeConv(MLP(each)) for each in sizes)
        self.head = MLP([2 * width, 4 * width, classes], norm=None)

    def forward(self, x: Tensor, batch: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, self.searches.knn_graph(x, 20, batch, loop=True))
        return self.head(global_max_pool(x, batch))


def shapes(clouds: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Synthetic spheres and cubes: their points, batch vector and labels."""
    labels, points = torch.arange(clouds) % 2, torch.randn(clouds, size, 3)
    reach = torch.where(labels[:, None] == 0, points.norm(dim=2), points.abs().amax(2))
    batch = torch.arange(clouds).repeat_interleave(size)
    return (0.5 * points / reach[..., None]).flatten(0, 1), batch, labels


def train_step(net: nn.Module, optimizer: Any, pos: Tensor, batch: Tensor, labels: Tensor) -> float:
    optimizer.zero_grad()
    (loss := nn.functional.cross_entropy(net(pos, batch), labels)).backward()
    optimizer.step()
    return loss.item()
