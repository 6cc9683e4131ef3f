"""Runs a function over blocks of ground, and over smaller ones if memory runs out."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import nn

from ..batch.overlap import workers_for
from ..data.clouds.scene import Scene
from ..data.clouds.spec import ScanSpec
from ..errors import InputError, is_out_of_memory
from ..models import Backbone
from ..models.protocols import KnowsItsMemory
from ..survey.blocks import Block, Limits, plan_blocks
from ..survey.records import points_of
from ..survey.store import Store
from .settings import PointSettings

T = TypeVar("T")
_FEWEST_BLOCK_POINTS = 2000
_NETWORK_SHARE = 0.55  # of memory_gb, where the network shares that with the files
_BLOCKS_SHARE = 0.25  # for the blocks that are before or after the network
_BLOCK_BYTES = 200  # for each point of those
_WITH_MARGIN = 1.3  # a block's points over its own

log = logging.getLogger(__name__)


class OutputRequest(NamedTuple):
    """What is to be predicted for one scan."""

    # Each output's name, and its value, with its dtype and shape, for a point that is not seen.
    blanks: Mapping[str, Any]
    category: str | None = None


class Area(NamedTuple):
    """The ground to predict for: the `owned` spans of a store, or else all of them."""

    store: Store
    owned: np.ndarray | None
    request: OutputRequest
    memo: dict[Any, Any]  # for what is worked out once, and needed by other blocks of its place

    @classmethod
    def of(cls, scene: Scene, blanks: Mapping[str, Any]) -> "Area":
        return cls(scene.store, scene.own, OutputRequest(blanks, scene.category), {})


class BlockPoints(NamedTuple):
    """The N points of one block. The first `own` get its results, and the rest are its margin."""

    spec: ScanSpec
    area: Area
    records: np.ndarray  # (N), see survey/records.py
    own: int
    block: Block | None = None

    def shared_sample(self) -> "BlockPoints":
        """Where ground is too dense for one block, the first of its samples. Else itself."""
        if self.block is None or self.block.part == 0:
            return self
        first = replace(self.block, part=0)
        return BlockPoints(self.spec, self.area, *first.read(self.area.store, self.area.owned))

    def is_unsampled(self) -> np.ndarray:
        """(N): the points within the margin that is read in full."""
        is_near, block = np.ones(len(self.records), bool), self.block
        if block and block.dense_margin is not None:
            cells = np.floor(points_of(self.records[self.own :], 2) / self.area.store.cell_size)
            low, high = block.low - block.dense_margin, block.high + block.dense_margin
            is_near[self.own :] = ((cells >= low) & (cells <= high)).all(1)
        return is_near

    @property
    def xyz(self) -> np.ndarray:
        """(N, 3) float64, in metres with z up."""
        return points_of(self.records)

    @property
    def features(self) -> np.ndarray:
        """(N, in_channels) float32."""
        return self.spec.features_of(self.area.store, self.records, self.area.request.category)


class BlockRunner:
    """Cuts ground into blocks that fit a model's memory, and learns how large they may be."""

    def __init__(
        self, model: nn.Module, spec: ScanSpec, settings: PointSettings, device: torch.device
    ) -> None:
        self.spec, self.settings, self.device = spec, settings, device
        self.overlap = settings.overlap + spec.object_width  # the margin, in voxels
        sized = model if isinstance(model, KnowsItsMemory) else Backbone
        point_bytes = sized.bytes_per_point + 12 * spec.out_channels
        share = _NETWORK_SHARE if self.device.type == "cpu" else 1
        self.most_load = max(1, int(share * settings.memory_gb * 1e9 / point_bytes))
        self._has_shrunk = False  # whether that is what the device has shown to fit

    @property
    def workers(self) -> int:
        """Blocks in flight. One is in the network, while others are read, checked or written."""
        if torch.is_autocast_enabled(self.device.type):  # which other threads would not share
            return 1
        share = _BLOCKS_SHARE + (0 if self.device.type == "cpu" else _NETWORK_SHARE)
        points = min(self.most_load, _WITH_MARGIN * self.settings.tile_points)
        memory = share * self.settings.memory_gb * 1e9
        return workers_for(torch.get_num_threads(), memory, points * _BLOCK_BYTES)

    def plan(
        self, area: Area, own_points: int | None = None, within: Block | None = None
    ) -> list[Block]:
        own_points = own_points or self.settings.tile_points
        limits = Limits(own_points, self.most_load, self.overlap, self.spec.context)
        return plan_blocks(area.store, limits, area.owned, within)

    def map_blocks(
        self,
        function: Callable[[BlockPoints], T],
        area: Area,
        blocks: Iterable[Block] | None = None,
    ) -> Iterator[T]:
        """The result for each of the `blocks`, by default all; or for each piece of one."""
        for block in self.plan(area) if blocks is None else blocks:
            results = self._attempt(function, area, block)
            if results is None:
                yield from self.map_blocks(function, area, self.plan(area, within=block))
            else:
                yield from results

    def _attempt(
        self, function: Callable[[BlockPoints], T], area: Area, block: Block
    ) -> list[T] | None:
        """Its result, or no result if it has no points of its own. None if it is too large."""
        load = block.load(area.store) / block.parts
        if self._has_shrunk and load > self.most_load:
            return None
        points = BlockPoints(self.spec, area, *block.read(area.store, area.owned), block)
        try:
            return [function(points)] if points.own else []
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if (size := len(points.records)) < _FEWEST_BLOCK_POINTS:
                raise InputError(
                    f"{self.device} has no memory for even {size:,} points. Free some there."
                ) from error
        self.most_load, self._has_shrunk = min(self.most_load, int(load / 2)), True
        log.warning(f"Out of memory. Going on with blocks of {size // 2:,} points.")
        return None
