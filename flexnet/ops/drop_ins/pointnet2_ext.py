"""The nine functions of pointnet2_ops' extension. Features are channels-first; indices int32."""

import math

import torch
from torch import Tensor

from .._internal import checks
from . import pytorch3d

__all__ = [
    "ball_query",
    "furthest_point_sampling",
    "gather_points",
    "gather_points_grad",
    "group_points",
    "group_points_grad",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
]

_PADDING = 1e-3  # the squared distance from the origin within which a point is never sampled


def _flat(idx: Tensor, channels: int) -> Tensor:
    return idx.flatten(1).long()[:, None].expand(-1, channels, -1)


def gathered(features: Tensor, idx: Tensor) -> Tensor:
    """`features` (B, C, N) at `idx` (B, ...), as (B, C, ...), with a gradient."""
    checks.indices("idx", idx)
    checks.shape("features", features, idx.shape[0], "C", "N")
    return features.gather(2, _flat(idx, features.shape[1])).unflatten(2, idx.shape[1:])


def interpolated(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """(B, C, n): sums of `features` (B, C, m) at `idx` (B, n, 3), by `weight` (B, n, 3)."""
    checks.shape("weight", weight, *idx.shape)
    # As in the original, the weights get no gradient.
    return (gathered(features, idx) * weight.detach()[:, None]).sum(3)


def furthest_point_sampling(points: Tensor, nsamples: int) -> Tensor:
    """(B, nsamples) of `points` (B, N, 3), from point 0 on. Once all are taken, one repeats."""
    checks.shape("points", points, "B", "N", 3)
    is_usable = points.square().sum(2) > _PADDING
    is_hidden = ~is_usable & (torch.arange(points.shape[1], device=points.device) > 0)
    visible = points.detach().masked_fill(is_hidden[..., None], math.nan)
    idx = pytorch3d.sample_farthest_points(visible, K=nsamples)[1]
    return idx.where(idx >= 0, is_usable.byte().argmax(1, keepdim=True)).int()


def ball_query(new_xyz: Tensor, xyz: Tensor, radius: float, nsample: int) -> Tensor:
    """(B, M, nsample): the first of `xyz` (B, N, 3) strictly inside each ball (B, M, 3).

    The first one fills the places that are left, and point 0 those of an empty ball.
    """
    idx = pytorch3d.ball_query(
        new_xyz.detach(), xyz.detach(), K=nsample, radius=radius, return_nn=False
    ).idx
    return idx.where(idx >= 0, idx[..., :1].clamp(min=0)).int()


def three_nn(unknown: Tensor, known: Tensor) -> list[Tensor]:
    """Squared distances and indices (B, n, 3). Where `known` has too few: infinity and 0."""
    distances, idx, _ = pytorch3d.knn_points(unknown.detach(), known.detach(), K=3)
    distances[..., known.shape[1] :] = math.inf
    return [distances, idx.int()]


def group_points(points: Tensor, idx: Tensor) -> Tensor:
    # Callers change it in place, which autograd forbids for a view that their Function returns.
    return gathered(points, idx).detach()


def group_points_grad(grad_out: Tensor, idx: Tensor, n: int) -> Tensor:
    total = grad_out.new_zeros(*grad_out.shape[:2], n)
    return total.scatter_add_(2, _flat(idx, grad_out.shape[1]), grad_out.flatten(2))


gather_points, gather_points_grad = group_points, group_points_grad


def three_interpolate(points: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    return interpolated(points.detach(), idx, weight)


def three_interpolate_grad(grad_out: Tensor, idx: Tensor, weight: Tensor, m: int) -> Tensor:
    return group_points_grad(grad_out[..., None] * weight[:, None], idx, m)
