"""pyg-lib's point ops and walks: torch_cluster's, with offsets in place of batch vectors."""

import functools
from typing import cast

import torch
from torch import Tensor

from .._internal import checks
from .._internal.library import define_alias, is_plain
from . import graph_walks, torch_cluster
from .torch_cluster import grid_cluster

__all__ = ["fps", "graclus_cluster", "grid_cluster", "knn", "nearest", "radius", "random_walk"]

_SIDES = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"
_ARGUMENTS = {
    "fps": "Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True",
    "graclus_cluster": "Tensor rowptr, Tensor col, Tensor? weight=None",
    "random_walk": "Tensor rowptr, Tensor col, Tensor seed, int walk_length, float p=1.0, "
    "float q=1.0",
    "grid_cluster": "Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None",
    "knn": f"{_SIDES}, int k=1, bool cosine=False, int num_workers=1",
    "nearest": _SIDES,
    "radius": f"{_SIDES}, float r=1.0, int max_num_neighbors=32, int num_workers=1, "
    "bool ignore_same_index=False",
}


def _batch(name: str, ptr: Tensor | None, points: Tensor) -> Tensor | None:
    if (offsets := checks.sizes(name, ptr, points, "B + 1")) is None:
        return None
    if is_plain([offsets]):
        checks.offset_values(name, offsets, points)
    return torch.repeat_interleave(offsets.diff(), output_size=points.shape[0])


def fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    return torch_cluster.fps(src, None, ratio, random_start, ptr=ptr)


def knn(
    x: Tensor,
    y: Tensor,
    k: int = 1,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    return torch_cluster.knn(x, y, k, _batch("ptr_x", ptr_x, x), _batch("ptr_y", ptr_y, y), cosine)


def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    return torch_cluster.nearest(x, y, _batch("ptr_x", ptr_x, x), _batch("ptr_y", ptr_y, y))


def radius(
    x: Tensor,
    y: Tensor,
    r: float = 1.0,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    batches = _batch("ptr_x", ptr_x, x), _batch("ptr_y", ptr_y, y)
    return torch_cluster.radius(
        x, y, r, *batches, max_num_neighbors, ignore_same_index=ignore_same_index
    )


def graclus_cluster(rowptr: Tensor, col: Tensor, weight: Tensor | None = None) -> Tensor:
    row = torch.repeat_interleave(rowptr.diff(), output_size=len(col))
    return graph_walks.graclus_cluster(row, col, weight, len(rowptr) - 1)


def random_walk(
    rowptr: Tensor, col: Tensor, seed: Tensor, walk_length: int, p: float = 1.0, q: float = 1.0
) -> Tensor:
    row = torch.repeat_interleave(rowptr.diff(), output_size=len(col))
    walks = graph_walks.random_walk(row, col, seed, walk_length, p, q, num_nodes=len(rowptr) - 1)
    return cast(Tensor, walks)


def _by_name(op: str, *values: object, **named: object) -> Tensor:
    """The ops order their arguments otherwise than the functions do."""
    names = [argument.split()[1].partition("=")[0] for argument in _ARGUMENTS[op].split(",")]
    return globals()[op](**dict(zip(names, values, strict=False)), **named)


@functools.cache
def register_ops() -> torch.library.Library:
    """Makes these `torch.ops.pyg.*`, which PyTorch Geometric calls. The cache keeps them alive."""
    library = torch.library.Library("pyg", "FRAGMENT")
    for op, arguments in _ARGUMENTS.items():
        kernel = functools.partial(_by_name, op)
        if hasattr(torch.ops.pyg, op):  # of the real pyg-lib, which was to be replaced
            for device in ("CPU", "CUDA"):
                library.impl(op, kernel, device, allow_override=True)
        else:
            define_alias(f"{op}({arguments}) -> Tensor", kernel, library)
    return library
