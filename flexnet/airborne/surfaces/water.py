"""Tells water from level land, for whole regions. False water is worse than missed water."""

import numpy as np

from .pieces import Nodes, around, around_each, gaps, means_by, pieces_of

_FEWEST_NODES = 6  # of 3 by 3 m
_MOST_TILT = 0.004
_CALM = 0.03  # how far calm water strays from its level
_BANK_HEIGHT, _BANKED = 0.25, 0.75  # so much of the land around must be so far above it
_SPARSE = 0.4  # of the returns that the land around gives. Beside an overlap of lines, land has 0.5
_LEAST_ODDS = 0.55
_JOINING_ODDS = 0.1  # with less, a rock that is awash stays ground
_SHORE = 2.5  # so near to the bank, level ground may as well be a beach or mud


def _columns(xyz: np.ndarray) -> Nodes:
    """Tall nodes around the median height. Fixed ones would cut the waves of a sea at 0 in two."""
    floor = np.array([0, 0, np.median(xyz[:, 2]) - 10])
    nodes = Nodes.of(xyz - floor, 3.0, 20.0)
    return nodes._replace(xyz=nodes.xyz + floor)


def _medians(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count): the median of the `values` (N) in each of the `groups` (N); 0 for an empty one."""
    sizes, ordered = np.bincount(groups, minlength=count), values[np.lexsort((values, groups))]
    return np.where(sizes > 0, np.append(ordered, 0)[sizes.cumsum() - (sizes + 1) // 2], 0)


def _is_level(nodes: np.ndarray, waves: float) -> bool:
    """A river may fall a little, but evenly. A sea with `waves` may have a longer swell too."""
    design = np.column_stack([nodes[:, :2] - nodes[0, :2], np.ones(len(nodes))])
    plane = np.linalg.lstsq(design, nodes[:, 2], rcond=None)[0]
    fitted = design @ plane
    fall = np.ptp(np.percentile(fitted, [5, 95]))
    is_even = np.median(np.abs(nodes[:, 2] - fitted)) < _CALM + 2 * waves
    return bool(is_even and (fall < 0.15 + 2 * waves or np.hypot(*plane[:2]) < _MOST_TILT))


def water_among(
    water: np.ndarray, ground: np.ndarray, odds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which points of supposed `water` (N, 3), and of supposed `ground` (M, 3), are water; and
    the points (n, 3) of its banks.

    Fields and marshes are level too, so a region needs two more signs: banks that clearly rise
    from it, and far fewer returns than those give. With the ground beside it at its level, its mean
    `odds` (N + M) of being water must be better than even. Of that ground, what is in doubt joins
    it.
    """
    nodes = _columns(water)
    table = around_each(nodes.xyz, 9, 10.0)
    piece = pieces_of(table, np.abs(nodes.xyz[table, 2] - nodes.xyz[:, 2:]) < 0.3)
    strays = np.abs(water[:, 2] - nodes.xyz[nodes.of_point, 2]).clip(max=0.3)
    sizes = np.bincount(piece)
    waves = means_by(piece, nodes.means(strays), len(sizes))
    passes = sizes >= _FEWEST_NODES

    nearest = around(nodes.xyz, ground, 1, 8.0)[:, 0]
    if len(near := np.flatnonzero(nearest >= 0)) == 0:
        return np.zeros(len(water), bool), np.zeros(len(ground), bool), ground[near]
    beside, region = nodes.xyz[nearest[near]], piece[nearest[near]]
    height = ground[near, 2] - beside[:, 2]
    is_bank = gaps(ground[near], beside) > _SHORE  # nearer ground may be a bed under the water
    step = _BANK_HEIGHT + waves[region]
    banks, higher, lower = (
        np.bincount(region, is_bank & each, len(sizes))
        for each in (True, height > step, height < -step)
    )
    passes &= (higher > _BANKED * banks) & (lower <= 0.1 * higher)
    land = _columns(ground[near])
    on_land = _medians(region, np.bincount(land.of_point)[land.of_point], len(sizes))
    passes &= _medians(piece, np.bincount(nodes.of_point), len(sizes)) < _SPARSE * on_land
    order = np.argsort(piece, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(piece[order])) + 1):
        if passes[first := piece[rows[0]]]:
            passes[first] = _is_level(nodes.xyz[rows], waves[first])

    at_level = np.abs(height) < 0.01 + 2 * waves[region]
    shore_odds = odds[len(water) + near]
    members = np.concatenate([piece[nodes.of_point], region[at_level]])
    member_odds = np.concatenate([odds[: len(water)], shore_odds[at_level]])
    passes &= means_by(members, member_odds, len(sizes)) > _LEAST_ODDS
    stays, joins = passes[piece][nodes.of_point], np.zeros(len(ground), bool)
    joins[near] = passes[region] & at_level & (shore_odds > _JOINING_ODDS)
    return stays, joins, ground[near[passes[region] & (height > step)]]


def is_shore(water: np.ndarray, banks: np.ndarray) -> np.ndarray:
    """(N): which points of `water` (N, 3) lie so near its `banks` (n, 3) that they may be land."""
    return around(banks, water, 1, _SHORE)[:, 0] >= 0
