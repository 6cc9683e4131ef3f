"""The kernels that build a pyramid and the terrain inputs, against plain Python and float64."""

import math

import pytest
import torch

from flexnet import ops
from flexnet.ops import grids, terrain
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
    table = grids.own_neighbors(lowest[:, :2].contiguous(), offsets, 9, 5.0, False)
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
