"""PointNet++ (Qi et al., 2017) as a backbone, with single-scale grouping."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .. import ops
from ..ops import cluster
from ..ops._internal import checks
from .backbone import Backbone
from .blocks import Dense, Linear, Norm
from .heads import PointHead, ShapeHead
from .pyramid import checked_points, heights_of


class _Level(NamedTuple):
    points: Tensor  # (M, 3), in voxels
    batch: Tensor  # (M)
    features: Tensor  # (M, C)


def _mlp(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(m for pair in pairwise(widths) for m in (Dense(*pair), nn.ReLU(True))))


def _rows(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, with a faster gradient."""
    return ops.sum_pool(values, rows[:, None])


class SetAbstraction(nn.Module):
    """Picks far-apart centres, and gives each the maximum of an MLP over its ball."""

    def __init__(
        self, inputs: int, width: int, radius: float, neighbors: int, ratio: float
    ) -> None:
        super().__init__()
        self.radius, self.neighbors, self.ratio, half = radius, neighbors, ratio, width // 2
        # The first layer in two parts, so that its larger part runs once for each point.
        self.of_features, self.of_offset = Linear(inputs, half, False), Linear(3, half, False)
        self.norm, self.mlp = Norm(half), _mlp(half, half, width)

    def forward(self, level: _Level) -> _Level:
        picks = cluster.fps(level.points, level.batch, self.ratio, random_start=self.training)
        centers, batch = level.points[picks], level.batch[picks]
        # The nearest in each ball. The first by index would all lie to one side of it.
        edges = cluster.knn(level.points, centers, self.neighbors, level.batch, batch)
        squares = (level.points[edges[1]] - centers[edges[0]]).square().sum(1)
        balls, members = edges[:, squares < self.radius**2]
        offsets = (level.points[members] - centers[balls]).div_(self.radius).to(level.features)
        first = _rows(self.of_features(level.features), members).add_(self.of_offset(offsets))
        edges_of_balls = ops.Neighborhood(balls[:, None], len(centers)).transpose()
        features = ops.max_pool(self.mlp(self.norm(first).relu_()), edges_of_balls)
        return _Level(centers, batch, features)


class FeaturePropagation(nn.Module):
    """Interpolates from the three nearest coarser points, beside the level's own features."""

    def __init__(self, coarse: int, own: int, width: int) -> None:
        super().__init__()
        self.mlp = _mlp(coarse + own, width, width)

    def forward(self, coarse: _Level, fine: _Level) -> _Level:
        rows, nearest = cluster.knn(coarse.points, fine.points, 3, coarse.batch, fine.batch)
        squares = (fine.points[rows] - coarse.points[nearest]).square().sum(1, keepdim=True)
        weights = (squares + 1e-8).reciprocal_()
        edges_of_rows = ops.Neighborhood(rows[:, None], len(fine.points)).transpose()
        sums = ops.sum_pool(_rows(coarse.features, nearest) * weights, edges_of_rows)
        both = torch.cat([sums / ops.sum_pool(weights, edges_of_rows), fine.features], dim=1)
        return fine._replace(features=self.mlp(both))


class PointNet2(Backbone):
    """Works on the voxels of packed clouds. It takes and gives what `FlexConvNet` does.

    Args:
        widths: the channels of each level of set abstraction.
        radius: that of the first level's balls, in voxels. It doubles with each level.
        neighbors: the most points in a ball.
        ratio: the share of a level's points that the next one keeps.
        height_cells: as for `FlexConvNet`. These heights take the place of the paper's coordinates
            within a block, so that a scan can be cut into blocks anywhere.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int | None = None,
        voxel_size: float = 1.0,
        widths: Sequence[int] = (64, 128, 256, 512),
        radius: float = 2.5,
        neighbors: int = 16,
        ratio: float = 0.25,
        height_cells: Sequence[float] = (2, 6, 18),
        encoder_only: bool = False,
    ) -> None:
        super().__init__()
        if not (widths and radius > 0 and 0 < ratio <= 1):
            raise ValueError("Expected some widths, a radius above 0, and a ratio in 0..1.")
        neighbors = checks.count("neighbors", neighbors, least=1)
        self.in_channels, self.voxel_size = in_channels, voxel_size
        self.height_cells = tuple(height_cells)
        self.bytes_per_point = round(2000 + 10 * ratio * neighbors * widths[0])
        own = [in_channels + 2 * len(height_cells) + 1, *widths]
        self.down = nn.ModuleList(
            SetAbstraction(inputs, width, radius * 2**depth, neighbors, ratio)
            for depth, (inputs, width) in enumerate(pairwise(own))
        )
        merged = [*(min(width, 4 * widths[0]) for width in widths), widths[-1]]
        self.encoder_only = encoder_only
        self.out_channels = widths[-1] if encoder_only else merged[0]
        if not encoder_only:
            self.up = nn.ModuleList(map(FeaturePropagation, merged[1:], own, merged))
            self.last_mlp = _mlp(merged[0], merged[0])
        if num_classes:
            self.set_head(
                (ShapeHead if encoder_only else PointHead)(self.out_channels, num_classes)
            )

    def _levels(
        self, points: Tensor, features: Tensor, offsets: Tensor | None
    ) -> tuple[list[_Level], ops.sampling.Voxels]:
        points, offsets = checked_points(points, offsets, self.voxel_size)
        checks.shape("features", features, len(points), self.in_channels)
        voxels = ops.voxel_sample(points, self.voxel_size, offsets)
        heights = heights_of(voxels.points, voxels.offsets, self.voxel_size, self.height_cells)
        means = ops.sum_pool(features, voxels.parents.transpose(), mean=True)
        inputs = [means, heights.log1p(), heights.clamp(max=1), means.new_ones(len(means), 1)]
        centered = (voxels.points - voxels.points[0]).div_(self.voxel_size).float()
        batch = torch.repeat_interleave(voxels.offsets.diff(), output_size=len(means))
        levels = [_Level(centered, batch, torch.cat(inputs, dim=1).to(means.dtype))]
        for abstraction in self.down:
            levels.append(abstraction(levels[-1]))
        return levels, voxels

    def encode(
        self, points: Tensor, features: Tensor, offsets: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        (*_, top), voxels = self._levels(points, features, offsets)
        clouds = torch.arange(len(voxels.offsets), device=points.device)
        return top.features, torch.searchsorted(top.batch, clouds)

    def features(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        if len(points) == 0:
            return features.new_zeros(0, self.out_channels)
        levels, voxels = self._levels(points, features, offsets)
        level = levels.pop()
        for propagation in reversed(self.up):
            level = propagation(level, levels.pop())
        return ops.sum_pool(self.last_mlp(level.features), voxels.parents)
