"""A stored scan, or a part of one."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from ...formats.clouds.fields import UNLABELLED
from ...survey.store import cells_of
from ..splits import Entry
from .labels import ANY_POINT, LabelMap
from .spec import ScanSpec
from .store import LabelledStore, count_codes


@dataclass
class Scene:
    name: str
    store: LabelledStore
    own: np.ndarray | None = None  # for each span, whether it belongs to this part of the scan
    category: str | None = None
    labels: LabelMap = ANY_POINT  # what its codes mean
    weight: float = 1.0  # how much more often training visits its points
    boxes: list[list[float]] | None = None  # [x0, y0, x1, y1] around the spans that are its own
    sha256: str = ""
    # The size of small squares, and whether it has the labels of every fourth, or of the rest.
    squares: tuple[float, bool] | None = None
    is_aligned: bool = False  # its cells were laid on the map's own grid, to match other scans'

    def owns(self, spans: np.ndarray) -> np.ndarray:
        return np.ones(len(spans), bool) if self.own is None else self.own[spans]

    @property
    def tallies(self) -> np.ndarray:
        tallies = self.store.tallies
        return tallies[self.owns(tallies["span"])]

    @property
    def code_counts(self) -> Counter[int]:
        return Counter(self.store.code_counts) if self.own is None else count_codes(self.tallies)

    @property
    def class_counts(self) -> np.ndarray:
        return self.labels.class_counts(self.code_counts)

    def within(self, boxes: list[list[float]] | None) -> "Scene":
        """The part whose cells have their centres in `boxes`. None stands for all of it."""
        if boxes is None:
            return self
        centers = self.store.ground_places(cells_of(self.store.spans) + 0.5)
        inside = [((centers > box[:2]) & (centers < box[2:])).all(1) for box in boxes]
        return replace(self, own=np.any(inside, axis=0), boxes=boxes)

    def codes(self, records: np.ndarray) -> np.ndarray:
        """Each record's label, where that belongs to this part of the scan."""
        if self.squares is None:
            return records["code"]
        size, is_held_out = self.squares
        x, y = np.floor(records["xyz"][:, :2] / size).astype(np.int64).T
        return np.where(((x + 2 * y) % 4 == 0) == is_held_out, records["code"], UNLABELLED)

    def _in_squares(self, size: float, is_held_out: bool) -> "Scene":
        """The part that a stored split of format 2 gives, for a scan with few labels."""
        part = replace(self, squares=(size, is_held_out))
        if is_held_out:  # only the cells with labels need to be scored
            labelled = self.tallies["span"][self.labels.candidates(self.tallies["code"]).any(1)]
            part.own = np.isin(np.arange(len(self.store.spans)), labelled)
        return part

    def as_entry(self) -> Entry:
        entry = {"file": self.name, "sha256": self.sha256, "boxes": self.boxes}
        return entry | {"aligned": True} if self.is_aligned else entry

    def part(self, entry: Entry) -> "Scene":
        if "squares" in entry:
            return self._in_squares(*entry["squares"])
        return self.within(entry.get("boxes"))

    def features(self, spec: ScanSpec, records: np.ndarray) -> np.ndarray:
        return spec.features_of(self.store, records, self.category)


def unscored_codes(scenes: list[Scene]) -> dict[int | str, str]:
    """The codes or words that mean no class, each with the name of a scan that has it."""
    found: dict[int | str, str] = {}
    for scene in scenes:
        codes = np.array(sorted(set(scene.code_counts) - {UNLABELLED}), np.int64)
        for code in codes[~scene.labels.candidates(codes).any(1)].tolist():
            found.setdefault(scene.store.words.get(code, code), scene.name)
    return found
