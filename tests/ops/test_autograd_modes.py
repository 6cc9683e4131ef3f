"""Ways of differentiating, and of handling results, that must never go wrong in silence."""

import pytest
import torch
from torch.autograd import forward_ad

from flexnet import ops

from .test_torch_integration import every_op, inputs


@pytest.mark.parametrize("search", [ops.knn_points, ops.ball_query])
def test_distances_can_be_changed_in_place(search):
    p1, p2 = (torch.rand(2, 9, 3, requires_grad=True) for _ in range(2))
    weights, found = torch.rand(2, 9), search(p1, p2, K=2)
    nearest = found.dists[..., 0]
    nearest[:, 5:] = 0
    nearest *= weights
    squares = (p1 - p2.gather(1, found.idx[..., :1].clamp(min=0).expand(-1, -1, 3))).square().sum(2)
    plain = (squares * weights * (found.idx[..., 0] >= 0))[:, :5]
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sum(), (p1, p2)) for each in (nearest, plain))
    )


def test_func_grad_equals_autograd():
    def loss(*arguments):
        return sum(out.square().sum() for out in every_op(*arguments) if out.is_floating_point())

    arguments = [each.detach() for each in inputs()]
    ours = torch.func.grad(loss, tuple(range(len(arguments))))(*arguments)
    leaves = [each.requires_grad_() for each in arguments]
    torch.testing.assert_close(ours, torch.autograd.grad(loss(*leaves), leaves))


TABLE = torch.arange(18).view(9, 2) % 9
FUNCTIONS = {
    "knn_points": lambda x: ops.knn_points(x[None], x[None, :4], K=2).dists,
    "KnnIndex": lambda x: ops.KnnIndex(x).query(x + 1, 2)[0],
    "ball_query": lambda x: ops.ball_query(x[None], x[None], K=3, radius=0.7).knn,
    "knn_gather": lambda x: ops.knn_points(x[None], x[None, :4], K=2, return_nn=True).knn,
    "chamfer": lambda x: ops.chamfer_distance(x[None, :5], x[None, 5:], weights=x[0, :1])[0][None],
    "normals": lambda x: ops.estimate_pointcloud_normals(x[None], 6),
    "max_pool": lambda x: ops.max_pool(x, TABLE),
    "sum_pool": lambda x: ops.sum_pool(x, TABLE),
    "flex_conv": lambda x: ops.flex_conv(x, x, TABLE, x[:3], x[0]),
    "bilateral_slice": lambda x: ops.bilateral_slice(x.view(1, 3, 3, 3, 1), x[None]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_forward_mode_raises(name):
    x, function = torch.rand(9, 3), FUNCTIONS[name]
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(function, (x,), (x,))
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jacfwd(function)(x)
    with pytest.raises(NotImplementedError, match="forward-mode"), forward_ad.dual_level():
        function(forward_ad.make_dual(x, x))

    def scaled(x):
        return torch.func.jvp(lambda s: s * function(x), (torch.ones(()),), (torch.ones(()),))[1]

    with pytest.raises(NotImplementedError), torch.no_grad():
        torch.func.jvp(scaled, (x,), (x,))


@pytest.mark.filterwarnings("error:.*batching rule")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_vmap_equals_a_loop_also_around_and_within_grad(name):
    batch, function = torch.rand(9, 4, 3), FUNCTIONS[name]
    gradient = torch.func.grad(lambda x: function(x).sin().sum())
    for each in (function, gradient):
        expected = torch.stack([each(x) for x in batch.unbind(1)], dim=1)
        torch.testing.assert_close(torch.vmap(each, 1, 1)(batch), expected)
    torch.vmap(function, 1)(batch.requires_grad_()).sin().sum().backward()
    torch.testing.assert_close(batch.grad, expected)
    x = batch[:, 0].detach()
    torch.testing.assert_close(
        torch.func.jacrev(function)(x), torch.autograd.functional.jacobian(function, x)
    )


@pytest.mark.parametrize("wrong", [10**9, -5])
def test_indices_that_are_changed_behind_torchs_back_raise(wrong):
    x = torch.rand(30, 3, requires_grad=True)
    for distances, indices, *_ in (
        ops.knn_points(x[None], x[None], K=2),
        ops.KnnIndex(x).query(x, 2),
    ):
        indices.numpy()[..., 1] = wrong
        with pytest.raises(IndexError):
            distances.sum().backward()
    table = TABLE.int()
    for out in (
        ops.max_pool(x, table),
        ops.sum_pool(x, table),
        ops.flex_conv(x, x, table, x[:3], x[0], x[:9]),
    ):
        out.sum().backward(retain_graph=True)
    table.numpy()[0] = wrong
    with pytest.raises(IndexError):
        out.sum().backward()
