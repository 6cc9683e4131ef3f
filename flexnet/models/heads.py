"""Heads: the last layers of a point network, which turn a backbone's vectors into outputs."""

import torch
from torch import Tensor, nn

from .. import ops
from ..store.instantiate import Rebuildable
from .blocks import Dense, Linear


class PointHead(Linear, Rebuildable):
    """Vectors (N, inputs) -> (N, outputs): each point's logits, values or offsets."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)


class ShapeHead(nn.Module, Rebuildable):
    """Vectors (M, inputs) and offsets (B + 1) -> (B, outputs): one row for each whole cloud.

    It pools each cloud's maximum and mean, and passes them through one hidden layer.
    """

    def __init__(self, inputs: int, outputs: int, hidden: int = 256, dropout: float = 0.3) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            Dense(2 * inputs, hidden), nn.ReLU(True), nn.Dropout(dropout), Linear(hidden, outputs)
        )

    def forward(self, vectors: Tensor, offsets: Tensor) -> Tensor:
        cloud_of_row = torch.repeat_interleave(offsets.diff(), output_size=len(vectors))
        members = ops.Neighborhood(cloud_of_row[:, None], len(offsets) - 1).transpose()
        pooled = ops.max_pool(vectors, members), ops.sum_pool(vectors, members, mean=True)
        return self.mlp(torch.cat(pooled, dim=1))
