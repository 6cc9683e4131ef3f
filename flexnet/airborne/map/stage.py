"""The stage that weighs the point network's classes against those of a `MapNet`."""

from dataclasses import dataclass
from typing import ClassVar

from ...models.map_cells import CELL
from ...models.map_net import REACH
from ...tasks.segmentation.stages import Stage


@dataclass(frozen=True)
class MapStage(Stage):
    reach: ClassVar[float] = REACH * CELL
