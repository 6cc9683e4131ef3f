"""The functions of the original Flex-Convolution library, in its channels-first layout."""

import torch
from torch import Tensor

from .._internal import checks
from ..flex import flex_conv, flex_conv_transpose
from ..neighborhood import Neighborhood
from ..pooling import max_pool_with_indices, sum_pool
from .pytorch3d import knn_points


def _pack(values: Tensor) -> Tensor:
    """(B, C, N) as (B N, C)."""
    return values.transpose(1, 2).flatten(0, 1)


def _unpack(values: Tensor, like: Tensor) -> Tensor:
    return values.unflatten(0, (like.shape[0], like.shape[2])).transpose(1, 2).contiguous()


def _cloud_starts(like: Tensor) -> Tensor:
    return (torch.arange(like.shape[0], device=like.device) * like.shape[2])[:, None, None]


def _table(features: Tensor, neighborhoods: Tensor) -> Tensor:
    """(B, K, N) indices within each cloud, as (B N, K) packed rows."""
    checks.floats(features=features)
    checks.indices("neighborhoods", neighborhoods)
    checks.shape("features", features, "B", "Din", "N")
    clouds, _, points = features.shape
    checks.shape("neighborhoods", neighborhoods, clouds, "K", points)
    checks.same_device("neighborhoods", neighborhoods, features)
    beyond = neighborhoods >= points
    if features.is_cpu and not torch.compiler.is_compiling() and beyond.any():
        raise IndexError(
            f"neighborhoods: expected indices below {points}, got {int(neighborhoods.max())}."
        )
    rows = torch.where(neighborhoods < 0, neighborhoods, neighborhoods + _cloud_starts(features))
    return _pack(rows.masked_fill(beyond, clouds * points))  # never into the next cloud


def _convolve(
    features: Tensor,
    positions: Tensor,
    neighborhoods: Tensor,
    theta: Tensor,
    bias: Tensor,
    transposed: bool,
) -> Tensor:
    table = _table(features, neighborhoods)
    checks.floats(features=features, positions=positions, theta=theta, bias=bias)
    checks.shape("positions", positions, features.shape[0], "Dp", features.shape[2])
    checks.count("K of neighborhoods", neighborhoods.shape[1], least=1)
    if theta.dim() == 4 and theta.shape[0] == 1:
        theta = theta[0]
    checks.shape("theta", theta, positions.shape[1], features.shape[1], "Dout")
    first = Neighborhood(table[:, :1], table.shape[0])
    packed, points = _pack(features), _pack(positions)
    centers = sum_pool(points, first)
    if transposed:
        out = flex_conv_transpose(sum_pool(packed, first), points, table, theta, bias, centers)
    else:
        out = flex_conv(packed, points, table, theta, bias, centers)
    return _unpack(out, features)


def flex_convolution(
    features: Tensor, positions: Tensor, neighborhoods: Tensor, theta: Tensor, bias: Tensor
) -> Tensor:
    """`flex_conv` around neighbour 0, as (B, Dout, N).

    features (B, Din, N), positions (B, Dp, N), neighborhoods (B, K, N), bias (Din, Dout), and
    theta (Dp, Din, Dout) or (1, Dp, Din, Dout).
    """
    return _convolve(features, positions, neighborhoods, theta, bias, transposed=False)


def flex_convolution_transpose(
    features: Tensor, positions: Tensor, neighborhoods: Tensor, theta: Tensor, bias: Tensor
) -> Tensor:
    """Send the features of neighbour 0 to all K neighbours. Shapes as `flex_convolution`."""
    return _convolve(features, positions, neighborhoods, theta, bias, transposed=True)


def flex_pooling(features: Tensor, neighborhoods: Tensor) -> tuple[Tensor, Tensor]:
    """The maxima (B, D, N) over neighborhoods (B, K, N), and the int32 point of each."""
    table = _table(features, neighborhoods)
    maxima, rows = max_pool_with_indices(_pack(features), table)
    argmax = (_unpack(rows, features) - _cloud_starts(features)).clamp(min=-1)
    return _unpack(maxima, features), argmax.int()


def knn_bruteforce(positions: Tensor, k: int) -> Tensor:
    """The neighborhoods (B, k, N), int32, of positions (B, Dp, N). -1 pads a cloud of under k."""
    checks.floats(positions=positions)
    checks.shape("positions", positions, "B", "Dp", "N")
    points = positions.detach().transpose(1, 2)
    idx = knn_points(points, points, K=checks.count("k", k)).idx
    finite = points.isfinite().all(2)
    counts = finite * finite.sum(1, keepdim=True)
    missing = torch.arange(k, device=idx.device) >= counts[..., None]
    return idx.masked_fill(missing, -1).transpose(1, 2).int().contiguous()
