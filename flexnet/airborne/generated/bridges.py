"""Generated bridges: a deck carries the road's own surface over a gap in the ground."""

import numpy as np

from .pulses import BRIDGE, OTHER, Patch, Pulses
from .relief import heading, log_uniform, ramp
from .waters import flood


def lay_deck(
    pulses: Pulses, rows: np.ndarray, top: np.ndarray, edge: np.ndarray, inward: np.ndarray
) -> None:
    """Over these `rows`. Each pulse (N) lies `edge` from its side and `inward` from its end."""
    random, clearance = pulses.random, top[rows] - pulses.surface[rows]
    # Slanting pulses reach a little way under the deck.
    is_under = (edge[rows] < random.uniform(0, 0.25) * clearance) & (clearance > 1)
    under = rows[is_under & ~pulses.is_dark[rows] & (random.random(len(rows)) < 0.4)]
    below = np.column_stack([pulses.xy[under] + 0.1, pulses.surface[under]])
    pulses.extras.append(Patch.of(below, pulses.classes[under]))
    pulses.cover(rows, top[rows], BRIDGE)
    rows = rows[pulses.classes[rows] == BRIDGE]
    pulses.is_dark[rows], pulses.is_borderline[rows] = False, inward[rows] < 0.5
    rails = rows[(edge[rows] < 0.35) & (random.random(len(rows)) < random.uniform(0, 1))]
    tops = pulses.surface[rails] + random.uniform(0.8, 1.3) * random.random(len(rails)) ** 0.3
    pulses.extras.append(Patch.of(np.column_stack([pulses.xy[rails] + 0.05, tops]), BRIDGE))
    pulses.extras[-1].candidates[:, OTHER] = True


def add_bridge(pulses: Pulses, reach: float) -> None:
    """Over a road, on embankments; or at the land's own level, over a cutting or a river."""
    random = pulses.random
    along, across = heading(random) @ (pulses.xy - random.normal(0, min(reach / 4, 15), 2)).T
    span = log_uniform(random, max(3, reach / 8), min(70, 0.8 * reach))  # half of it, as is width
    width = log_uniform(random, max(1.2, reach / 25), 16)
    is_river, sunk = random.random() < 0.55, random.choice([0, 0.5, 0.8, 1, 1])
    clearance = log_uniform(random, 1.5 if is_river and span < 20 else 4.5, 7 + span / 5)
    inward = span - np.abs(along + random.choice([0, random.normal(0, 0.6)]) * across)
    if (site := (np.abs(across) < width) & (inward > -10)).sum() < 10:
        return
    # The road is graded: near the bridge it follows one plane, and no bump of the land.
    design = np.column_stack([np.ones_like(along), along])
    grade = design @ np.linalg.lstsq(design[site], pulses.ground[site])[0]
    approach = ramp(1 + inward / (clearance / random.uniform(0.03, 0.12)))
    road = pulses.ground + ramp(3 * approach) * (grade - pulses.ground)
    road += (1 - sunk) * clearance * approach
    shoulder = width + random.uniform(0, 3) - np.abs(across)
    beside = ramp(1 + shoulder / (clearance * random.choice([0.05, 1.5, 2, 3])))
    gap = ramp(inward / random.choice([0.2, min(0.7 * span, 2 * clearance)]))
    pulses.ground += (road - pulses.ground) * beside * (1 - gap) - sunk * clearance * gap
    pulses.surface = pulses.ground.copy()
    if is_river and (gap == 1).any():
        bed = np.quantile(pulses.ground[gap == 1], 0.8)
        flood(pulses, float(bed + 0.15 * sunk * clearance), gap > 0)
    arch = random.choice([0, random.uniform(0, 0.08)]) * span * ramp(1 - (1 - inward / span) ** 2)
    median = random.uniform(0.5, width / 3) if width > 7 and random.random() < 0.5 else 0  # twins
    edge = np.minimum(width - np.abs(across), np.abs(across) - median if median else np.inf)
    lay_deck(pulses, np.flatnonzero((edge > 0) & (inward > 0)), road + arch, edge, inward)
