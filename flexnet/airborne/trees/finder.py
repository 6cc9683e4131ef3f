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
from ...tasks.instances.votes import Votes
from ...tasks.segmentation.heights import heights_above
from .canopy import VEGETATION_CODES, is_high, is_overtopped, is_plant

MARGIN = 32  # metres around a block: for the whole of a crown, and for what is around that
_LEAST_TOP = 2  # metres
_ROOF_CODES, _WIRE_CODES = (6, 17), (13, 14, 15, 16)
_TOUCHING, _MOST_TOUCHING = 2.0, 0.5  # metres from anything built, and the share of a tree
_OVER_ROOF, _MOST_OVER_ROOF = 4.0, 0.75  # the same, seen from above


def _distances(points: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    """(N): to the nearest of the `others`, or infinity beyond `reach`."""
    distances = np.full(len(points), np.inf)
    if len(others) and len(points):
        known, asked = (torch.from_numpy(np.ascontiguousarray(p)) for p in (others, points))
        squares, _, counts = (each.numpy() for each in ops.KnnIndex(known).query(asked, 1, reach))
        np.sqrt(squares[:, 0], out=distances, where=counts > 0)
    return distances


def _is_built(
    canopy: np.ndarray, trees: np.ndarray, xyz: np.ndarray, codes: np.ndarray, ground: np.ndarray
) -> np.ndarray:
    """For each number in `trees` (n): whether its `canopy` (n, 3) is eaves, a chimney or wire."""
    built = xyz[np.isin(codes, (*_ROOF_CODES, *_WIRE_CODES))]
    is_touching = np.isfinite(_distances(canopy, built, _TOUCHING))
    away = _distances(canopy[:, :2], xyz[np.isin(codes, _ROOF_CODES), :2], _OVER_ROOF)
    rows = np.flatnonzero(is_over := np.isfinite(away))
    is_over[rows] = away[rows] < _distances(canopy[rows, :2], ground[:, :2], _OVER_ROOF)
    touching, over, sizes = (np.bincount(trees, each) for each in (is_touching, is_over, None))
    return (touching > _MOST_TOUCHING * sizes) | (over > _MOST_OVER_ROOF * sizes)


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
        # A point that may be off by a whole radius would only smear a crown's outline.
        is_sure = (Votes.of(outputs).log_error < 0).cpu().numpy()
        return np.where(is_sure, finder.objects_among(inputs[0], outputs), -1)

    def ids(self, block: BlockPoints, codes: np.ndarray, lock: NetworkLock) -> np.ndarray:
        """(N) uint32, for its points with these `codes` (N)."""
        xyz, codes = block.xyz, np.where(block.is_unsampled(), codes, 0)
        rows = np.flatnonzero(is_plant(codes))
        ground = xyz.compress(codes == block.spec.ground_code, axis=0)
        heights = heights_above(ground, xyz.take(rows, axis=0), 2.0)
        rows, heights = rows[is_high(heights)], heights[is_high(heights)]
        found = np.full(len(xyz), -1)
        if len(rows) == 0:
            return ids_of(block, found)
        trees = 1 + self._trees_among(canopy := xyz.take(rows, axis=0), heights, lock)
        is_tree = np.bincount(trees, ~(heights < _LEAST_TOP)) > 0
        is_tree &= ~is_overtopped(canopy, trees)
        is_tree &= ~_is_built(canopy, trees, xyz, codes, ground)
        found[rows] = np.where(is_tree[trees], trees - 1, -1)
        return ids_of(block, found)
