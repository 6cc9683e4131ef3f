import math
import random

import pytest
import torch

from flexnet import ops
from flexnet.ops import reference
from flexnet.ops._internal import searching

from .compare import assert_matches, deterministic, gradcheck, strided

methods = pytest.mark.parametrize("method", ["tree", "brute"])


def line(*values, dtype=torch.float32):
    return torch.nn.functional.pad(torch.tensor(values, dtype=dtype)[:, None], (0, 2))


def nearest(points, queries, k, method, **settings):
    found = ops.KnnIndex(points, method=method).query(queries, k, **settings)
    return [values[0].tolist() for values in found]


@methods
def test_ties_go_to_the_lower_index(device, method):
    assert nearest(line(1, -1, 1, -1), line(0), 2, method)[1] == [0, 1]
    lattice = torch.cartesian_prod(*[torch.arange(6.0)] * 3)[torch.randperm(216)]
    expected = (lattice[:, None] - lattice).square().sum(2).argsort(stable=True)[:, :9]
    assert torch.equal(ops.KnnIndex(lattice, method=method).query(lattice, 9)[1].long(), expected)


@methods
def test_missing_neighbours_are_padded_and_have_no_gradient(device, method):
    points = line(3, 1).requires_grad_()
    distances, indices, counts = ops.KnnIndex(points, method=method).query(line(0), 4)
    assert indices.tolist() == [[1, 0, -1, -1]] and counts.tolist() == [2]
    assert distances.tolist() == [[1, 9, math.inf, math.inf]]
    distances.backward(torch.ones(1, 4))
    assert torch.equal(points.grad, line(6, 2))


@methods
def test_awkward_numbers(device, method):
    assert nearest(line(math.nan, 5, 1), line(0), 1, method)[1] == [2]
    assert nearest(line(math.inf, 5), line(0), 2, method)[1] == [1, -1]
    assert nearest(line(1, 5), line(math.nan), 1, method)[2] == 0
    half = torch.float16
    assert nearest(line(400, 300, dtype=half), line(0, dtype=half), 1, method) == [[90000], [1], 1]
    far = line(4841948.02, 4841948.01, dtype=torch.float64)
    assert nearest(far, line(4841948, dtype=torch.float64), 1, method)[1] == [1]
    assert nearest(line(2e5, 3e5), line(0), 2, method)[1] == [0, 1]
    assert nearest(line(3e30, 1), line(0), 2, method)[1] == [1, 0]
    assert nearest(line(0.3, 0.31), line(0), 2, method, radius=0.3)[2] == 1


@methods
@pytest.mark.parametrize("k", [33, 101, 2049])
def test_large_k_equals_a_full_sort(device, method, k):
    points, queries = torch.rand(5000, 3), torch.rand(5, 3)
    x, y, z = (queries[:, None] - points).square().unbind(2)
    expected = (x + y + z).sort(stable=True)
    distances, indices, _ = ops.KnnIndex(points, method=method).query(queries, k)
    assert torch.equal(indices.long(), expected.indices[:, :k])
    assert torch.equal(distances, expected.values[:, :k])


@methods
@pytest.mark.parametrize("k", [5, 13, 41])
@pytest.mark.parametrize("dims", [1, 3, 5, 35])
def test_random_packed_clouds_match_the_reference(device, dtype, method, k, dims):
    draw = random.Random(k * dims)
    sizes = [draw.choice([0, 1, 31, 33, 70]), 0, 203, draw.randrange(100)]
    offsets = torch.tensor([0, *sizes]).cumsum(0)
    query_offsets = torch.tensor([0, 9, 3, 67, 0]).cumsum(0)
    # Coarse values, so that there are many ties.
    points, queries = (
        (torch.rand(int(n[-1]), dims) * 16).round().to(dtype) / 7 for n in (offsets, query_offsets)
    )
    points[draw.randrange(len(points)), -1], queries[20, 0] = math.nan, math.inf
    norm, radius = draw.choice([1, 2]), draw.choice([None, 0.9 * dims**0.5])
    index = ops.KnnIndex(strided(points), offsets, method=method)
    found = index.query(strided(queries), k, radius, query_offsets, norm=norm)
    expected = reference.knn(queries, points, k, radius, query_offsets, offsets, norm)
    for ours, theirs in zip(found, expected, strict=True):
        assert torch.equal(ours, theirs)


@pytest.mark.parametrize("k", [1, 16, 64])
@pytest.mark.parametrize("dims", [2, 3])
def test_a_few_queries_in_a_large_index_match_the_reference(device, dtype, k, dims):
    points, queries = ((torch.rand(n, dims) * 16).round().to(dtype) / 7 for n in (9001, 70))
    points[5, 0], queries[3, 1] = math.nan, math.inf
    whole = torch.tensor([0, 70]), torch.tensor([0, 9001])
    parts = torch.tensor([0, 9, 12, 70]), torch.tensor([0, 21, 21, 9001])
    for found, radius, offsets in (
        (ops.KnnIndex(points).query(queries, k), None, whole),
        (ops.KnnIndex(points).query(strided(queries), k, 0.15), 0.15, whole),
        (ops.KnnIndex(points, parts[1]).query(queries, k, None, parts[0]), None, parts),
    ):
        assert all(map(torch.equal, found, reference.knn(queries, points, k, radius, *offsets)))


def test_a_few_queries_keep_their_gradients_and_checks():
    points, queries = torch.rand(2000, 3), torch.rand(4, 3, requires_grad=True)
    distances, rows, _ = (index := ops.KnnIndex(points)).query(queries, 1)
    distances.sum().backward()
    torch.testing.assert_close(queries.grad, 2 * (queries - points[rows[:, 0]]))
    for wrong in (torch.rand(4, 2), torch.rand(3), torch.rand(4, 3).double()):
        with pytest.raises((TypeError, ValueError), match="queries"):
            index.query(wrong, 1)


@pytest.mark.parametrize("shape", ["plane", "equal", "outlier"])
def test_degenerate_clouds(device, shape):
    points = torch.rand(700, 3) * torch.tensor(
        [1, 1, 0] if shape == "plane" else [shape != "equal"] * 3
    )
    points[5] += 1e9 * (shape == "outlier")
    found = ops.KnnIndex(points, method="tree").query(points, 7)
    assert torch.equal(found[1], reference.knn(points, points, 7)[1])


@pytest.mark.parametrize("dims", [2, 3])
def test_a_gpu_orders_points_without_jumps(simulator, dims):
    """A Z curve jumps across the whole cloud, and its leaves' boxes prune far less."""
    points = torch.rand(4000, dims)
    ordered = points[searching.build_tree(points, torch.tensor([0, 4000])).order]
    is_inside = ((ordered[1:] - 0.5).abs() < 0.4).all(1)  # the curve does leave the cloud
    assert ordered.diff(dim=0).norm(dim=1)[is_inside].max() < 7 * 4000 ** (-1 / dims)


@methods
@pytest.mark.parametrize("norm", [1, 2])
def test_gradients(device, dtype, method, norm):
    def distances(points, queries):
        return ops.KnnIndex(points, method=method).query(queries, 6, norm=norm)[0]

    points, queries = torch.rand(90, 4, dtype=dtype), torch.rand(37, 4, dtype=dtype)
    assert_matches(
        distances,
        lambda p, q: (
            torch.cdist(q, p, norm, "donot_use_mm_for_euclid_dist").topk(6, largest=False)[0]
            ** norm
        ),
        points,
        queries,
    )
    gradcheck(distances, points, queries)


def test_a_shared_neighbour_gives_the_same_bits_twice(device):
    points, queries = torch.rand(1, 3, requires_grad=True), torch.rand(10_000, 3)
    with deterministic():
        grads = [
            torch.autograd.grad(ops.KnnIndex(points).query(queries, 1)[0].sum(), points)[0]
            for _ in "12"
        ]
    assert torch.equal(*grads)


@methods
def test_empty_inputs_and_a_private_copy(device, method):
    assert nearest(torch.empty(0, 3), line(0), 2, method)[1:] == [[-1, -1], 0]
    points = line(1, 2)
    index = ops.KnnIndex(points, method=method)
    points[1] = 0
    assert index.query(line(0), 1)[1].tolist() == [[0]]
    assert index.query(torch.empty(0, 3), 2)[0].shape == (0, 2)
    assert index.query(points, 0)[0].shape == (2, 0)


def test_the_bunny_matches_scipy(real_data):
    spatial, plyfile = pytest.importorskip("scipy.spatial"), pytest.importorskip("plyfile")
    vertices = plyfile.PlyData.read(real_data / "knn/bunny.ply")["vertex"]
    points = (
        torch.stack([torch.tensor(vertices[axis].copy()) for axis in "xyz"], 1).double().numpy()
    )
    expected = spatial.cKDTree(points).query(points, 10)[0]
    torch.testing.assert_close(
        ops.KnnIndex(points).query(points, 10)[0].sqrt(), torch.tensor(expected)
    )


@pytest.mark.parametrize(
    ("error", "name", "call"),
    [
        (TypeError, "points", lambda: ops.KnnIndex(torch.zeros(3, 3).long())),
        (ValueError, "points", lambda: ops.KnnIndex(torch.zeros(3))),
        (ValueError, "offsets", lambda: ops.KnnIndex(torch.zeros(3, 3), [0, 2])),
        (
            ValueError,
            "offsets",
            lambda: ops.KnnIndex(torch.zeros(3, 3), [0, 2, 3]).query(line(1), 1),
        ),
        (ValueError, "queries", lambda: ops.KnnIndex(torch.zeros(3, 2)).query(line(1), 1)),
        (TypeError, "queries", lambda: ops.KnnIndex(line(1)).query(line(1).double(), 1)),
        (ValueError, "k", lambda: ops.KnnIndex(line(1)).query(line(1), -1)),
        (ValueError, "radius", lambda: ops.KnnIndex(line(1)).query(line(1), 1, math.nan)),
    ],
)
def test_errors_name_the_argument(error, name, call):
    with pytest.raises(error, match=f"^{name}: expected"):
        call()


@pytest.mark.slow
def test_more_than_two_billion_results():
    points, queries = torch.rand(40, 1), torch.rand(2**31 // 1024 + 9, 1)
    distances, indices, _ = ops.KnnIndex(points).query(queries, 1024)
    expected = reference.knn(queries[-5:], points, 1024)
    assert torch.equal(distances[-5:], expected[0]) and torch.equal(indices[-5:], expected[1])
