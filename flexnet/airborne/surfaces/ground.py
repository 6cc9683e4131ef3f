"""Finds the pieces of supposed ground that are no part of the terrain."""

import numpy as np

from .pieces import Nodes, around, gaps, means_by, planes, smooth_pieces

_NEIGHBORS = 9
# In nodes. A piece is held against the larger ones that have passed. The largest pass unchecked.
_PIECE_SIZES = 3000, 300, 30, 5, 0
_MOUND_HEIGHT = 0.9  # above the terrain's plane, at the least
_MOUND_SLOPE = 0.2  # and so much more for each metre from that terrain
_CONFIDENT, _TINY = 0.93, 30  # a piece stays if the network is this sure of it, unless it is tiny
_FACE_WIDTH, _FACE_HEIGHT = 3.0, 8.0


def _is_on_a_face(terrain: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(n): the `places` (n, 3) that lie under the brink of a cliff, and above its foot."""
    table = around(terrain, places, 2 * _NEIGHBORS, _FACE_WIDTH)
    heights = np.where(table >= 0, terrain[table, 2], places[:, 2:])
    return (heights.max(1) > places[:, 2]) & (np.ptp(heights, axis=1) > _FACE_HEIGHT)


class GroundPieces:
    """The points `xyz` (N, 3) that the network took for ground, in smooth pieces."""

    def __init__(self, xyz: np.ndarray) -> None:
        self.nodes = Nodes.of(xyz, 1.0, 1.5)
        self.piece = smooth_pieces(self.nodes.xyz)
        self.sizes = np.bincount(self.piece)

    def _shares(self, rows: np.ndarray, part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """For each piece: the mean of `part` over those of its `rows` that are in the `whole`."""
        count = len(self.sizes)
        some, all_ = (np.bincount(self.piece[rows], v, count) for v in (part * whole, whole))
        return some / all_.clip(1)

    def _means(self, values: np.ndarray) -> np.ndarray:
        return means_by(self.piece, values, len(self.sizes))

    def _are_flat(self) -> np.ndarray:
        """For each piece. Unlike a crag or the land above a cliff, a wide roof is."""
        heights = self.nodes.xyz[:, 2]
        return self._means(np.abs(heights - self._means(heights)[self.piece]) < 1.5) > 0.9

    def roofs(self, buildings: np.ndarray) -> np.ndarray:
        """(N): pieces that carry on the level of the `buildings` (n, 3) all around them.

        From the middle of a very wide roof, the network cannot see an edge.
        """
        nodes = self.nodes.xyz
        rows = around(nodes, buildings, 1, 4.0)[:, 0]
        rim, rows = buildings[rows >= 0], rows[rows >= 0]
        is_level = np.abs(rim[:, 2] - nodes[rows, 2]) < 0.4
        is_ringed = self._shares(rows, is_level, rows >= 0) > 0.7
        touching = np.bincount(self.piece[rows], is_level, len(self.sizes))
        is_roof = is_ringed & self._are_flat() & (touching > 1.5 * np.sqrt(self.sizes))
        of_node = is_roof[self.piece]
        # With no other ground in sight, nothing says that this level is raised.
        return of_node[self.nodes.of_point] & ~of_node.all()

    def mounds(self, confidence: np.ndarray, is_gone: np.ndarray) -> np.ndarray:
        """(N): pieces that stand above all the terrain around them, without what `is_gone`."""
        nodes, piece = self.nodes.xyz, self.piece
        piece_confidence = self._means(self.nodes.means(confidence))
        is_doubted = ((piece_confidence < _CONFIDENT) | (self.sizes < _TINY))[piece]
        is_out = self.nodes.means(is_gone) > 0
        size = np.where(is_out, 0, self.sizes[piece])
        has_passed = ~is_out & (size >= min(_PIECE_SIZES[0], size.max()))
        for least in _PIECE_SIZES[1:]:
            is_due = (size >= least) & ~has_passed & ~is_out
            if len(rows := np.flatnonzero(is_due & is_doubted)):
                is_out[rows] = self._stand_above(nodes[has_passed], rows)
            has_passed |= is_due & ~is_out
        return is_out[self.nodes.of_point] & ~is_gone

    def _stand_above(self, terrain: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For the nodes of whole pieces. The terrain's slope is carried on to each one's border."""
        own, piece = self.nodes.xyz[rows], self.piece[rows]
        table = around(terrain, own, _NEIGHBORS)
        gap = gaps(terrain[table[:, 0]], own)
        is_high = -planes(terrain, table, own)[:, 0] > _MOUND_HEIGHT + _MOUND_SLOPE * gap
        is_high &= ~_is_on_a_face(terrain, own)
        narrowest = np.full(len(self.sizes), np.inf)
        np.minimum.at(narrowest, piece, gap)
        is_border = gap < narrowest[piece] + 3
        is_raised = self._shares(rows, is_high, is_border) >= 0.75
        # Rough land with the terrain on one side only is a cliff. An object has it all around.
        ways = (terrain[table[:, 0], :2] - own[:, :2]).T / gap.clip(0.01)
        drift = np.hypot(*(self._shares(rows, way, is_border) for way in ways))
        return (is_raised & ((self.sizes < _TINY) | (drift < 0.5) | self._are_flat()))[piece]

    def pits(self, buildings: np.ndarray, is_gone: np.ndarray) -> np.ndarray:
        """(N): tiny pieces far below the terrain and under `buildings`, whose glass mirrors."""
        nodes, is_tiny = self.nodes.xyz, (self.sizes < _TINY)[self.piece]
        terrain = nodes[~is_tiny & (self.nodes.means(is_gone) == 0)]
        if len(terrain) == 0 or len(rows := np.flatnonzero(is_tiny)) == 0:
            return np.zeros(len(is_gone), bool)
        own, table = nodes[rows], around(terrain, nodes[rows], _NEIGHBORS)
        depths = terrain[table, 2].min(1) - own[:, 2]
        is_deep = depths > 3 + 0.7 * gaps(terrain[table[:, 0]], own)
        is_covered = around(buildings, own, 1, 3.0)[:, 0] >= 0
        is_pit = self._shares(rows, is_deep & is_covered, rows >= 0) > 0.9
        return is_pit[self.piece][self.nodes.of_point] & ~is_gone
