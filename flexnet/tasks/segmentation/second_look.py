"""The stage that labels the land around deep noise again, without that noise."""

from dataclasses import dataclass

import numpy as np

from ...data.clouds.spec import ScanSpec
from ...formats.clouds.classes import GROUND, LOW_NOISE
from ...inference.cell_neighborhood import CellNeighborhood
from ...survey.store import CELL_VOXELS
from .heights import heights_above
from .stages import BlockView, Prediction, Stage

# In ground cells around deep noise: what is labelled again, and the margin that is read with it.
_RELABELLED_CELLS = 2.3
_MARGIN_CELLS = 1.5


@dataclass(frozen=True)
class SecondLook(Stage):
    """Noise far below the ground misleads the network about the points above it.

    Attributes:
        depth: how far below the ground such noise lies, in voxels.
        repeats: the most times that the network is run again.
        hides_all_noise: hide the shallower noise nearby too. Left by itself, the rest of a blotch
            may look like ground.
    """

    depth: float = 3.0
    repeats: int = 2
    hides_all_noise: bool = True

    def _deep_noise(self, spec: ScanSpec, xyz: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """The rows of the points that were taken for noise, and lie well under the ground."""
        rows = np.flatnonzero(classes == spec.class_with(LOW_NOISE))
        if len(rows) == 0:
            return rows
        ground = xyz.compress(classes == spec.class_with(GROUND), axis=0)
        heights = heights_above(ground, xyz[rows], 2 * spec.voxel_size)
        return rows[heights < -self.depth * spec.voxel_size]

    def refine(self, view: BlockView, prediction: Prediction) -> None:
        spec, xyz = view.block.spec, view.xyz
        is_clean = np.ones(len(xyz), bool)  # not yet taken for noise
        relabelled = np.ones(len(xyz), bool)  # by the latest pass
        for _ in range(self.repeats):
            noise = self._deep_noise(spec, xyz, prediction.classes)
            if len(noise := noise[relabelled[noise]]) == 0:
                break
            around = CellNeighborhood(xyz, noise, spec.voxel_size)
            relabelled = around.within(_RELABELLED_CELLS)
            is_clean[noise] = False
            if self.hides_all_noise:
                is_clean &= ~relabelled | (prediction.classes != spec.class_with(LOW_NOISE))
            relabelled &= is_clean
            context = around.within(_RELABELLED_CELLS + _MARGIN_CELLS)
            context |= around.sample(_RELABELLED_CELLS + spec.context / CELL_VOXELS)
            context &= is_clean
            _replace(prediction, relabelled, view.predict(context), relabelled[context])


def _replace(old: Prediction, where: np.ndarray, new: Prediction, chosen: np.ndarray) -> None:
    """The points in the mask `where` get the values of the `chosen` ones of `new`."""
    for own, theirs in zip(old, new, strict=True):
        if own is not None and theirs is not None:
            for row, new_row in zip(*np.atleast_2d(own, theirs), strict=True):
                row[where] = new_row[chosen]  # row by row is several times as fast
