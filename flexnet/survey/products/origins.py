"""The note that labelling leaves beside each output, and that the products read."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from ...batch import ledger
from ...formats.clouds.classes import PointClass
from ...formats.clouds.units import Units

_KIND = "origin"


@dataclass
class Origin:
    model: str
    classes: list[PointClass]
    units: Units | None  # as it was read, unless metres were only assumed
    up_axis: str
    changes: list[list[int]]  # a delivered code, the code that was written, and how many points
    is_edited: bool = False  # since it was labelled

    def write(self, target: Path) -> None:
        ledger.write_note(target, _KIND, asdict(self))

    @classmethod
    def of(cls, path: Path) -> "Origin | None":
        if not (note := ledger.read_note(path, _KIND)):
            return None
        classes, units = [PointClass(**each) for each in note["classes"]], note["units"]
        origin = cls(
            note["model"], classes, units and Units(*units), note["up_axis"], note["changes"]
        )
        origin.is_edited = not ledger.is_as_written(path)
        return origin


def changes_among(origins: list[Origin]) -> Counter[tuple[int, int]]:
    """Empty where nothing came with a class."""
    changes = Counter[tuple[int, int]]()
    for before, after, count in (row for origin in origins for row in origin.changes):
        changes[before, after] += count
    return changes if any(before > 1 for before, _ in changes) else Counter()
