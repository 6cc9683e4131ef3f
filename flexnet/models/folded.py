"""`FlexConvNet` for inference: batch norms are folded into weights, and updates are in place."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .. import ops
from ..ops import checks
from .blocks import AddMlp, Dense, FlexBlock, MlpBlock
from .pyramid import Level, Pyramid
from .unet import UNet

# Rows pass through a whole MLP in pieces of this many hidden values, which stay in a CPU's cache.
_PIECE_VALUES = 1 << 18


def _pieces(rows: Tensor, width: int) -> list[slice]:
    step = max(1, _PIECE_VALUES // width if rows.is_cpu else len(rows))
    return [slice(first, first + step) for first in range(0, len(rows), step)]


class _Dense(nn.Module):
    def __init__(self, layer: Dense) -> None:
        super().__init__()
        self.weight, self.bias = layer.folded()

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows, self.weight, self.bias)


class _AddMlp(nn.Module):
    def __init__(self, layer: AddMlp) -> None:
        super().__init__()
        self.first = layer.first
        self.weight, self.bias = layer.second.folded()

    def forward(self, base: Tensor, rows: Tensor) -> Tensor:
        for piece in _pieces(rows, self.weight.shape[1]):
            base[piece].addmm_(self.first(rows[piece]).relu_(), self.weight.T).add_(self.bias)
        return base


class _FlexBlock(nn.Module):
    def __init__(self, block: FlexBlock) -> None:
        super().__init__()
        self.mix, self.mlp = block.mix, _AddMlp(block.mlp)
        self.scale, self.shift = block.norm.folded()

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        rows = rows.addcmul_(self.mix(rows, level), self.scale).add_(self.shift)
        return self.mlp(rows, rows)


class _MlpBlock(nn.Module):
    def __init__(self, block: MlpBlock) -> None:
        super().__init__()
        self.mlp = _AddMlp(block)

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        return self.mlp(rows, rows)


_TWINS = {Dense: _Dense, AddMlp: _AddMlp, FlexBlock: _FlexBlock, MlpBlock: _MlpBlock}


def _fold(layer: nn.Module) -> nn.Module:
    if isinstance(layer, nn.ModuleList):
        return nn.ModuleList(map(_fold, layer))
    return _TWINS[type(layer)](layer) if type(layer) in _TWINS else layer


class FoldedNet(UNet):
    """Shares weights with its source. Fold again after that has been trained or moved."""

    @torch.no_grad()
    def __init__(self, source: UNet) -> None:
        super().__init__()
        self.source_pyramid, self.point_head = source.pyramid, source.point_head
        for name, layer in source.named_children():
            setattr(self, name, _fold(layer))

    def pyramid(self, points: Tensor, offsets: Tensor | None = None) -> Pyramid:
        return self.source_pyramid(points, offsets)

    def _point_logits(self, voxels: Tensor, parents: ops.Neighborhood, own: Tensor) -> Tensor:
        assert self.point_head is not None
        logits = own.new_empty(len(own), self.classify.out_features)
        for piece in _pieces(own, voxels.shape[1]):
            hidden = ops.sum_pool(voxels, parents.table[piece])
            hidden.addmm_(own[piece], self.point_head.weight.T)
            logits[piece] = self.classify(hidden.relu_())
        return logits

    @torch.no_grad()
    def forward(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        with checks.full_precision(points):
            return super().forward(points, features, offsets)
