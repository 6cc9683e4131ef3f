"""The kernels that build a pyramid and the terrain inputs, against plain Python and float64."""

import math

import pytest
import torch

from flexnet import ops
from flexnet.ops import grids, terrain
from flexnet.ops._internal import backends
from flexnet.ops.reference import terrain as twin

from .compare import on_gpu_kernels


def numbered(points, size, offsets):
    numbers, cells = [], {}
    for row, cell in enumerate((points / size).floor().tolist()):
        key = sum(row >= start for start in offsets), *cell
        numbers.append(cells.setdefault(key, len(cells)) if math.isfinite(sum(cell)) else -1)
    return numbers


@pytest.mark.parametrize("dims", [1, 2, 3, 4])
@pytest.mark.parametrize("odd", [0.0, -0.0, 3e6, -1e30, math.inf])
def test_cells_are_numbered_as_they_appear(device, dtype, dims, odd):
    points, offsets = torch.randn(500, dims, dtype=dtype), [0, 1, 200, 200, 500]
    points[[3, 250, 251], 0] = odd
    assert ops.voxel_clusters(points, 0.7, offsets)[0].tolist() == numbered(points, 0.7, offsets)


def test_threads_that_share_a_large_cloud_number_it_alike(device):
    count = 3000 if on_gpu_kernels() else 70_000
    points = torch.rand(count, 3).double() * torch.tensor([200, 200, 2]) + 6e6
    assert ops.voxel_clusters(points, 1.1)[0].tolist() == numbered(points, 1.1, [0])


@pytest.mark.parametrize("farthest", [6, 500, 1_500_000])  # a CPU has another way for sparse cells
def test_blocks_hold_the_cells_around(device, dtype, farthest):
    cells = torch.cat([torch.randint(-6, 6, (90, 2)).unique(dim=0) for _ in range(2)])
    cells[-1] = farthest
    first = int((cells[1:, 0] < cells[:-1, 0]).nonzero()) + 1
    points = (cells + 0.1 + 0.8 * torch.rand(cells.shape, dtype=dtype)) * 2.5
    blocks = grids.blocks_around(points, 2.5, torch.tensor([0, first, len(cells)]))
    cloud = torch.arange(len(cells)) >= first
    around = ((cells[:, None] - cells).abs().amax(2) <= 1) & (cloud[:, None] == cloud)
    assert torch.equal((blocks[..., None] == torch.arange(len(cells))).sum(1), around.long())


@pytest.mark.parametrize("seed", range(4))
def test_terrain(device, dtype, seed):
    torch.manual_seed(torch.initial_seed() + 1000 * seed)
    points = torch.rand(900, 3, dtype=dtype) * torch.tensor([30, 30, 4])
    points[:, 2] = points[:, 2].round()  # so that lowest points tie
    cells, offsets = grids.cells_of(points[:, :2], 3.0, torch.tensor([0, 900]))

    def check(ours, expected):
        torch.testing.assert_close(ours.double(), expected, rtol=0, atol=3e-5)

    lowest = terrain.lowest_points(points, cells)
    check(lowest, twin.lowest_points(points.double(), cells.table, cells.num_points))
    table = grids.own_neighbors(lowest[:, :2].contiguous(), offsets, 9, 5.0)
    assert (table == -1).any()
    table = table.flip(1) if seed % 2 else table  # the nearest need not come first
    for from_below in (False, True):
        check(
            terrain.fit_planes(lowest, table, lowest + 0.3, 3.0, from_below),
            twin.fit_planes(lowest.double(), table, (lowest + 0.3).double(), 3.0, from_below),
        )
    for scales in (1, 3, 5):
        surfaces = torch.randn(len(lowest), 6 * scales)
        wide = points.double(), cells.table, lowest.double(), surfaces.double()
        check(
            terrain.terrain_heights(points, cells.table, lowest, surfaces, 0.5),
            twin.terrain_heights(*wide, 0.5),
        )


def land(kind, count):
    """(count, 3) in voxels."""
    side = (count / {"sparse": 0.05, "forest": 3}.get(kind, 1)) ** 0.5
    points = torch.rand(count, 3, dtype=torch.float64) * torch.tensor([side, side, 0.5])
    if kind == "forest":
        points[::2, 2] += 40 * torch.rand(len(points[::2]))
    elif kind == "lattice":  # every distance ties, and some lie exactly at the radius
        points = (2 * points).round()
    elif kind == "heap":  # more in one place than a group's keys can number
        points[: count // 12] = points[0]
        points[count // 12 : count // 2, :2] *= 0.25
    elif kind == "corridor":
        points *= torch.tensor([30, 1 / 30, 1])
    elif kind == "wall":
        points *= torch.tensor([0.1, 0.01, 200])
    elif kind == "holed":
        points[5, 1], points[9, 2] = math.nan, math.inf
    elif kind == "far":
        points[7, 0] = 1e12
    return points - 100


LANDS = "fields", "forest", "sparse", "lattice", "heap", "corridor", "wall", "holed", "far"


@pytest.mark.parametrize("kind", LANDS)
def test_own_neighbors_are_those_of_a_plain_search(instruction_set, dtype, kind):
    offsets = torch.tensor([0, 3, 3, 40, 2440])
    points = torch.cat([land("fields", 40), land(kind, 2400)]).to(dtype)
    for dims, k in (3, 12), (3, 16), (3, 1), (2, 9):
        own = points[:, :dims].contiguous()
        plain = ops.KnnIndex(own, offsets, method="brute").query(own, k, 8.0)[1]
        assert torch.equal(grids.own_neighbors(own, offsets, k, 8.0), plain)
    table = torch.empty(len(points), 12, dtype=torch.int32)
    is_in_strips = backends.backend_for(points).run("knn_in_strips", points, offsets, 64.0, table)
    assert is_in_strips == (kind not in ("wall", "holed", "far"))


@pytest.mark.parametrize("kind", LANDS)
@pytest.mark.parametrize("name", ["voxels_of", "anchored_voxels", "lowest_of_columns"])
def test_a_raster_of_columns_gives_the_bits_of_the_separate_ops(
    instruction_set, dtype, kind, name, monkeypatch
):
    offsets = torch.tensor([0, 1, 1, 40, 1040])
    points = torch.cat([land("fields", 40), land(kind, 1000)]).to(dtype)
    is_quick = grids._through_columns("lowest_in_columns", points, offsets, 1.3) is not None
    assert is_quick == (kind not in ("holed", "far"))
    quick = getattr(grids, name)(points, 1.3, offsets)
    monkeypatch.setattr(grids, "_through_columns", lambda *_: None)
    plain = getattr(grids, name)(points, 1.3, offsets)
    assert torch.equal(quick.parents.table, plain.parents.table)
    torch.testing.assert_close(quick[:2], plain[:2], rtol=0, atol=0, equal_nan=True)
