"""The way of the data through `FlexConvNet`, which its folded twin shares."""

from typing import Any

import torch
from torch import Tensor, nn

from .. import ops
from .pyramid import Pyramid


class UNet(nn.Module):
    """A subclass sets the layers. Lists have one entry for each level, finest first."""

    enter: Any
    shape: Any
    blocks: Any
    up: Any
    merge: Any
    voxel_head: nn.Module
    point_head: nn.Linear | None
    classify: nn.Linear

    def pyramid(self, points: Tensor, offsets: Tensor | None = None) -> Pyramid:
        raise NotImplementedError

    def _voxel_features(self, features: Tensor, pyramid: Pyramid) -> Tensor:
        levels, heights = pyramid.levels, pyramid.heights
        means = ops.sum_pool(features, levels[0].parents.transpose(), mean=True)
        constant = heights.new_ones(len(heights), 1)
        rows = torch.cat([means, heights.log1p(), heights.clamp(max=1), constant], dim=1)
        skips: list[Tensor] = []
        for depth, level in enumerate(levels):
            rows = self.enter[depth](rows)
            if depth:
                rows = ops.max_pool(rows, level.parents.transpose())
            rows = self.shape[depth](rows, level.geometry)
            for block in self.blocks[depth]:
                rows = block(rows, level)
            skips.append(rows)
        rows = skips.pop()
        for depth in reversed(range(len(skips))):
            rows = ops.sum_pool(self.up[depth](rows), levels[depth + 1].parents).add_(skips.pop())
            rows = self.merge[depth](rows, levels[depth])
        return self.voxel_head(rows)

    def _point_logits(self, voxels: Tensor, parents: ops.Neighborhood, own: Tensor) -> Tensor:
        assert self.point_head is not None
        return self.classify(ops.sum_pool(voxels, parents).add_(self.point_head(own)).relu_())

    def forward(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        if len(points) == 0:
            return self.classify(features.new_zeros(0, self.classify.in_features))
        pyramid = self.pyramid(points, offsets)
        if pyramid.terrain is not None:
            features = torch.cat([features, pyramid.terrain], dim=1)
        voxels, parents = self._voxel_features(features, pyramid), pyramid.levels[0].parents
        if self.point_head is None:
            return ops.sum_pool(self.classify(voxels.relu()), parents)
        own = torch.cat([features, 4 * pyramid.within_voxel], dim=1)
        return self._point_logits(voxels, parents, own)
