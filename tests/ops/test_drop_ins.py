"""The functions that stand in for PyTorch3D's and cupy-knn's, against plain loops."""

import math

import pytest
import torch

from flexnet import ops
from flexnet.ops import reference
from flexnet.ops.drop_ins import pytorch3d

from .compare import deterministic, gradcheck


def padded(clouds, size, dims, lengths, dtype=torch.float32):
    batch = torch.rand(clouds, size, dims, dtype=dtype)
    for cloud, length in zip(batch, lengths, strict=True):
        cloud[length:] = math.nan
    return batch, torch.tensor(lengths)


@pytest.fixture(params=["few queries", "many queries"])
def either_kernel(request, monkeypatch):
    """A GPU has a kernel for each."""
    if request.param == "many queries":
        monkeypatch.setattr(pytorch3d, "_FEW_QUERIES", 0)


@pytest.mark.parametrize(("norm", "k", "size"), [(2, 4, 200), (1, 24, 45), (2, 60, 45)])
def test_knn_points(device, either_kernel, dtype, norm, k, size):
    p1, lengths1 = padded(3, 70, 3, [70, 5, 33], dtype)
    p2, lengths2 = padded(3, size, 3, [size, 0, 17], dtype)
    found = ops.knn_points(p1, p2, lengths1, lengths2, norm, k, return_nn=True)
    dists, idx = torch.zeros(3, 70, k, dtype=dtype), torch.zeros(3, 70, k, dtype=torch.int64)
    for n, (rows, columns) in enumerate(zip(lengths1.tolist(), lengths2.tolist(), strict=True)):
        full = ((p1[n, :rows, None] - p2[n, :columns]).abs() ** norm).sum(2).sort()
        dists[n, :rows, :columns], idx[n, :rows, :columns] = (part[:, :k] for part in full)
        assert torch.equal(found.knn[n, :, :columns], p2[n, idx[n, :, :columns]])
        assert not found.knn[n, :, columns:].any()
    torch.testing.assert_close(found.dists, dists)
    assert torch.equal(found.idx, idx)


@pytest.mark.parametrize("k", [1, 32, 70])
def test_knn_points_with_ties_and_awkward_numbers(device, either_kernel, dtype, k):
    p1, p2 = ((torch.rand(1, size, 3) * 3).round().to(dtype) for size in (9, 100))
    p1[0, 2, 1], p2[0, 4, 0], p2[0, 40, 2], p2[0, 7] = math.inf, math.nan, -math.inf, 3e30
    found, (dists, rows, _) = ops.knn_points(p1, p2, K=k), reference.knn(p1[0], p2[0], k)
    assert torch.equal(found.idx[0], rows.clamp(min=0).long())
    assert torch.equal(found.dists[0], dists.masked_fill(rows < 0, 0))


def test_deterministic_gradients_are_the_usual_ones(device, dtype):
    (p1, lengths1), (p2, lengths2) = padded(2, 9, 3, [9, 4], dtype), padded(2, 7, 3, [2, 7], dtype)
    inputs = p1.requires_grad_(), p2.requires_grad_()
    packed = ops.KnnIndex(p2.flatten(0, 1), [0, 7, 14]).query(p1.flatten(0, 1), 4, None, [0, 9, 18])
    for dists in (ops.knn_points(p1, p2, lengths1, lengths2, K=4).dists, packed[0]):
        weights = torch.rand_like(dists)
        with deterministic():
            exact = torch.autograd.grad(dists, inputs, weights, retain_graph=True)
        torch.testing.assert_close(exact, torch.autograd.grad(dists, inputs, weights))


def test_padding_has_no_gradient(device):
    (p1, lengths1), (p2, lengths2) = padded(2, 9, 3, [9, 4]), padded(2, 7, 3, [2, 7])
    gradcheck(
        lambda a, b: ops.knn_points(a, b, lengths1, lengths2, K=4).dists,
        p1.nan_to_num(),
        p2.nan_to_num(),
    )
    gradcheck(
        lambda a, b: ops.ball_query(a, b, lengths1, lengths2, 4, 0.6).dists,
        p1.nan_to_num(),
        p2.nan_to_num(),
    )
    ops.knn_points(
        p1.requires_grad_(), p2.requires_grad_(), lengths1, lengths2, K=4
    ).dists.sum().backward()
    assert p1.grad.isfinite().all() and not p1.grad[1, 4:].any() and not p2.grad[0, 2:].any()


def test_lengths_beyond_the_batch_are_refused(device):
    batch = torch.rand(3, 15, 3)
    with pytest.raises(ValueError, match="lengths2"):
        ops.knn_points(batch, batch, lengths2=torch.tensor([10, 20, 20]))


@pytest.mark.parametrize("dims", [2, 19])
def test_ball_query(device, dtype, dims):
    p1, lengths1 = padded(2, 37, dims, [37, 20], dtype)
    p2, lengths2 = padded(2, 75, dims, [75, 40], dtype)
    radius = 0.2 if dims == 2 else 1.55
    p2[0, -6:], p1[0, 1] = p1[0, 0], 9  # whatever the seed, one ball is full and one is empty
    found = ops.ball_query(p1, p2, lengths1, lengths2, K=6, radius=radius)
    assert (found.idx[0, 0] >= 0).all() and (found.idx[0, 1] < 0).all()
    for n in range(2):
        for row in range(37):
            squares = (p2[n] - p1[n, row]).square().sum(1)
            inside = (squares < radius**2).nonzero()[:6, 0]
            assert found.idx[n, row].tolist() == inside.tolist() + [-1] * (6 - len(inside))
            torch.testing.assert_close(found.dists[n, row, : len(inside)], squares[inside])
            assert torch.equal(found.knn[n, row, : len(inside)], p2[n, inside])
            assert not found.dists[n, row, len(inside) :].any()
            assert not found.knn[n, row, len(inside) :].any()
    edge = ops.ball_query(torch.zeros(1, 1, 1), torch.full((1, 1, 1), 0.5), K=1, radius=0.5)
    assert edge.idx.item() == -1


def test_sample_farthest_points(device, dtype):
    points, lengths = padded(3, 301, 3, [301, 4, 0], dtype)
    picked, idx = ops.sample_farthest_points(points, lengths, [9, 6, 2])
    expected = [0]
    while len(expected) < 9:
        expected.append(
            int((points[0, :, None] - points[0, expected]).norm(dim=2).amin(1).argmax())
        )
    assert idx[0].tolist() == expected and torch.equal(picked[0], points[0, expected])
    assert sorted(idx[1].tolist()) == [-1] * 5 + [0, 1, 2, 3]
    assert idx[2].tolist() == [-1] * 9 and not picked[2].any()
    starts = ops.sample_farthest_points(points[:1].expand(6, -1, -1), K=1, random_start_point=True)[
        1
    ]
    assert len(starts.unique()) > 1


def test_knn_gather():
    x, idx = torch.arange(6.0).view(1, 3, 2), torch.tensor([[[2, 0, 1]]])
    assert ops.knn_gather(x, idx, torch.tensor([2])).tolist() == [[[[4, 5], [0, 1], [0, 0]]]]
    with pytest.raises(IndexError):
        ops.knn_gather(x, idx + 1)


def test_errors_are_those_that_programs_for_pytorch3d_expect():
    batch = torch.rand(2, 5, 3)
    for norm in (0, 3):
        with pytest.raises(ValueError, match="Support for 1 or 2 norm"):
            ops.knn_points(batch, batch, norm=norm)
    for search in (ops.knn_points, ops.ball_query):
        for other, axis in [(batch[:1], "batch"), (batch[..., :2], "point")]:
            with pytest.raises(ValueError, match=f"must have the same {axis} dimension"):
                search(batch, other)
    with pytest.raises(RuntimeError):
        ops.knn_gather(batch, torch.full((2, 1, 1), 5))


def test_large_clouds_are_sampled_through_the_tree_alike(device):
    points, lengths = padded(2, 2100, 3, [2100, 50])
    wanted = torch.tensor([64, 60])
    expected = ops.reference.farthest_points(points, wanted, 0 * wanted, 64)
    assert torch.equal(ops.sample_farthest_points(points, lengths, wanted)[1], expected)


def test_lbvh_index_answers_in_the_callers_library(device):
    index = ops.LBVHIndex()
    index.build(torch.tensor([0.0, 0, 0, 1, 0, 0, 3, 0, 0]))
    index.prepare_knn_default(3, radius=1)
    for queries in (torch.zeros(3), torch.zeros(3).cpu().double().numpy()):
        indices, distances, counts = index.query_knn(queries)
        assert type(indices) is type(queries) and "uint32" in str(indices.dtype)
        assert indices.tolist() == [[0, 1, 2**32 - 1]] and counts.tolist() == [2]
        assert distances.tolist() == [[0, 1, torch.finfo(torch.float32).max]]
