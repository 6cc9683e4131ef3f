"""The stage that applies the checks to the network's prediction."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...data.clouds.spec import ScanSpec
from ...formats.clouds.classes import (
    BRIDGE,
    BUILDING,
    GROUND,
    LOW_NOISE,
    VEGETATION_BY_HEIGHT,
    WATER,
)
from ...tasks.segmentation.stages import BlockView, Prediction, Stage
from .ground import GroundPieces
from .missed import missed_ground
from .pieces import Nodes
from .undergrowth import undergrowth
from .wires import drop_lone_wires


@dataclass(frozen=True)
class SurfaceChecks(Stage):
    """Corrects ground, roofs and wires, a whole surface at a time.

    Each setting is a check that can be turned off. The ready model's card says what each finds.
    """

    version: ClassVar[int] = 3
    needs_probabilities: ClassVar[bool] = True

    wires: bool = True
    roofs: bool = True
    mounds: bool = True
    pits: bool = True
    undergrowth: bool = True
    missed_ground: bool = True

    def refine(self, view: BlockView, prediction: Prediction) -> None:
        classes, confidence, probabilities = prediction
        assert probabilities is not None
        before = classes.copy()
        self.check(view.xyz, probabilities.T, classes, view.block.spec)
        changed = np.flatnonzero(classes != before)
        confidence[changed] = probabilities[classes[changed], changed]

    def check(
        self, xyz: np.ndarray, scores: np.ndarray, classes: np.ndarray, spec: ScanSpec
    ) -> None:
        """Corrects `classes` (N) of points (N, 3), whose probabilities are `scores` (N, C)."""
        ground, water, building, bridge = map(spec.class_with, (GROUND, WATER, BUILDING, BRIDGE))
        if self.wires:
            drop_lone_wires(xyz, scores, classes, spec)
        if len(rows := np.flatnonzero(classes == ground)) == 0:
            return
        terrain, odds = GroundPieces(xyz.take(rows, axis=0)), scores[rows, ground]
        is_roof = is_mound = np.zeros(len(rows), bool)
        if len(built := xyz.compress((classes == building) | (classes == bridge), axis=0)):
            built = Nodes.of(built, 2.0, 1.5).xyz
        if self.roofs and len(built):
            is_roof = terrain.roofs(built)
        if self.mounds:
            is_mound = terrain.mounds(odds, is_roof)
        if self.pits and len(built) and (noise := spec.class_with(LOW_NOISE)) is not None:
            classes[rows[terrain.pits(built, is_roof | is_mound)]] = noise
        is_kept = (classes[rows] == ground) & ~is_mound & ~is_roof
        node_confidence = terrain.nodes.means(np.where(is_kept, odds, np.nan))
        if self.undergrowth:
            is_cover = (classes == building) | (classes == spec.class_with(VEGETATION_BY_HEIGHT))
            is_thicket = undergrowth(xyz, is_cover, terrain.nodes, node_confidence)
            node_confidence[is_thicket] = np.nan
            is_mound = is_mound | is_thicket[terrain.nodes.of_point]
        others = scores[rows[is_mound]]
        others[:, [kind for kind in (ground, water, bridge) if kind is not None]] = -1
        classes[rows[is_mound]], classes[rows[is_roof]] = others.argmax(1), building
        if self.missed_ground:
            odds = scores[:, ground].copy()
            odds[rows] = 0  # what was dropped stays so
            nodes = terrain.nodes.xyz
            classes[missed_ground(xyz, odds, classes, spec, nodes, node_confidence)] = ground
