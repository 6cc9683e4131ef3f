"""The parts of `FlexConvNet`, as they train. `folded.py` has their twins for inference."""

from typing import cast

from torch import Tensor, nn

from .. import ops
from ..nn import DepthwiseFlexConv, FlexConv
from ..ops import dense
from ..ops.mixing import flex_mix
from .pyramid import Level


class Linear(nn.Linear):
    """With a ReLU after it, if it is to `rectify`."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, rectify: bool = False) -> None:
        super().__init__(inputs, outputs, bias)
        self.rectify = rectify

    def forward(self, input: Tensor) -> Tensor:
        if dense.serves(input, self.weight):
            return dense.linear(input, self.weight, self.bias, self.rectify)
        return super().forward(input).relu_() if self.rectify else super().forward(input)


class Norm(nn.BatchNorm1d):
    """Batch norm that also takes a single row, as the top of a tiny cloud's pyramid is."""

    def is_native(self, rows: Tensor, weight: Tensor) -> bool:
        """Whether `dense.batch_norm` applies, where the `rows` first meet that `weight`."""
        is_usual = self.training and bool(self.momentum) and self.track_running_stats
        is_usual = is_usual and self.weight.dtype == weight.dtype
        return is_usual and rows.shape[0] > 1 and dense.serves(rows, weight)

    def forward(self, input: Tensor, base: Tensor | None = None) -> Tensor:
        """Adds the result to any `base` of the same shape."""
        if self.is_native(input, self.weight):
            return dense.batch_norm(self, input, base)
        if self.training and len(input) < 2:
            normed = input * self.weight + self.bias
        else:
            normed = super().forward(input)
        return normed if base is None else base + normed

    def folded(self) -> tuple[Tensor, Tensor]:
        """The scale and shift that it applies in evaluation."""
        assert self.running_mean is not None and self.running_var is not None
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        return scale, self.bias - self.running_mean * scale


def _fuse(rows: Tensor, norm: nn.Module, *layers: nn.Module) -> bool:
    """Whether one kernel may do the work of linear `layers` and their `norm`.

    Not if a user has replaced one of them, or has a hook on it, as pruning does.
    """
    if type(norm) is not Norm or any(type(layer) is not Linear for layer in layers):
        return False
    for part in (norm, *layers):
        if part._forward_hooks or part._forward_pre_hooks:
            return False
        if part._backward_hooks or part._backward_pre_hooks:
            return False
    return norm.is_native(rows, cast(Linear, layers[0]).weight)


def _add_normed(base: Tensor, norm: nn.Module, rows: Tensor, keep: Tensor | None) -> Tensor:
    if keep is not None:
        return base.addcmul(norm(rows), keep)
    # A Trainer's sync_batchnorm puts torch's own class in the place of ours.
    return norm(rows, base) if isinstance(norm, Norm) else base + norm(rows)


class Dense(nn.Module):
    """A linear map with batch norm."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = Linear(inputs, outputs, bias=False), Norm(outputs)

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that it applies in evaluation."""
        scale, shift = self.norm.folded()
        return self.linear.weight * scale[:, None], shift

    def forward(self, rows: Tensor) -> Tensor:
        linear, norm = self.linear, self.norm
        if _fuse(rows, norm, linear):
            return dense.batch_norm(norm, rows, None, linear.weight)
        return norm(linear(rows))


class AddMlp(nn.Module):
    """Adds a two-layer MLP of `rows` (N, inputs) to `base` (N, outputs)."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = Linear(inputs, hidden, rectify=True), Dense(hidden, outputs)

    def forward(self, base: Tensor, rows: Tensor, keep: Tensor | None = None) -> Tensor:
        first, second, norm = self.first, self.second.linear, self.second.norm
        if keep is None and _fuse(rows, norm, first, second):
            return dense.batch_norm(norm, rows, base, second.weight, first.weight, first.bias)
        return _add_normed(base, norm, second(first(rows)), keep)


class FlexBlock(nn.Module):
    """Two residual steps: one mixes each point's neighbours, the other its channels."""

    def __init__(
        self,
        width: int,
        expansion: int,
        neighbors: int,
        dense: bool,
        max_branch: bool,
        drop_path: float,
    ) -> None:
        super().__init__()
        self.max_branch, self.drop_path = max_branch, drop_path
        self.project = Linear(width, width, bias=False)
        # Neighbours' features are alike, so their sum grows with K, not with its root.
        self.conv: FlexConv | DepthwiseFlexConv
        if dense:
            self.conv = FlexConv(width, width, neighbors=neighbors**2)
        else:
            self.conv = DepthwiseFlexConv(width, neighbors=neighbors**2)
        self.norm, self.mlp = Norm(width), AddMlp(width, expansion * width, width)
        for norm in (self.norm, self.mlp.second.norm):
            nn.init.constant_(norm.weight, 0.3)

    def _keep(self, rows: Tensor) -> Tensor | None:
        if not (self.training and self.drop_path):
            return None
        share = 1 - self.drop_path
        return rows.new_empty(len(rows), 1).bernoulli_(share).div_(share)

    def mix(self, rows: Tensor, level: Level) -> Tensor:
        own = self.project(rows)
        if self.max_branch and isinstance(self.conv, DepthwiseFlexConv):
            return flex_mix(own, level.positions, level.neighbors, self.conv.theta, self.conv.bias)
        mixed = self.conv(own, level.positions, level.neighbors)
        if self.max_branch:
            mixed = ops.max_pool(own, level.neighbors).sub_(own).add_(mixed)
        return mixed

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        rows = _add_normed(rows, self.norm, self.mix(rows, level), self._keep(rows))
        return self.mlp(rows, rows, self._keep(rows))


class MlpBlock(AddMlp):
    """Stands in for a `FlexBlock`, and looks at no neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, width)

    def forward(self, rows: Tensor, level: Level) -> Tensor:  # type: ignore[override]
        return super().forward(rows, rows)
