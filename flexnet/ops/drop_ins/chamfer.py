"""PyTorch3D's chamfer distance."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .._internal import checks
from .._internal.library import is_plain
from .pytorch3d import check_norm, knn_gather, knn_points

Cloud = tuple[Tensor, Tensor | None, Tensor | None]  # points, lengths and normals


def padded_cloud(name: str, points: Any, lengths: Any = None, normals: Any = None) -> Cloud:
    """From a tensor (N, P, D), or from anything with the methods of PyTorch3D's `Pointclouds`."""
    if hasattr(points, "points_padded"):
        normals = points.normals_padded() if hasattr(points, "normals_padded") else None
        points, lengths = points.points_padded(), points.num_points_per_cloud()
    if not isinstance(points, Tensor):
        raise ValueError(
            f"{name}: expected Pointclouds objects or torch.Tensor, got {type(points)}."
        )
    with checks.explained("Expected points to be of shape (N, P, D)."):
        checks.coordinates(name, points, "N", "P", "D")
    if normals is not None:
        (normals,) = checks.floats(**{f"{name}_normals": normals})
        with checks.explained("Expected normals to be of shape (N, P, D)."):
            checks.shape(f"{name}_normals", normals, *points.shape[:2], "D")
    with checks.explained("Expected lengths to be of shape (N,)."):
        return points, checks.sizes(f"{name}_lengths", lengths, points, points.shape[0]), normals


def _one_way(own: Cloud, other: Cloud, norm: int, abs_cosine: bool) -> list[Tensor]:
    """Each point's distance (N, P) and, if both sides have normals, its normal's."""
    (points, lengths, normals), (targets, target_lengths, target_normals) = own, other
    found = knn_points(points, targets, lengths, target_lengths, norm)
    if normals is None or target_normals is None:
        return [found.dists[..., 0]]
    real = points.isfinite().all(2)
    if lengths is not None:
        real = real & (torch.arange(points.shape[1], device=points.device) < lengths[:, None])
    nearest = knn_gather(target_normals, found.idx, target_lengths)[:, :, 0]
    # With no finite target, row 0 stands in, and counts as the zeros of an empty cloud.
    nearest = nearest.where(knn_gather(targets, found.idx, target_lengths).isfinite().all(3), 0)
    # Padding may hold anything, and a NaN that is masked only afterwards spoils the gradients.
    ours, theirs = (side.where(real[..., None], 0) for side in (normals, nearest))
    cosines = F.cosine_similarity(ours, theirs, dim=2, eps=1e-6)
    return [found.dists[..., 0], (1 - (cosines.abs() if abs_cosine else cosines)) * real]


def _over_points(values: Tensor, lengths: Tensor | None, how: str | None) -> Tensor:
    if how == "max":
        return F.pad(values, (0, 1)).max(1).values  # 0 for an empty cloud
    if how != "mean":
        return values if how is None else values.sum(1)
    return values.sum(1) / (max(values.shape[1], 1) if lengths is None else lengths.clamp(min=1))


def _over_batch(values: Any, weights: Tensor | None, how: str | None) -> Any:
    if how != "mean":
        return values if how is None else values.sum()
    if weights is None:
        return values.sum() / max(values.shape[0], 1)
    return values.sum() / weights.sum().where(weights.sum() > 0, 1)


def chamfer_distance(
    x: Any,
    y: Any,
    x_lengths: Tensor | None = None,
    y_lengths: Tensor | None = None,
    x_normals: Tensor | None = None,
    y_normals: Tensor | None = None,
    weights: Tensor | None = None,
    batch_reduction: str | None = "mean",
    point_reduction: str | None = "mean",
    norm: int = 2,
    single_directional: bool = False,
    abs_cosine: bool = True,
) -> tuple[Any, Any]:
    """How far each point of `x` (N, P1, D) is from its nearest in `y` (N, P2, D), and the reverse.

    Args:
        x_lengths: (N), as is `y_lengths`. Padding, like a non-finite point, adds 0.
        x_normals: of the shape of `x`, as `y_normals` is of `y`.
        weights: (N), 0 or more. The batch's mean is divided by their sum.
        batch_reduction: "mean", "sum" or None.
        point_reduction: "mean" or "sum", after which the two directions are added; "max", the
            Hausdorff distance; or None, for a pair of (N, P1) and (N, P2).
        norm: 2 for squared Euclidean distances, 1 for Manhattan distances.
        single_directional: only from `x` to `y`.
        abs_cosine: count a normal as equal to its opposite.

    Returns:
        The distance, and the same for 1 - cosine of the normals, or None without them. If all
        weights are 0, both are zeros, and without a `batch_reduction` they are (N, N).
    """
    with checks.explained("batch_reduction must be one of those."):
        checks.one_of("batch_reduction", batch_reduction, "mean", "sum", None)
    with checks.explained("point_reduction must be one of those."):
        checks.one_of("point_reduction", point_reduction, "mean", "sum", "max", None)
    if point_reduction is None and batch_reduction is not None:
        raise ValueError("batch_reduction: expected None, as point_reduction is None.")
    check_norm(norm)
    first = padded_cloud("x", x, x_lengths, x_normals)
    second = padded_cloud("y", y, y_lengths, y_normals)
    clouds, _, dims = first[0].shape
    checks.shape("y", second[0], clouds, "P2", dims)
    if point_reduction == "max" and (first[2] is not None or second[2] is not None):
        raise ValueError('x_normals: like `y_normals`, expected None, as point_reduction is "max".')
    if first[2] is not None and second[2] is not None:
        checks.shape("y_normals", second[2], clouds, "P2", first[2].shape[2])
    if weights is not None:
        weights = torch.as_tensor(weights, device=first[0].device)
        checks.shape("weights", weights, clouds)
        if is_plain([weights]) and not (weights >= 0).all():
            raise ValueError(f"weights cannot be negative, got {weights.min().item()}.")
    directions = []
    for own, other in [(first, second), (second, first)][: 1 if single_directional else 2]:
        terms = _one_way(own, other, norm, abs_cosine)
        terms = terms if weights is None else [each * weights[:, None] for each in terms]
        directions.append([_over_points(each, own[1], point_reduction) for each in terms])
    results: list[Any] = []
    for ways in zip(*directions, strict=True):
        if single_directional or point_reduction is None:
            total = ways[0] if single_directional else ways
        else:
            total = torch.maximum(*ways) if point_reduction == "max" else ways[0] + ways[1]
        results.append(_over_batch(total, weights, batch_reduction))
    if weights is not None and point_reduction and is_plain([weights]) and not weights.any():
        zeros = results[0] if batch_reduction else results[0].repeat(clouds, 1)  # as PyTorch3D's
        return zeros, zeros.clone()
    return results[0], results[1] if len(results) > 1 else None
