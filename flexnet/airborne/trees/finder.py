"""Tells the trees of a block apart, once its points have their classes."""

import numpy as np
import torch

from ... import ops
from ..._files import PathLike, sha256
from ...batch.overlap import NetworkLock
from ...data.clouds.spec import ScanSpec
from ...errors import InputError
from ...formats.clouds.chunks import HEIGHT_FIELD
from ...inference.blocks import BlockPoints
from ...inference.embeddings import as_tensors
from ...pretrained import TREES_FILE
from ...store.checkpoint import load_checkpoint
from ...tasks.instances.ids import ids_of
from ...tasks.instances.predictor import ObjectFinder
from ...tasks.segmentation.heights import heights_above
from .canopy import VEGETATION_CODES, is_high, is_overtopped, is_plant

MARGIN = 24  # metres around a block: for the whole of a crown, and for what is around that
_LEAST_TOP = 2  # metres
_ROOF_CODES, _WIRE_CODES = (6, 17), (13, 14, 15, 16)
_ON_ROOF, _ON_WIRE = 1.0, 1.5  # metres: from above, and in any direction
_MOST_ON_ROOF, _MOST_ON_WIRE = 0.75, 0.5  # of a tree's points


def _share_near(others: np.ndarray, xyz: np.ndarray, trees: np.ndarray, reach: float) -> np.ndarray:
    """For each tree, how much of it is within `reach` of one of the `others`."""
    index = ops.KnnIndex(torch.from_numpy(np.ascontiguousarray(others)))
    is_near = index.query(torch.from_numpy(np.ascontiguousarray(xyz)), 1, reach)[2].numpy()
    return np.bincount(trees, is_near) / np.bincount(trees).clip(1)


class TreeFinder:
    """For a model of classes with that `spec`. `weights` is a run of `experiment=trees`."""

    def __init__(self, spec: ScanSpec, weights: PathLike | None, device: torch.device) -> None:
        if spec.ground_code is None or not {*spec.output_codes} & {*VEGETATION_CODES}:
            raise InputError(
                "trees=true needs a class named ground, and one that is written as 3, 4 or 5. "
                f"The model has: {', '.join(spec.class_names)}."
            )
        checkpoint = load_checkpoint(weights or TREES_FILE)
        self.finder = ObjectFinder.from_checkpoint(checkpoint, device)
        if self.finder.spec.inputs != [HEIGHT_FIELD]:
            raise InputError(f"trees: {weights} is not from experiment=trees.")
        self.digest = sha256(checkpoint.path)

    def _trees_among(self, xyz: np.ndarray, heights: np.ndarray, lock: NetworkLock) -> np.ndarray:
        finder, spec = self.finder, self.finder.spec
        scales = {} if np.isnan(heights).any() else spec.field_scales
        inputs = as_tensors(xyz, spec.features(heights[:, None], scales, None), finder.device)
        with finder.network() as network, lock:
            outputs = network(*inputs).float()
        return finder.objects_among(inputs[0], outputs)

    def ids(self, block: BlockPoints, codes: np.ndarray, lock: NetworkLock) -> np.ndarray:
        """(N) uint32, for its points with these `codes` (N)."""
        xyz, codes = block.xyz, np.where(block.is_unsampled(), codes, 0)
        rows = np.flatnonzero(is_plant(codes))
        ground = xyz.compress(codes == block.spec.ground_code, axis=0)
        heights = heights_above(ground, xyz.take(rows, axis=0), 2.0)
        rows, heights, found = (
            rows[is_high(heights)],
            heights[is_high(heights)],
            np.full(len(xyz), -1),
        )
        if len(rows) == 0:
            return ids_of(block, found)
        trees = 1 + self._trees_among(canopy := xyz.take(rows, axis=0), heights, lock)
        is_tree = np.bincount(trees, ~(heights < _LEAST_TOP)) > 0
        is_tree &= ~is_overtopped(canopy, trees)
        if len(roofs := xyz[np.isin(codes, _ROOF_CODES), :2]):
            is_tree &= _share_near(roofs, canopy[:, :2], trees, _ON_ROOF) <= _MOST_ON_ROOF
        if len(wires := xyz[np.isin(codes, _WIRE_CODES)]):
            is_tree &= _share_near(wires, canopy, trees, _ON_WIRE) <= _MOST_ON_WIRE
        found[rows] = np.where(is_tree[trees], trees - 1, -1)
        return ids_of(block, found)
