"""Generated land a few hundred metres wide, with water and decks beside all that resembles them."""

import numpy as np

from . import farmland, plants
from .bridges import add_bridge
from .channels import Channel, add_basin
from .pulses import BUILDING, GROUND, OTHER, WATER, Patch, Pulses, scan_pattern
from .relief import Random, Relief, Rocks, Waves, heading, log_uniform
from .towns import Town
from .waters import add_lake

_MOST_PULSES = 220_000


def survey_outline(random: Random, side: float, density: float) -> tuple[float, float]:
    """The length and the width of a survey that covers a square, a strip of it or a small part."""
    area, kind = min(_MOST_PULSES / density, 2 * side**2), random.random()
    if kind < 0.1:
        area = min(area, log_uniform(random, 25, 100) ** 2)
    if area > side**2:
        return 1.42 * side, 1.42 * side
    length = min(area**0.5 * random.uniform(1, 2), side)
    return length, area / length


def wide_footprints(random: Random, side: float) -> np.ndarray:
    """Places (N, 2) in a square with that `side`, around 0."""
    density = log_uniform(random, *((0.25, 1), (1, 5), (1, 5), (4, 35))[random.integers(4)])
    length, width = survey_outline(random, side, density)
    xy = scan_pattern(random, density, length, width) @ heading(random)
    xy = xy.compress(np.maximum(*np.abs(xy.T)) < side / 2, axis=0)
    odds = np.ones(len(xy), np.float32)
    if random.random() < 0.4:  # one flight line there, and up to five here
        across = xy @ heading(random)[0] + random.normal(0, width / 4)
        odds[np.abs(across) > log_uniform(random, 5, 200)] = random.uniform(0.2, 0.6)
    if random.random() < 0.3:  # the aircraft pitches
        along = np.outer(xy @ heading(random)[0], [1, 0.05])
        odds *= 0.8 + random.uniform(0.05, 0.25) * Waves(random, 3, 80, 6, 0.3)(along)
    return xy.compress(random.random(len(xy), np.float32) < odds, axis=0)


def _terrain(random: Random, xy: np.ndarray, reach: float) -> tuple[np.ndarray, float]:
    """Heights (N), and about their slope."""
    kind = random.random()
    if kind < 0.04:  # a salt pan, or land that was levelled by laser
        return log_uniform(random, 0.0005, 0.03) * Waves(random, 5, 400, 10, 0.6)(xy), 0
    if kind < 0.16:
        slope = log_uniform(random, 0.05, 0.9)
        return Rocks(random, slope, reach, random.choice([0, 6]))(xy), slope
    slope = log_uniform(random, 0.001, 0.03) if kind < 0.65 else log_uniform(random, 0.03, 0.8)
    return Relief(random, slope, reach, breaks=0.25)(xy), slope


def add_waters(pulses: Pulses, is_town: bool) -> None:
    """One body of water, or a dry hollow of the same shape. Roads cross the long ones."""
    random = pulses.random
    kind, is_wet = random.random(), random.random() < 0.8
    if kind < 0.1 and (pulses.classes == GROUND).all():
        add_lake(pulses)
        return
    if kind < (0.25 if is_town else 0.5):
        add_basin(pulses, is_wet)
        return
    is_built = random.random() < (0.85 if is_town else 0.3)
    half_width = log_uniform(random, 2, 20) if is_built else log_uniform(random, 0.7, 50)
    channel = Channel(pulses, half_width, is_built)
    if not is_wet:  # a cutting, for a road or a railway
        channel.banks = channel.banks._replace(height=log_uniform(random, 0.5, 8))
    if not channel.dig(is_wet):
        return
    for _ in range(random.integers(6) if channel.banks.height > (0.3 if is_wet else 3) else 0):
        channel.add_crossing()
    if is_wet and is_built and random.random() < 0.5:
        channel.add_boats()


def _plain(random: Random, xy: np.ndarray) -> Pulses:
    """Open farmland that is as smooth as a lake, and only just less level."""
    swells = Waves(random, log_uniform(random, 8, 60), 600, 10, random.uniform(0.6, 1.3))
    heights = log_uniform(random, 0.0003, 0.005) / swells.slope * swells(xy)
    pulses = Pulses(random, xy, heights + random.normal(0, 0.001) * xy[:, 0])
    if random.random() < 0.6:
        farmland.add_fields(pulses, is_flat=True)
    if random.random() < 0.3:
        add_waters(pulses, is_town=False)
    return pulses


def landscape(random: Random, xy: np.ndarray) -> Patch:
    """Under the pulses at `xy` (N, 2)."""
    if random.random() < 0.13:
        return _plain(random, xy).returns()
    reach = float(np.abs(xy).max())
    heights, slope = _terrain(random, xy, reach)
    pulses, use = Pulses(random, xy, heights.astype(np.float32)), random.random()
    is_town, is_forest = use < 0.33, use > (0.9 if slope < 0.03 else 0.6)
    if not (is_town or is_forest) and slope < 0.15 and random.random() < 0.65:
        farmland.add_fields(pulses, is_flat=slope < 0.012)
    elif not is_town and random.random() < 0.35:
        farmland.add_marsh(pulses)
    if slope < 0.2 and (pulses.classes == GROUND).all() and random.random() < 0.2:
        add_bridge(pulses, random.uniform(0.3, 1) * reach)
    elif slope > 0.15 and random.random() < 0.3:
        add_lake(pulses)
    for _ in range(random.choice([0, 1, 2, 3] if slope else [0, 0, 0, 1])):
        add_waters(pulses, is_town)
    for _ in range(random.integers(4 if is_town else 2) if slope < 0.2 else 0):
        farmland.add_paving(pulses)
    if is_town:
        town = Town(pulses, reach)
        if random.random() < 0.4:
            town.add_earthworks()
        if random.random() < 0.1 and not (pulses.classes >= WATER).any():
            town.add_hall()
        else:
            town.add_buildings()
        town.add_clutter()
    if is_forest:
        plants.add_forest(pulses, reach)
    elif random.random() < 0.6:
        plants.add_scattered_plants(pulses, reach)
    return pulses.returns()


def yard(random: Random, xy: np.ndarray) -> Patch:
    """Rows of sheds, trains or solar panels. The level strips between them are no canals."""
    reach = float(np.abs(xy).max())
    pulses = Pulses(random, xy, Relief(random, log_uniform(random, 0.001, 0.02), reach, 0.1)(xy))
    along, across = heading(random) @ xy.T
    width, height = log_uniform(random, 2.5, 20), log_uniform(random, 1, 8)
    row, place = np.divmod(across, width + log_uniform(random, 1.5, 10))
    is_under = (place < width) & (np.abs(across) < log_uniform(random, 25, 150))
    rows = np.flatnonzero(is_under & (np.abs(along + 20 * np.sin(row)) < random.uniform(30, 150)))
    tops = pulses.ground[rows] + height + random.choice([0, 0.05, 0.3]) * place[rows]
    pulses.cover(rows, tops, BUILDING if height > 2.5 and width > 4 else OTHER)
    pulses.is_dark[rows] = random.random(len(rows)) < random.choice([0, random.random()])
    return pulses.returns()


def carved(random: Random, patch: Patch) -> Patch:
    """A real survey with generated water in it. What stood on the reshaped land moves with it."""
    is_ground = patch.surely(GROUND)
    if is_ground.sum() < 1000:
        return patch
    ground, rest = patch.xyz[is_ground], patch.take(~is_ground)
    pulses = Pulses(random, ground[:, :2].copy(), ground[:, 2].copy())
    for _ in range(random.integers(1, 3)):
        add_waters(pulses, is_town=rest.candidates[:, BUILDING].mean() > 0.15)
    feet = pulses.nearest(rest.xyz[:, :2])[:, 0]
    sunk = ground[feet, 2] - pulses.ground[feet]
    is_crown = (rest.xyz[:, 2] > ground[feet, 2] + 4) & ~rest.candidates[:, BUILDING]
    stays = (pulses.classes[feet] == GROUND) | (is_crown & (random.random() < 0.3))
    rest.xyz[:, 2] -= np.where(rest.candidates[:, BUILDING] | is_crown, 0, sunk)
    return pulses.returns().joined(rest.take(stays))
