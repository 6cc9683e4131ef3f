"""Finds what the network took for ground where few pulses reach the real one."""

import numpy as np

from ...survey.store import grouped
from .pieces import Nodes, around, gaps, planes

_CONFIDENT = 0.9
_FARTHEST = 6.0  # metres. A plane through nodes that lie farther off cuts through real ridges.
_COLUMN, _HEADROOM = 2.0, 2.0  # metres


def undergrowth(
    xyz: np.ndarray, is_cover: np.ndarray, nodes: Nodes, confidence: np.ndarray
) -> np.ndarray:
    """(M): the doubtful `nodes` of ground that are under cover, and above the sure ones nearby.

    Thickets and low branches can lead up from the terrain without a step, so they make no piece
    of their own. A crag is as high and as doubtful, but lies open to the sky.

    Args:
        xyz: (N, 3), all points. `is_cover` (N) says which are plants or buildings.
        confidence: (M), the odds that each node is ground, or NaN where it has been dropped.
    """
    found, terrain = np.zeros(len(confidence), bool), nodes.xyz[confidence > _CONFIDENT]
    if len(terrain) == 0 or len(rows := np.flatnonzero(confidence <= _CONFIDENT)) == 0:
        return found
    if len(rows := rows[_stand_above(terrain, nodes.xyz[rows])]):
        points = np.bincount(nodes.of_point)[rows]
        found[rows] = _are_covered(nodes.xyz[rows], points, xyz.compress(is_cover, axis=0))
    return found


def _stand_above(terrain: np.ndarray, places: np.ndarray) -> np.ndarray:
    table = around(terrain, places, 9)
    height, along, across = planes(terrain, table, places).T
    gap, reach = (gaps(terrain[rows], places) for rows in (table[:, 0], table[:, -1]))
    is_known = (table[:, -1] >= 0) & (reach < _FARTHEST)
    return is_known & (-height > 0.3 + 0.15 * gap + 0.5 * np.hypot(along, across))


def _are_covered(places: np.ndarray, points: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """(n): whether well above `places` (n, 3), `cover` has twice as many `points` (n) as they."""
    x, y = (np.floor(np.append(places[:, axis], cover[:, axis]) / _COLUMN) for axis in (0, 1))
    columns, column_of = grouped(x, y)
    own, theirs = np.split(column_of, [len(places)])
    tops = np.full(len(columns), np.nan)
    np.fmax.at(tops, own, places[:, 2])
    above = np.bincount(theirs, cover[:, 2] > tops.take(theirs) + _HEADROOM, len(columns))
    return (above >= 2 * np.bincount(own, points, len(columns)))[own]
