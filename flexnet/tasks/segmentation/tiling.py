"""Takes a scene through the network tile by tile, in smaller ones if memory runs out."""

import abc
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...data.scans.points import points_of
from ...data.scans.scene import Scene
from ...data.scans.spec import ScanSpec
from ...data.scans.tiles import Tile, plan_tiles
from ...errors import InputError, is_out_of_memory
from ..overlap import Turns
from ..predictor import Predictor
from .classifying import Classifier
from .results import Labelled

_FEWEST_TILE_POINTS = 2000

log = logging.getLogger(__name__)


class TileLabeller(Predictor, abc.ABC):
    """The part of `ScanLabeller` that works on tiles. Its settings are explained there."""

    spec: ScanSpec
    turns: Turns
    tile_points: int
    overlap: float
    votes: int
    confidence: bool
    most_points: int  # in a tile with its overlap
    _has_shrunk = False  # whether that is what the device has shown to fit

    def plan(self, scene: Scene, within: Tile | None = None) -> list[Tile]:
        return plan_tiles(
            scene, self.tile_points, self.overlap, self.most_points, self.spec.context, within
        )

    def _classify(
        self, scene: Scene, records: np.ndarray, confidence: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        allowed = self.spec.categories[scene.category]["classes"] if scene.category else slice(None)
        with self.network() as network:
            classifier = Classifier(
                network, self.spec, self.device, self.votes, allowed, confidence, self.turns
            )
            return classifier(points_of(records), scene.features(self.spec, records))

    def _classified(self, scene: Scene, tile: Tile, confidence: bool) -> Iterator[tuple[Any, ...]]:
        """Records, how many are its own, classes and confidence. In pieces, if memory runs out."""
        records, own = tile.read(scene)
        found, size = None, len(records)
        try:
            if not self._has_shrunk or tile.size(scene.store) <= tile.parts * self.most_points:
                found = self._classify(scene, records, confidence)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if size < _FEWEST_TILE_POINTS:
                raise InputError(
                    f"{self.device} has no memory for even {size:,} points. Free some there."
                ) from error
            self.most_points, self._has_shrunk = min(self.most_points, size // 2), True
            log.warning(f"Out of memory. Going on with tiles of {self.most_points:,} points.")
        if found:
            yield records, own, *found
            return
        del records
        for smaller in self.plan(scene, tile):
            yield from self._classified(scene, smaller, confidence)

    def label_tile(self, scene: Scene, tile: Tile) -> Labelled:
        pieces = [
            [values[:own] for values in (records, *found)]
            for records, own, *found in self._classified(scene, tile, self.confidence)
        ]
        records, classes, confidence = map(np.concatenate, zip(*pieces, strict=True))
        return Labelled(records, classes, confidence if self.confidence else None)
