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
from .water import is_shore, water_among


@dataclass(frozen=True)
class SurfaceChecks(Stage):
    """Corrects ground, water, roofs and bridge decks, a whole surface at a time.

    Attributes:
        deck_probability: enough for a supposed building to become a deck, if the terrain runs
            onto it.
    """

    version: ClassVar[int] = 2
    needs_probabilities: ClassVar[bool] = True

    deck_probability: float = 0.2

    def refine(self, view: BlockView, prediction: Prediction) -> None:
        spec, xyz = view.block.spec, view.xyz
        classes, confidence, probabilities = prediction
        assert probabilities is not None
        before = classes.copy()
        check_surfaces(xyz, probabilities.T, classes, spec, self.deck_probability)
        changed = np.flatnonzero(classes != before)
        confidence[changed] = probabilities[classes[changed], changed]


def check_surfaces(
    xyz: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    spec: ScanSpec,
    deck_probability: float,
) -> None:
    """Corrects `classes` (N). `scores` (N, classes) are the probabilities of the points (N, 3)."""
    ground, water, building, bridge = map(spec.class_with, (GROUND, WATER, BUILDING, BRIDGE))

    def points_of(kind: int | None) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(classes == kind)
        return rows, xyz.take(rows, axis=0)

    (wet, points), banks = points_of(water), xyz[:0]
    if len(wet):
        dry, land = points_of(ground)
        stays, joins, banks = water_among(points, land, scores[np.concatenate([wet, dry]), water])
        classes[wet[~stays]], classes[dry[joins]] = ground, water
    rows, points = points_of(ground)
    if len(rows) == 0:
        return
    terrain, is_roof = GroundPieces(points), np.zeros(len(rows), bool)
    if len(built := xyz.compress((classes == building) | (classes == bridge), axis=0)):
        built = Nodes.of(built, 2.0, 1.5).xyz
        is_roof = terrain.roofs(built)
    is_close_call = (classes == building) & (scores[:, bridge] > deck_probability)
    may_span = (classes == bridge) | is_close_call
    if len(decks := np.flatnonzero(may_span)):
        is_reached = terrain.is_reached(xyz[decks], is_roof)
        classes[decks[is_reached]], classes[decks[~is_reached]] = bridge, building
    is_mound = terrain.mounds(scores[rows, ground], is_roof)
    if len(built) and (noise := spec.class_with(LOW_NOISE)) is not None:
        classes[rows[terrain.pits(built, is_roof | is_mound)]] = noise
    is_kept = (classes[rows] == ground) & ~is_mound & ~is_roof
    node_confidence = terrain.nodes.means(np.where(is_kept, scores[rows, ground], np.nan))
    is_cover = (classes == building) | (classes == spec.class_with(VEGETATION_BY_HEIGHT))
    is_thicket = undergrowth(xyz, is_cover, terrain.nodes, node_confidence)
    node_confidence[is_thicket] = np.nan
    dropped = rows[is_mound | is_thicket[terrain.nodes.of_point]]
    others = scores[dropped]
    others[:, [ground, water, bridge]] = -1
    classes[dropped], classes[rows[is_roof]] = others.argmax(1), building
    odds = scores[:, ground].copy()
    odds[rows] = 0  # what was dropped stays so
    classes[missed_ground(xyz, odds, classes, spec, terrain.nodes.xyz, node_confidence)] = ground
    if len(banks):  # last, or a cliff would seem to stand above the ground at its own foot
        wet, points = points_of(water)
        classes[wet[is_shore(points, banks)]] = ground
