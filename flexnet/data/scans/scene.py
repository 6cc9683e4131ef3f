"""A stored scan, or a part of one, and its division into tiles."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...errors import InputError
from .labels import LabelMap
from .spec import ScanSpec
from .store import CELL_VOXELS, Store, count_codes

# float32 positions still resolve a five-hundredth of a voxel across a tile this wide.
_WIDEST_TILE_CELLS = 2048

log = logging.getLogger(__name__)


@dataclass
class Scene:
    name: str
    store: Store
    own: np.ndarray | None = None  # for each run, whether it belongs to this part of the scan
    category: str | None = None
    labels: LabelMap | None = None  # what its codes mean, if it is labelled
    weight: float = 1.0  # how much more often training visits its points
    boxes: list[list[float]] | None = None  # [x0, y0, x1, y1] around the runs that are its own
    sha256: str = ""

    def owns(self, runs: np.ndarray) -> np.ndarray:
        return np.ones(len(runs), bool) if self.own is None else self.own[runs]

    @property
    def tallies(self) -> np.ndarray:
        tallies = self.store.tallies
        return tallies[self.owns(tallies["run"])]

    @property
    def code_counts(self) -> Counter[int]:
        return Counter(self.store.code_counts) if self.own is None else count_codes(self.tallies)

    @property
    def class_counts(self) -> np.ndarray:
        assert self.labels is not None
        return self.labels.class_counts(self.code_counts)

    def within(self, boxes: list[list[float]] | None) -> "Scene":
        """The part whose cells have their centres in `boxes`. None stands for all of it."""
        if boxes is None:
            return self
        centers = self.store.ground_places(cells_of(self.store.runs) + 0.5)
        inside = [((centers > box[:2]) & (centers < box[2:])).all(1) for box in boxes]
        return replace(self, own=np.any(inside, axis=0), boxes=boxes)

    def features(self, spec: ScanSpec, records: np.ndarray) -> np.ndarray:
        return spec.features(records["values"], self.store.scales, self.category)

    def check_inputs(self, spec: ScanSpec, warn: bool = True) -> None:
        missing = [kind for kind in spec.inputs if kind not in self.store.scales]
        if not missing or not self.store.rows:
            return
        lacking = ", ".join(missing).replace("color", "color (red, green, blue)")
        if not spec.inputs_optional:
            raise InputError(
                f"{self.name} has no usable {lacking}, which the model needs. Add the field, or "
                "train with data.input_dropout above 0, or without it in data.inputs."
            )
        if warn:
            log.warning(f"{self.name} has no {lacking}. The model was trained to do without.")


@dataclass
class Tile:
    """The cells from `low` to `high`, read with `margin` more on every side.

    Where that would not fit in memory, a tile is one of `parts` interleaved samples of them.
    """

    low: np.ndarray
    high: np.ndarray
    margin: int
    part: int = 0
    parts: int = 1

    def read(self, scene: Scene) -> tuple[np.ndarray, int]:
        """The records, and how many at the front are the tile's own."""
        runs = scene.store.runs_within(self.low - self.margin, self.high + self.margin)
        own = np.isin(runs, scene.store.runs_within(self.low, self.high)) & scene.owns(runs)
        sample = slice(self.part, None, self.parts)
        records = scene.store.read(np.concatenate([runs[own], runs[~own]]), part=sample)
        return records, len(range(int(scene.store.runs["count"][runs[own]].sum()))[sample])


def cut(cells: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    """Which of `cells` (R, 2), not all equal, lie before a cut across their longer side."""
    along = cells[:, np.ptp(cells, axis=0).argmax()]
    order = np.argsort(along, kind="stable")
    reached = weights[order].cumsum()
    last = along[order[np.searchsorted(reached, share * reached[-1])]]
    return along <= min(last, along.max() - 1)


def cells_of(runs: np.ndarray) -> np.ndarray:
    return np.stack([runs["x"], runs["y"]], axis=1, dtype=np.int64)


def plan_tiles(scene: Scene, tile_points: int, overlap: float, most_points: int) -> list[Tile]:
    """Tiles of about `tile_points`, and at most `most_points` with their `overlap`, in voxels."""
    store, margin = scene.store, math.ceil(overlap / CELL_VOXELS)
    cells, counts = cells_of(store.runs), store.runs["count"].astype(np.int64)

    def divide(runs: np.ndarray) -> Iterator[Tile]:
        low, high = cells[runs].min(0), cells[runs].max(0)
        inner, outer = (counts[store.runs_within(low - m, high + m)].sum() for m in (0, margin))
        span = (high - low).max()
        pieces = math.ceil(inner / tile_points)
        if span > margin:  # a narrower tile would be nearly all overlap
            pieces = max(pieces, math.ceil(outer / most_points), 1 + (span > _WIDEST_TILE_CELLS))
        if pieces == 1 or span == 0:
            parts = math.ceil(outer / most_points)
            yield from (Tile(low, high, margin, part, parts) for part in range(parts))
            return
        before = cut(cells[runs], counts[runs], pieces // 2 / pieces)
        if span > _WIDEST_TILE_CELLS and pieces == 2:  # halving the span sheds an outlier at once
            axis = (high - low).argmax()
            before = cells[runs, axis] <= (low[axis] + high[axis]) // 2
        yield from divide(runs[before])
        yield from divide(runs[~before])

    own = np.flatnonzero(scene.owns(np.arange(len(counts))))
    return list(divide(own)) if len(own) else []
