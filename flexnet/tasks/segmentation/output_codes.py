"""From the network's classes to what is written: output codes, kept classes and heights."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...data.clouds.spec import ScanSpec
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile
from ...formats.clouds.classes import ASPRS_OVERLAP
from ...formats.clouds.reading import delivered_field
from ...inference.blocks import BlockPoints
from ...inference.tiled_inference import Outputs
from ...survey.outline import Outline
from ...survey.records import is_withheld
from .heights import heights_above
from .preserved_classes import PreservedClasses
from .stages import Stage

NO_CLASS = -1  # the code written for a point without coordinates


@dataclass
class Labels:
    """For each point, in the order given.

    Attributes:
        codes: (N) int32, the output code of its class; -1 for a point without coordinates.
        confidence: (N) float32, the probability of that class; 1 for a class that is kept.
        height: with `height=True`, (N) float32: above the ground, in the unit of the heights.
        overlap_codes: if some points keep class 12, (N) int32: what the model found for each of
            those, and 0 for the others.
        trees: with `trees=True`, (N) uint32: its tree, from 1, or 0 for none.
    """

    codes: np.ndarray
    confidence: np.ndarray | None
    height: np.ndarray | None
    overlap_codes: np.ndarray | None = None
    trees: np.ndarray | None = None


def coded(
    block: BlockPoints,
    classes: np.ndarray,
    confidence: np.ndarray,
    stages: Iterable[Stage],
    preserved: PreservedClasses,
) -> Outputs:
    """From the `classes` (N) of a block's points. Heights are in metres."""
    spec, own = block.spec, block.own
    codes = np.array(spec.output_codes, np.int32).take(classes)
    settled = codes.copy()
    preserved.apply(block, settled)  # heights are above the ground as it will be written
    is_ground, outputs = settled == spec.ground_code, {"codes": codes, "confidence": confidence}

    def heights_of(wanted: np.ndarray) -> np.ndarray:
        if "height" in outputs:
            return outputs["height"]
        xyz, heights = block.xyz, np.zeros(own, np.float32)
        ground, above = xyz.compress(is_ground, axis=0), xyz[:own].compress(wanted, axis=0)
        heights[wanted] = heights_above(ground, above, 2 * spec.voxel_size)
        return heights

    if "height" in block.area.request.blanks:
        outputs["height"] = heights_of(~is_ground[:own])
    for stage in stages:
        stage.recode(spec, classes[:own], codes[:own], heights_of)
    confidence[preserved.apply(block, codes)] = 1
    return outputs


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
