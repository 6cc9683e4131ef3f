"""Which of the classes that a scan was delivered with stay as they are."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile
from ...formats.clouds.classes import ASPRS_NAMES, ASPRS_OVERLAP
from ...formats.clouds.reading import delivered_field
from ...inference.blocks import BlockPoints
from ...survey.mosaic import Mosaic

_UNCLASSIFIED, _BUILDING = 1, 6

log = logging.getLogger(__name__)


class PreservedClasses(NamedTuple):
    named: Sequence[int] | None  # by the user. Without them, ASPRS's codes above 6 stay.
    replaced: Sequence[int]  # those of them that do not, since a user's own model writes them
    writes_unclassified: bool

    def field_of(self, scan: CloudFile) -> str | None:
        """The one with the delivered classes, where they matter."""
        if self.named is None:
            return fields.find(scan.fields, "classification")
        if not self.named:
            return None
        if field := delivered_field(scan):
            return field
        raise InputError(
            f"{scan.path} has no classes for keep= to keep. It has: {', '.join(scan.fields)}."
        )

    def kept_among(self, present: Iterable[int]) -> list[int]:
        if self.named is not None:
            return [code for code in present if code in self.named]
        return [code for code in present if _BUILDING < code < 256 and code not in self.replaced]

    def is_mark(self, code: int) -> bool:
        """Class 12 says where a point was measured, and not what it is. So it is labelled too."""
        return code == ASPRS_OVERLAP and self.named is None and code not in self.replaced

    def apply(self, block: BlockPoints, codes: np.ndarray) -> np.ndarray:
        """Puts the delivered classes into `codes` (N). Returns a mask (N) of those points."""
        is_kept, store = np.zeros(len(codes), bool), block.area.store
        if isinstance(store, Mosaic) and any(self.kept_among(t.outline.codes) for t in store.tiles):
            for tile, part, _ in store.by_tile(block.records["row"]):
                delivered = block.records["code"][part]
                is_kept[part] = self._apply(tile.outline.codes, delivered, codes[part])
        return is_kept

    def _apply(
        self, present: Iterable[int], delivered: np.ndarray, codes: np.ndarray
    ) -> np.ndarray:
        """The same for points of one file, which has the `present` codes."""
        if not (kept := [code for code in self.kept_among(present) if not self.is_mark(code)]):
            return np.zeros(len(codes), bool)
        is_kept = np.isin(delivered, kept)
        if self.named:  # a class that the user has accepted gains no points
            is_barred = np.isin(codes, kept) & ~is_kept
            is_spare = self.writes_unclassified and _UNCLASSIFIED not in kept
            codes[is_barred] = _UNCLASSIFIED if is_spare else delivered[is_barred].clip(-1)
        codes[is_kept] = delivered[is_kept]
        return is_kept

    def report(self, delivered: Counter[int]) -> None:
        if kept := sorted(self.kept_among(delivered)):
            names = {} if self.named else ASPRS_NAMES
            counts = [
                f"{delivered[c]:,} of class {c}{f' ({names[c]})' if c in names else ''}"
                for c in kept
            ]
            log.info(f"Kept as delivered: {', '.join(counts)}. keep=[] labels every point anew.")
