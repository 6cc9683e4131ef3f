"""pointnet2_ops' functions and groupers. `pointnet2_ext` has their shapes and padding."""

from types import SimpleNamespace

import torch
from torch import Tensor, nn

from . import pointnet2_ext as _ext


def furthest_point_sample(xyz: Tensor, npoint: int) -> Tensor:
    return _ext.furthest_point_sampling(xyz, npoint)


def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    return _ext.ball_query(new_xyz, xyz, radius, nsample)


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """These distances are not squared."""
    squares, idx = _ext.three_nn(unknown, known)
    return squares.sqrt(), idx


gather_operation = grouping_operation = _ext.gathered
three_interpolate = _ext.interpolated

# The original has each as an autograd Function too.
BallQuery = SimpleNamespace(apply=ball_query)
FurthestPointSampling = SimpleNamespace(apply=furthest_point_sample)
GatherOperation = GroupingOperation = SimpleNamespace(apply=gather_operation)
ThreeInterpolate = SimpleNamespace(apply=three_interpolate)
ThreeNN = SimpleNamespace(apply=three_nn)


class QueryAndGroup(nn.Module):
    """(B, 3 + C, M, nsample): the offsets and features (B, C, N) of each ball's points."""

    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        if features is None and not self.use_xyz:
            raise ValueError("features: expected some, as use_xyz is False.")
        idx = ball_query(self.radius, self.nsample, xyz, new_xyz)
        parts = [grouping_operation(xyz.mT, idx) - new_xyz.mT[..., None]] if self.use_xyz else []
        return torch.cat(
            parts if features is None else [*parts, grouping_operation(features, idx)], 1
        )


class GroupAll(nn.Module):
    """(B, 3 + C, 1, N): all points as one group."""

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(
        self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None
    ) -> Tensor:
        if features is None:
            return xyz.mT[:, :, None]
        return (torch.cat([xyz.mT, features], 1) if self.use_xyz else features)[:, :, None]
