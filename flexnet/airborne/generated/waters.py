"""Generated lakes, seas and canals. Water is level, lies below its banks, and returns little."""

import numpy as np

from .pulses import GROUND, LOW_NOISE, WATER, Patch, Pulses
from .relief import Random, Waves, heading, log_uniform, ramp

Level = float | np.ndarray  # one for all pulses, or one for each (N)


def _add_bed(pulses: Pulses, rows: np.ndarray, level: np.ndarray) -> None:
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


def _odds_of_a_return(
    random: Random, xy: np.ndarray, depth: np.ndarray, is_sheltered: bool
) -> np.ndarray:
    """(n). Calm water is a mirror, which sends a pulse back only from right under the aircraft."""
    kind = random.random()
    patches = Waves(random, log_uniform(random, 1, 30), 150, 8, random.uniform(0, 1))(xy)
    if random.random() < (0.5 if is_sheltered else 0.12):
        odds = log_uniform(random, 0.0002, 0.02) * (random.normal(0, 1) + patches)
    elif kind < 0.32:  # under the flight line
        aside = (xy @ heading(random)[0] + random.normal(0, 60)) / log_uniform(random, 10, 120)
        odds = log_uniform(random, 0.3, 2.5) * np.exp(0.4 * patches - aside**2) + 0.002
    elif kind < 0.88:  # from ripples, and from what floats there
        odds = log_uniform(random, 0.03, 0.8) * (1 + random.uniform(0, 2) * patches)
    else:
        odds = random.uniform(0.6, 1.2) + random.uniform(0.1, 0.4) * patches
    if random.random() < (0.1 if is_sheltered else 0.4):  # from the shallows
        shallows = random.uniform(0.1, 0.9) * ramp(1 - depth / log_uniform(random, 0.1, 2))
        odds = np.maximum(odds, shallows)
    return ramp(odds)


def flood(
    pulses: Pulses, level: Level, within: np.ndarray | bool = True, is_sheltered: bool = False
) -> None:
    """Puts water on the bare ground below `level`. Between quays, it `is_sheltered` and calm."""
    random = pulses.random
    rows = np.flatnonzero((pulses.ground < level) & (pulses.classes == GROUND) & within)
    level = np.broadcast_to(level, len(pulses.xy))[rows]
    xy, depth = pulses.xy[rows], level - pulses.ground[rows]
    odds = _odds_of_a_return(random, xy, depth, is_sheltered)
    is_open = len(rows) > 0.15 * len(pulses.xy) and not is_sheltered
    is_coast = is_open and np.ptp(pulses.ground) > 15 and within is True
    swell, longest = log_uniform(random, 0.001, 0.015), log_uniform(random, 6, 60)
    if random.random() < (0.5 if is_coast else 0.2 * is_open):
        swell, odds = log_uniform(random, 0.03, 0.3), odds.clip(0.05, 1) * random.uniform(0.2, 0.7)
    waves = Waves(random, 1, longest, 8, random.uniform(0.5, 1.2))(xy)
    # Faint echoes are timed less exactly.
    scatter = log_uniform(random, 0.003, 0.05 if odds.sum() > 0.5 * len(odds) else 0.2)
    pulses.surface[rows] = level + swell * waves + scatter * random.standard_normal(len(rows))
    pulses.classes[rows], pulses.is_borderline[rows] = WATER, depth < 0.02 + swell
    if random.random() < 0.04:
        _add_bed(pulses, rows, level)
    else:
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
