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

MARGIN = 24  # metres around a block: for the whole of a crown, and for what is around that
_LEAST_TOP = 2  # metres
_ROOF_CODES, _WIRE_CODES = (6, 17), (13, 14, 15, 16)
_ON_WIRE, _ON_WALL, _ON_ROOF = 1.5, 1.0, 4.0  # metres. The last two are seen from above.
_MOST_ON_ROOF, _MOST_ON_WIRE = 0.75, 0.5  # of a tree's points


def _distances(points: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    """(N): to the nearest of the `others`, or infinity beyond `reach`."""
    distances = np.full(len(points), np.inf)
    if len(others) and len(points):
        known, asked = (torch.from_numpy(np.ascontiguousarray(p)) for p in (others, points))
        squares, _, counts = (each.numpy() for each in ops.KnnIndex(known).query(asked, 1, reach))
        np.sqrt(squares[:, 0], out=distances, where=counts > 0)
    return distances


def _is_over_a_roof(xy: np.ndarray, roofs: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """(N): whether a building is at hand, or at least nearer than any ground."""
    away = _distances(xy, roofs, _ON_ROOF)
    rows = np.flatnonzero((away > _ON_WALL) & np.isfinite(away))
    away[rows[away[rows] < _distances(xy[rows], ground, _ON_ROOF)]] = 0
    return away <= _ON_WALL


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
        roofs, wires = (xyz[np.isin(codes, kinds)] for kinds in (_ROOF_CODES, _WIRE_CODES))
        on_roof, sizes = (
            _is_over_a_roof(canopy[:, :2], roofs[:, :2], ground[:, :2]),
            np.bincount(trees),
        )
        on_wire = np.isfinite(_distances(canopy, wires, _ON_WIRE))
        is_tree &= np.bincount(trees, on_roof) <= _MOST_ON_ROOF * sizes
        is_tree &= np.bincount(trees, on_wire) <= _MOST_ON_WIRE * sizes
        found[rows] = np.where(is_tree[trees], trees - 1, -1)
        return ids_of(block, found)
