"""Tells water from level land, for whole regions. False water is worse than missed water."""

import numpy as np

from .pieces import Nodes, around, gaps, means_by, pieces_of

_FEWEST_NODES = 6  # of 3 by 3 m
_MOST_TILT = 0.004
_CALM, _BANK_HEIGHT = 0.03, 0.08  # how far calm water strays from its level, and the lowest bank
_SPARSE = 0.6  # of the returns that the land around gives
_LEAST_ODDS = 0.55
_JOINING_ODDS = 0.1  # with less, a rock that is awash stays ground
_OPEN_NODES, _OPEN_ODDS = 1000, 0.7  # about a hectare


def _columns(xyz: np.ndarray) -> Nodes:
    """Tall nodes around the median height. Fixed ones would cut the waves of a sea at 0 in two."""
    floor = np.array([0, 0, np.median(xyz[:, 2]) - 10])
    nodes = Nodes.of(xyz - floor, 3.0, 20.0)
    return nodes._replace(xyz=nodes.xyz + floor)


def _crowding(nodes: Nodes) -> np.ndarray:
    """(N): how many points share each point's node."""
    return np.bincount(nodes.of_point)[nodes.of_point]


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
) -> tuple[np.ndarray, np.ndarray]:
    """Which points of supposed `water` (N, 3), and of supposed `ground` (M, 3), are water.

    A region stays if it is level and below its banks. With the ground beside it at its level,
    its mean `odds` (N + M) of being water must be better than even. Of that ground, what is in
    doubt joins it.
    Open water needs no banks: what the network calls ground beside it may be more of the same.
    """
    nodes = _columns(water)
    table = around(nodes.xyz, nodes.xyz, 9, 10.0)
    piece = pieces_of(table, np.abs(nodes.xyz[table, 2] - nodes.xyz[:, 2:]) < 0.3)
    strays = np.abs(water[:, 2] - nodes.xyz[nodes.of_point, 2]).clip(max=0.3)
    sizes = np.bincount(piece)
    waves = means_by(piece, nodes.means(strays), len(sizes))
    passes = sizes >= _FEWEST_NODES
    own_odds = means_by(piece[nodes.of_point], odds[: len(water)], len(sizes))
    is_open = (sizes >= _OPEN_NODES) & (own_odds > _OPEN_ODDS)

    nearest = around(nodes.xyz, ground, 1, 8.0)[:, 0]
    near = np.flatnonzero(nearest >= 0)
    beside, region = nodes.xyz[nearest[near]], piece[nearest[near]]
    height, gap = ground[near, 2] - beside[:, 2], gaps(ground[near], beside)
    is_bank = gap > 2.5  # nearer ground may be the shore itself, or a bed under the water
    is_dense = np.zeros(len(sizes), bool)
    if len(near):
        on_land = means_by(region, _crowding(_columns(ground[near])), len(sizes))
        on_water = means_by(piece[nodes.of_point], _crowding(nodes), len(sizes))
        is_dense = (on_water > _SPARSE * on_land) & (on_land > 0)
    waves[is_dense & ~is_open] = 0  # a small, rough surface that returns every pulse is paving
    step = _BANK_HEIGHT + waves[region]
    banks, higher, lower = (
        np.bincount(region, is_bank & each, len(sizes))
        for each in (True, height > step, height < -step)
    )
    is_banked = (higher >= 0.35 * banks) & (lower <= 0.1 * higher)
    passes &= is_banked | (is_open & (lower <= 0.1 * banks))
    order = np.argsort(piece, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(piece[order])) + 1):
        if passes[first := piece[rows[0]]]:
            passes[first] = _is_level(nodes.xyz[rows], waves[first])

    at_level = np.abs(height) < 0.01 + 2 * np.where(is_dense, 0, waves)[region]
    shore_odds = odds[len(water) + near]
    members = np.concatenate([piece[nodes.of_point], region[at_level]])
    member_odds = np.concatenate([odds[: len(water)], shore_odds[at_level]])
    passes &= means_by(members, member_odds, len(sizes)) > _LEAST_ODDS
    joins = np.zeros(len(ground), bool)
    joins[near] = passes[region] & at_level & (shore_odds > _JOINING_ODDS)
    return passes[piece][nodes.of_point], joins
