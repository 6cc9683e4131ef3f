"""The one function of simple_knn, with which Gaussian splatting sizes its first splats."""

from torch import Tensor

from ..knn import KnnIndex


def distCUDA2(points: Tensor) -> Tensor:
    """(N): the mean squared distance from each of `points` (N, 3) to its three nearest others."""
    points = points.detach()
    return KnnIndex(points).query(points, k=4)[0][:, 1:].mean(1)
