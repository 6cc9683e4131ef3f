import math

import pytest
import torch

from flexnet import ops
from flexnet.ops import pooling, reference

from .compare import assert_matches, gradcheck, unaligned


@pytest.mark.parametrize("channels", [1, 8, 67])
@pytest.mark.parametrize("transposed", [False, True])
def test_pooling_matches_a_dense_mask(device, dtype, channels, transposed):
    table = torch.randint(-1, 45, (70, 5))
    table[3] = -1
    edges = (table[..., None] == torch.arange(45)).sum(1)
    graph = ops.Neighborhood(table, 45)
    graph, edges = (graph.transpose(), edges.T) if transposed else (graph, edges)
    features = torch.randn(edges.shape[1], channels, dtype=dtype)

    def maxima(x):
        return x.where(edges[..., None] > 0, -math.inf).amax(1).where(edges.any(1, keepdim=True), 0)

    def means(x):
        return edges.double() @ x / edges.sum(1, keepdim=True).clamp(min=1)

    rows = 45 if transposed else None
    for layout in (features, unaligned(features)):
        assert_matches(lambda x: ops.max_pool(x, graph), maxima, layout)
        assert_matches(lambda x: ops.sum_pool(x, graph, mean=True), means, layout)
    assert_matches(lambda x: reference.max_pool(x, table, rows)[0], maxima, features)
    assert_matches(lambda x: reference.sum_pool(x, table, True, rows), means, features)
    gradcheck(lambda x: ops.max_pool(x, graph) + ops.sum_pool(x, graph), features)


def test_the_first_maximum_wins_and_nan_spreads(device):
    features = torch.tensor([[1.0, 1, -math.inf], [1, math.nan, -math.inf], [0, 5, -math.inf]])
    maxima, argmax = ops.max_pool_with_indices(features, torch.tensor([[2, 1, 0], [-1, -1, -1]]))
    assert argmax.tolist() == [[1, 1, 2], [-1, -1, -1]]
    assert maxima[0, 1].isnan() and not maxima[1].any()


def test_local_geometry(device, dtype):
    positions = torch.rand(300, 3, dtype=dtype) * 6
    table = ops.KnnIndex(positions).query(positions, 12)[1]
    expected = reference.local_geometry(positions.double(), table)
    torch.testing.assert_close(
        pooling.local_geometry(positions, table).double(), expected, rtol=0, atol=1e-4
    )
    positions[:, 2] = positions[:, 0]  # a plane at 45 degrees, whose normal n gives n_z n
    normals = pooling.local_geometry(positions, table)[:, 10:13]
    assert (normals - torch.tensor([-0.5, 0, 0.5])).abs().max() < 0.02


@pytest.mark.parametrize("dims", [2, 3])
def test_voxel_sample(device, dtype, dims):
    points, offsets = torch.randn(400, dims, dtype=dtype), [0, 150, 150, 400]
    points[7] = math.nan
    voxels, cells = ops.voxel_sample(points, 0.5, offsets), {}
    for row, point in enumerate(points.tolist()):
        if row != 7:
            cells.setdefault((row >= 150, *(x // 0.5 for x in point)), []).append(row)
    first = sum(not key[0] for key in cells)
    assert voxels.offsets.tolist() == [0, first, first, len(cells)]
    torch.testing.assert_close(
        voxels.points, torch.stack([points[rows].mean(0) for rows in cells.values()])
    )
    assert voxels.parents.table[7] == -1


def test_idiss_favours_sparse_regions(device):
    points = torch.cat([torch.rand(300, 3), torch.rand(300, 3) * 10 + 5, torch.rand(7, 3)])
    rows, offsets = ops.idiss_sample(points, 0.2, [0, 600, 607])
    assert offsets.tolist() == [0, 120, 122] and len(rows.unique()) == 122
    assert (rows[120:] >= 600).all()
    # Ten times the weight each. Drawn without replacement, the share s of a class that is left
    # obeys s_sparse = s_dense ** 10, and the two add up to 1.6: so 89.3% of those drawn are sparse.
    points = torch.cat([points[:300], points[:300] * 10 + 5])
    drawn = torch.cat([ops.idiss_sample(points, 0.2)[0] for _ in range(12)])
    assert (drawn >= 300).float().mean() == pytest.approx(0.893, abs=0.04)  # five deviations
