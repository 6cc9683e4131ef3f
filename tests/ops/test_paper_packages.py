"""The stand-ins for pointops, knn_cuda, chamfer and pointnet2_batch_cuda, against brute force."""

import pytest
import torch

from flexnet.ops.drop_ins import chamfer_ext, knn_cuda, pointnet2_batch, pointops


def ragged():
    """Points, queries, their offsets, and distances that are infinite between clouds."""
    sizes, counts = torch.tensor([40, 0, 2, 25]), torch.tensor([9, 0, 3, 6])
    xyz, new_xyz = (torch.rand(int(n.sum()), 3, dtype=torch.float64) for n in (sizes, counts))
    apart = torch.repeat_interleave(counts)[:, None] != torch.repeat_interleave(sizes)
    distances = (new_xyz[:, None] - xyz).norm(dim=2).masked_fill(apart, torch.inf)
    return (xyz, sizes.cumsum(0).int(), new_xyz, counts.cumsum(0).int()), distances


def farthest(points, count):
    picks = [0]
    while len(picks) < count:
        picks.append(int((points[:, None] - points[picks]).norm(dim=2).amin(1).argmax()))
    return picks


def test_knn_query_pads_small_clouds(device):
    given, distances = ragged()
    (idx, found), (expected, rows) = pointops.knn_query(5, *given), distances.topk(5, largest=False)
    assert idx.dtype == torch.int32 and torch.equal(idx, rows.where(expected.isfinite(), -1).int())
    torch.testing.assert_close(found, expected.clamp(max=1e5))
    assert torch.equal(pointops.knn_query(1, *given[:2])[0][:, 0], torch.arange(67).int())
    assert pointops.knn_query(2, given[0][:0], given[1][:1] * 0)[0].shape == (0, 2)


def test_balls_sample_their_shells(device):
    given, distances = ragged()
    even, drawn = (
        f(3, 0.6, 0.2, *given) for f in (pointops.ball_query, pointops.random_ball_query)
    )
    for at, row in enumerate(distances):
        inside = [each for each in row.argsort().tolist() if 0.2 <= row[each] < 0.6]
        chosen = [inside[n * len(inside) // 3] for n in range(3)] if len(inside) > 3 else inside
        assert even[0][at].tolist() == (chosen + [-1] * 3)[:3]
        picked = drawn[0][at][: len(chosen)].tolist()
        assert len({*picked} & {*inside}) == len(chosen) and (drawn[0][at][len(chosen) :] < 0).all()
        torch.testing.assert_close(drawn[1][at][: len(chosen)], row[picked])


def test_farthest_points_of_each_cloud(device):
    (xyz, offset, _, new_offset), _ = ragged()
    expected = [*farthest(xyz[:40], 9), 40, 41, 40, *(42 + n for n in farthest(xyz[42:], 6))]
    assert pointops.farthest_point_sampling(xyz, offset, new_offset).tolist() == expected
    assert torch.equal(pointops.batch2offset(pointops.offset2batch(offset)), offset)


def test_grouping_and_interpolation_with_gradients(device):
    (xyz, offset, new_xyz, new_offset), distances = ragged()
    feat = torch.randn(len(xyz), 2, dtype=torch.float64, requires_grad=True)
    near, rows = distances.topk(3, largest=False)
    weights = (1 / near) / (1 / near).sum(1, keepdim=True)
    grouped = torch.cat([xyz[rows] - new_xyz[:, None], feat[rows]], 2) * near.isfinite()[..., None]
    given = feat, xyz, offset, new_xyz, new_offset
    for found, expected in (
        (pointops.knn_query_and_group(*given, nsample=3, with_xyz=True)[0], grouped),
        (
            pointops.interpolation(xyz, new_xyz, feat, offset, new_offset),
            (feat[rows] * weights[..., None]).sum(1),
        ),
    ):
        torch.testing.assert_close(found, expected)
        pull = torch.rand_like(found)
        torch.testing.assert_close(*(torch.autograd.grad(y, feat, pull) for y in (found, expected)))
    idx = pointops.query_and_group(3, xyz, new_xyz, feat, None, offset, new_offset, 1, False)
    assert torch.equal(idx[:9], distances.argsort()[:9, 0:5:2].int()) and (idx[9:12] >= 40).all()


def test_knn_cuda_in_both_layouts(device):
    ref, query = torch.rand(2, 30, 3), torch.rand(2, 7, 3)
    expected = (query[:, :, None] - ref[:, None]).norm(dim=3).topk(4, largest=False)
    torch.testing.assert_close(knn_cuda.KNN(4, transpose_mode=True)(ref, query), tuple(expected))
    torch.testing.assert_close(knn_cuda.KNN(4)(ref.mT, query.mT), [each.mT for each in expected])
    assert knn_cuda.knn(ref[0].T, query[0, :0].T, 2)[1].shape == (2, 0)
    with pytest.raises(ValueError, match="at most the 30 points"):
        knn_cuda.KNN(31, True)(ref, query)


def test_chamfer_and_its_gradients(device):
    clouds = [torch.rand(2, n, 3, dtype=torch.float64, requires_grad=True) for n in (20, 9)]
    squares = (clouds[0][:, :, None] - clouds[1][:, None]).square().sum(3)
    expected, found = [squares.amin(2), squares.amin(1)], chamfer_ext.forward(*clouds)
    torch.testing.assert_close(found[:2], expected)
    pulls = [torch.rand_like(each) for each in expected]
    grads = chamfer_ext.backward(*(each.detach() for each in clouds), *found[2:], *pulls)
    torch.testing.assert_close(grads, list(torch.autograd.grad(expected, clouds, pulls)))
    assert chamfer_ext.forward(clouds[0][:, :0], clouds[1])[0].shape == (2, 0)


def test_pointnet2_batch_fills_its_arguments(device):
    xyz, features, ext = torch.rand(2, 20, 3), torch.rand(2, 4, 20), pointnet2_batch
    xyz[0], xyz[0, 5] = xyz[0] + 5, 0  # which pointnet2_ops would take for padding
    ext.furthest_point_sampling_wrapper(2, 20, 6, xyz, None, picks := torch.zeros(2, 6).int())
    assert picks.tolist() == [farthest(each, 6) for each in xyz]
    new_xyz, batch = xyz[:, :6] + 0.01, torch.arange(2)[:, None, None]
    squares, idx = (new_xyz[:, :, None] - xyz[:, None]).square().sum(3), torch.zeros(2, 6, 3).int()
    ext.ball_query_wrapper(2, 20, 6, 0.5, 3, new_xyz, xyz, idx)
    assert torch.equal(idx[..., 0], (squares < 0.25).int().argmax(2).int())
    ext.three_nn_wrapper(2, 6, 20, new_xyz, xyz, near := torch.zeros(2, 6, 3), idx)
    torch.testing.assert_close([near, idx.long()], list(squares.topk(3, largest=False)))
    grouped = features.requires_grad_().mT[batch, idx.long()].permute(0, 3, 1, 2)
    first, mixed = idx[..., 0].contiguous(), (grouped * near[:, None]).sum(3)
    for name, expected, sizes, back_sizes, more in (
        ("group_points", grouped, (20, 6, 3), (20, 6, 3), [idx]),
        ("gather_points", grouped[..., 0], (20, 6), (20, 6), [first]),
        ("three_interpolate", mixed, (20, 6), (6, 20), [idx, near]),
    ):
        out, grad, pull = (
            torch.zeros(expected.shape),
            torch.zeros(2, 4, 20),
            torch.rand_like(expected),
        )
        getattr(ext, f"{name}_wrapper")(2, 4, *sizes, features, *more, out)
        getattr(ext, f"{name}_grad_wrapper")(2, 4, *back_sizes, pull, *more, grad)
        (true,) = torch.autograd.grad(expected, features, pull, retain_graph=True)
        torch.testing.assert_close([out, grad], [expected, true])
