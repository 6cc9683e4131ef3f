"""From the network's classes to what is written: output codes, kept classes and heights."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...data.scans.spec import ScanSpec
from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile
from ...formats.clouds.chunks import chunk_sizes
from ...formats.clouds.classes import ASPRS_OVERLAP, VEGETATION_BY_HEIGHT
from ...formats.clouds.reading import delivered_field
from ...survey.outline import Outline
from ...survey.records import is_withheld, points_of
from .blockwise import Classified
from .heights import heights_above
from .settings import LabelSettings

NO_CLASS = -1  # the code written for a point without coordinates
_HIGH_VEGETATION = 5

# Puts delivered classes into the codes of a block's points, and returns where.
Keep = Callable[[np.ndarray], np.ndarray]


@dataclass
class Labels:
    """For each point, in the order given.

    Attributes:
        codes: (N) int32, the output code of its class; -1 for a point without coordinates.
        confidence: (N) float32, the probability of that class; 1 for a class that is kept.
        height: with `height=True`, (N) float32: above the ground, in the unit of the heights.
        overlap_codes: if some points keep class 12, (N) int32: what the model found for each of
            those, and 0 for the others.
    """

    codes: np.ndarray
    confidence: np.ndarray | None
    height: np.ndarray | None
    overlap_codes: np.ndarray | None = None


class Sheet:
    """One scan's labels, as they are filled in. With a `path`, they wait in that file."""

    def __init__(self, rows: int, confidence: bool, height: bool, path: Path | None = None) -> None:
        blanks = {
            "codes": np.int32(NO_CLASS),
            "confidence": np.float32(0),
            "height": np.float32("nan"),
        }
        names = ["codes", *["confidence"] * confidence, *["height"] * height]
        self.rows, self.path = rows, path if rows else None
        if self.path is None:
            self.columns = {name: np.full(rows, blanks[name]) for name in names}
            return
        self.types = {name: blanks[name].dtype for name in names}
        with self.path.open("wb") as file:  # in full: a disk that fills under a mapping is a crash
            for name, size in itertools.product(names, list(chunk_sizes(rows))):
                file.write(np.full(size, blanks[name]).data)

    def labels(self) -> Labels:
        """To read or to change."""
        columns: dict[str, np.ndarray] = (
            self.columns
            if self.path is None
            else {
                name: np.memmap(self.path, dtype, "r+", 4 * self.rows * at, self.rows)
                for at, (name, dtype) in enumerate(self.types.items())
            }
        )
        return Labels(columns["codes"], columns.get("confidence"), columns.get("height"))

    def put(self, rows: np.ndarray, found: Labels, part: slice) -> None:
        for name, column in vars(self.labels()).items():
            if column is not None:
                column[rows] = getattr(found, name)[part]


class Coder:
    def __init__(self, spec: ScanSpec, settings: LabelSettings) -> None:
        self.spec, self.settings = spec, settings
        if settings.height and spec.ground_code is None:
            raise InputError(
                f"height=true needs a class named ground. "
                f"The model has: {', '.join(spec.class_names)}."
            )
        plants = spec.class_with(VEGETATION_BY_HEIGHT)
        is_split = plants is not None and spec.output_codes[plants] == _HIGH_VEGETATION
        self.vegetation = plants if is_split else -1

    def _heights(self, block: Classified, is_ground: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        xyz, heights = points_of(block.records), np.zeros(block.own, np.float32)
        ground, above = xyz.compress(is_ground, axis=0), xyz[: block.own].compress(wanted, axis=0)
        heights[wanted] = heights_above(ground, above, 2 * self.spec.voxel_size)
        return heights

    def coded(self, block: Classified, height: bool, keep: Keep | None = None) -> Labels:
        """For the block's own points, with heights in metres."""
        _, own, classes, confidence = block
        codes = np.array(self.spec.output_codes, np.int32).take(classes)
        is_plant, heights = classes[:own] == self.vegetation, None
        is_ground = codes == self.spec.ground_code
        if keep:  # heights are above the ground as it will be written
            keep(settled := codes.copy())
            is_ground = settled == self.spec.ground_code
        if height or is_plant.any():
            heights = self._heights(block, is_ground, ~is_ground[:own] if height else is_plant)
            # Counted down from the top, so that without any ground all vegetation is high.
            tops = self.settings.vegetation_heights
            tiers = _HIGH_VEGETATION - sum((heights < np.float64(t)).view(np.int8) for t in tops)
            np.copyto(codes[:own], tiers, where=is_plant)
        if keep:
            confidence[keep(codes)] = 1
        return Labels(codes[:own], confidence[:own], heights)


def fit_to_source(labels: Labels, scan: CloudFile, outline: Outline) -> None:
    """Gives heights the scan's own unit, and withheld points the classes that they came with."""
    if labels.height is not None:
        labels.height /= outline.system.units.up
    if not (outline.withheld and (name := delivered_field(scan))):
        return
    first = 0
    for columns in scan.chunks():
        rows = np.flatnonzero(is_withheld(columns))
        delivered = fields.class_codes(scan.path, name, columns[name][rows])
        labels.codes[first + rows] = delivered.clip(NO_CLASS)
        if labels.confidence is not None:
            labels.confidence[first + rows] = 1
        first += len(columns["x"])


def restore_overlap(labels: Labels, scan: CloudFile, field: str) -> None:
    """Gives class 12 back to the points that have it in `field`, and keeps what was found there."""
    labels.overlap_codes, first = np.zeros(len(labels.codes), np.int32), 0
    for columns in scan.chunks():
        delivered = fields.class_codes(scan.path, field, columns[field])
        rows = first + np.flatnonzero(delivered == ASPRS_OVERLAP)
        labels.overlap_codes[rows], labels.codes[rows] = labels.codes[rows], ASPRS_OVERLAP
        if labels.confidence is not None:
            labels.confidence[rows] = 1
        first += len(delivered)


def as_written(codes: np.ndarray, spec: ScanSpec, scan: CloudFile, target: Path) -> np.ndarray:
    """The codes; or, in the copy of a text file, the words that the model learnt."""
    if not (scan.traits.holds_words and scan.is_copied_to(target) and (words := spec.output_words)):
        return codes
    return np.array([words.get(code, "") for code in range(-1, max(words) + 1)], object)[codes + 1]
