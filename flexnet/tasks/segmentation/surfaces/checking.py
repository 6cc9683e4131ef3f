"""Applies the checks to the network's answers."""

import numpy as np

from ....data.scans.spec import ScanSpec
from ....formats.clouds.classes import (
    BRIDGE,
    BUILDING,
    GROUND,
    LOW_NOISE,
    WATER,
)
from .ground import Ground
from .missed import missed_ground
from .pieces import Nodes
from .water import water_among


def check_surfaces(
    xyz: np.ndarray, scores: np.ndarray, classes: np.ndarray, spec: ScanSpec
) -> None:
    """Corrects `classes` (N). `scores` (N, classes) are the probabilities of the points (N, 3)."""
    ground, water, building, bridge = map(spec.class_with, (GROUND, WATER, BUILDING, BRIDGE))

    def points_of(kind: int | None) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(classes == kind)
        return rows, xyz.take(rows, axis=0)

    wet, points = points_of(water)
    if len(wet):
        dry, land = points_of(ground)
        stays, joins = water_among(points, land, scores[np.concatenate([wet, dry]), water])
        classes[wet[~stays]], classes[dry[joins]] = ground, water
    rows, points = points_of(ground)
    if len(rows) == 0:
        return
    terrain, is_roof = Ground(points), np.zeros(len(rows), bool)
    decks, deck_points = points_of(bridge)
    if len(built := np.concatenate([points_of(building)[1], deck_points])):
        built = Nodes.of(built, 2.0, 1.5).xyz
        is_roof = terrain.roofs(built)
    if len(decks):
        classes[decks[~terrain.is_reached(deck_points, is_roof)]] = building
    is_mound = terrain.mounds(scores[rows, ground], is_roof)
    if len(built) and (noise := spec.class_with(LOW_NOISE)) is not None:
        classes[rows[terrain.pits(built, is_roof | is_mound)]] = noise
    dropped = rows[is_mound]
    others = scores[dropped]
    others[:, [ground, water, bridge]] = -1
    classes[dropped], classes[rows[is_roof]] = others.argmax(1), building
    sureness = terrain.nodes.means(np.where(classes[rows] == ground, scores[rows, ground], np.nan))
    odds = scores[:, ground].copy()
    odds[rows] = 0  # what was dropped stays so
    classes[missed_ground(xyz, odds, classes, spec, terrain.nodes.xyz, sureness)] = ground
