"""Generated forests, tree by tree, as a scanner sees them from above."""

import math
from typing import NamedTuple

import numpy as np

from .crowns import Species, Stand
from .pulses import nearest
from .relief import Random, Waves, heading, log_uniform

_RIVALS = 4  # the nearest trees, with which one competes
_MOST_TREES = 1500


class Forest(NamedTuple):
    xyz: np.ndarray  # (N, 3), without the ground
    heights: np.ndarray  # (N), above that
    trees: np.ndarray  # (N), from 1, or 0 for what is no tree


def _places(random: Random, half: float, spacing: float) -> np.ndarray:
    """(T, 2) in a square: planted in rows, or at random with clearings."""
    spacing = max(spacing, 2 * half / math.sqrt(_MOST_TREES))
    if random.random() < 0.12:
        steps = np.arange(-2 * half, 2 * half, spacing)
        rows = np.stack(np.meshgrid(steps * (wider := random.uniform(1, 1.3)), steps / wider), -1)
        xy = rows.reshape(-1, 2) @ heading(random)
        xy += spacing * random.uniform(0.03, 0.2) * random.normal(size=xy.shape)
        return xy[(np.abs(xy).max(1) < half) & (random.random(len(xy)) < random.uniform(0.7, 1))]
    xy = random.uniform(-half, half, (int(1.6 * (2 * half / spacing) ** 2) + 3, 2))
    return xy[Waves(random, 2 * spacing, 60, 6, 0.3)(xy) > random.uniform(-4, -0.3)]


def _stand(
    random: Random, species: list[Species], half: float, height: float, cover: float
) -> tuple[Stand, np.ndarray]:
    """Trees that leave each other room, and which of the `species` (T) each is."""
    usual = np.clip([height * each.slimness for each in species], 0.75, 7)
    xy = _places(random, half + usual.max(), usual.mean() * math.sqrt(math.pi / cover))
    kinds = random.integers(len(species), size=len(xy))
    sizes = random.lognormal(0, random.uniform(0.08, 0.42), len(xy)).clip(0.4, 2)
    heights = height * sizes ** random.uniform(0.2, 1.1)
    heights *= random.lognormal(0, random.uniform(0.02, 0.12), len(xy))
    shares = np.take([each.crown_share for each in species], kinds)
    depths = heights * (shares * random.lognormal(0, 0.15, len(xy))).clip(max=0.95)
    stand = Stand(xy, heights, usual[kinds] * sizes, depths)
    if len(xy) < 2:
        return stand, kinds
    others = nearest(xy, xy, 1 + _RIVALS)[:, 1:]
    room = random.uniform(0.35, 0.75) * (stand.radii[:, None] + stand.radii[others])
    is_crowded = np.linalg.norm(xy[others] - xy[:, None], axis=2) < room
    survives = ~(is_crowded & (sizes[others] > sizes[:, None])).any(1)
    return stand.take(survives), kinds[survives]


def _in_own_room(random: Random, stand: Stand, points: np.ndarray, trees: np.ndarray) -> np.ndarray:
    """(N): the `points` (3, N) that do not reach deep into another tree's crown."""
    x, y, z = points
    columns = *stand.xy.T, stand.radii, stand.heights - 0.15 * stand.depths
    table = np.array([*columns, stand.heights - stand.depths], np.float32)

    def reach_into(which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        east, north, radius, top, base = table.take(which, axis=1)
        return np.hypot(x - east, y - north) / radius, (z < top) & (z > base)

    own = reach_into(trees)[0] - random.uniform(0.05, 0.7) * random.random(len(x), np.float32)
    is_free = np.ones(len(x), bool)
    for rivals in nearest(stand.xy, stand.xy, 1 + _RIVALS).T[1:]:
        other, is_level = reach_into(rivals.take(trees))
        is_free &= ~is_level | (other > np.minimum(own, 1))
    return is_free


def _seen(random: Random, points: np.ndarray, density: float) -> np.ndarray:
    """The rows of `points` (3, N) that pulses reach. Each is shaded by those before it."""
    cell = max(0.6, 1.5 / math.sqrt(density))
    across = np.floor((points[:2] + random.normal(0, 0.1, (2, 1)) * points[2]) / cell)
    columns = 4096 * across[0] + across[1]
    order = np.argsort(256 * columns - points[2])
    is_first = np.diff(columns[order], prepend=np.inf) != 0
    before = np.arange(len(order)) - np.flatnonzero(is_first)[is_first.cumsum() - 1]
    shade = before / (density * cell**2 * random.uniform(0.7, 1.6))
    if random.random() < 0.15:  # first returns alone, or photogrammetry
        return order[random.random(len(order)) < np.exp(-(shade**3))]
    odds = np.exp(-shade)
    return order[random.random(len(order)) < odds + log_uniform(random, 0.005, 0.2)]


def _onto_scan_lines(random: Random, points: np.ndarray, density: float) -> None:
    spacing, way = random.uniform(1, 2.2) / math.sqrt(density), heading(random)[0]
    along = (way @ points[:2] + random.normal(0, 0.05) * points[2]) / spacing
    points[:2] += way[:, None] * spacing * random.uniform(0.6, 1) * (along.round() - along)


def any_forest(random: Random, count: int) -> Forest:
    """Of about `count` points or fewer, in one to three layers."""
    density, height = log_uniform(random, 1.5, 28), random.uniform(2.5, 6.2) ** 2
    half = np.clip(math.sqrt(count / density) / 2, 10, 32)
    layers = [(height, random.uniform(0.3, 1.35) ** 2)]
    if random.random() < 0.45:
        layers.append((max(3, height * random.uniform(0.25, 0.7)), log_uniform(random, 0.03, 0.6)))
    if random.random() < 0.08:
        layers.append((height * random.uniform(1.2, 1.6), log_uniform(random, 0.03, 0.2)))
    stands, parts, first = [], [], 0
    for layer in layers:
        species = [Species.any(random) for _ in range(random.choice([1, 1, 2, 3]))]
        stand, kinds = _stand(random, species, half, *layer)
        for kind in np.unique(kinds):
            stands.append(own := stand.take(kinds == kind))
            points, trees = species[kind].foliage(random, own, density)
            parts.append((points, trees + first))
            first += len(own.xy)
    if first < 2:
        return any_forest(random, count)
    points, trees = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    if random.random() < 0.4:
        _onto_scan_lines(random, points, density)
    is_inside = np.maximum(np.abs(points[0]), np.abs(points[1])) < half
    points, trees = points.compress(is_inside, axis=1), trees[is_inside]
    whole = Stand(*map(np.concatenate, zip(*stands, strict=True)))
    rows = np.flatnonzero(_in_own_room(random, whole, points, trees))
    rows = rows[_seen(random, points.take(rows, axis=1), density)]
    xyz, trees = points.take(rows, axis=1).T, trees[rows]
    slope = heading(random)[0] * random.uniform(0, 0.8) ** 2
    heights = xyz[:, 2] + (whole.xy @ slope)[trees] - xyz[:, :2] @ slope  # trees stand upright
    xyz[:, 2] += (whole.xy @ slope)[trees]
    return Forest(xyz, heights, trees + 1)


def _wires(random: Random, half: float) -> np.ndarray:
    count = random.integers(1, 6)
    along = random.uniform(-half, half, int(2 * half * count / log_uniform(random, 0.2, 2.5)))
    wire, aside = random.integers(count, size=len(along)), random.normal(0, 1.5, (2, count))
    sag = random.uniform(0, 0.002) * (along - random.uniform(-half, half)) ** 2
    return np.stack([along, aside[0, wire], log_uniform(random, 5, 35) + aside[1, wire] + sag], 1)


def _roof(random: Random, half: float) -> np.ndarray:
    sides = random.uniform(1, 7, 2)
    xy = random.uniform(-1, 1, (int(4 * sides.prod() * log_uniform(random, 1, 12)), 2)) * sides
    if random.random() < 0.6:  # only its edge was mistaken
        xy = xy[(sides - np.abs(xy)).min(1) < random.uniform(0.2, 0.8)]
    fall = random.choice([0, random.uniform(0.2, 1)]) * (sides[0] - np.abs(xy[:, 0]))
    return np.column_stack([xy, log_uniform(random, 2.2, 25) + fall])


def with_mistakes(random: Random, forest: Forest) -> Forest:
    """With pieces of wires or of a roof, which a classifier may take for vegetation."""
    half = float(np.abs(forest.xyz[:, :2]).max())
    xyz = (_wires if random.random() < 0.6 else _roof)(random, half)
    xyz = xyz[Waves(random, 3, 20)(xyz[:, :2]) > random.uniform(-2, 0.7)]
    xyz[:, :2] = (xyz[:, :2] + [0, random.uniform(-half, half)]) @ heading(random)
    xyz += random.normal(0, 0.04, xyz.shape)
    if len(xyz) == 0:
        return forest
    heights, beside = xyz[:, 2].copy(), nearest(forest.xyz[:, :2], xyz[:, :2], 1)[:, 0]
    xyz[:, 2] += np.median((forest.xyz[:, 2] - forest.heights)[beside])
    cleared = forest.trees[beside[np.hypot(*(forest.xyz[beside] - xyz).T[:2]) < 0.5]]
    stays = ~np.isin(forest.trees, cleared[random.random(forest.trees.max() + 1)[cleared] < 0.8])
    added = Forest(xyz, heights, np.zeros(len(xyz), np.int64))
    return Forest(*(np.concatenate([a[stays], b]) for a, b in zip(forest, added, strict=True)))
