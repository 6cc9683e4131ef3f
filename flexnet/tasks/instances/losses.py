"""Teaches each point where its object is, where only some objects may be labelled."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ... import ops
from .votes import Votes, distances, members_of, voxel_shares

_UPRIGHT = 2.0  # the height of a centroid is less sure than its place, and counts for less
_LEAST_RADIUS = 0.7  # voxels
_MOST_LABELLED = 0.9


def objectness_loss(logits: Tensor, is_labelled: Tensor) -> Tensor:
    """Positive-unlabelled learning, after Elkan and Noto (2008).

    A point without an id is background, or else its object was skipped. The share of objects that
    have ids is estimated from the batch, so the skipped ones are not learnt as background.
    """
    probabilities = logits.sigmoid()
    share = (is_labelled.sum() / (probabilities.sum() + 1)).clamp(max=_MOST_LABELLED).detach()
    background = -torch.log1p(-share * probabilities)
    return torch.where(is_labelled, 2 * F.softplus(-logits), background).mean()


def vote_loss(votes: Votes, points: Tensor, instances: Tensor, offsets: Tensor) -> Tensor:
    """For packed `points` (N, 3) in voxels, with `instances` (N) that count anew in each cloud.

    The targets are those of what a crop shows of each object, however it was transformed.
    """
    loss = objectness_loss(votes.objectness, instances > 0)
    if len(rows := instances.nonzero()[:, 0]) == 0:
        return loss
    clouds = torch.bucketize(rows, offsets[1:], right=True)
    distinct, objects = (instances[rows] * len(offsets) + clouds).unique(return_inverse=True)
    members, shares = members_of(objects, len(distinct)), voxel_shares(points, offsets)[rows, None]
    sizes, points = ops.sum_pool(shares, members), points[rows]

    def mean(values: Tensor) -> Tensor:
        return (ops.sum_pool(values * shares, members) / sizes)[objects]

    steps = mean(points) - points
    x, y, z = mean(steps.square()).unbind(1)
    radii = (torch.stack([x + y, _UPRIGHT**2 * z], 1) + _LEAST_RADIUS**2).sqrt()
    sizes, votes = sizes[objects, 0], Votes(*(each[rows] for each in votes))
    errors = distances(votes.offsets - steps, radii)
    of_radii = (votes.log_radii - radii.log()).abs().mean(1)
    of_size = (votes.log_size - sizes.log()).abs()
    of_error = (votes.log_error - (errors.detach() + 0.1).log()).square()
    weights = shares[:, 0] / (sizes + 10).sqrt()  # scores count objects, and not points
    terms = 3 * errors + of_radii + 0.5 * of_size + 0.3 * of_error
    return loss + (weights * terms).sum() / weights.sum()
