"""Generated power lines, which are set into real and generated land alike."""

import math
from itertools import pairwise, product

import numpy as np

from .pulses import BUILDING, GROUND, OTHER, TOWER, VEGETATION, WIRE, Patch, nearest
from .relief import Random, heading, log_uniform

Bar = tuple[list[float], list[float]]  # its two ends, as along, across and up from a support's foot
_ALONG_AN_ARM = (-1.0, 1.0), (-1.0, 0.0, 1.0), (-1.0, -0.5, 0.5, 1.0)  # where its wires hang
_BUNDLES = [(0.0, 0.0)], [(-0.2, 0.0), (0.2, 0.0)], [(-0.2, 0.0), (0.2, 0.0), (0.0, -0.4)]


def _lattice(random: Random, height: float, arms: list[tuple[float, float]]) -> list[Bar]:
    """Four legs with cross braces, and an arm of each half width at its height."""
    foot, waist = height * random.uniform(0.06, 0.13), random.uniform(0.5, 1.3)
    levels = np.linspace(0, height, random.integers(7, 15))
    halves = np.interp(levels, [0, min(z for _, z in arms), height], [foot, waist, 0.2])
    corners, bars = [(1, 1), (1, -1), (-1, -1), (-1, 1), (1, 1)], []
    storeys = pairwise(zip(halves, levels, strict=True))
    for ((low, bottom), (high, top)), ((x, y), (u, v)) in product(storeys, pairwise(corners)):
        start = [x * low, y * low, bottom]
        bars += [(start, [x * high, y * high, top]), (start, [u * high, v * high, top])]
        bars += [([u * low, v * low, bottom], [x * high, y * high, top])]
        bars += [(start, [u * low, v * low, bottom])] if bottom else []
    for (half, z), x, side, rise in product(arms, (-1, 1), (-1, 1), (0, 0, 2)):
        bars.append(([x * waist, side * waist, z + rise], [0, side * half, z]))
    return bars


def _pole(height: float, arms: list[tuple[float, float]]) -> list[Bar]:
    mast: Bar = ([0, 0, 0], [0, 0, height])
    return [mast, *(([0, -half, z], [0, half, z]) for half, z in arms)]


def _on_bars(random: Random, bars: list[Bar], per_metre: float) -> np.ndarray:
    """(n, 3). Pulses from above hit an upright bar less often than a level one."""
    starts, ends = np.array(bars).transpose(1, 0, 2)
    steps = ends - starts
    seen = np.hypot(*steps[:, :2].T) + random.uniform(0.1, 0.5) * np.abs(steps[:, 2])
    rows = np.arange(len(bars)).repeat(random.poisson(per_metre * seen))
    return starts[rows] + steps[rows] * random.random((len(rows), 1))


def _hangers(random: Random, is_high: bool) -> tuple[list[tuple[float, float]], list[Bar]]:
    """Where the wires hang on a support (across, up), and its bars."""
    if is_high:
        lowest, apart = random.uniform(14, 38), random.uniform(3.5, 9)
        arms = [(random.uniform(3, 11), lowest + n * apart) for n in range(random.integers(1, 4))]
        height, insulator = arms[-1][1] + random.uniform(2, 7), random.uniform(0.3, 3)
        shares = _ALONG_AN_ARM[random.integers(3)]
        wires = [(half * share, z - insulator) for (half, z), share in product(arms, shares)]
        strands = _BUNDLES[random.choice(3, p=[0.5, 0.3, 0.2])]
        wires = [(y + dy, z + dz) for (y, z), (dy, dz) in product(wires, strands)]
        wires += [(0, height)] * (random.random() < 0.8)
        is_lattice = random.random() < 0.8
        return wires, _lattice(random, height, arms) if is_lattice else _pole(height, arms)
    height, half = log_uniform(random, 6, 15), log_uniform(random, 0.3, 2.5)
    count = random.integers(1, 5)
    wires = [(y, height) for y in np.linspace(-half, half, count)]
    wires += [(0, random.uniform(4.5, height - 0.6)) for _ in range(random.integers(4))]
    return wires, _pole(height, [(half, height)])


def with_power_line(random: Random, patch: Patch) -> Patch:
    """A high-voltage line on pylons, or a street's wires on poles."""
    ground = patch.xyz[patch.candidates[:, GROUND]]
    if len(ground) < 20:
        return patch
    radii, is_high = np.hypot(*patch.xyz[:, :2].T), random.random() < 0.35
    reach, turn = float(np.quantile(radii, 0.995)), heading(random)
    span = random.uniform(120, 380) if is_high else random.uniform(22, 90)
    shift = random.normal(0, 0.6 * np.median(radii), 2) * random.choice([0.3, 1])
    crowns = patch.xyz[patch.candidates[:, VEGETATION] & ~patch.candidates[:, GROUND], :2]
    if len(crowns) and random.random() < 0.6:  # through a tree, or beside it
        shift[1] = random.choice(crowns) @ turn[1] + random.normal(0, 3)
    shift[0] += span * random.random() * (random.random() < 0.4)  # else a support is near
    stations = shift[0] + span * np.arange(-math.ceil(reach / span) - 2, reach / span + 2)
    feet = np.column_stack([stations, np.full(len(stations), shift[1])])
    levels = np.median(ground[nearest(ground[:, :2], feet @ turn, 5), 2], axis=1)
    feet = np.column_stack([feet, levels])
    wires, bars = _hangers(random, is_high)
    # The pulses per square metre, by distance from the centre, since a crop has a sparse rim.
    counts, rings = np.histogram(radii, 12, (0, reach))
    density = np.append(counts / (math.pi * np.diff(rings**2)), 0)
    per_metre = min(density.max() * log_uniform(random, 0.04, 0.7), 10)
    sag, parts = min(span * random.uniform(0.005, 0.04), 0.4 * min(z for _, z in wires)), []
    for across, up in wires:
        along = random.uniform(-reach, reach, random.poisson(2 * reach * per_metre))
        share = (along - stations[0]) / span % 1
        z = np.interp(along, stations, levels) + up - 4 * sag * share * (1 - share)
        parts.append(np.column_stack([along, np.full(len(z), shift[1] + across), z]))
    strung = sum(map(len, parts))
    rate = per_metre * random.uniform(0.4, 1.2)
    parts += [foot + _on_bars(random, bars, rate) for foot in feet if abs(foot[0]) < reach + 5]
    xyz = np.concatenate(parts)
    xyz[:, :2] = xyz[:, :2] @ turn
    xyz += random.normal(0, log_uniform(random, 0.01, 0.08), xyz.shape)
    kinds = np.where(np.arange(len(xyz)) < strung, WIRE, TOWER)
    echoes = random.random((len(xyz), 2)) < [random.uniform(0.5, 1), 0.12]
    line = Patch.of(xyz, kinds, echoes)
    line.candidates[strung:, OTHER] = not is_high  # surveys disagree on poles
    odds = density[np.digitize(np.hypot(*xyz[:, :2].T), rings) - 1] / density.max()
    if strung and random.random() < 0.6:
        patch = _pruned(patch, line.xyz[:strung], log_uniform(random, 0.5, 2.5))
    is_seen = _is_visible(patch, line, random.uniform(0.3, 0.9)) & (random.random(len(xyz)) < odds)
    return patch.joined(line.take(is_seen))


def _pruned(patch: Patch, wires: np.ndarray, clearance: float) -> Patch:
    """Without the branches within that `clearance` of the points (n, 3) on `wires`."""
    is_plant = patch.candidates[:, VEGETATION] & ~patch.candidates[:, GROUND]
    branches = patch.xyz[is_plant]
    gaps = np.linalg.norm(wires[nearest(wires, branches, 1)[:, 0]] - branches, axis=1)
    is_kept = ~is_plant
    is_kept[is_plant] = gaps > clearance
    return patch.take(is_kept)


def _is_visible(patch: Patch, line: Patch, clearance: float) -> np.ndarray:
    """Not under the ground or a roof, and not in the thick of a crown."""
    hard = patch.xyz[patch.candidates[:, GROUND] | patch.candidates[:, BUILDING]]
    under = hard[nearest(hard[:, :2], line.xyz[:, :2], 1)[:, 0], 2]
    touched = patch.xyz[nearest(patch.xyz, line.xyz, 3)[:, -1]]
    is_clear = np.linalg.norm(touched - line.xyz, axis=1) > clearance
    return is_clear & (line.xyz[:, 2] > under + np.where(line.candidates[:, WIRE], 2, 0.4))
