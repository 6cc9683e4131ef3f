"""What instruments, weather and deliveries do to a scan."""

import numpy as np

from .pulses import GROUND, HIGH_NOISE, LOW_NOISE, VEGETATION, Patch, nearest, with_gaps
from .relief import Random, heading, log_uniform


def _with_specks(random: Random, patch: Patch) -> Patch:
    """Low and high points, alone and in clumps."""
    ground, parts = np.flatnonzero(patch.surely(GROUND)), []
    for _ in range(int(log_uniform(random, 1, 60)) if len(ground) else 0):
        is_low = random.random() < 0.85
        size = 1 if random.random() < 0.7 else int(log_uniform(random, 2, 30))
        anchor, gap = patch.xyz[random.choice(ground)], log_uniform(random, 1.2, 50)
        spread = min(log_uniform(random, 0.1, 2.5), gap / 4) * np.array(
            [1, 1, random.uniform(0.1, 1)]
        )
        height = anchor[2] - gap if is_low else patch.xyz[:, 2].max() + 8 + 3 * gap
        xyz = np.append(anchor[:2], height) + spread * random.standard_normal((size, 3)).clip(-2, 2)
        echoes = np.tile([False, is_low and random.random() < 0.3], (size, 1))
        parts.append(Patch.of(xyz, LOW_NOISE if is_low else HIGH_NOISE, echoes))
    return patch.joined(*parts)


def _with_blotches(random: Random, patch: Patch) -> Patch:
    """Dense, flat clumps under the ground, as glass and wet roads mirror them."""
    ground, parts = patch.xyz[patch.surely(GROUND)], []
    for anchor in random.choice(ground, random.integers(1, 7)) if len(ground) > 100 else ():
        spread = [*log_uniform(random, 0.5, 3) * np.ones(2), log_uniform(random, 0.05, 0.5)]
        nearby = np.sum(np.abs(ground[:, :2] - anchor[:2]).max(1) < 2 * spread[0])
        xyz = anchor + spread * random.normal(size=(int(nearby * random.uniform(0.2, 1.5)) + 5, 3))
        xyz[:, 2] -= log_uniform(random, 1.2, 12)
        above = ground[nearest(ground[:, :2], xyz[:, :2], 1)[:, 0], 2]
        parts.append(Patch.of(xyz[xyz[:, 2] < above - 0.8], LOW_NOISE))
    return patch.joined(*parts)


def _with_noisy_sky(random: Random, patch: Patch) -> Patch:
    """Points all through the air and the earth, as from sunlight in a sensitive receiver."""
    xyz = random.choice(patch.xyz, int(len(patch.xyz) * log_uniform(random, 0.002, 0.04)) + 1)
    depth = random.choice([0, random.uniform(10, 80)])
    xyz += random.uniform([-1, -1, -depth], [1, 1, random.uniform(40, 200)], xyz.shape)
    around = patch.xyz[nearest(patch.xyz[:, :2], xyz[:, :2], 24), 2]
    is_low = xyz[:, 2] < around.min(1) - 1
    kept = is_low | (xyz[:, 2] > around.max(1) + 4)
    return patch.joined(Patch.of(xyz, np.where(is_low, LOW_NOISE, HIGH_NOISE)).take(kept))


def _with_cloud(random: Random, patch: Patch) -> Patch:
    center, radius = random.choice(patch.xyz)[:2], log_uniform(random, 4, 60)
    share = np.exp(-np.square(patch.xyz[:, :2] - center).sum(1) / radius**2)
    is_stopped = random.random(len(share)) < share * random.uniform(0.05, 0.6)
    is_opaque = share > random.uniform(0.5, 1.3)  # there, nothing is seen of the land
    xyz = patch.xyz[is_stopped | (is_opaque & (random.random(len(share)) < 0.5))]
    base = patch.xyz[:, 2].max() + log_uniform(random, 45, 900)
    xyz[:, 2] = random.normal(base, log_uniform(random, 0.5, 10), len(xyz))
    xyz[:, 2] += (xyz[:, :2] - center) @ random.normal(0, 0.2, 2)
    cloud = Patch.of(xyz, HIGH_NOISE, random.random((len(xyz), 2)) < [0.6, 0.1])
    return (patch.take(~is_opaque) if is_opaque.mean() < 0.6 else patch).joined(cloud)


def _from_photos(random: Random, patch: Patch) -> Patch:
    """Photogrammetry sees only the top. It drapes a skin over crowns, often to the ground."""
    places = patch.take(~patch.echoes[:, 1] | (random.random(len(patch.xyz)) < 0.1))
    xy, own = places.xyz[:, :2], places.xyz[:, 2]
    around = nearest(patch.xyz[:, :2], xy, random.integers(2, 12))
    top = patch.take(around[np.arange(len(xy)), patch.xyz[around, 2].argmax(1)])
    is_plant = top.candidates[:, VEGETATION] & (top.xyz[:, 2] >= own)
    is_plant &= ~top.candidates[:, GROUND] | (top.xyz[:, 2] > own + 0.5)
    heights = np.where(is_plant, top.xyz[:, 2], own)
    candidates = np.where(is_plant[:, None], top.candidates, places.candidates)
    is_soft = is_plant | candidates[:, GROUND] if random.random() < 0.6 else is_plant
    neighbors, smooth = nearest(xy, xy, random.integers(4, 16)), heights
    is_near = np.abs(heights[neighbors] - heights[:, None]) < 0.3
    near_plant = is_plant[neighbors].any(1, keepdims=True)
    weights = np.where(is_soft[:, None] & near_plant, is_soft[neighbors], is_near)
    for _ in range(random.integers(1, 4)):
        smooth = (smooth + (smooth[neighbors] * weights).sum(1)) / (1 + weights.sum(1))
    lifted = np.where(candidates[:, GROUND] & ~is_plant, smooth - heights, 0)
    candidates[lifted > 0.15, VEGETATION] = True
    candidates[lifted > 0.6, GROUND] = False
    xyz = np.column_stack([xy, smooth]).astype(np.float32)
    return Patch(xyz, candidates, np.zeros_like(places.echoes))


def _with_soft_crowns(random: Random, patch: Patch) -> Patch:
    """Coarse matching of photos melts trees into smooth mounds, which rise from the ground."""
    from scipy import ndimage  # here, so that other training runs without SciPy

    cell = max(log_uniform(random, 0.2, 0.7), np.ptp(patch.xyz[:, :2], axis=0).max() / 300)
    x, y = ((patch.xyz[:, :2] - patch.xyz[:, :2].min(0)) / cell).astype(int).T
    order = np.argsort(patch.xyz[:, 2])
    highest = np.full((x.max() + 1, y.max() + 1), -1)
    highest[x[order], y[order]] = order
    ground = patch.xyz[patch.surely(GROUND)]
    if len(ground) < 100 or (highest >= 0).sum() < 1000:
        return patch
    top, is_seen = patch.take(highest[highest >= 0]), highest >= 0
    floor = ground[nearest(ground[:, :2], top.xyz[:, :2], 4), 2].mean(1)
    is_plant = top.candidates[:, VEGETATION] & (top.xyz[:, 2] > floor + 0.3)
    is_soft = is_plant | top.candidates[:, GROUND]
    crowns, weights = np.zeros((2, *highest.shape), np.float32)
    crowns[is_seen], weights[is_seen] = is_plant * (top.xyz[:, 2] - floor), is_soft
    crowns = ndimage.maximum_filter(crowns, random.integers(1, 4))
    blur = log_uniform(random, 0.4, 1.6) / cell
    total, weight = (ndimage.gaussian_filter(each, blur) for each in (crowns * weights, weights))
    # Read between the cells, since steps would make the mounds as rough as crags.
    places = (top.xyz[:, :2] - patch.xyz[:, :2].min(0)).T / cell - 0.5
    lift = ndimage.map_coordinates(total / weight.clip(1e-6), places, order=1, mode="nearest")
    top.xyz[is_soft, 2] = (np.where(is_plant, floor, top.xyz[:, 2]) + lift)[is_soft]
    top.candidates[is_soft] = False
    top.candidates[is_soft, GROUND] = lift[is_soft] < 0.5
    top.candidates[is_soft, VEGETATION] = lift[is_soft] > 0.2
    top.echoes[:] = False
    return top


def _with_strip_offset(random: Random, patch: Patch) -> None:
    """Where two flight lines overlap, one lies above the other."""
    across = patch.xyz[:, :2] @ heading(random)[0] + random.normal(0, 8)
    share = np.digitize(across, [-log_uniform(random, 5, 100), log_uniform(random, 5, 100)]) / 2
    moved = random.random(len(across)) < share
    patch.xyz[moved] += random.normal(0, 0.1, 3) * [1, 1, 0] + [0, 0, random.uniform(0.1, 0.42)]


_SPOILERS = {_with_blotches: 0.08, _with_noisy_sky: 0.06, _with_specks: 0.3, _with_cloud: 0.03}


def as_surveyed(random: Random, patch: Patch, rough: bool) -> Patch:
    """A `rough` one gets the errors of measurement that a real scan has already."""
    kind = random.random()
    if kind < 0.2:  # only last returns; only first ones, as in photogrammetry; or those two
        unwanted = [patch.echoes[:, 0], patch.echoes[:, 1], patch.echoes.all(1)][int(kind * 15)]
        patch = patch.take(~np.asarray(unwanted)) if not unwanted.all() else patch
    elif kind < 0.28:
        patch = _from_photos(random, patch)
    elif kind < 0.36:
        patch = _with_soft_crowns(random, patch)
    if random.random() < 0.12:
        patch = with_gaps(random, patch)
    if random.random() < 0.3:  # the edge of the survey
        patch = patch.take(
            patch.xyz[:, :2] @ heading(random)[0]
            <= max(random.uniform(0, 30), np.hypot(*patch.xyz[:, :2].T).min())
        )
    elif random.random() < 0.1:  # a small file
        inside = np.abs(patch.xyz[:, :2] @ heading(random)).max(1) < log_uniform(random, 8, 30)
        patch = patch.take(inside) if inside.sum() > 500 else patch
    if random.random() < 0.15:  # a second flight line, or first and last returns listed apart
        again = patch.take(random.random(len(patch.xyz)) < random.uniform(0.1, 0.5))
        shift = log_uniform(random, 0.02, 0.3)
        scatter = random.normal(0, [shift, shift, 0.03], (len(again.xyz), 3))
        again.xyz[:] += scatter + [0, 0, random.normal(0, 0.04)]
        patch = patch.joined(again)
    if random.random() < 0.12:
        _with_strip_offset(random, patch)
    error = log_uniform(random, 0.006, 0.09) if rough else 0.05 * random.random() ** 3
    noise = error * random.standard_normal(patch.xyz.shape, np.float32)
    patch.xyz[:] += noise * np.array([2, 2, 1], np.float32)
    for spoil, chance in _SPOILERS.items():
        patch = spoil(random, patch) if random.random() < chance else patch
    return patch
