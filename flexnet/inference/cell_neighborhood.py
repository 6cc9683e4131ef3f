"""The part of a block around some of its points, for another look at just that part."""

import numpy as np
import torch

from .. import ops
from ..survey.blocks import SPARSE_CELL_POINTS, lots_of
from ..survey.store import CELL_VOXELS, grouped

ADJOINING = 1.5  # the reach of a cell and the eight around it


class CellNeighborhood:
    """Of the `chosen` ones among the points `xyz` (N, 3). Reaches are in ground cells."""

    def __init__(self, xyz: np.ndarray, chosen: np.ndarray, voxel_size: float) -> None:
        size, self.xyz = CELL_VOXELS * voxel_size, xyz
        cells, self.rows = grouped(np.floor(xyz[:, 0] / size), np.floor(xyz[:, 1] / size))
        places = torch.from_numpy(cells).double()
        index = ops.KnnIndex(places[np.unique(self.rows[chosen])])
        self.distances = index.query(places, 1)[0][:, 0].sqrt().numpy()

    def within(self, reach: float) -> np.ndarray:
        """(N)"""
        return (self.distances <= reach).take(self.rows)

    def sample(self, reach: float) -> np.ndarray:
        """(N): as thinly as a block reads its wide margin."""
        shares = (self.distances <= reach) * SPARSE_CELL_POINTS / np.bincount(self.rows)
        return lots_of(self.xyz) < shares.take(self.rows)
