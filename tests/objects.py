"""Generated yards with balls and posts, and ways to compare objects that need no flexnet."""

import numpy as np

from flexnet.data import Cloud, write_cloud

CORNER = np.array([5e5, 54e5, 300])
FLOOR, BALL, POST = 2, 6, 15


def yard(seed, side=24):
    """Its field `thing` numbers the objects from 1, and `label` has their classes."""
    random = np.random.default_rng(seed)
    places = np.stack(np.meshgrid(*[np.arange(2, side, 4.0)] * 2), -1).reshape(-1, 2)
    parts = [random.random((3 * side**2, 3)) * [side, side, 0.03]]
    labels = [FLOOR]
    for place in places + random.uniform(-0.8, 0.8, places.shape):
        ways, radius = random.normal(size=(90, 3)), random.uniform(0.7, 1.1)
        labels.append(random.choice([BALL, POST]))
        if labels[-1] == BALL:
            points = radius * ways / np.linalg.norm(ways, axis=1, keepdims=True) + [0, 0, 2]
        else:
            points = 0.15 * ways + random.uniform(1, 5, (90, 1)) * [0, 0, 1]
        parts.append(points + [*place, 0])
    things = np.arange(len(parts), dtype=np.int32).repeat(list(map(len, parts)))
    order = random.permutation(len(things))
    fields = {"thing": things[order], "label": np.int32(labels)[things[order]]}
    return Cloud(np.concatenate(parts)[order] + CORNER + [200 * seed, 0, 0], None, fields)


def write_yards(root):
    for seed, split in enumerate(["train", "train", "val", "test", "test"]):
        write_cloud(root / split / f"{seed}.laz", yard(seed))
    return root


def ious(truth, found):
    """(true objects, found objects), by brute force; and the ids of the found ones."""
    own, others = (np.setdiff1d(ids, [0]) for ids in (truth, found))
    first, second = (truth == own[:, None]) * 1.0, (found == others[:, None]) * 1.0
    shared = first @ second.T
    return shared / (first.sum(1)[:, None] + second.sum(1) - shared), others


def share_of_same(one, other):
    """Of the objects in either, those that the other has too, with nearly the same points."""
    table = ious(one, other)[0]
    return (table > 0.9).sum() / max(table.shape)
