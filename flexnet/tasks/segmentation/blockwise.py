"""Takes a scene through the network block by block, in smaller ones if memory runs out."""

import contextlib
import logging
import threading
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..._terminal import progress_bar
from ...batch.overlap import Turns, overlapped
from ...data.scans.blocks import Block, plan_blocks
from ...data.scans.points import points_of
from ...data.scans.scene import Scene
from ...errors import InputError, is_out_of_memory
from ...models.protocols import KnowsItsMemory
from ..predictor import Predictor
from .classifying import Classifier

_FEWEST_BLOCK_POINTS = 2000

log = logging.getLogger(__name__)


class Classified(NamedTuple):
    """A block with its margin."""

    records: np.ndarray  # (N), see data/scans/points.py
    own: int  # how many at the front are not of the margin
    classes: np.ndarray  # (N) indices
    confidence: np.ndarray  # (N) the probability of that class, if that was asked for


class Blockwise:
    """Runs the network of a scan model's `predictor`, and learns how large a block may be."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.spec, self.settings = predictor, predictor.spec, predictor.settings
        model, self.turns = predictor.model, Turns()
        network_bytes = model.bytes_per_point if isinstance(model, KnowsItsMemory) else 2000
        point_bytes = network_bytes + 12 * len(self.spec.classes)
        self.most_points = max(1, int(self.settings.memory_gb * 1e9 / point_bytes))  # with a margin
        self._has_shrunk = False  # whether that is what the device has shown to fit

    @property
    def workers(self) -> int:
        """Files or blocks in flight. Some are read or written while one is in the network."""
        device = self.predictor.device
        if torch.is_autocast_enabled(device.type):  # which other threads would not share
            return 1
        return min(2, torch.get_num_threads()) if device.type == "cpu" else 3

    def blocks_of(
        self, scene: Scene, own_points: int | None = None, within: Block | None = None
    ) -> list[Block]:
        own_points, margin = own_points or self.settings.tile_points, self.settings.overlap
        return plan_blocks(scene, own_points, margin, self.most_points, self.spec.context, within)

    def _classes(
        self, scene: Scene, records: np.ndarray, confidence: bool
    ) -> tuple[np.ndarray, ...]:
        spec, device, votes = self.spec, self.predictor.device, self.settings.votes
        allowed = spec.categories[scene.category]["classes"] if scene.category else slice(None)
        with self.predictor.network() as network:
            classifier = Classifier(network, spec, device, votes, allowed, confidence, self.turns)
            return classifier(points_of(records), scene.features(spec, records))

    def classify_block(self, scene: Scene, block: Block, confidence: bool) -> Iterator[Classified]:
        """In one piece, or in several if memory runs out."""
        records, own = block.read(scene)
        found, size = None, len(records)
        try:
            if not self._has_shrunk or block.size(scene.store) <= block.parts * self.most_points:
                found = self._classes(scene, records, confidence)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if size < _FEWEST_BLOCK_POINTS:
                raise InputError(
                    f"{self.predictor.device} has no memory for even {size:,} points. "
                    "Free some there."
                ) from error
            self.most_points, self._has_shrunk = min(self.most_points, size // 2), True
            log.warning(f"Out of memory. Going on with blocks of {self.most_points:,} points.")
        if found:
            yield Classified(records, own, *found)
            return
        del records
        for smaller in self.blocks_of(scene, within=block):
            yield from self.classify_block(scene, smaller, confidence)

    def classify(
        self, scene: Scene, blocks: list[Block], confidence: bool
    ) -> Generator[Classified, None, None]:
        """In the order of the `blocks`. The next is under way while the caller has one."""

        def pieces_of(block: Block) -> list[Classified]:
            return list(self.classify_block(scene, block, confidence))

        # A file that is one of several in flight has its overlap already.
        workers = self.workers if threading.current_thread() is threading.main_thread() else 1
        with (
            contextlib.closing(overlapped(pieces_of, blocks, workers, self.turns)) as results,
            progress_bar(f"{Path(scene.name).name}: blocks", len(blocks)) as advance,
        ):
            for pieces in results:
                while pieces:  # so that a piece's memory is free once the caller is done with it
                    yield pieces.pop(0)
                advance()
