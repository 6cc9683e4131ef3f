"""The two functions of the extension `chamfer`, from GRNet, which many papers ship as source."""

import torch
from torch import Tensor

from .pytorch3d import knn_gather, knn_points

__all__ = ["backward", "forward"]


@torch.no_grad()
def forward(xyz1: Tensor, xyz2: Tensor) -> list[Tensor]:
    """For (B, N, 3) and (B, M, 3): squared distances (B, N) and (B, M), and then int32 indices."""
    there, back = knn_points(xyz1, xyz2), knn_points(xyz2, xyz1)
    distances = [found.dists[..., 0].clone() for found in (there, back)]
    return [*distances, there.idx[..., 0].int(), back.idx[..., 0].int()]


def backward(
    xyz1: Tensor, xyz2: Tensor, idx1: Tensor, idx2: Tensor, grad_dist1: Tensor, grad_dist2: Tensor
) -> list[Tensor]:
    clouds, grads = (xyz1, xyz2), [torch.zeros_like(xyz1), torch.zeros_like(xyz2)]
    for own, other, idx, grad in ((0, 1, idx1, grad_dist1), (1, 0, idx2, grad_dist2)):
        if clouds[other].shape[1]:
            nearest = idx.long()[..., None]
            pull = 2 * grad[..., None] * (clouds[own] - knn_gather(clouds[other], nearest)[:, :, 0])
            grads[own] += pull
            grads[other].scatter_add_(1, nearest.expand_as(pull), -pull.to(grads[other].dtype))
    return grads
