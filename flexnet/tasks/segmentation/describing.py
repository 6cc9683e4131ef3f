"""Each point's vector before the network's last layer, from the blocks that labels come from."""

import numpy as np

from ...data.scans.strays import find_strays
from ...errors import InputError
from ...models.protocols import HasBackbone
from ...survey.engine import Survey
from ...survey.records import points_of
from .blockwise import Blockwise, Ground
from .classifying import as_tensors
from .vicinity import ADJOINING, Vicinity


def _vectors(blockwise: Blockwise, xyz: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    predictor = blockwise.predictor
    with predictor.network(folded=False) as network:
        return network.features(*as_tensors(xyz, inputs, predictor.device)).float().cpu().numpy()


def _of_block(blockwise: Blockwise, xyz: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """As for labels, stray points are kept from the others' sight."""
    is_stray = find_strays(xyz, blockwise.spec.voxel_size) != 0
    seen = _vectors(blockwise, xyz[~is_stray], inputs[~is_stray])
    if not is_stray.any():
        return seen
    vectors = np.empty((len(xyz), seen.shape[1]), np.float32)
    around = Vicinity(xyz, is_stray, blockwise.spec.voxel_size).within(ADJOINING)
    vectors[~is_stray] = seen
    vectors[is_stray] = _vectors(blockwise, xyz[around], inputs[around])[is_stray[around]]
    return vectors


def features_of(survey: Survey, blockwise: Blockwise, category: str | None) -> np.ndarray:
    """(N, C) for a survey of one scan. Points that the network does not see get zeros."""
    model, spec = blockwise.predictor.model, blockwise.spec
    if not isinstance(model, HasBackbone):
        raise InputError(
            f"{type(model).__name__} gives no features. Give it a method "
            "features(points, features, offsets) that returns (N, C)."
        )
    (tile,) = survey.tiles.values()
    nothing = _vectors(blockwise, np.zeros((0, 3)), np.zeros((0, spec.in_channels), np.float32))
    vectors = np.zeros((tile.outline.rows, nothing.shape[1]), np.float32)
    for region in survey.regions([tile]):
        if (store := region.store) is not None:
            for block in blockwise.blocks_of(Ground(store, region.owned)):
                records, own = block.read(store, region.owned)
                inputs = spec.features_of(store, records, category)
                found = _of_block(blockwise, points_of(records), inputs)[:own]
                for _, part, rows in store.by_tile(records["row"][:own]):
                    vectors[rows] = found[part]
        survey.release(region)
    return vectors
