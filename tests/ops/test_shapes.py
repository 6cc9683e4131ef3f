"""Chamfer distances and normals, against plain loops in float64."""

import math
from types import SimpleNamespace

import pytest
import torch

from flexnet import ops

from .compare import assert_close, gradcheck
from .test_drop_ins import padded


def plain_terms(x, y, x_normals, y_normals, norm, abs_cosine):
    if len(y) == 0:
        return x.new_zeros(len(x)), x.new_ones(len(x))
    distances, nearest = ((x[:, None] - y).abs() ** norm).sum(2).min(1)
    cosines = torch.cosine_similarity(x_normals, y_normals[nearest])
    return distances, 1 - (cosines.abs() if abs_cosine else cosines)


@pytest.mark.parametrize(
    ("batch_reduction", "point_reduction", "norm", "single", "abs_cosine"),
    [
        ("mean", "mean", 2, False, True),
        ("sum", "sum", 1, False, False),
        (None, "mean", 2, True, True),
    ],
)
def test_chamfer(device, dtype, batch_reduction, point_reduction, norm, single, abs_cosine):
    (x, x_lengths), (y, y_lengths) = padded(3, 40, 3, [40, 7, 5]), padded(3, 25, 3, [3, 25, 0])
    x[0, 1], weights = x[0, 0], torch.rand(3)
    inputs = [
        t.to(dtype).requires_grad_() for t in (x, y, x.flip(2) - 0.5, y.flip(2) - 0.5, weights)
    ]
    options = batch_reduction, point_reduction, norm, single, abs_cosine
    ours = ops.chamfer_distance(*inputs[:2], x_lengths, y_lengths, *inputs[2:], *options)
    exact, rows = [each.detach().double().requires_grad_() for each in inputs], []
    for n, (p, q) in enumerate(zip(x_lengths, y_lengths, strict=True)):
        a, b, c, d = exact[0][n, :p], exact[1][n, :q], exact[2][n, :p], exact[3][n, :q]
        ways = [plain_terms(*way, norm, abs_cosine) for way in [(a, b, c, d), (b, a, d, c)]]
        sizes = [max(len(side), 1) if point_reduction == "mean" else 1 for side in (a, b)]
        sums = [torch.stack(way).sum(1) / size for way, size in zip(ways, sizes, strict=True)]
        rows.append(exact[4][n] * sum(sums[: 2 - single]))
    expected = torch.stack(rows).T
    if batch_reduction:
        expected = expected.sum(1) / (exact[4].sum() if batch_reduction == "mean" else 1)
    assert_close(torch.stack(ours), expected)
    grads = torch.autograd.grad(torch.stack(ours).sum(), inputs)
    for mine, other in zip(grads, torch.autograd.grad(expected.sum(), exact), strict=True):
        assert_close(mine, other)


def test_chamfer_unreduced_hausdorff_and_far_from_the_origin(device):
    x, y = (torch.tensor([v], dtype=torch.float64)[..., None] + 5e6 for v in ([0, 1, 5], [0.5, 8]))
    (there, back), none = ops.chamfer_distance(x, y, batch_reduction=None, point_reduction=None)
    assert there.tolist() == [[0.25, 0.25, 9]] and back.tolist() == [[0.25, 9]] and none is None
    assert ops.chamfer_distance(x[:, :2], y, point_reduction="max")[0] == 49
    assert ops.chamfer_distance(x, y, weights=torch.zeros(1))[0] == 0
    clouds = SimpleNamespace(
        points_padded=lambda: x, num_points_per_cloud=lambda: torch.tensor([2])
    )
    assert ops.chamfer_distance(clouds, y, single_directional=True)[0] == 0.25
    gradcheck(lambda a, b: ops.chamfer_distance(a, b)[0], torch.rand(2, 6, 3), torch.rand(2, 4, 3))


@pytest.mark.parametrize(
    "wrong",
    [
        {"norm": 3},
        {"point_reduction": None},
        {"batch_reduction": "max"},
        {"weights": [1.0, -1.0]},
        {"weights": [1.0]},
        {"x_lengths": [9, 1]},
        {"x_normals": [[1.0]]},
    ],
)
def test_chamfer_names_a_mistake(wrong):
    ((name, value),) = wrong.items()
    value = torch.tensor(value) if isinstance(value, list) else value
    with pytest.raises(ValueError, match=name.removeprefix("x_")):
        ops.chamfer_distance(torch.rand(2, 5, 3), torch.rand(2, 4, 3), **{name: value})


@pytest.mark.parametrize("size", [60, 300])
def test_normals(device, dtype, size):
    points, lengths = padded(2, size, 3, [size, 20], dtype)
    points = points * torch.tensor([9, 9, 1]) + (5e6 if dtype == torch.float64 else 0)
    points[0, 3], points[0, 5, 1] = points[0, 2], math.inf
    normals = ops.estimate_pointcloud_normals(points, 12, lengths=lengths)
    for cloud, found in zip(points.double(), normals, strict=True):
        usable = cloud.isfinite().all(1)
        assert not found[~usable].any()
        cloud, found = cloud[usable], found[usable]
        steps = cloud - cloud[:, None]
        near = steps.take_along_dim(steps.norm(dim=2).argsort(stable=True)[:, :12, None], 1)
        expected = torch.linalg.svd(near - near.mean(1, keepdim=True))[2][:, 2]
        assert_close(found, expected * (expected * found).sum(1, keepdim=True).sign())
        assert ((near * found[:, None]).sum(2).sign().sum(1) >= 0).all()


def test_local_frames(device):
    points, lengths = padded(2, 30, 3, [30, 14], torch.float64)
    variances, axes = ops.estimate_pointcloud_local_coord_frames(points, 8, lengths=lengths)
    assert not variances[1, 14:].any() and not axes[1, 14:].any()
    assert torch.equal(axes[..., 0], ops.estimate_pointcloud_normals(points, 8, lengths=lengths))
    steps, variances, axes = points[0] - points[0, :, None], variances[0], axes[0]
    near = steps.take_along_dim(steps.norm(dim=2).argsort()[:, :8, None], 1)
    covariances = torch.stack([each.T.cov(correction=0) for each in near])
    assert_close(axes @ variances.diag_embed() @ axes.mT, covariances)
    assert (variances.diff() > 0).all() and ((near @ axes)[..., ::2].sign().sum(1) >= 0).all()
    assert_close(axes[..., 1], torch.linalg.cross(axes[..., 0], axes[..., 2]))
    frames = ops.estimate_pointcloud_local_coord_frames
    gradcheck(lambda x: torch.cat([each.flatten() for each in frames(x, 6)]), points[:1, :9])


@pytest.mark.parametrize(("reduction", "shape"), [("mean", ()), (None, (2, 2))])
def test_chamfer_without_any_weight_is_as_in_pytorch3d(reduction, shape):
    x = torch.rand(2, 5, 3, requires_grad=True)
    for term in ops.chamfer_distance(x, x + 1, weights=torch.zeros(2), batch_reduction=reduction):
        assert torch.equal(term, torch.zeros(shape)) and term.requires_grad


def test_the_gradient_of_normals(device):
    points, lengths = padded(2, 14, 3, [14, 9])

    def turned(x):
        normals = ops.estimate_pointcloud_normals(x, 6, False, lengths=lengths)
        return normals[..., None] * normals[:, :, None]

    gradcheck(turned, points.nan_to_num())
    turned(points.requires_grad_()).sum().backward()
    assert points.grad.isfinite().all() and not points.grad[1, 9:].any()


def test_normals_that_are_not_defined_are_unit_vectors_without_a_gradient(device):
    line = torch.arange(9.0)[:, None] * torch.tensor([1, 2, 2])
    points = torch.stack([line, torch.ones_like(line)]).requires_grad_()
    normals = ops.estimate_pointcloud_normals(points, 4)
    torch.testing.assert_close(normals.norm(dim=2), torch.ones(2, 9))
    assert (normals[0] @ line[1]).abs().max() < 1e-5
    assert torch.autograd.grad(normals.sum(), points)[0].isfinite().all()
    with pytest.raises(ValueError, match="neighborhood_size"):
        ops.estimate_pointcloud_normals(points, 9)


def test_chamfer_treats_a_cloud_without_finite_points_as_empty_and_checks_normals():
    x, y = torch.rand(2, 1, 9, 3)
    given = {"x_normals": x, "y_normals": y, "single_directional": True, "weights": [2]}
    for other, lengths in [(y, torch.tensor([0])), (y * torch.nan, None)]:
        assert ops.chamfer_distance(x, other, None, lengths, **given) == (0, 1)
    with pytest.raises(ValueError, match="y_normals"):
        ops.chamfer_distance(x, y, x_normals=x, y_normals=y[..., :1])
