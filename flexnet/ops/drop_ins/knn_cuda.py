"""KNN_CUDA's search, as Point-MAE and Point-BERT use it."""

import torch
from torch import Tensor, nn

from .._internal import checks
from .pytorch3d import knn_points

__all__ = ["KNN", "knn"]


class KNN(nn.Module):
    """For `ref` (B, D, N) and `query` (B, D, M): plain distances and int64 indices (B, k, M).

    With `transpose_mode`, the last two axes of all four are swapped. There is no gradient.
    """

    def __init__(self, k: int, transpose_mode: bool = False) -> None:
        super().__init__()
        self.k, self.transpose_mode = k, transpose_mode

    @torch.no_grad()
    def forward(self, ref: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        checks.shape("ref", ref, "B", "N", "D")
        ref, query = (
            each.float() if self.transpose_mode else each.float().mT for each in (ref, query)
        )
        if self.k > ref.shape[1]:
            raise ValueError(f"k: expected at most the {ref.shape[1]} points of ref, got {self.k}.")
        squares, indices, _ = knn_points(query, ref, K=self.k)
        if self.transpose_mode:
            return squares.sqrt(), indices
        return squares.sqrt().mT.contiguous(), indices.mT.contiguous()


def knn(ref: Tensor, query: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The same for one cloud, without the first axis."""
    distances, indices = KNN(k)(ref[None], query[None])
    return distances[0], indices[0]
