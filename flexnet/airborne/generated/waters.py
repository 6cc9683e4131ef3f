"""Generated lakes, seas and canals. Water is level, lies below its banks, and returns little."""

import numpy as np

from .pulses import GROUND, LOW_NOISE, WATER, Patch, Pulses
from .relief import Waves, heading, log_uniform, ramp


def _add_bed(pulses: Pulses, rows: np.ndarray, level: float) -> None:
    """A green laser also finds the ground under shallow water, and specks on the way there."""
    random, depth = pulses.random, level - pulses.ground[rows]
    seen = (random.random(len(rows)) < random.uniform(0.4, 1)) & (depth < random.uniform(1.5, 8))
    for kind, chosen, share in (
        (GROUND, seen & (depth > 0.15), 1.0),
        (WATER, random.random(len(rows)) < random.uniform(0, 0.15), random.random(len(rows))),
    ):
        heights = level - depth.clip(max=8) * share + random.normal(0, 0.04, len(rows))
        xyz = np.column_stack([pulses.xy[rows], heights])[chosen]
        echoes = np.tile([kind == WATER, True], (len(xyz), 1))
        pulses.extras.append(Patch.of(xyz, kind, echoes))
        pulses.extras[-1].candidates[:, LOW_NOISE] = kind == WATER
        pulses.is_followed[rows[chosen]] = True


def flood(pulses: Pulses, level: float, within: np.ndarray | bool = True) -> None:
    """Puts water on the bare ground below `level`."""
    random = pulses.random
    rows = np.flatnonzero((pulses.ground < level) & (pulses.classes == GROUND) & within)
    xy, depth = pulses.xy[rows], level - pulses.ground[rows]
    swell = log_uniform(random, 0.03, 0.2) if random.random() < 0.3 else random.uniform(0, 0.015)
    pulses.surface[rows] = level + swell * Waves(random, 1, 25, 8, 0.5)(xy)
    pulses.classes[rows], kind = WATER, random.random()
    if kind < 0.12:
        _add_bed(pulses, rows, level)
        return
    if kind < 0.35:  # only from the shallows, and from what floats there
        odds = random.uniform(0.1, 0.8) * ramp(1 - depth / log_uniform(random, 0.1, 2)) + 0.003
    elif kind < 0.88:  # from ripples, and from under the flight line
        patches = Waves(random, log_uniform(random, 1, 30), 150, 8, random.uniform(0, 1))(xy)
        odds = ramp(log_uniform(random, 0.05, 1) * (1 + random.uniform(0, 2) * patches))
    else:
        odds = np.full(len(rows), random.uniform(0.6, 1))
    pulses.is_dark[rows] = random.random(len(rows)) > odds


def add_lake(pulses: Pulses) -> None:
    flood(pulses, float(np.quantile(pulses.ground, pulses.random.uniform(0.03, 0.75))))


def add_canal(pulses: Pulses, reach: float) -> None:
    """Between quays or banks; a narrow one is a ditch."""
    random = pulses.random
    along, across = heading(random) @ pulses.xy.T
    across += random.normal(0, reach / 4) + random.normal(0, 0.002) * along**2
    inside = log_uniform(random, 0.7, 30) - np.abs(across)
    if (inside > 0).sum() < 10:
        return
    freeboard = log_uniform(random, 0.3, 3)
    level = float(np.quantile(pulses.ground[inside > 0], 0.05)) - freeboard
    share = ramp(1 + inside / random.choice([0.05, 1.5 * freeboard, 4 * freeboard]))
    pulses.ground += share * (level - random.uniform(0.2, 2) - pulses.ground)
    pulses.surface = pulses.ground.copy()
    flood(pulses, level, share > 0)
