"""HDRNet's guides, from pixels (..., 3) to a depth in the grid (...).

Each is one hidden layer of ReLU units, which is the form that the fused kernel takes.
"""

import torch
from torch import Tensor, nn

_UNITS = 16


class CurvesGuide(nn.Module):
    """A colour matrix, a piecewise-linear curve per channel, and a clipped weighted sum."""

    sigmoid = False

    def __init__(self) -> None:
        super().__init__()
        self.matrix, self.shift = nn.Parameter(torch.eye(3)), nn.Parameter(torch.zeros(3))
        self.knots = nn.Parameter(torch.arange(_UNITS).repeat(3, 1) / _UNITS)
        self.slopes = nn.Parameter(torch.eye(1, _UNITS).repeat(3, 1))
        self.mix, self.bias = nn.Parameter(torch.full((3,), 1 / 3)), nn.Parameter(torch.zeros(()))

    def units(self) -> tuple[Tensor, Tensor]:
        """Each unit's (r, g, b, bias, output weight), and the output's bias."""
        columns = [self.shift[:, None] - self.knots, self.slopes * self.mix[:, None]]
        weights = self.matrix[:, None].expand(3, _UNITS, 3)
        return torch.cat([weights, torch.stack(columns, dim=2)], dim=2).flatten(0, 1), self.bias

    def forward(self, pixels: Tensor) -> Tensor:
        units, bias = self.units()
        hidden = nn.functional.linear(pixels, units[:, :3], units[:, 3]).relu_()
        return (hidden @ units[:, 4] + bias).clamp(0, 1)


class PointwiseGuide(nn.Module):
    """3 to 16 channels, batch norm, ReLU, to 1, sigmoid."""

    sigmoid = True

    def __init__(self) -> None:
        super().__init__()
        self.first, self.norm = nn.Linear(3, _UNITS, bias=False), nn.BatchNorm1d(_UNITS)
        self.second = nn.Linear(_UNITS, 1)
        with torch.no_grad():  # starts as a measure of brightness, spread over the bins
            signs = (-1) ** torch.arange(_UNITS)
            self.first.weight.abs_().mul_(signs[:, None])
            self.second.weight.copy_(signs * 2.5 / _UNITS)

    def units(self) -> tuple[Tensor, Tensor]:
        """Each unit's (r, g, b, bias, output weight), and the output's bias."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        columns = torch.stack([norm.bias - norm.running_mean * scale, self.second.weight[0]], dim=1)
        return torch.cat([self.first.weight * scale[:, None], columns], dim=1), self.second.bias[0]

    def forward(self, pixels: Tensor) -> Tensor:
        hidden = self.norm(self.first(pixels.reshape(-1, 3))).relu_()
        return self.second(hidden).sigmoid().reshape(pixels.shape[:-1])


class MeanGuide(nn.Module):
    """The mean of red, green and blue. A learned guide can drift out of the grid for good."""

    sigmoid = False
    unit: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("unit", torch.tensor([[1 / 3, 1 / 3, 1 / 3, 0, 1]]), persistent=False)

    def units(self) -> tuple[Tensor, Tensor]:
        return self.unit, self.unit[0, 3]

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.detach() @ self.unit[0, :3]).clamp(0, 1)
