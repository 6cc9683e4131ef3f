"""What a height for each place cannot show of rock: faces that lean out, and ledges."""

import numpy as np

from .pulses import GROUND, Patch, nearest
from .relief import Random, Waves, heading, log_uniform

_STEEP = 1.7  # a slope of 60 degrees


def _overhanging(random: Random, patch: Patch, foot: float) -> None:
    """Shears all that is above the height `foot`, so that cliffs overhang what lies below."""
    rise = (patch.xyz[:, 2:] - foot).clip(0, 60)
    patch.xyz[:, :2] += rise * heading(random)[0] * random.uniform(0.05, 0.4)


def _layered(random: Random, patch: Patch) -> None:
    """Hard beds jut out of a face, and soft ones are worn back."""
    outward, along = heading(random)
    places = np.column_stack([patch.xyz[:, 2], 0.2 * patch.xyz[:, :2] @ along])
    jut = log_uniform(random, 0.1, 0.8) * Waves(random, 2, 12, 5)(places)
    patch.xyz[:, :2] += jut[:, None] * outward


def with_split_pulses(random: Random, patch: Patch) -> Patch:
    """A pulse that grazes a brink returns from there, and again from the rock below.

    Without these, every return but a pulse's last would be the mark of a plant.
    """
    rows = np.flatnonzero(patch.surely(GROUND) & ~patch.echoes[:, 0])
    if len(rows) == 0:
        return patch
    rock = patch.xyz[rows]
    x, y, z = (rock[:, None] - rock[nearest(rock[:, :2], rock[:, :2], 16)]).T
    gap = np.hypot(x, y)
    is_brink = (gap < 1.5) & (z > _STEEP * gap)  # on a mere slope, a second return means a shrub
    drop = (z * is_brink).max(0)
    odds = log_uniform(random, 0.15, 0.7) * (1 + Waves(random, 3, 20)(rock[:, :2]))
    is_split = (drop > random.uniform(0.8, 2)) & (random.random(len(rows)) < odds)
    patch.echoes[rows[is_split], 0] = True
    downward = np.append(heading(random)[0] * random.uniform(0, 0.4), -1)
    below = rock[is_split] + drop[is_split, None] * downward
    return patch.joined(Patch.of(below, GROUND, np.tile([False, True], (len(below), 1))))


def as_crags(random: Random, patch: Patch, foot: float) -> Patch:
    """Changes `patch`, whose rock rises from the height `foot`."""
    if random.random() < 0.5:
        _overhanging(random, patch, foot)
    if random.random() < 0.4:
        _layered(random, patch)
    return with_split_pulses(random, patch) if random.random() < 0.6 else patch
