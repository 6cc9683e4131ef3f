"""cupy-knn's index, on top of `KnnIndex`."""

import importlib
from typing import Any

import torch
from torch import Tensor

from .._internal import checks
from ..knn import KnnIndex, as_tensor


def _as_points(name: str, array: Any) -> Tensor:
    tensor = torch.tensor(array) if isinstance(array, list | tuple) else as_tensor(name, array)
    if tensor.numel() % 3:
        raise ValueError(f"{name}: expected 3-D points, got shape {tuple(tensor.shape)}.")
    return tensor.detach().float().reshape(-1, 3)


def _in_library_of(original: Any, result: Tensor) -> Any:
    if isinstance(original, Tensor):
        return result.to(original.device)
    if type(original).__module__.partition(".")[0] == "cupy":
        return importlib.import_module("cupy").from_dlpack(result)
    return result.cpu().numpy()


class LBVHIndex:
    """Call `build`, `prepare_knn_default`, then `query_knn`, with CuPy, NumPy or torch arrays.

    The constructor's tuning arguments change no result, and are not needed here.
    """

    def __init__(
        self,
        leaf_size: int = 32,
        sort_queries: bool = True,
        compact: bool = True,
        shrink_to_fit: bool = False,
    ) -> None:
        self.leaf_size = checks.count("leaf_size", leaf_size, least=1)
        self.sort_queries, self.compact, self.shrink_to_fit = sort_queries, compact, shrink_to_fit
        self._index: KnnIndex | None = None
        self._k: int | None = None

    def build(self, points: Any) -> None:
        """Index `points`, reshaped to (-1, 3) float32."""
        tensor = _as_points("points", points)
        self._index, self._device = KnnIndex(tensor), tensor.device

    def prepare_knn_default(self, k: int, radius: float | None = None) -> None:
        """Set how many neighbours to find, and an inclusive radius."""
        self._k = checks.count("k", k, least=1)
        self._radius = None if radius is None else checks.distance("radius", radius)

    def query_knn(self, queries: Any) -> tuple[Any, Any, Any]:
        """Indices (M, k) uint32, squared distances (M, k) and counts (M) uint32.

        A missing neighbour has index 2**32 - 1 and the largest float32 as its distance.
        """
        if self._index is None or self._k is None:
            raise ValueError("Call build(points) and prepare_knn_default(k) before query_knn.")
        tensor = _as_points("queries", queries).to(self._device)
        distances, indices, counts = self._index.query(tensor, self._k, self._radius)
        return (
            _in_library_of(queries, indices.view(torch.uint32)),
            _in_library_of(queries, distances.clamp_(max=torch.finfo(torch.float32).max)),
            _in_library_of(queries, counts.view(torch.uint32)),
        )
