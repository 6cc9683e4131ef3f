"""From the network's classes to what is written: output codes, kept classes and heights."""

import contextlib
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...data.scans.points import is_withheld, points_of
from ...data.scans.scene import Scene
from ...data.scans.spec import ScanSpec
from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile
from ...formats.clouds.classes import VEGETATION_BY_HEIGHT
from ...formats.clouds.coordinates import CoordinateSystem
from ...formats.clouds.reading import delivered_field
from ...survey.products.overview import OverviewMaker
from .blockwise import Classified
from .heights import heights_above
from .settings import LabelSettings

NO_CLASS = -1  # the code written for a point without coordinates
_HIGH_VEGETATION = 5


@dataclass
class Labels:
    """For each point, in the order given.

    Attributes:
        codes: (N) int32, the output code of its class; -1 for a point without coordinates.
        confidence: (N) float32, the probability of that class; 1 for a class that is kept.
        height: with `height=True`, (N) float32: above the ground, in the unit of the heights.
    """

    codes: np.ndarray
    confidence: np.ndarray | None
    height: np.ndarray | None


class Coder:
    def __init__(self, spec: ScanSpec, settings: LabelSettings) -> None:
        self.spec, self.settings, self.keep = spec, settings, settings.kept_codes
        if settings.height and spec.ground_code is None:
            raise InputError(
                f"height=true needs a class named ground. "
                f"The model has: {', '.join(spec.class_names)}."
            )
        plants = spec.class_with(VEGETATION_BY_HEIGHT)
        is_split = plants is not None and spec.output_codes[plants] == _HIGH_VEGETATION
        self.vegetation = plants if is_split else -1

    def _coded(self, block: Classified) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """For the block's own points: their codes, which were kept, and heights in metres."""
        records, own, classes, _ = block
        codes = np.array(self.spec.output_codes, np.int32).take(classes)
        kept = np.isin(records["code"], self.keep) if self.keep else np.zeros(len(codes), bool)
        codes[kept] = records["code"][kept]
        is_ground, codes, kept = codes == self.spec.ground_code, codes[:own], kept[:own]
        is_plant = (classes[:own] == self.vegetation) & ~kept
        if not (self.settings.height or is_plant.any()):
            return codes, kept, None
        wanted = ~is_ground[:own] if self.settings.height else is_plant
        xyz, heights = points_of(records), np.zeros(own, np.float32)
        ground, above = xyz.compress(is_ground, axis=0), xyz[:own].compress(wanted, axis=0)
        heights[wanted] = heights_above(ground, above, 2 * self.spec.voxel_size)
        # Counted down from the top, so that without any ground all vegetation is high.
        tiers = _HIGH_VEGETATION - sum(
            (heights < np.float64(top)).view(np.int8) for top in self.settings.vegetation_heights
        )
        return np.where(is_plant, tiers, codes), kept, heights

    def labels(
        self,
        scene: Scene,
        classified: Generator[Classified, None, None],
        confidence: bool,
        overview: OverviewMaker | None = None,
    ) -> Labels:
        """Puts the blocks' codes in the order of the input, with heights in metres."""
        count = scene.store.rows
        labels = Labels(
            np.full(count, NO_CLASS, np.int32),
            np.zeros(count, np.float32) if confidence else None,
            np.full(count, np.nan, np.float32) if self.settings.height else None,
        )
        with contextlib.closing(classified):
            for block in classified:
                self._note(scene, block, labels, overview)
                del block  # or it would stay in memory beside the next
        return labels

    def _note(
        self, scene: Scene, block: Classified, labels: Labels, overview: OverviewMaker | None
    ) -> None:
        codes, kept, heights = self._coded(block)
        records, confidence = block.records[: block.own], block.confidence[: block.own]
        confidence[kept] = 1
        rows = records["row"].astype(np.intp)
        labels.codes[rows] = codes
        if labels.confidence is not None:
            labels.confidence[rows] = confidence
        if labels.height is not None:
            labels.height[rows] = heights
        if overview:
            overview.add(records["xyz"] + scene.store.origin, codes, confidence)


def fit_to_source(labels: Labels, scan: CloudFile, scene: Scene, system: CoordinateSystem) -> None:
    """Gives heights the scan's own unit, and withheld points the classes that they came with."""
    if labels.height is not None:
        labels.height /= system.units.up
    if not (scene.store.withheld and (name := delivered_field(scan))):
        return
    first = 0
    for columns in scan.chunks():
        rows = np.flatnonzero(is_withheld(columns))
        delivered = fields.class_codes(scan.path, name, columns[name][rows])
        labels.codes[first + rows] = delivered.clip(NO_CLASS)
        if labels.confidence is not None:
            labels.confidence[first + rows] = 1
        first += len(columns["x"])


def as_written(codes: np.ndarray, spec: ScanSpec, scan: CloudFile, target: Path) -> np.ndarray:
    """The codes; or, in the copy of a text file, the words that the model learnt."""
    if not (scan.traits.holds_words and scan.is_copied_to(target) and (words := spec.output_words)):
        return codes
    return np.array([words.get(code, "") for code in range(-1, max(words) + 1)], object)[codes + 1]
