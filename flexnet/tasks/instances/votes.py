"""What a network says about each point's object. All lengths are in voxels."""

from typing import NamedTuple

import torch
from torch import Tensor

from ... import ops

CHANNELS = 8  # of the network's outputs. Those of any classes follow.
# Added to the logarithms, so that a new network starts with objects of a usual size.
_USUAL = 1.0, 1.5, 4.0, -0.7


class Votes(NamedTuple):
    """For N points."""

    offsets: Tensor  # (N, 3), to the object's centroid
    log_radii: Tensor  # (N, 2), across and upright: see `distances`
    log_size: Tensor  # (N), of the number of voxels that the object fills
    log_error: Tensor  # (N), of how far the offset is likely to miss, in radii
    objectness: Tensor  # (N), the logit that the point belongs to an object at all

    @classmethod
    def of(cls, outputs: Tensor) -> "Votes":
        logs = (outputs[:, 3:7] + outputs.new_tensor(_USUAL)).clamp(-6, 16)
        offsets = outputs[:, :3] * logs[:, [0, 0, 1]].exp()
        return cls(offsets, logs[:, :2], logs[:, 2], logs[:, 3], outputs[:, 7])


def distances(steps: Tensor, radii: Tensor) -> Tensor:
    """(...): the lengths of `steps` (..., 3), in an object's `radii` (..., 2)."""
    x, y, z = steps.unbind(-1)
    return ((x * x + y * y) / radii[..., 0] ** 2 + (z / radii[..., 1]) ** 2 + 1e-6).sqrt()


def members_of(groups: Tensor, count: int) -> ops.Neighborhood:
    """For pooling over `groups` (N), which count from 0."""
    return ops.Neighborhood(groups[:, None].int(), count).transpose()


def voxel_shares(points: Tensor, offsets: Tensor | None = None) -> Tensor:
    """(N) float32: each point's part of its voxel, so that density changes no object's size."""
    voxels = ops.voxel_clusters(points, 1.0, offsets)[0].long()
    return 1 / torch.bincount(voxels)[voxels].float()
