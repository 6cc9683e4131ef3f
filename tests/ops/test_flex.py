import pytest
import torch

from flexnet import ops
from flexnet.ops import flex, reference

from .compare import (
    assert_close,
    assert_matches,
    deterministic,
    gradcheck,
    strided,
    unaligned,
)


def formula(features, positions, neighbors, theta, bias, centers):
    """The definition, with nothing factorised."""
    weights = bias + torch.einsum("mkd,d...->mk...", positions[neighbors] - centers[:, None], theta)
    gathered = features[neighbors] * (neighbors >= 0)[..., None]
    return torch.einsum("mkc,mkco->mo" if bias.dim() == 2 else "mkc,mkc->mc", gathered, weights)


def problem(dtype, dims, channels, points=75, rows=101, k=7):
    shapes = (points, channels[0]), (points, dims), (dims, *channels), channels, (rows, dims)
    features, positions, theta, bias, centers = (torch.randn(s, dtype=dtype) for s in shapes)
    return [features, positions, torch.randint(-1, points, (rows, k)), theta, bias, centers]


def test_the_worked_example(device):
    positions, features = torch.tensor([[0.0], [1], [3]]), torch.tensor([[1.0], [2], [4]])
    everyone = torch.arange(3).expand(3, 3)
    out = ops.flex_conv(features, positions, everyone, torch.ones(1, 1, 1), torch.full((1, 1), 0.5))
    assert out.flatten().tolist() == [17.5, 10.5, -3.5]


SIZES = [
    (3, (1, 1)),
    (3, (16, 8)),
    (1, (5, 70)),
    (5, (67, 3)),
    (3, (1,)),
    (2, (20,)),
    (7, (136,)),
    (3, (67,)),
]


@pytest.mark.parametrize(("dims", "channels"), SIZES)
def test_matches_the_formula(device, dtype, dims, channels):
    assert_matches(ops.flex_conv, formula, *problem(dtype, dims, channels))


def test_a_cloud_too_large_for_the_cache_and_in_no_order():
    """Its rows are visited in another order, and its reverse is built with prefetching."""
    inputs = problem(torch.float64, 3, (64,), points=70_000, rows=70_003, k=16)
    inputs[-1][7], inputs[-1][9, 0] = 1e30, -50
    inputs[2][7] = -1
    assert_matches(ops.flex_conv, reference.flex_conv, *inputs)


@pytest.mark.parametrize("channels", [(8, 4), (8,)])
@pytest.mark.parametrize("layout", [strided, unaligned])
def test_any_layout(device, channels, layout):
    inputs = problem(torch.float32, 3, channels)
    inputs[2] = inputs[2].int()
    assert_matches(ops.flex_conv, formula, *map(layout, inputs))


@pytest.mark.parametrize("channels", [(5, 3), (4,)])
def test_gradcheck_and_each_gradient_alone(device, channels):
    inputs = problem(torch.float64, 3, channels, 9, 11, 4)
    gradcheck(ops.flex_conv, *inputs)
    for place in (0, 1, 3, 4, 5):
        own = [x.detach().requires_grad_(at == place) for at, x in enumerate(inputs)]
        grads = [
            torch.autograd.grad(f(*own).square().sum(), own[place])[0]
            for f in (ops.flex_conv, formula)
        ]
        assert_close(*grads)


@pytest.mark.parametrize("channels", [(6, 9), (8,)])
def test_transposed(device, dtype, channels):
    def scattered(features, positions, neighbors, theta, bias, centers):
        edges = (neighbors >= 0).nonzero()
        rows, targets = edges[:, 0], neighbors[edges[:, 0], edges[:, 1]]
        own = torch.arange(len(rows))[:, None]
        sent = formula(features[rows], positions[targets], own, theta, bias, centers[rows])
        return sent.new_zeros(len(positions), sent.shape[1]).index_add(0, targets, sent)

    inputs = problem(dtype, 3, channels)
    inputs[0] = torch.randn(101, channels[0], dtype=dtype)
    assert_matches(ops.flex_conv_transpose, scattered, *inputs)
    assert_matches(reference.flex_conv_transpose, scattered, *inputs)


@pytest.mark.parametrize("channels", [(8, 8), (8,)])
def test_the_reference_and_chunks(device, monkeypatch, channels):
    monkeypatch.setattr(flex, "_GPU_CHUNK_VALUES", 1000)
    monkeypatch.setattr(reference.chunks, "CHUNK_VALUES", 1000)
    for op in (ops.flex_conv, reference.flex_conv):
        assert_matches(op, formula, *problem(torch.float32, 3, channels))


def test_a_shared_neighborhood(device):
    features, positions, table, theta, bias, _ = problem(torch.float32, 3, (8, 8), 60, 60)

    def twice(conv, neighbors):
        return lambda x, p: conv(
            conv(x, p, neighbors, theta.to(x), bias.to(x), p),
            p,
            neighbors,
            theta.to(x),
            bias.to(x),
            p,
        )

    assert_matches(
        twice(ops.flex_conv, ops.Neighborhood(table, 60)),
        twice(formula, table),
        features,
        positions,
    )


@pytest.mark.parametrize("channels", [(4, 4), (4,)])
def test_one_shared_neighbour_gives_the_same_bits_twice(device, monkeypatch, channels):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    inputs = problem(torch.float32, 3, channels, 1, 10_000, 1)
    wanted = [x.requires_grad_() for x in inputs if x.is_floating_point()]
    with deterministic():
        first, second = (
            torch.autograd.grad(ops.flex_conv(*inputs).square().sum(), wanted) for _ in "12"
        )
    assert all(map(torch.equal, first, second))


@pytest.mark.parametrize("sizes", [(0, 0, 3), (5, 0, 3), (5, 4, 0), (0, 4, 2)])
def test_empty_inputs(device, sizes):
    inputs = problem(torch.float32, 3, (4, 2), *sizes)
    out = ops.flex_conv(inputs[0].requires_grad_(), *inputs[1:])
    out.sum().backward()
    assert out.shape == (sizes[1], 2) and not out.any() and not inputs[0].grad.any()


def test_the_originals_functions(device):
    features = torch.randn(2, 4, 20, dtype=torch.float64)
    positions = torch.randn(2, 3, 20, dtype=torch.float64)
    theta, bias = torch.randn(3, 4, 5, dtype=torch.float64), torch.randn(4, 5, dtype=torch.float64)
    found = ops.knn_bruteforce(positions, 4)
    assert found.dtype == torch.int32
    assert torch.equal(found.long(), torch.cdist(positions.mT, positions.mT).argsort(1)[:, :4])
    neighborhoods = found.roll(1, 2)  # so that neighbour 0 is not the point itself
    forward, transposed = (torch.zeros(2, 5, 20, dtype=torch.float64) for _ in "12")
    for b, k, n in torch.cartesian_prod(*map(torch.arange, neighborhoods.shape)).tolist():
        j, center = neighborhoods[b, k, n], neighborhoods[b, 0, n]
        weights = bias + torch.einsum(
            "d,dco->co", positions[b, :, j] - positions[b, :, center], theta
        )
        forward[b, :, n] += features[b, :, j] @ weights
        transposed[b, :, j] += features[b, :, center] @ weights
    assert_close(
        ops.flex_convolution(features, positions, neighborhoods, theta[None], bias), forward
    )
    assert_close(
        ops.flex_convolution_transpose(features, positions, neighborhoods, theta, bias), transposed
    )
    gradcheck(ops.flex_convolution, features, positions, neighborhoods, theta, bias)
    maxima, argmax = ops.flex_pooling(features, neighborhoods)
    expected = torch.stack(
        [cloud[:, rows].amax(1) for cloud, rows in zip(features, neighborhoods, strict=True)]
    )
    assert torch.equal(maxima, expected) and torch.equal(
        features.gather(2, argmax.long()), expected
    )
