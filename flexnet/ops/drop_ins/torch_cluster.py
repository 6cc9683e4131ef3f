"""torch_cluster's functions, on packed points with sorted batch vectors.

A batch vector (N) gives each point's cloud, and clouds may be empty. A non-finite point is nobody's
neighbour and has none. Equal distances go to the lower index. `num_workers` changes nothing.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._internal import checks, edge_ops
from .._internal.library import define_alias, is_plain

__all__ = ["fps", "grid_cluster", "knn", "knn_graph", "nearest", "radius", "radius_graph"]


def _points(**named: Tensor) -> list[Tensor]:
    """As (N, D) of one working dtype. A vector is N points with one coordinate."""
    for name, value in named.items():
        if isinstance(value, Tensor) and not (value.is_floating_point() or value.is_complex()):
            named[name] = value.double()
    results = [each[:, None] if each.dim() == 1 else each for each in checks.floats(**named)]
    for name, value in zip(named, results, strict=True):
        is_free = value is results[0] or 0 in (value.numel(), results[0].numel())
        checks.coordinates(name, value, "N", "D" if is_free else results[0].shape[1])
    return [each.detach() for each in results]


def _batch(name: str, batch: Tensor | None, points: Tensor) -> Tensor | None:
    if batch is not None:
        checks.indices(name, batch)
        checks.shape(name, batch, points.shape[0])
        checks.same_device(name, batch, points)
    return batch


def _size(batch_size: int | None) -> int | None:
    return None if batch_size is None else checks.count("batch_size", batch_size, least=1)


def _on_sphere(points: Tensor) -> Tensor:
    """Where Euclidean distances are in the order of cosine distances."""
    return points / points.norm(dim=1, keepdim=True)


def _between(
    x: Tensor, y: Tensor, batches: Sequence[Any], most: int, reach: float | None, loops: bool
) -> Tensor:
    vectors = _batch("batch_x", batches[0], x), _batch("batch_y", batches[1], y)
    return edge_ops.edges(
        x, y, *vectors, _size(batches[2]), most, reach, loops, False, reach is not None
    )


def _graph(
    x: Tensor, batches: Sequence[Any], most: int, reach: float | None, loop: bool, flow: str
) -> Tensor:
    checks.one_of("flow", flow, "source_to_target", "target_to_source")
    batch, size = _batch("batch", batches[0], x), _size(batches[1])
    return edge_ops.edges(
        x, x, batch, batch, size, most, reach, loop, flow == "source_to_target", reach is not None
    )


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """For each point of `y` (M, D), its `k` nearest in `x` (N, D), or all that its cloud has.

    Returns int64 (2, E): rows of `y`, ascending, above rows of `x`, nearest first. `batch_size` is
    the number of clouds.
    """
    if torch.jit.is_scripting():
        return torch.ops.flexnet.scripted_knn(
            x, y, k, batch_x, batch_y, cosine, num_workers, batch_size
        )
    x, y = _points(x=x, y=y)
    x, y = (_on_sphere(x), _on_sphere(y)) if cosine else (x, y)
    return _between(x, y, (batch_x, batch_y, batch_size), checks.count("k", k), None, True)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges (2, E) to each point of `x` (N, D) from its `k` nearest; with `loop`, itself is one.

    Neighbours are above their points, or below them for `flow="target_to_source"`.
    """
    if torch.jit.is_scripting():
        return torch.ops.flexnet.scripted_knn_graph(
            x, k, batch, loop, flow, cosine, num_workers, batch_size
        )
    (x,) = _points(x=x)
    x = _on_sphere(x) if cosine else x
    return _graph(x, (batch, batch_size), checks.count("k", k), None, loop, flow)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    """Like `knn`, for the points strictly within `r`, by index. Of too many, it keeps the first.

    With `ignore_same_index`, row i of `x` is no neighbour of row i of `y`.
    """
    if torch.jit.is_scripting():
        return torch.ops.flexnet.scripted_radius(
            x, y, r, batch_x, batch_y, max_num_neighbors, num_workers, batch_size, ignore_same_index
        )
    (x, y), most = _points(x=x, y=y), checks.count("max_num_neighbors", max_num_neighbors)
    batches = batch_x, batch_y, batch_size
    return _between(x, y, batches, most, checks.distance("r", r), not ignore_same_index)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Like `knn_graph`, for the points strictly within `r`, as `radius` finds them."""
    if torch.jit.is_scripting():
        return torch.ops.flexnet.scripted_radius_graph(
            x, r, batch, loop, max_num_neighbors, flow, num_workers, batch_size
        )
    (x,), most = _points(x=x), checks.count("max_num_neighbors", max_num_neighbors)
    return _graph(x, (batch, batch_size), most, checks.distance("r", r), loop, flow)


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
) -> Tensor:
    """Exact farthest-point sampling of `src` (N, D): int64 rows, by cloud, in order of picking.

    Args:
        ratio: a cloud of n points gives ceil(ratio n). 0.5 by default; a tensor may have one each.
        random_start: or else each cloud starts at its first point.
        ptr: (B + 1) offsets of the clouds, in place of `batch`.
    """
    # Drawn out here, so that the op is a function of its arguments.
    seed = torch.randint(1 << 62, (), device="cpu") if random_start else None
    if torch.jit.is_scripting():
        ends = torch.tensor(ptr) if isinstance(ptr, list) else ptr
        share = torch.tensor(ratio) if isinstance(ratio, float) else ratio
        return torch.ops.flexnet.scripted_fps(src, batch, share, seed, batch_size, ends)
    return _fps(src, batch, ratio, seed, batch_size, ptr)


def _fps(
    src: Tensor,
    batch: Tensor | None,
    ratio: Any,
    seed: Tensor | None,
    batch_size: int | None,
    ptr: Any,
) -> Tensor:
    (points,) = _points(src=src.flatten(1) if isinstance(src, Tensor) and src.dim() > 2 else src)
    shares = torch.as_tensor(0.5 if ratio is None else ratio, device=points.device)
    if shares.dim() > 1:
        raise ValueError(
            f"ratio: expected a number, or one for each cloud, got {tuple(shares.shape)}."
        )
    clouds = _batch("batch", batch, points), checks.sizes("ptr", ptr, points, "B + 1")
    return edge_ops.farthest(points, *clouds, _size(batch_size), shares.detach(), seed)


def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """int64 (N): for each point of `x` (N, D), the row of its nearest in `y` (M, D), or -1."""
    if torch.jit.is_scripting():
        return torch.ops.flexnet.scripted_nearest(x, y, batch_x, batch_y)
    x, y = _points(x=x, y=y)
    return edge_ops.nearest(x, y, _batch("batch_x", batch_x, x), _batch("batch_y", batch_y, y))


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """int64 (N): the voxel of each point of `pos` (N, D), or -1. The first axis counts fastest.

    `size`, `start` and `end` are (D). By default, the grid spans the finite points.
    """
    if torch.jit.is_scripting():
        return torch.ops.flexnet.scripted_grid_cluster(pos, size, start, end)
    return _grid_cluster(pos, size, start, end)


def _grid_cluster(pos: Tensor, size: Tensor, start: Tensor | None, end: Tensor | None) -> Tensor:
    (points,) = _points(pos=pos.flatten(1) if isinstance(pos, Tensor) and pos.dim() > 2 else pos)

    def per_axis(name: str, value: Any) -> Tensor:
        value = torch.as_tensor(value, dtype=points.dtype, device=points.device).flatten()
        checks.shape(name, value, points.shape[1])
        if is_plain([value]) and value.isnan().any():
            raise ValueError(f"{name}: expected numbers, got {value.tolist()}.")
        return value

    size, finite = per_axis("size", size), points.isfinite().all(1, keepdim=True)
    if points.shape[0] == 0:
        return points.new_empty(0, dtype=torch.int64)
    start = points.where(finite, math.inf).amin(0) if start is None else per_axis("start", start)
    end = points.where(finite, -math.inf).amax(0) if end is None else per_axis("end", end)
    counts = ((end - start) / size).clamp(min=0).trunc()
    if is_plain([counts]) and not ((size > 0).all() and (counts.double() + 1).prod() < 2**62):
        raise ValueError(
            f"size: expected lengths above 0 that give fewer than 2^62 voxels, got {size.tolist()}."
        )
    steps = torch.nn.functional.pad((counts.long() + 1).cumprod(0)[:-1], (1, 0), value=1)
    cells = ((points - start) / size).where(finite, 0).long()
    return (cells * steps).sum(1).where(finite[:, 0], -1)


# TorchScript cannot compile the checks above, so a scripted function calls itself as an op.
for _function in (knn, knn_graph, radius, radius_graph, nearest, grid_cluster):
    _schema = torch.library.infer_schema(_function, mutates_args=())
    define_alias(f"scripted_{_function.__name__}{_schema}", _function)
define_alias(
    "scripted_fps(Tensor src, Tensor? batch, Tensor? ratio, Tensor? seed, int? batch_size, "
    "Tensor? ptr) -> Tensor",
    _fps,
)
