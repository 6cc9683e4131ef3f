"""The network that sees land as a map: its cells, and how far it sees."""

import functools

import numpy as np
import pytest
import torch
from scipy.stats import binned_statistic_2d

from flexnet.models import MapNet, map_cells
from flexnet.models.map_net import REACH

each_seed = pytest.mark.parametrize("seed", range(2))
ORIGIN = np.array([7e5, 6.4e6, 300])


def rough_land(seed, length, width):
    random = np.random.default_rng(seed)
    xyz = random.random((length * width // 2, 3)) * [length, width, 0]
    xyz[:, 2] = np.sin(xyz[:, 0] / 9) + random.exponential(0.4, len(xyz))
    return xyz + ORIGIN


def untrained(seed):
    torch.manual_seed(seed)
    network = MapNet(10).eval()
    for norm in (each for each in network.modules() if isinstance(each, torch.nn.BatchNorm2d)):
        torch.nn.init.uniform_(norm.weight, 0.8, 2)
        torch.nn.init.normal_(norm.running_mean, 0, 0.2)
    return network.requires_grad_(False)


def logits(network, xyz):
    return network(torch.from_numpy(xyz), None)


@each_seed
def test_cells_are_scipys_binned_statistics(seed):
    xyz = rough_land(seed, 40, 30)
    edges = [ORIGIN[axis] + 4 + 2 * np.arange(count + 1) for axis, count in enumerate([12, 20])]

    def floor(z):
        return z[z < min(z) + 0.35]

    def of_floor(function, empty):
        return lambda z: function(floor(z)) if len(z) else empty

    kinds = "count", of_floor(len, 0), of_floor(np.std, 0), "min", of_floor(np.mean, np.nan)
    expected = [binned_statistic_2d(*xyz.T, kind, edges)[0] for kind in (*kinds, "mean", "max")]
    for chunks in ([xyz], np.array_split(xyz, 3)):
        cells = map_cells.summarise(chunks, ORIGIN[:2] / 2 + 2, (12, 20))
        np.testing.assert_allclose(cells, expected, atol=1e-4)
    assert 0.2 < np.isnan(cells[map_cells.FLOOR]).mean() < 0.8


@each_seed
@pytest.mark.parametrize("axis", [0, 1])
def test_it_sees_far_and_nothing_beyond_its_reach(seed, axis):
    network, xyz = untrained(seed), rough_land(seed, *np.roll([400, 40], axis))
    along, whole = xyz[:, axis] - ORIGIN[axis], logits(network, xyz)
    for start in range(190, 206, 2):  # each place in a cell of the coarsest level
        away = np.abs(along // 2 - start // 2)
        near, far = (
            logits(network, xyz[away <= reach])[away[away <= reach] == 0] for reach in (30, REACH)
        )
        torch.testing.assert_close(far, whole[away == 0], rtol=0, atol=1e-4)
        assert (near - far).abs().max() > 1e-3


def test_land_that_needs_several_windows_has_no_seam():
    network, xyz = untrained(0), rough_land(0, 1400, 16)
    away = np.abs(xyz[:, 0] - ORIGIN[0] - 700)
    part = logits(network, xyz[away < 200])[away[away < 200] < 60]
    torch.testing.assert_close(logits(network, xyz)[away < 60], part, rtol=0, atol=1e-4)


def test_folding_and_altitude_change_nothing():
    network, xyz = untrained(0), rough_land(0, 60, 50)
    expected = logits(network, xyz)
    torch.testing.assert_close(logits(network.folded(), xyz), expected, rtol=0, atol=1e-4)
    torch.testing.assert_close(logits(network, xyz + [0, 0, 47]), expected, rtol=0, atol=0.02)


def test_blending_changes_only_the_points_off_the_middle_of_their_cell():
    network, xyz = untrained(0), rough_land(0, 60, 50)
    ((rows, window),) = network.windows(xyz, functools.partial(map_cells.summarise, [xyz]))
    middles = np.column_stack([xyz[:, :2] // 2 * 2 + 1, xyz[:, 2]])
    for points, is_same in ((middles, True), (xyz, False)):
        blended, own = (network.logits_in(window, points[rows], blend) for blend in (True, False))
        assert torch.allclose(blended, own, atol=1e-4) == is_same
