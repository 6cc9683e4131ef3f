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
from ...models.map_cells import CELL, COUNT, FLOOR, HIGHEST, cell_numbers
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
            # A point of a block's margin may lie beyond the window, in the cell after the last.
            cell = cell_numbers(points, window.corner, window.cells.shape[2:])
            at = np.flatnonzero(in_doubt.take(seen) & (cell < window.cells[0, 0].numel()))
            odds = odds_of(network.logits_in(window, points.take(at, axis=0), blend=False)).cpu()
            settle_ground(prediction, spec, seen[at], self.ground, odds[:, 0])
            at, odds = _water_and_decks(network, window, points, cell, is_claimed.take(seen))
            settle(prediction, spec, seen[at], WATER, self.water, odds[:, 1])
            settle(prediction, spec, seen[at], BRIDGE, self.decks, odds[:, 2])


def _water_and_decks(
    network: MapNet, window: Window, xyz: np.ndarray, cell: np.ndarray, is_claimed: np.ndarray
) -> tuple[np.ndarray, Tensor]:
    """Those of the points (N, 3) that may be either, and the map's odds (n, 3) for them.

    A point that `is_claimed` as one where neither is possible gets the odds of its `cell` (N).
    """
    shape, size = window.cells.shape[2:], window.cells[0, 0].numel()
    has_points = np.bincount(cell, minlength=size + 1)[:size].reshape(1, *shape) > 0
    is_near = F.max_pool2d(torch.from_numpy(has_points).float(), 3, 1, 1) > 0
    asked = (is_near & (window.cells[:, COUNT].cpu() > 0)).flatten().nonzero()[:, 0]
    logits = functools.partial(network.logits_of_cells, window, asked.to(window.cells.device))
    of_cells = torch.zeros(size + 1, 3)
    of_cells[asked] = odds_of(logits(FLOOR)).maximum(odds_of(logits(HIGHEST))).cpu()
    is_possible = F.max_pool2d(of_cells[:-1, 1:].amax(1).view(1, *shape), 3, 1, 1) > _POSSIBLE
    is_close = np.append(is_possible.numpy(), False).take(cell)
    at = np.flatnonzero(is_close | is_claimed)
    odds = of_cells[cell[at]]
    odds[is_close[at]] = odds_of(network.logits_in(window, xyz[is_close])).cpu()
    return at, odds
