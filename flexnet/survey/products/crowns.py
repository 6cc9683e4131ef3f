"""The crowns of the trees that files tell apart by a `treeID`.

A crown is held as how far it reaches in 16 directions. Those of its pieces, from any chunks and
files, merge by their maxima.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...formats.clouds.base import CloudFile, xyz_of
from ...formats.clouds.coordinates import CoordinateSystem
from ...formats.clouds.object_ids import TREE_FIELD, as_ids, latest_field, means_none
from ..records import is_withheld
from ..store import grouped

_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_WAYS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_RIM = 0.05  # metres around its points, so that every crown has an area
_SQUARE = 64  # metres. Pieces are cut there, since an id may come again further on.
_WIDEST, _WIDEST_GAP = 80, 8  # metres, between the pieces of one crown
_SCRAP = 0.1  # of another piece's points. So small a one may lie further off.


class Crowns(NamedTuple):
    """Of T trees, in metres."""

    ids: np.ndarray  # (T)
    tops: np.ndarray  # (T, 3), each one's highest point
    reaches: np.ndarray  # (T, 16), along each of the directions
    points: np.ndarray  # (T)

    def take(self, rows: np.ndarray | slice) -> "Crowns":
        return Crowns(*(values[rows] for values in self))

    def outlines(self) -> np.ndarray:
        """(T, 16, 2): convex polygons around their points."""
        corners = np.linalg.inv(np.stack([_WAYS, np.roll(_WAYS, -1, axis=0)], axis=1))
        sides = self.reaches - self.tops[:, :2] @ _WAYS.T + _RIM
        pairs = np.stack([sides, np.roll(sides, -1, axis=1)], axis=2)
        return self.tops[:, None, :2] + np.einsum("wij,twj->twi", corners, pairs)


def _sorted_by(groups: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, ...]:
    """An order of the rows by group, where each group starts in it, and each one's highest row."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    heights, counts = heights[order], np.diff(starts, append=len(order))
    highest = np.flatnonzero(heights == np.maximum.reduceat(heights, starts).repeat(counts))
    return order, starts, order[highest[np.searchsorted(highest, starts)]]


def _pieces_of(xyz: np.ndarray, ids: np.ndarray) -> Crowns:
    squares = grouped(*np.floor(xyz[:, :2] / _SQUARE).T)[1]
    groups = np.unique(ids, return_inverse=True)[1] * (squares.max() + 1) + squares
    order, starts, tops = _sorted_by(groups, xyz[:, 2])
    x, y = xyz[order, 0], xyz[order, 1]
    reaches = [np.maximum.reduceat(east * x + north * y, starts) for east, north in _WAYS]
    return Crowns(ids[tops], xyz[tops], np.stack(reaches, 1), np.diff(starts, append=len(order)))


def _joined(parts: Sequence[Crowns]) -> Crowns:
    return Crowns(*map(np.concatenate, zip(*parts, strict=True)))


def _pieces_in(file: CloudFile, field: str, system: CoordinateSystem) -> Iterator[Crowns]:
    for columns in file.chunks():
        ids, xyz = as_ids(file, field, columns[field]), xyz_of(file, columns)
        rows = np.flatnonzero((ids != 0) & ~is_withheld(columns) & np.isfinite(xyz.sum(1)))
        if len(rows):
            yield _pieces_of(system.to_metres(xyz.take(rows, axis=0)), ids[rows])


def _trees_of(pieces: Crowns, files: np.ndarray) -> np.ndarray:
    """(T): which tree each piece is of. `files` (T) are in order.

    Pieces with one id that lie apart are other trees. So are all those of two files that each have
    a numbering of their own, which shows in that most of their shared ids lie apart.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    numbers = np.unique(pieces.ids, return_inverse=True)[1]
    places = np.column_stack([2 * _WIDEST * numbers, pieces.tops[:, :2]])
    pairs = KDTree(places).query_pairs(_WIDEST, output_type="ndarray")
    opposite = np.roll(pieces.reaches[pairs[:, 1]], len(_WAYS) // 2, axis=1)
    gaps, sizes = -(pieces.reaches[pairs[:, 0]] + opposite).min(1), pieces.points[pairs]
    is_scrap = sizes.min(1) < _SCRAP * sizes.max(1)
    pairs = pairs[gaps < np.where(is_scrap, 3 * _WIDEST_GAP, _WIDEST_GAP)]
    meetings, which, near = np.unique(files[pairs], axis=0, return_inverse=True, return_counts=True)
    of_file = np.split(numbers, np.searchsorted(files, np.arange(1, files[-1] + 1)))
    shared = [0 if a == b else len(np.intersect1d(of_file[a], of_file[b])) for a, b in meetings]
    pairs = pairs[(2 * near >= shared)[which.ravel()]]
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (len(files),) * 2)
    return connected_components(graph, directed=False)[1]


def _is_tree(pieces: Crowns) -> np.ndarray:
    ids, places = np.unique(pieces.ids, return_inverse=True)
    return ~means_none(ids, np.bincount(places, pieces.points))[places]


def crowns_in(files: Sequence[tuple[CloudFile, CoordinateSystem]]) -> Crowns | None:
    """None if no file has ids of trees. The files are then not read."""
    fields = [latest_field(file.fields, TREE_FIELD) for file, _ in files]
    if not any(fields):
        return None
    parts = [Crowns(np.zeros(0, "u1"), np.zeros((0, 3)), np.zeros((0, 16)), np.zeros(0, int))]
    for (file, system), field in zip(files, fields, strict=True):
        found = _pieces_in(file, field, replace(system)) if field else ()
        own = _joined([parts[0], *found])
        # Each file may have its own marker. Whether negative ids are any shows only in all files.
        parts.append(own.take((own.ids < 0) | _is_tree(own)))
    pieces = _joined(parts)
    numbers = np.arange(len(parts)).repeat([len(part.ids) for part in parts])
    is_tree = _is_tree(pieces)
    if len((pieces := pieces.take(is_tree)).ids) == 0:
        return pieces
    trees = _trees_of(pieces, numbers[is_tree])
    order, starts, tops = _sorted_by(trees, pieces.tops[:, 2])
    reaches = np.maximum.reduceat(pieces.reaches[order], starts)
    points = np.add.reduceat(pieces.points[order], starts)
    return Crowns(pieces.ids[tops], pieces.tops[tops], reaches, points)
