"""A vector for each point of a block, from a network's backbone or from all of it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..data.clouds.strays import find_strays
from ..errors import InputError
from .blocks import BlockPoints
from .cell_neighborhood import ADJOINING, CellNeighborhood


def as_tensors(xyz: np.ndarray, inputs: np.ndarray, device: torch.device) -> tuple[Tensor, ...]:
    """The points, features and offsets that a network takes."""
    dtype = torch.float32 if device.type == "mps" else torch.float64
    points, features = torch.from_numpy(xyz).to(device, dtype), torch.from_numpy(inputs).to(device)
    return points, features, torch.tensor([0, len(points)], device=device)


def point_vectors(
    network: Callable[..., Tensor], block: BlockPoints, device: torch.device
) -> np.ndarray:
    """(N, C) float32. As in training, the network sees the other points without the stray ones."""
    xyz, inputs, voxel_size = block.xyz, block.features, block.spec.voxel_size

    def vectors_of(rows: np.ndarray | slice) -> np.ndarray:
        vectors = network(*as_tensors(points := xyz[rows], inputs[rows], device))
        if len(vectors) != len(points):
            raise InputError(
                f"The network gives {len(vectors)} rows for {len(points)} points. A point task "
                "needs a head with a row for each point."
            )
        return vectors.float().cpu().numpy()

    is_stray = find_strays(xyz, voxel_size) != 0
    if not is_stray.any():
        return vectors_of(slice(None))
    seen = vectors_of(~is_stray)
    vectors = np.empty((len(xyz), seen.shape[1]), np.float32)
    vectors[~is_stray] = seen
    around = CellNeighborhood(xyz, is_stray, voxel_size).within(ADJOINING)
    vectors[is_stray] = vectors_of(around)[is_stray[around]]
    return vectors
