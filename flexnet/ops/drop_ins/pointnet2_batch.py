"""The extension `pointnet2_batch_cuda` of PointNeXt. Each function fills its last arguments.

It is pointnet2_ops' extension, with the sizes given first: those of the batch, the channels, the
points and the queries.
"""

import torch
from torch import Tensor

from . import pointnet2_ext, pytorch3d

__all__ = [
    "ball_query_wrapper",
    "farthest_point_sampling_wrapper",
    "furthest_point_sampling_wrapper",
    "gather_points_grad_wrapper",
    "gather_points_wrapper",
    "group_points_grad_wrapper",
    "group_points_wrapper",
    "three_interpolate_grad_wrapper",
    "three_interpolate_wrapper",
    "three_nn_wrapper",
]


@torch.no_grad()
def furthest_point_sampling_wrapper(
    b: int, n: int, m: int, points: Tensor, temp: Tensor, idx: Tensor
) -> None:
    """Unlike pointnet2_ops, it takes no point for padding. When all are taken, 0 repeats."""
    idx.copy_(pytorch3d.sample_farthest_points(points, K=m)[1].clamp(min=0))


@torch.no_grad()
def ball_query_wrapper(
    b: int, n: int, m: int, radius: float, nsample: int, new_xyz: Tensor, xyz: Tensor, idx: Tensor
) -> None:
    idx.copy_(pointnet2_ext.ball_query(new_xyz, xyz, radius, nsample))


@torch.no_grad()
def three_nn_wrapper(
    b: int, n: int, m: int, unknown: Tensor, known: Tensor, dist2: Tensor, idx: Tensor
) -> None:
    for out, values in zip((dist2, idx), pointnet2_ext.three_nn(unknown, known), strict=True):
        out.copy_(values)


@torch.no_grad()
def group_points_wrapper(
    b: int, c: int, n: int, m: int, nsample: int, points: Tensor, idx: Tensor, out: Tensor
) -> None:
    out.copy_(pointnet2_ext.group_points(points, idx))


@torch.no_grad()
def group_points_grad_wrapper(
    b: int, c: int, n: int, m: int, nsample: int, grad_out: Tensor, idx: Tensor, grad: Tensor
) -> None:
    grad += pointnet2_ext.group_points_grad(grad_out, idx, n)


def gather_points_wrapper(b: int, c: int, n: int, m: int, *tensors: Tensor) -> None:
    group_points_wrapper(b, c, n, m, 1, *tensors)


def gather_points_grad_wrapper(b: int, c: int, n: int, m: int, *tensors: Tensor) -> None:
    group_points_grad_wrapper(b, c, n, m, 1, *tensors)


@torch.no_grad()
def three_interpolate_wrapper(
    b: int, c: int, m: int, n: int, points: Tensor, idx: Tensor, weight: Tensor, out: Tensor
) -> None:
    out.copy_(pointnet2_ext.three_interpolate(points, idx, weight))


@torch.no_grad()
def three_interpolate_grad_wrapper(
    b: int, c: int, n: int, m: int, grad_out: Tensor, idx: Tensor, weight: Tensor, grad: Tensor
) -> None:
    grad += pointnet2_ext.three_interpolate_grad(grad_out, idx, weight, m)


farthest_point_sampling_wrapper = furthest_point_sampling_wrapper  # as OpenPCDet spells it
