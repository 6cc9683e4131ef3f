"""The land that the ready model learns from."""

import numpy as np
import pytest
import torch

from flexnet.airborne import AirborneMaps
from flexnet.airborne.generated import lands
from flexnet.airborne.generated.channels import Channel
from flexnet.airborne.generated.crags import with_split_pulses
from flexnet.airborne.generated.instruments import as_surveyed
from flexnet.airborne.generated.power_lines import with_power_line
from flexnet.airborne.generated.pulses import (
    BRIDGE,
    BUILDING,
    CLASS_NAMES,
    GROUND,
    WATER,
    WIRE,
    Patch,
    Pulses,
    footprints,
    nearest,
)
from flexnet.airborne.generated.relief import Relief
from flexnet.airborne.generated.waters import add_canal, add_lake
from flexnet.models.map_cells import HIGHEST, LOWEST
from tests.commands import AWKWARD


def test_it_is_finite_and_has_every_class():
    seen = 0
    for seed in range(120):
        random = np.random.default_rng(seed)
        patch = with_power_line(random, lands.any_land(random, 1500))
        patch = as_surveyed(random, patch, rough=True)
        assert len(patch.xyz) and np.isfinite(patch.xyz).all() and patch.candidates.any(1).all()
        seen += patch.candidates.sum(0)
    assert seen.all()


@pytest.mark.parametrize("seed", range(10))
def test_water_is_level_and_lies_on_the_ground(seed):
    random = np.random.default_rng(seed)
    xy, reach = footprints(random, 1, 4000)
    pulses = Pulses(random, xy, Relief(random, 0.05, reach, breaks=0)(xy))
    if seed % 2:
        add_lake(pulses)
    else:
        add_canal(pulses, reach)
    wet = pulses.classes == WATER
    assert wet.any() and pulses.surface[wet].std() < 0.25
    assert pulses.ground[wet].max() < np.median(pulses.surface[wet]) + 0.1


def test_wires_hang_above_the_ground_and_decks_meet_it():
    clearances, steps = [], []
    for seed in range(20):
        random = np.random.default_rng(seed)
        patch = with_power_line(random, lands.crossing(random, 3000))
        ground, wires = (patch.xyz[patch.surely(kind)] for kind in (GROUND, WIRE))
        deck = patch.xyz[patch.candidates[:, BRIDGE]]  # whose ends may be called ground too
        clearances += list(wires[:, 2] - ground[nearest(ground[:, :2], wires[:, :2], 1)[:, 0], 2])
        if len(deck):
            steps.append(np.abs(deck[:, 2] - ground[nearest(ground, deck, 1)[:, 0], 2]).min())
    assert len(clearances) > 500 and np.percentile(clearances, 1) > 2
    assert len(steps) > 15 and np.median(steps) < 0.05


def test_some_roofs_are_glass_with_the_ground_under_them():
    glazed = 0
    for seed in range(30):
        patch = lands.town(np.random.default_rng(seed), 3000)
        roofs, ground = (patch.take(patch.surely(kind)) for kind in (BUILDING, GROUND))
        roofs = roofs.take(roofs.echoes[:, 0])
        under = ground.take(nearest(ground.xyz[:, :2], roofs.xyz[:, :2], 1)[:, 0])
        is_same_pulse = (under.xyz[:, :2] == roofs.xyz[:, :2]).all(1) & under.echoes[:, 1]
        assert (under.xyz[is_same_pulse, 2] < roofs.xyz[is_same_pulse, 2]).all()
        glazed += is_same_pulse.any()
    assert 5 < glazed < 28


@pytest.mark.parametrize("seed", range(5))
def test_pulses_split_at_a_brink_and_not_on_a_slope(seed):
    random = np.random.default_rng(seed)
    x, y = random.uniform(-15, 15, (2, 8000))
    hillside = Patch.of(np.column_stack([x, y, y + 6 * (x > 0)]), GROUND)
    patch = with_split_pulses(random, hillside)
    first, second = (patch.xyz[is_one] for is_one in patch.echoes.T)
    assert len(first) == len(second) > 3 and patch.surely(GROUND).all()
    assert ((first[:, 0] > 0) & (first[:, 0] < 1.5)).all()
    assert np.abs(first[:, 2] - second[:, 2] - 6).max() < 1.5


@pytest.mark.parametrize("seed", range(12))
def test_a_channel_lies_below_its_banks_and_its_decks_above_it(seed):
    random = np.random.default_rng(seed)
    xy, reach = footprints(random, 1, 12_000)
    pulses = Pulses(random, xy, Relief(random, 0.005, reach, breaks=0)(xy).astype(np.float32))
    channel = Channel(pulses, half_width=6, is_built=bool(seed % 2))
    assert channel.dig(is_wet=True)
    for _ in range(4):
        channel.add_crossing()
    above = pulses.surface - channel.level
    assert abs(np.median(above[pulses.classes == WATER])) < 0.1
    assert np.median(above[(channel.inside < -1) & (channel.inside > -6)]) > 0
    assert (above[pulses.classes == BRIDGE] > 0.1).all()


def test_the_map_learns_from_points_that_lie_in_their_cells_however_they_are_turned():
    settings = {"classes": CLASS_NAMES, "inputs": ["echoes"], "voxel_size": 0.5}
    label_map = dict(zip([1, 2, 5, 6, 7, 18, 9, 14, 15, 17], CLASS_NAMES, strict=True))
    data = AirborneMaps(root=AWKWARD / "control_metres.las", label_map=label_map, **settings)
    data.prepare()
    samples = {index: data.samples[index] for index in range(30)}
    for sample in samples.values():
        x, y = (sample["points"][:, :2] / 2).long().clamp(max=95).T
        cells, z = sample["cells"][0, :, x, y], sample["points"][:, 2]
        assert ((z > cells[LOWEST] - 1e-3) & (z < cells[HIGHEST] + 1e-3)).float().mean() > 0.995
    torch.testing.assert_close(data.samples[3], samples[3], equal_nan=True)
