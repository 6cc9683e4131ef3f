"""Whole pieces of generated land. Each takes a generator and about how many pulses to fire."""

import numpy as np

from . import plants, waters
from .bridges import add_bridge
from .crags import as_crags
from .landscapes import landscape
from .pulses import GROUND, Patch, Pulses, footprints
from .relief import Random, Relief, Rocks, heading, log_uniform
from .towns import Town

SPARSEST = 0.12  # pulses per square metre


def _slope(random: Random, flat_share: float, steepest: float) -> float:
    if random.random() < flat_share:
        return log_uniform(random, 0.005, 0.06)
    return random.uniform(0.05, steepest)


def _density(random: Random, sparse_share: float) -> float:
    if random.random() < sparse_share:
        return log_uniform(random, SPARSEST, 2)
    return log_uniform(random, 2, 70)


def _add_faces(pulses: Pulses, relief: Relief) -> None:
    """Slanting pulses also hit the cliffs that face the aircraft."""
    random = pulses.random
    step = heading(random)[0] * random.uniform(0.2, 1)
    rise = relief(pulses.xy + step) - pulses.ground
    odds = (rise - 1).clip(0) / np.hypot(*step) * random.uniform(0.05, 0.5)
    rows = np.arange(len(rise)).repeat(random.poisson(odds.clip(max=30)))[: len(rise) // 2]
    xy = (
        pulses.xy[rows]
        + step * random.random((len(rows), 1))
        + random.normal(0, 0.2, (len(rows), 2))
    )
    z = relief(xy)
    is_dry = (pulses.classes[rows] == GROUND) | (z > pulses.surface[rows] + 0.3)
    pulses.extras.append(Patch.of(np.column_stack([xy, z])[is_dry], GROUND))


def forest(random: Random, count: int) -> Patch:
    xy, reach = footprints(random, log_uniform(random, 0.25, 12), int(0.7 * count))
    if random.random() < 0.15:
        relief: Relief = Rocks(random, _slope(random, 0.15, 0.8), reach)
    else:
        relief = Relief(random, _slope(random, 0.15, 1.2), reach, breaks=0.3)
    pulses = Pulses(random, xy, relief(xy))
    if random.random() < 0.2:
        waters.add_lake(pulses)
    plants.add_forest(pulses, reach)
    return pulses.returns()


def town(random: Random, count: int) -> Patch:
    xy, reach = footprints(random, _density(random, 0.6), count)
    relief = Relief(random, slope := _slope(random, 0.4, 0.65), reach, breaks=0.35)
    pulses = Pulses(random, xy, relief(xy))
    if slope < 0.1 and random.random() < 0.4:
        waters.add_canal(pulses, reach)
    elif random.random() < 0.08:
        waters.add_lake(pulses)
    streets = Town(pulses, reach)
    if random.random() < 0.45:
        streets.add_earthworks()
    streets.add_buildings()
    streets.add_clutter()
    plants.add_scattered_plants(pulses, reach)
    return pulses.returns()


def crossing(random: Random, count: int) -> Patch:
    """A bridge, in a town or in the country."""
    xy, reach = footprints(random, log_uniform(random, 0.3, 25), count)
    relief = Relief(random, _slope(random, 0.65, 0.2), reach, breaks=0.1)
    pulses = Pulses(random, xy, relief(xy))
    add_bridge(pulses, reach)
    streets = Town(pulses, reach)
    if random.random() < 0.5:
        streets.add_buildings()
    streets.add_clutter()
    plants.add_scattered_plants(pulses, reach)
    return pulses.returns()


def open_land(random: Random, count: int) -> Patch:
    """Fields, quarries, banks and bare mountains, with a few bushes."""
    xy, reach = footprints(random, _density(random, 0.55), count)
    relief = Relief(random, slope := _slope(random, 0.35, 1.1), reach, breaks=0.75)
    pulses = Pulses(random, xy, relief(xy))
    if random.random() < 0.3:
        waters.add_lake(pulses)
    elif slope < 0.1 and random.random() < 0.5:
        waters.add_canal(pulses, reach)
    plants.add_scattered_plants(pulses, reach)
    return pulses.returns()


def rocks(random: Random, count: int) -> Patch:
    """Crags and cliffs, most of them by the sea."""
    xy, reach = footprints(random, log_uniform(random, 0.6, 30), count)
    relief = Rocks(random, _slope(random, 0.25, 1), reach)
    pulses = Pulses(random, xy, relief(xy))
    if random.random() < 0.6:
        waters.add_lake(pulses)
    if random.random() < 0.6:
        _add_faces(pulses, relief)
    if random.random() < 0.5:
        plants.add_scattered_plants(pulses, reach)
    return as_crags(random, pulses.returns(), pulses.surface.min())


def mountains(random: Random, count: int) -> Patch:
    """Bare, steep rock with tors on it, scanned thinly from far above."""
    xy, reach = footprints(random, log_uniform(random, 0.25, 4), count)
    relief = Rocks(random, random.uniform(0.2, 0.9), reach, tors=int(random.integers(3, 14)))
    pulses = Pulses(random, xy, relief(xy))
    if random.random() < 0.3:
        plants.add_scattered_plants(pulses, reach)
    return pulses.returns()


def plain(random: Random, count: int) -> Patch:
    """Land that is nearly as level as water, half of it with a roof too wide to see across."""
    has_hall = random.random() < 0.5
    xy, reach = footprints(random, log_uniform(random, 0.2, 8 if has_hall else 25), count)
    relief = Relief(random, log_uniform(random, 0.002, 0.03), reach, breaks=0.1)
    pulses = Pulses(random, xy, relief(xy))
    if has_hall:
        Town(pulses, reach).add_hall()
    elif random.random() < 0.4:
        waters.add_canal(pulses, reach)
    if random.random() < 0.5:
        plants.add_trees(pulses, reach, log_uniform(random, 0.003, 0.1), 12)
    return pulses.returns()


def lowland(random: Random, count: int) -> Patch:
    """Fields, marshes, car parks, rivers and canals, as the map's network learns them."""
    return landscape(random, footprints(random, _density(random, 0.5), count)[0])


_SHARES = {
    forest: 0.2,
    town: 0.28,
    crossing: 0.09,
    open_land: 0.08,
    rocks: 0.11,
    mountains: 0.06,
    plain: 0.04,
    lowland: 0.14,
}


def any_land(random: Random, count: int) -> Patch:
    return list(_SHARES)[random.choice(len(_SHARES), p=list(_SHARES.values()))](random, count)
