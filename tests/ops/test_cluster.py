"""torch_cluster's functions, against brute force in float64."""

import math
import random

import pytest
import torch

from flexnet.ops import cluster
from flexnet.ops._internal import edge_ops, searching


def scene(seed, dtype, dims=3):
    """Ragged clouds on a lattice, whose distances are exact: with ties, duplicates and gaps."""
    draw = random.Random(seed)
    sizes = torch.tensor([0, draw.choice([1, 2, 33]), 0, 170, draw.randrange(60), 0])
    points = torch.randint(6, (int(sizes.sum()), dims)).to(dtype) / 4
    points[draw.randrange(len(points)), 0], points[40, -1] = math.nan, math.inf
    return points + (5_000_000 if dtype == torch.float64 else 1000), torch.repeat_interleave(sizes)


def brute(x, y, batch_x, batch_y, most, radius=math.inf, loops=True):
    squares = (y.double()[:, None] - x.double()).square().sum(2)
    squares[batch_y[:, None] != batch_x] = math.inf
    edges = []
    for query, row in enumerate(squares.tolist()):
        near = sorted((d, j) for j, d in enumerate(row) if d < radius**2 and (loops or j != query))
        near = near if radius == math.inf else sorted(near, key=lambda pair: pair[1])
        edges += [[query, j] for _, j in near[:most]]
    return edges


@pytest.fixture(params=["tree", "brute"])
def method(request, monkeypatch):
    monkeypatch.setattr(searching, "prefers_tree", lambda *_: request.param == "tree")


@pytest.mark.parametrize(("seed", "dims", "k"), [(0, 3, 5), (1, 2, 40), (2, 1, 3)])
def test_searches(device, dtype, method, seed, dims, k):
    (x, batch), (y, batch_y) = scene(seed, dtype, dims), scene(seed + 9, dtype, dims)
    assert cluster.knn(x, y, k, batch, batch_y).T.tolist() == brute(x, y, batch, batch_y, k)
    found = cluster.radius(x, y, 0.5, batch, batch_y, k, batch_size=9)
    assert found.dtype == torch.int64 and found.T.tolist() == brute(x, y, batch, batch_y, k, 0.5)
    found = cluster.radius(x, y, 0.9, batch, batch_y, k, ignore_same_index=True)
    assert found.T.tolist() == brute(x, y, batch, batch_y, k, 0.9, loops=False)
    loop = seed == 1
    expected = brute(x, x, batch, batch, k, loops=loop)
    assert cluster.knn_graph(x, k, batch, loop).flip(0).T.tolist() == expected
    found = cluster.radius_graph(x, 0.5, batch, loop, k, "target_to_source")
    assert found.T.tolist() == brute(x, x, batch, batch, k, 0.5, loop)
    nearest = dict(brute(x, x[:-3] + 0.125, batch, batch[:-3], 1))
    found = cluster.nearest(x[:-3] + 0.125, x, batch[:-3], batch)
    assert found.tolist() == [nearest.get(row, -1) for row in range(len(found))]


def test_any_number_within_a_radius_takes_only_the_memory_that_it_needs(device, monkeypatch):
    monkeypatch.setattr(edge_ops, "_FIRST_TRY", 3)
    (x, batch), widths, search = scene(3, torch.float32), [], searching.table_of
    monkeypatch.setattr(searching, "table_of", lambda *a: widths.append(a[4]) or search(*a))
    found = cluster.radius_graph(x, 0.45, batch, max_num_neighbors=10**9)
    assert found.flip(0).T.tolist() == brute(x, x, batch, batch, None, 0.45, False)
    assert widths == [3, 12, 48]


def test_cosine_neighbours(device):
    x = torch.randn(60, 5, dtype=torch.float64)
    angles = -torch.cosine_similarity(x[:, None], x, dim=2)
    assert torch.equal(cluster.knn(x, x, 4, cosine=True)[1], angles.argsort(1)[:, :4].flatten())
    assert torch.equal(cluster.knn_graph(x, 3, cosine=True)[0], angles.argsort(1)[:, 1:4].flatten())


def sampled(points, rows, count):
    squares = (points[rows, None].double() - points[rows].double()).square().sum(2).cpu()
    nearest, picks = torch.where(squares.diagonal() == 0, math.inf, -1), []
    while len(picks) < count and nearest.max() >= 0:
        picks.append(int(nearest.argmax()))
        nearest = nearest.fmin(squares[picks[-1]])
        nearest[picks[-1]] = -1
    return rows[picks].tolist()


@pytest.mark.parametrize(("seed", "dims", "ratio"), [(0, 3, 0.25), (1, 2, 1.0), (2, 5, 0.5)])
def test_farthest_points(device, dtype, seed, dims, ratio):
    points, batch = scene(seed, dtype, dims)
    clouds = [(batch == b).nonzero()[:, 0] for b in batch.unique()]
    expected = [i for rows in clouds for i in sampled(points, rows, math.ceil(ratio * len(rows)))]
    assert cluster.fps(points, batch, ratio, random_start=False).tolist() == expected
    ptr = [0, *batch.bincount().cumsum(0).tolist()]
    ratios = torch.full((len(ptr) - 1,), ratio)
    assert cluster.fps(points, ratio=ratios, random_start=False, ptr=ptr).tolist() == expected


def test_random_starts_follow_torchs_seed(device):
    points, batch = torch.rand(30, 3).repeat(8, 1), torch.arange(240) // 30
    picks = [(torch.manual_seed(seed), cluster.fps(points, batch))[1] for seed in (1, 1, 2)]
    assert torch.equal(picks[0], picks[1]) and not torch.equal(picks[0], picks[2])
    assert len((picks[0][::15] % 30).unique()) > 3 and len(picks[0].unique()) == 120


def test_voxels_count_the_first_axis_fastest(device):
    pos = torch.tensor([[0, 0], [11, 9], [2, 8], [2, 2], [8, 3], [math.nan, -99]])
    assert cluster.grid_cluster(pos, torch.tensor([5, 5])).tolist() == [0, 5, 3, 0, 1, -1]
    bounds = torch.tensor([-5, 0]), torch.tensor([19, 19])
    assert cluster.grid_cluster(pos[:5].long(), [5, 5], *bounds).tolist() == [1, 8, 6, 1, 2]
    far = pos[:5].double() + 5e6
    assert cluster.grid_cluster(far[:, 0], torch.tensor([0.5])).tolist() == [0, 22, 4, 4, 16]


def test_nothing_to_find(device):
    none, some = torch.zeros(0, 3), torch.rand(4, 3)
    for edges in (
        cluster.knn(none, some, 2),
        cluster.knn(some, none, 2),
        cluster.knn_graph(some[:1], 2),
        cluster.knn_graph(some, 0),
        cluster.radius_graph(some, 0, loop=True),
    ):
        assert edges.shape == (2, 0) and edges.dtype == torch.int64
    assert len(cluster.fps(none)) == len(cluster.nearest(none, some)) == 0
    assert len(cluster.grid_cluster(none, torch.ones(3))) == 0


X, BATCH = torch.rand(4, 3, device="cpu"), torch.tensor([0, 0, 1, 1], device="cpu")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cluster.knn(X, X, 1, BATCH, BATCH.flip(0)), "'batch_y' is not sorted"),
        (lambda: cluster.radius_graph(X, 1, BATCH.flip(0)), "'batch' is not sorted"),
        (lambda: cluster.fps(X, BATCH.flip(0)), "'batch' is not sorted"),
        (lambda: cluster.knn_graph(X, 1, BATCH[1:]), r"batch: expected shape \(4\)"),
        (lambda: cluster.knn_graph(X, 1, BATCH - 1), "expected 0 or more"),
        (lambda: cluster.knn_graph(X, 1, BATCH, batch_size=1), "batch_size"),
        (lambda: cluster.knn_graph(X, 1, flow="up"), "flow"),
        (lambda: cluster.knn_graph(X[None], 1), "x: expected shape"),
        (lambda: cluster.knn(X, X[:, :2], 1), r"y: expected shape \(N, 3\)"),
        (lambda: cluster.knn(X, X, 1, BATCH), "batch_y: expected a batch vector"),
        (lambda: cluster.nearest(X, X, BATCH, 0 * BATCH), "in every cloud"),
        (lambda: cluster.fps(X, ratio=1.5), "ratio"),
        (lambda: cluster.fps(X, ptr=[0, 5]), "ptr"),
        (lambda: cluster.grid_cluster(X, torch.zeros(3)), "size"),
        (lambda: cluster.grid_cluster(X, torch.full((3,), 1e-9)), "fewer than"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_device_without_kernels_gives_the_same(monkeypatch):
    points, batch = scene(0, torch.float32)

    def results():
        graph = cluster.radius_graph(points, 0.5, batch, max_num_neighbors=4)
        return graph, cluster.fps(points, batch, random_start=False)

    expected = results()
    for module in (edge_ops, searching):
        monkeypatch.setattr(module, "has_kernels", lambda _: False)
    torch.testing.assert_close(results(), expected)
