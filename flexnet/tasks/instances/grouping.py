"""Groups points into objects by where they vote, on the device that they are on.

This is quick shift (Vedaldi and Soatto, 2008): each vote joins a denser one nearby. The groups
then vote in turn, so an object may have any number of points.
"""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from ... import ops
from .votes import Votes, distances, members_of, voxel_shares

_NEIGHBORS = 12
_ROUNDS = 3
_CELL = 0.45  # radii, roughly. In finer cells, a vote's neighbours would all be too close to it.
_FLATTENING = 0.2  # of heights, in the search for candidates
_FRAGMENT_REACH = 3.0  # radii


class Groups(NamedTuple):
    """Each row has sums over a group's votes, so that groups merge by adding."""

    # (M, 8): its weight; its centre and radii, times that; its share of an object; its voxels
    sums: Tensor

    @property
    def wholeness(self) -> Tensor:
        """Its share of the size that it expects, with an allowance for chance in a small one."""
        share, voxels = self.sums[:, 6], self.sums[:, 7]
        return (share * (1 + 1 / voxels.sqrt())).float()

    def merged(self, into: Tensor, count: int) -> "Groups":
        return Groups(ops.sum_pool(self.sums, members_of(into, count)))

    def neighbors(self) -> tuple[Tensor, Tensor]:
        """(M, K) twice: the nearest groups, and how many of its radii away they are."""
        centers, radii = (self.sums[:, 1:6] / self.sums[:, :1]).float().split([3, 2], dim=1)
        places = centers * centers.new_tensor([1, 1, _FLATTENING])
        table = ops.KnnIndex(places).query(places, min(_NEIGHBORS, len(places)))[1].long()
        return table, distances(centers[table] - centers[:, None], radii[:, None])


def _uphill(table: Tensor, away: Tensor, ranks: Tensor, reach: Tensor | float) -> Tensor:
    """(M): where each group ends, if each joins the nearest of a higher rank within `reach`."""
    own, others = torch.arange(len(table), device=table.device), ranks[table]
    is_higher = (others > ranks[:, None]) | ((others == ranks[:, None]) & (table < own[:, None]))
    nearest, column = away.where(is_higher, torch.inf).min(1)
    parents = own.where(nearest >= reach, table[own, column])
    while not torch.equal(parents, further := parents[parents]):
        parents = further
    return parents


def _to_denser(groups: Groups, reach: float) -> Tensor:
    table, away = groups.neighbors()
    weights = groups.sums[:, 0].float()[table] * torch.exp(-2 * (away / reach).square())
    return _uphill(table, away, weights.sum(1), reach)


def _to_larger(groups: Groups, least_share: float) -> Tensor:
    """For the fragments alone."""
    wholeness = groups.wholeness
    return _uphill(*groups.neighbors(), wholeness, _FRAGMENT_REACH * (wholeness < least_share))


def _cells_of(centers: Tensor, log_radii: Tensor) -> tuple[Tensor, Tensor]:
    """In which votes are pooled at once. They lie on the map's own grid, as in other blocks."""
    octaves = ((log_radii + math.log(_CELL)) / math.log(2)).round()
    places = centers * centers.new_tensor([1, 1, _FLATTENING]) / octaves.exp2()
    places[:, 2:] += 2**20 * octaves  # a grid for each size
    return ops.voxel_clusters(places, 1.0)


def group(points: Tensor, votes: Votes, merge_distance: float, least_share: float) -> Tensor:
    """(N) int64 for `points` (N, 3) in voxels: each one's object, from 0, or -1 for none.

    Args:
        merge_distance: how near two groups must vote to be one, in the object's radii.
        least_share: of the size that its points expect, what a group must have to stand alone.
            A smaller one joins its neighbour. Without any, it needs half as much.
    """
    objects = torch.full((len(points),), -1, device=points.device)
    if len(rows := (votes.objectness > 0).nonzero()[:, 0]) == 0:
        return objects
    shares, votes = voxel_shares(points)[rows, None], Votes(*(each[rows] for each in votes))
    centers = points[rows] + votes.offsets
    cells, ends = _cells_of(centers, votes.log_radii[:, :1])
    centers = (centers - centers[0]).float()
    weights = shares * torch.exp(-2 * votes.log_error[:, None])
    wholeness = shares / votes.log_size[:, None].exp()
    weighted = weights * torch.cat([centers, votes.log_radii.exp()], 1)
    sums = torch.cat([weights, weighted, wholeness, shares], 1)
    groups = Groups(sums.double()).merged(cells, int(ends[-1]))
    of_cell = torch.arange(len(groups.sums), device=points.device)
    rounds = [functools.partial(_to_denser, reach=merge_distance)] * _ROUNDS
    # The smallest fragments go first, so that two halves of an object can still become whole.
    rounds += [functools.partial(_to_larger, least_share=s * least_share) for s in (0.3, 0.6, 1, 1)]
    for join in rounds:
        tops, into = join(groups).unique(return_inverse=True)
        groups, of_cell = groups.merged(into, len(tops)), into[of_cell]
    is_object = groups.wholeness >= least_share / 2
    objects[rows] = (is_object.cumsum(0) - 1).where(is_object, -1)[of_cell][cells.long()]
    return objects
