"""PyTorch3D's estimates of normals and of local frames."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import reference
from .._internal import checks, searching
from .._internal.backends import backend_for, has_kernels
from .._internal.library import define
from ..reference import chunks
from ..reference.points import centered_neighbors
from .chamfer import padded_cloud
from .pytorch3d import hide_padding

_CHUNK_EDGES = 1 << 20


def _normals(batch: Tensor, lengths: Tensor | None, k: int, oriented: bool) -> tuple[Tensor, ...]:
    clouds, size, _ = batch.shape
    points = hide_padding("lengths", batch, lengths).flatten(0, 1).detach()
    if clouds and (fewest := size if lengths is None else int(lengths.min())) <= k:
        raise ValueError(
            f"neighborhood_size: expected less than the {fewest} points of a cloud, got {k}."
        )
    offsets = torch.arange(clouds + 1, device=batch.device) * size
    table = searching.table_of(points, offsets, points, offsets, k, math.inf)
    if not has_kernels(batch.device):
        return reference.normals(batch.flatten(0, 1), table, oriented).view(batch.shape), table
    normals = batch.new_empty(batch.shape)
    backend_for(batch).run("point_normals", points, table, oriented, normals)
    return normals, table


def _gradients(grad: Tensor, batch: Tensor, normals: Tensor, table: Tensor) -> Tensor:
    """A normal turns towards each other axis by their covariance's change, over their gap."""
    total = batch.new_zeros(batch.shape)
    points, step = batch.flatten(0, 1), max(1, _CHUNK_EDGES // table.shape[1])
    parts = (each.reshape(-1, each.shape[-1]).split(step) for each in (grad, normals, table))
    for grads, own, rows in zip(*parts, strict=True):
        spread = centered_neighbors(points, rows).double()
        values, axes = torch.linalg.eigh(spread.mT @ spread)
        gaps, others = values[:, :1] - values[:, 1:], axes[:, :, 1:]
        # Where the normal is not defined, as on a line, it has no gradient.
        turns = (grads.double()[:, None] @ others)[:, 0] / gaps
        turn = others @ turns.where(-gaps > 1e-12 * values[:, 2:], 0)[..., None]
        change = turn * own[:, None]
        moves = (spread @ (change + change.mT)).to(batch.dtype)
        total.view(-1, 3).index_add_(0, rows.clamp(min=0).flatten(), moves.flatten(0, 1))
    return total


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], *output)


def _backward(ctx: Any, grad: Tensor, _: Any) -> tuple[Tensor | None, ...]:
    return _gradients_op(grad, *ctx.saved_tensors), None, None, None


_normals_op = define(
    "point_normals(Tensor batch, Tensor? lengths, SymInt k, bool oriented) -> (Tensor, Tensor)",
    _normals,
    lambda batch, _, k, __: (
        batch.new_empty(batch.shape),
        batch.new_empty(batch.shape[0] * batch.shape[1], k, dtype=torch.int32),
    ),
    backward=_backward,
    save=_save,
)
_gradients_op = define(
    "point_normals_backward(Tensor grad, Tensor batch, Tensor normals, Tensor table) -> Tensor",
    _gradients,
    lambda _, batch, *__: batch.new_empty(batch.shape),
    is_gradient=True,
)


def _estimate(pointclouds: Any, lengths: Any, size: int, oriented: bool) -> tuple[Tensor, ...]:
    """The points and their normals (N, P, 3), and their neighbours (N P, K)."""
    points, lengths, _ = padded_cloud("pointclouds", pointclouds, lengths)
    (points,) = checks.floats(pointclouds=points)
    checks.shape("pointclouds", points, "N", "P", 3)
    k = checks.count("neighborhood_size", size, least=1)
    estimate = _normals_op if has_kernels(points.device) else _normals
    return points, *estimate(points, lengths, k, bool(oriented))


def estimate_pointcloud_normals(
    pointclouds: Any,
    neighborhood_size: int = 50,
    disambiguate_directions: bool = True,
    *,
    use_symeig_workaround: bool = True,
    lengths: Tensor | None = None,
) -> Tensor:
    """Unit normals (N, P, 3): the direction in which each point's nearest ones spread least.

    Args:
        pointclouds: (N, P, 3), or PyTorch3D's `Pointclouds`.
        neighborhood_size: counts the point itself. Every cloud needs more points than that.
        disambiguate_directions: point each normal to the side with more of those neighbours.
        use_symeig_workaround: changes nothing.
        lengths: (N), for a padded tensor. Padding and non-finite points get zeros.
    """
    return _estimate(pointclouds, lengths, neighborhood_size, disambiguate_directions)[1]


def estimate_pointcloud_local_coord_frames(
    pointclouds: Any,
    neighborhood_size: int = 50,
    disambiguate_directions: bool = True,
    *,
    use_symeig_workaround: bool = True,
    lengths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """How each point's nearest ones spread. It takes what `estimate_pointcloud_normals` takes.

    Returns their variances (N, P, 3), ascending, and the axes of those, as the columns of
    (N, P, 3, 3). The first is the normal, and the second is its cross product with the third.
    """
    batch, normals, table = _estimate(
        pointclouds, lengths, neighborhood_size, disambiguate_directions
    )
    points, normals = batch.flatten(0, 1), normals.flatten(0, 1)

    def frames(part: slice) -> Tensor:
        rows, normal = table[part], normals[part].double()
        spread = centered_neighbors(points, rows).double()
        is_real = rows[:, :1] >= 0
        covariance = spread.mT @ spread / rows.shape[1]
        # Lowering the variance along the normal keeps the other axes square to it, where some tie.
        lowering = spread.square().mean((1, 2)).detach()[:, None].clamp(min=1e-30)
        covariance = covariance - lowering[..., None] * normal[:, :, None] * normal[:, None]
        # An empty row gets distinct eigenvalues, so that its gradient is 0 and not NaN.
        spare = torch.arange(3, device=points.device).diag() * ~is_real[..., None]
        variances, axes = torch.linalg.eigh(covariance + spare)
        variances, main = variances + F.pad(lowering, (0, 2)), axes[:, :, 2]
        if disambiguate_directions:
            offsets = points[rows.clamp(min=0)] - points[part, None]
            sides = (offsets * main[:, None]).sum(2).sign().where(rows >= 0, 0)
            main = main.where(sides.sum(1, keepdim=True) >= 0, -main)
        columns = [normal, torch.linalg.cross(normal, main), main, variances]
        return torch.stack(columns, 2).where(is_real[..., None], 0).to(points.dtype)

    found = chunks.by_rows(frames, len(table), 12 * table.shape[1]).view(*batch.shape, 4)
    return found[..., 3], found[..., :3]
