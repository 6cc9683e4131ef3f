"""A surface as a graph of nodes, and the pieces that it falls into."""

from typing import NamedTuple

import numpy as np
import torch

from ... import ops
from ...ops.grids import own_neighbors
from ...ops.terrain import fit_planes


class Nodes(NamedTuple):
    """Points averaged in small boxes."""

    xyz: np.ndarray  # (M, 3)
    of_point: np.ndarray  # (N)

    @classmethod
    def of(cls, xyz: np.ndarray, width: float, height: float) -> "Nodes":
        size = np.array([width, width, height])
        boxes = ops.voxel_sample(torch.from_numpy(xyz / size), 1.0)
        return cls(boxes.points.numpy() * size, boxes.parents.table[:, 0].numpy())

    def means(self, values: np.ndarray) -> np.ndarray:
        return means_by(self.of_point, values, len(self.xyz))


def means_by(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count): the mean of the `values` (N) in each of the `groups` (N); 0 for an empty one."""
    return np.bincount(groups, values, count) / np.bincount(groups, minlength=count).clip(1)


def around(
    known: np.ndarray, places: np.ndarray, count: int, reach: float | None = None
) -> np.ndarray:
    """(n, count): the rows of `known` nearest to each place, seen from above; -1 beyond `reach`."""
    flat = [torch.from_numpy(np.ascontiguousarray(each[:, :2])) for each in (known, places)]
    return ops.KnnIndex(flat[0]).query(flat[1], count, reach)[1].numpy()


def around_each(nodes: np.ndarray, count: int, reach: float) -> np.ndarray:
    """`around(nodes, nodes, ...)`, but faster."""
    flat = torch.from_numpy(np.ascontiguousarray(nodes[:, :2]))
    return own_neighbors(flat, torch.tensor([0, len(flat)]), count, reach).numpy()


def pieces_of(table: np.ndarray, is_joined: np.ndarray) -> np.ndarray:
    """(M): the lowest row that each is connected to, where it `is_joined` to its `table` (M, K).

    `scipy.sparse.csgraph` has this, but takes 0.2 s to import, longer than a small tile to label.
    """
    first, columns = np.nonzero(is_joined & (table >= 0))
    second, roots = table[first, columns], np.arange(len(table))
    while len(first):
        roots[np.maximum(first, second)] = np.minimum(first, second)
        while (roots != (higher := roots[roots])).any():
            roots = higher
        first, second = roots[first], roots[second]
        first, second = first[first != second], second[first != second]
    return roots


def planes(known: np.ndarray, table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(n, 3): through each place's rows of `known`, the height above the place and two slopes."""
    points, rows, centers = map(torch.from_numpy, (known, table, places))
    return fit_planes(points, rows, centers, 1.0, False).numpy()


def gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n): how far apart two sets of points (n, 3) are, seen from above."""
    return np.hypot(first[:, 0] - second[:, 0], first[:, 1] - second[:, 1])


def smooth_pieces(nodes: np.ndarray) -> np.ndarray:
    """Neighbours are joined if the step between them is small, or follows the slope at both."""
    table = around_each(nodes, count=9, reach=12.0)
    local = (nodes - nodes[0]).astype(np.float32)
    x, y, z = (each.take(table) - each[:, None] for each in np.ascontiguousarray(local.T))
    distance, slopes = np.sqrt(x * x + y * y), planes(nodes, table, nodes)[:, 1:].T
    is_joined = np.abs(z) < np.minimum(0.3 + distance, 1.3)
    here, there = slopes[:, :, None], slopes.take(table, axis=1)
    misses = np.maximum(*(np.abs(z - along * x - across * y) for along, across in (here, there)))
    return pieces_of(table, is_joined | (misses < 0.3 + 0.15 * distance))
