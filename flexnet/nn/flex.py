"""Flex-convolution layers, on packed, channels-last clouds."""

import torch
from torch import Tensor, nn

from .. import ops
from ..ops.neighborhood import Neighbors


class _FlexLayer(nn.Module):
    has_features = True

    def __init__(self, channels: tuple[int, ...], dims: int, neighbors: int, reach: float) -> None:
        super().__init__()
        self.neighbors, self.reach = neighbors, reach
        self.theta = nn.Parameter(torch.empty(dims, *channels))
        self.bias = nn.Parameter(torch.empty(channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Keeps the variance of independent features, half through each of theta and bias."""
        inputs = self.bias.shape[0] if self.bias.dim() == 2 else 1
        deviation = (2 * self.neighbors * inputs) ** -0.5
        nn.init.normal_(self.theta, std=deviation / self.reach)
        nn.init.normal_(self.bias, std=deviation)

    def _filled(self, features: Tensor) -> Tensor:
        return features if self.has_features else self.bias.new_ones(len(features), 1)

    def extra_repr(self) -> str:
        return f"channels={tuple(self.bias.shape)}, dims={len(self.theta)}"

    def forward(
        self,
        features: Tensor,
        positions: Tensor,
        neighbors: Neighbors,
        centers: Tensor | None = None,
    ) -> Tensor:
        """features (N, Cin), positions (N, Dp), neighbors (M, K), centers (M, Dp) -> (M, Cout)."""
        features = self._filled(features)
        return ops.flex_conv(features, positions, neighbors, self.theta, self.bias, centers)


class FlexConv(_FlexLayer):
    """`ops.flex_conv` with learnable weights.

    `neighbors`, the usual K, and `reach`, the root mean square distance to a neighbour, only set
    the initial scale of the weights. With 0 `in_channels`, as for a scan that has only x, y and z,
    every point has the one feature 1, so that the layer learns from the positions.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dims: int = 3,
        neighbors: int = 8,
        reach: float = 1.0,
    ) -> None:
        super().__init__((max(1, in_channels), out_channels), dims, neighbors, reach)
        self.has_features = in_channels > 0


class DepthwiseFlexConv(_FlexLayer):
    """A `FlexConv` in which each channel sees only itself."""

    def __init__(
        self, channels: int, dims: int = 3, neighbors: int = 8, reach: float = 1.0
    ) -> None:
        super().__init__((channels,), dims, neighbors, reach)


class FlexConvTranspose(FlexConv):
    """`ops.flex_conv_transpose` with learnable weights."""

    def forward(
        self,
        features: Tensor,
        positions: Tensor,
        neighbors: Neighbors,
        centers: Tensor | None = None,
    ) -> Tensor:
        """features (M, Cin), positions (N, Dp), neighbors (M, K), centers (M, Dp) -> (N, Cout)."""
        features, weights = self._filled(features), (self.theta, self.bias)
        return ops.flex_conv_transpose(features, positions, neighbors, *weights, centers)


class FlexMaxPool(nn.Module):
    def forward(self, features: Tensor, neighbors: Neighbors) -> Tensor:
        """features (N, C), neighbors (M, K) -> (M, C)."""
        return ops.max_pool(features, neighbors)
