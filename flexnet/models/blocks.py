"""The parts of `FlexConvNet`, as they train. `folded.py` has their twins for inference."""

from torch import Tensor, nn

from .. import ops
from ..nn import DepthwiseFlexConv, FlexConv
from .pyramid import Level


class Norm(nn.BatchNorm1d):
    """Batch norm that also takes a single row, as the top of a tiny cloud's pyramid is."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and len(input) < 2:
            return input * self.weight + self.bias
        return super().forward(input)

    def folded(self) -> tuple[Tensor, Tensor]:
        """The scale and shift that it applies in evaluation."""
        assert self.running_mean is not None and self.running_var is not None
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        return scale, self.bias - self.running_mean * scale


class Dense(nn.Module):
    """A linear map with batch norm."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias=False), Norm(outputs)

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that it applies in evaluation."""
        scale, shift = self.norm.folded()
        return self.linear.weight * scale[:, None], shift

    def forward(self, rows: Tensor) -> Tensor:
        return self.norm(self.linear(rows))


class AddMlp(nn.Module):
    """Adds a two-layer MLP of `rows` (N, inputs) to `base` (N, outputs)."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, hidden), Dense(hidden, outputs)

    def forward(self, base: Tensor, rows: Tensor, keep: Tensor | None = None) -> Tensor:
        change = self.second(self.first(rows).relu_())
        return base + change if keep is None else base.addcmul(change, keep)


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
        self.project = nn.Linear(width, width, bias=False)
        # Neighbours' features are alike, so their sum grows with K, not with its root.
        self.conv = (
            FlexConv(width, width, neighbors=neighbors**2)
            if dense
            else DepthwiseFlexConv(width, neighbors=neighbors**2)
        )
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
        mixed = self.conv(own, level.positions, level.neighbors)
        if self.max_branch:
            mixed = ops.max_pool(own, level.neighbors).sub_(own).add_(mixed)
        return mixed

    def forward(self, rows: Tensor, level: Level) -> Tensor:
        keep, change = self._keep(rows), self.norm(self.mix(rows, level))
        rows = rows + change if keep is None else rows.addcmul(change, keep)
        return self.mlp(rows, rows, self._keep(rows))


class MlpBlock(AddMlp):
    """Stands in for a `FlexBlock`, and looks at no neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, width)

    def forward(self, rows: Tensor, level: Level) -> Tensor:  # type: ignore[override]
        return super().forward(rows, rows)
