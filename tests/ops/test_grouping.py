"""Grouping points by their votes, on every backend."""

import numpy as np
import pytest
import torch

from flexnet.tasks.instances.grouping import group
from flexnet.tasks.instances.votes import Votes
from tests.objects import share_of_same


def voting(seed):
    """Objects of 3 to 1,500 points that touch or lie on each other, and points of none."""
    random = np.random.default_rng(seed)
    radii = np.array([0.7, 1, 2, 2, 5, 5, 1.5])
    centers = np.array(
        [[0, 0, 0], [2, 0, 0], [6, 0, 0], [6, 0, 9], [17, 0, 0], [17, 11, 0], [9] * 3]
    )
    objects = np.arange(len(radii)).repeat([3, 10, 100, 100, 1500, 1500, 50])
    steps = 0.7 * radii[objects, None] * random.normal(size=(len(objects), 3))
    points = centers[objects] + steps + [7e5, 7e6, 400]
    errors = 0.12 * radii[objects, None] * random.normal(size=steps.shape)
    sizes = [len(np.unique(np.floor(points[objects == each]), axis=0)) for each in range(7)]
    logs = np.log([radii, radii, sizes, [0.2] * 7]).T[objects]
    columns = errors - steps, logs[:, :2], logs[:, 2], logs[:, 3], np.where(objects < 6, 3, -3)
    votes = Votes(*(torch.tensor(each, dtype=torch.float32) for each in columns))
    return torch.tensor(points), votes, np.where(objects < 6, objects + 1, 0)


@pytest.mark.parametrize("seed", range(3))
def test_noisy_votes_give_objects_of_any_size(seed, device):
    points, votes, truth = voting(seed)
    found = group(points, votes, 0.8, 0.7).cpu().numpy() + 1
    assert share_of_same(truth, found) == 1 and np.array_equal(found == 0, truth == 0)


def test_a_fragment_joins_the_object_beside_it_or_else_none(device):
    points, votes, truth = voting(0)
    near, far = np.flatnonzero(truth == 5)[:40].reshape(2, -1)
    votes.offsets[near, 1] -= 8
    votes.offsets[far, 1] -= 60
    found = group(points, votes, 0.8, 0.7).cpu().numpy()
    assert (found[far] == -1).all() and len({*found[truth == 5]} - {-1}) == 1
    assert (found[near] >= 0).all()


def test_no_points_and_no_objects(device):
    points, votes, _ = voting(0)
    assert len(group(points[:0], Votes(*(each[:0] for each in votes)), 0.8, 0.7)) == 0
    assert (group(points, votes._replace(objectness=-votes.objectness.abs()), 0.8, 0.7) == -1).all()
