"""`FlexConvNet` for inference: batch norms are folded into weights, and layers are fused."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from .. import ops
from ..ops._internal import checks
from ..ops.fused import Gathered, Stage
from .blocks import Dense, FlexBlock
from .pyramid import Level


def affine_weights(layer: Any) -> Tensor:
    """(inputs + 1, outputs), with the bias last."""
    weight, bias = layer.folded() if isinstance(layer, Dense) else (layer.weight, layer.bias)
    return torch.cat([weight.T, weight.new_zeros(1, len(weight)) if bias is None else bias[None]])


def _mlp(layer: Any) -> Stage:
    return Stage(first=affine_weights(layer.first), second=affine_weights(layer.second))


@dataclass
class FoldedBlock:
    """The stage before it makes its projection, as that stage's exit."""

    stage: Stage
    projection: Tensor | None = None
    mixing: Tensor | None = None
    dense: tuple[Tensor, Tensor] | None = None  # a dense convolution's theta and bias

    @classmethod
    def of(cls, block: Any) -> "FoldedBlock":
        if not isinstance(block, FlexBlock):
            return cls(_mlp(block))
        scale, shift = block.norm.folded()
        theta, bias, dense = block.conv.theta * scale, block.conv.bias * scale, None
        if bias.dim() == 2:
            dense, theta, bias = (theta, bias), 0 * theta[:, 0], 0 * bias[0]
        mixing = torch.stack([*theta, bias, scale * block.max_branch, shift])
        return cls(_mlp(block.mlp), affine_weights(block.project), mixing, dense)

    def __call__(
        self, rows: Tensor, own: Tensor, level: Level, keep: bool
    ) -> tuple[Tensor, Tensor]:
        if self.mixing is None:
            return self.stage(rows, keep=keep)
        if self.dense:
            rows += ops.flex_conv(own, level.positions, level.neighbors, *self.dense)
        gathered = Gathered(own, level.neighbors, level.positions, self.mixing)
        return self.stage(rows, gathered, keep=keep)


class Chain:
    """A level's layers on the way down or up: a first stage, its blocks, and a last linear map."""

    def __init__(self, first: Stage, blocks: Any, last: nn.Module | None) -> None:
        self.first, self.blocks = first, [FoldedBlock.of(block) for block in blocks]
        stages = [first, *(block.stage for block in self.blocks)]
        exits = [
            *(block.projection for block in self.blocks),
            None if last is None else affine_weights(last),
        ]
        for stage, weights in zip(stages, exits, strict=True):
            stage.exit = weights

    def __call__(self, level: Level, keep: bool, **inputs: Any) -> tuple[Tensor, Tensor]:
        rows, following = self.first(**inputs)
        del inputs
        for block in self.blocks:
            rows, following = block(rows, following, level, keep or block is not self.blocks[-1])
        return rows, following


class Folded(nn.Module):
    """Has a copy of a `FlexConvNet`'s weights. Fold again after that is trained or moved."""

    def __init__(self, source: Any, last: nn.Module | None) -> None:
        """`last` follows the coarsest level."""
        super().__init__()
        self.pyramid, self.inputs = source.pyramid, source.inputs
        firsts = [_mlp(shape) for shape in source.shape]
        firsts[0] = replace(firsts[0], entry=affine_weights(source.enter[0]))
        self.down = list(map(Chain, firsts, source.blocks, [*source.enter[1:], last]))

    def _descend(
        self, levels: list[Level], inputs: Tensor, keep: bool
    ) -> tuple[list[Tensor], Tensor]:
        """Each level's rows, if it is to `keep` them, and what follows the coarsest."""
        skip, rows = self.down[0](levels[0], keep, inputs=inputs, guide=levels[0].geometry)
        skips = [skip]
        for chain, level in zip(self.down[1:], levels[1:], strict=True):
            pooled = Gathered(rows, level.parents.transpose())
            skip, rows = chain(level, keep, gathered=pooled, guide=level.geometry)
            skips.append(skip)
            del pooled
        return skips, rows


class FoldedEncoder(Folded):
    """For a network with a `ShapeHead`."""

    @torch.no_grad()
    def __init__(self, source: Any) -> None:
        super().__init__(source, None)
        self.head = source.head

    @torch.no_grad()
    def forward(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        with checks.full_precision(points):
            pyramid = self.pyramid(points, offsets)
            rows = self._descend(pyramid.levels, self.inputs(features, pyramid)[0], False)[1]
            return self.head(rows, pyramid.coarsest_offsets)


class FoldedNet(Folded):
    """For a network with a `PointHead`."""

    @torch.no_grad()
    def __init__(self, source: Any) -> None:
        lifts = [source.voxel_head, *source.up]  # what follows each level on the way up
        super().__init__(source, lifts[-1])
        self.up = [Chain(Stage(), [b], lift) for b, lift in zip(source.merge, lifts, strict=False)]
        entry = None if source.point_head is None else affine_weights(source.point_head)
        self.head = Stage(entry, rectify=True, exit=affine_weights(source.head))
        self.vector_length, self.outputs = source.out_channels, source.head.out_features

    def forward(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        if len(points) == 0:
            return features.new_zeros(0, self.outputs)
        return self._ending_with(self.head, points, features, offsets)

    def features(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        if len(points) == 0:
            return features.new_zeros(0, self.vector_length)
        return self._ending_with(replace(self.head, exit=None), points, features, offsets)

    @torch.no_grad()
    def _ending_with(
        self, last: Stage, points: Tensor, features: Tensor, offsets: Tensor | None
    ) -> Tensor:
        with checks.full_precision(points):
            pyramid = self.pyramid(points, offsets)
            levels, (inputs, own) = pyramid.levels, self.inputs(features, pyramid)
            del pyramid
            skips, rows = self._descend(levels, inputs, True)
            del inputs
            skips.pop()
            for chain in reversed(self.up):
                lifted = Gathered(rows, levels.pop().parents)
                rows = chain(levels[-1], False, base=skips.pop(), gathered=lifted)[1]
            return last(None, Gathered(rows, levels[0].parents), own, keep=False)[1]
