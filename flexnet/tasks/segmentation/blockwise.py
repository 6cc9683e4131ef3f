"""Takes ground through the network block by block, in smaller ones if memory runs out."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from ...batch.overlap import Turns, workers_for
from ...errors import InputError, is_out_of_memory
from ...models.protocols import KnowsItsMemory
from ...survey.blocks import Block, Limits, plan_blocks
from ...survey.records import points_of
from ...survey.store import Store
from ..predictor import Predictor
from .classifying import Classifier

_FEWEST_BLOCK_POINTS = 2000
_NETWORK_SHARE = 0.55  # of memory_gb, where the network shares that with the files
_BLOCKS_SHARE = 0.25  # for the blocks that are before or after the network
_BLOCK_BYTES, _WITH_MARGIN = 200, 1.3  # for each point of those; a block's points over its own

log = logging.getLogger(__name__)


class Classified(NamedTuple):
    """A block with its margin."""

    records: np.ndarray  # (N), see survey/records.py
    own: int  # how many at the front are not of the margin
    classes: np.ndarray  # (N) indices
    confidence: np.ndarray  # (N) the probability of that class, if that was asked for


class Ground(NamedTuple):
    """What is to be classified: the `owned` spans of a store, or else all of them."""

    store: Store
    owned: np.ndarray | None = None
    category: str | None = None


class Blockwise:
    """Runs the network of a scan model's `predictor`, and learns how large a block may be."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.spec, self.settings = predictor, predictor.spec, predictor.settings
        model, self.turns = predictor.model, Turns()
        network_bytes = model.bytes_per_point if isinstance(model, KnowsItsMemory) else 2000
        point_bytes = network_bytes + 12 * len(self.spec.classes)
        share = _NETWORK_SHARE if predictor.device.type == "cpu" else 1
        self.most_load = max(1, int(share * self.settings.memory_gb * 1e9 / point_bytes))
        self._has_shrunk = False  # whether that is what the device has shown to fit

    @property
    def workers(self) -> int:
        """Blocks in flight. One is in the network, while others are read, checked or written."""
        device = self.predictor.device
        if torch.is_autocast_enabled(device.type):  # which other threads would not share
            return 1
        share = _BLOCKS_SHARE + (0 if device.type == "cpu" else _NETWORK_SHARE)
        points = min(self.most_load, _WITH_MARGIN * self.settings.tile_points)
        memory = share * self.settings.memory_gb * 1e9
        return workers_for(torch.get_num_threads(), memory, points * _BLOCK_BYTES)

    def blocks_of(
        self, ground: Ground, own_points: int | None = None, within: Block | None = None
    ) -> list[Block]:
        own_points, overlap = own_points or self.settings.tile_points, self.settings.overlap
        limits = Limits(own_points, self.most_load, overlap, self.spec.context)
        return plan_blocks(ground.store, limits, ground.owned, within)

    def _classes(
        self, ground: Ground, records: np.ndarray, confidence: bool
    ) -> tuple[np.ndarray, ...]:
        spec, device, votes = self.spec, self.predictor.device, self.settings.votes
        allowed = spec.categories[ground.category]["classes"] if ground.category else slice(None)
        with self.predictor.network() as network:
            classifier = Classifier(network, spec, device, votes, allowed, confidence, self.turns)
            inputs = spec.features_of(ground.store, records, ground.category)
            return classifier(points_of(records), inputs)

    def classify(self, ground: Ground, block: Block, confidence: bool) -> Iterator[Classified]:
        """In one piece, or in several if memory runs out."""
        records, own = block.read(ground.store, ground.owned)
        if own == 0:
            return
        found, size, load = None, len(records), block.load(ground.store) / block.parts
        try:
            if not self._has_shrunk or load <= self.most_load:
                found = self._classes(ground, records, confidence)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if size < _FEWEST_BLOCK_POINTS:
                raise InputError(
                    f"{self.predictor.device} has no memory for even {size:,} points. "
                    "Free some there."
                ) from error
            self.most_load, self._has_shrunk = min(self.most_load, int(load / 2)), True
            log.warning(f"Out of memory. Going on with blocks of {size // 2:,} points.")
        if found:
            yield Classified(records, own, *found)
            return
        del records
        for smaller in self.blocks_of(ground, within=block):
            yield from self.classify(ground, smaller, confidence)
