"""Finds ground that the network missed."""

import numpy as np

from ...data.clouds.spec import ScanSpec
from ...formats.clouds.classes import BUILDING, VEGETATION_BY_HEIGHT
from .pieces import Nodes, around, gaps, means_by, planes, smooth_pieces

_TERRACE_ODDS, _TERRACE_CONTACT = 0.12, 0.35  # of being ground, and as a share of the border
_CLOSE_CALL = 0.2  # the odds that are enough for a point that lies on the terrain
_CONFIDENT = 0.8  # doubtful ground may be a smooth canopy, and must not spread


def missed_ground(
    xyz: np.ndarray,
    odds: np.ndarray,
    classes: np.ndarray,
    spec: ScanSpec,
    nodes: np.ndarray,
    confidence: np.ndarray,
) -> np.ndarray:
    """(N): which points (N, 3), with these `odds` and `classes`, are ground after all.

    `nodes` (M, 3) is the ground so far, and its `confidence` (M) is NaN where a check dropped it.
    Only buildings and vegetation are taken: a user's own class may well lie on the ground.
    """
    is_missed, is_built = np.zeros(len(xyz), bool), classes == spec.class_with(BUILDING)
    if len(terrain := nodes[confidence >= 0]) and len(rows := np.flatnonzero(is_built)):
        is_missed[rows] = _terraces(terrain, xyz.take(rows, axis=0), odds[rows])
    may_be = (odds > _CLOSE_CALL) & (is_built | (classes == spec.class_with(VEGETATION_BY_HEIGHT)))
    if len(terrain := nodes[confidence > _CONFIDENT]) and len(rows := np.flatnonzero(may_be)):
        is_missed[rows] |= _lie_on(terrain, xyz[rows])
    return is_missed


def _terraces(terrain: np.ndarray, built: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """(n): the points of supposed buildings (n, 3) that the terrain runs into, without a step.

    A terrace or a crag has a wall on some sides only. A house on a slope meets the terrain along
    less of its border, or the network gives it no `odds` (n) of being ground.
    """
    nodes = Nodes.of(built, 1.0, 1.5)
    piece, near = smooth_pieces(nodes.xyz), around(terrain, nodes.xyz, 4, 2.5)
    x, y, z = (nodes.xyz[:, None] - terrain[near]).T
    is_near, gap = near.T >= 0, np.hypot(x, y)
    meets = (is_near & (np.abs(z) < 0.15 + 0.25 * gap)).any(0)
    size, border, contact = (np.bincount(piece, each) for each in (None, is_near.any(0), meets))
    passes = means_by(piece, nodes.means(odds), len(size)) > _TERRACE_ODDS
    passes &= (contact > _TERRACE_CONTACT * border) & (contact > 1.5 * np.sqrt(size))
    overhangs = (is_near & (gap < 0.7) & (z > 1)).any(0)
    return (passes[piece] & ~overhangs)[nodes.of_point]


def _lie_on(terrain: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(n): which `points` (n, 3) are on the terrain, which is less exact in gaps and on slopes."""
    table = around(terrain, points, 6)
    height, along, across = planes(terrain, table, points).T
    gap = gaps(terrain[table[:, 0]], points)
    return (gap < 4) & (np.abs(height) < 0.1 + 0.15 * gap + 0.2 * np.hypot(along, across))
