"""The stage that asks a `MapNet` about water, decks and doubtful ground."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..._files import sha256
from ...errors import InputError
from ...formats.clouds.classes import BRIDGE, BUILDING, GROUND, WATER
from ...models.map_cells import CELL, FLOOR, HIGHEST, cell_numbers
from ...models.map_net import REACH, MapNet, Window
from ...pretrained import MAP_FILE
from ...store.checkpoint import load_checkpoint, model_in
from ...tasks.segmentation.stages import BlockView, Prediction, Stage
from .pooling import has_role, is_doubtful, odds_of, settle, settle_ground
from .sheets import cells_in

_POSSIBLE = 0.3  # of water or a deck. Below that in all cells around, no point can become either.


@functools.lru_cache(maxsize=4)
def _network(path: Path, _digest: str, device: torch.device) -> MapNet:
    network = load_checkpoint(path).build_model()
    if not isinstance(network, MapNet):
        raise InputError(f"stages.map.weights: {path} is not from experiment=airborne_map.")
    return network.folded().to(device)


@dataclass(frozen=True)
class MapStage(Stage):
    """Decides water, decks and doubtful ground, with 128 m in view on every side.

    Attributes:
        water: its share in deciding what is water, from 0 to 1, beside the point network's.
        decks: the same for bridge decks.
        ground: the weight of its log-odds, where the point network doubts what is ground.
        weights: a run of `experiment=airborne_map`, in place of flexnet's own.
    """

    needs_probabilities: ClassVar[bool] = True
    reach: ClassVar[float] = REACH * CELL

    water: float = 0.5
    decks: float = 0.5
    ground: float = 0.5
    weights: str | None = None

    def __post_init__(self) -> None:
        for name in ("water", "decks", "ground"):
            if not (isinstance(share := getattr(self, name), int | float) and 0 <= share <= 1):
                raise InputError(f"stages.map.{name}: expected a share from 0 to 1, got {share!r}.")
        if self.weights is not None:
            _network(*self._file, torch.device("cpu"))

    @functools.cached_property
    def _file(self) -> tuple[Path, str]:
        path = MAP_FILE if self.weights is None else model_in(self.weights)
        return path, sha256(path)

    def identity(self) -> object:
        return self.version, self._file[1]

    def refine(self, view: BlockView, prediction: Prediction) -> None:
        spec, classes = view.block.spec, prediction.classes
        in_doubt, is_claimed = is_doubtful(prediction, spec), has_role(classes, spec, WATER, BRIDGE)
        rows = np.flatnonzero(in_doubt | is_claimed | has_role(classes, spec, GROUND, BUILDING))
        if len(rows) == 0:
            return
        network, xyz = _network(*self._file, view.device), view.xyz.take(rows, axis=0)
        own = [view.block.records["xyz"][: view.block.own, axis] for axis in (0, 1)]
        ends = np.floor(np.array([[each.min(), each.max()] for each in own]).T / CELL).astype(int)
        cells_of = functools.partial(cells_in, view.block.area, ends + [[-REACH], [REACH + 1]])
        for part, window in network.windows(xyz, cells_of):
            seen, points = rows.take(part), xyz.take(part, axis=0)
            at, odds = _odds(network, window, points, in_doubt.take(seen), is_claimed.take(seen))
            seen, doubted = seen[at], in_doubt[seen[at]]
            settle_ground(prediction, spec, seen[doubted], self.ground, odds[doubted, 0])
            settle(prediction, spec, seen, WATER, self.water, odds[:, 1])
            settle(prediction, spec, seen, BRIDGE, self.decks, odds[:, 2])


def _odds(
    network: MapNet, window: Window, xyz: np.ndarray, in_doubt: np.ndarray, is_claimed: np.ndarray
) -> tuple[np.ndarray, Tensor]:
    """Those of the points (N, 3) whose class the map may change, and its odds (n, 3) for them.

    A point that `is_claimed` as water or deck where neither is possible gets the odds of its cell.
    """
    low, high = (odds_of(network.logits_of_cells(window, height)) for height in (FLOOR, HIGHEST))
    of_cells = (low.maximum(high) * window.cells[0, FLOOR, ..., None].isfinite()).cpu()
    is_possible = F.max_pool2d(of_cells[None, ..., 1:].amax(3), 3, 1, 1).numpy() > _POSSIBLE
    # A point of a block's margin may lie beyond the window, in the cell after the last.
    cell = cell_numbers(xyz, window.corner, of_cells.shape[:2])
    is_close = np.append(is_possible, False).take(cell) | (in_doubt & (cell < is_possible.size))
    at = np.flatnonzero(is_close | is_claimed)
    odds = F.pad(of_cells.flatten(0, 1), (0, 0, 0, 1))[cell[at]]
    if is_close.any():
        odds[is_close[at]] = odds_of(network.logits_in(window, xyz[is_close])).cpu()
    return at, odds
