"""A report's verdict. "No fault found" needs every check that applies to be made, and passed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .site import Site

PASSED, FAILED, NOT_MADE = "passed", "failed", "could not be made"
NOT_ASKED = "does not apply"  # it needs something optional, such as check points
_MOST_LISTED = 5  # findings of one check

log = logging.getLogger(__name__)


class FileProblems(NamedTuple):
    missing: Sequence[str] = ()  # sentences, of files that the survey lacks
    left_out: Sequence[str] = ()  # the same, of files that are no longer part of it
    twins: Sequence[tuple[str, str]] = ()  # the names of files with the same content
    strangers: Sequence[str] = ()  # the names of products beside the report that are not its own


class Spot(NamedTuple):
    site: "Site"
    x: float  # in cells
    y: float

    @classmethod
    def within(cls, site: "Site", shape: Any) -> "Spot":
        """Of a polygon in cells."""
        return cls(site, *shape.representative_point().coords[0])

    def __str__(self) -> str:
        return f"{self.x * self.site.frame.cell:.0f}, {self.y * self.site.frame.cell:.0f}"


class Finding(NamedTuple):
    text: str
    spot: Spot | None = None  # which the maps mark


@dataclass
class Check:
    name: str
    examined: str
    limit: str = ""
    findings: list[Finding] = field(default_factory=list)
    obstacle: str = ""  # why it could not be made, or not in full
    applies: bool = True

    @property
    def result(self) -> str:
        if self.findings or self.obstacle:
            return FAILED if self.findings else NOT_MADE
        return PASSED if self.applies else NOT_ASKED

    def listed(self) -> list[Finding]:
        """All that keeps it from passing, cut to a length that a person reads."""
        listed, more = self.findings[:_MOST_LISTED], len(self.findings) - _MOST_LISTED
        if more > 0:
            listed.append(Finding(f"{self.name}: {more:,} more, which qa.json lists."))
        return listed + ([Finding(self.obstacle)] if self.obstacle else [])


def some(count: int, one: str, several: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def announce(facts: dict[str, Any]) -> None:
    notes = [note for note in facts["notes"] if "check points" in note]
    log.info("\n  ".join([f"{facts['verdict']}.", *facts["findings"], *notes]))


def verdict_of(checks: Sequence[Check], is_incomplete: bool, serious_places: int) -> str:
    if is_incomplete:
        return "Incomplete"
    if all(check.result in (PASSED, NOT_ASKED) for check in checks):
        return "No fault found"
    if not serious_places:
        return "Needs review"
    others = sum(check.result in (FAILED, NOT_MADE) for check in checks) - 1
    more = f", and {some(others, 'other check')}" if others else ""
    return f"Needs review: {some(serious_places, 'place')} in the terrain{more}"
