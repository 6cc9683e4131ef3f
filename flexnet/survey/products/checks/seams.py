"""Whether files, or flight lines, agree where they meet or overlap."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ...tiles import Tile
from ..overlaps import Overlap, Seams
from ..site import Site
from ..verdict import Check, Finding, Spot, some

_MOST_STEP = 0.2  # metres
_FEWEST_SQUARES = 5


def _compared(seams: Seams) -> list[Overlap]:
    return seams.ground.overlaps(_FEWEST_SQUARES) + seams.gaps.overlaps(_FEWEST_SQUARES)


def _offset(overlap: Overlap, limit: float) -> float | None:
    """The median step, if it is beyond the limit by more than chance."""
    spread = np.median(np.abs(overlap.steps - overlap.step))
    is_clear = abs(overlap.step) > limit + 4 * spread / np.sqrt(len(overlap.steps))
    return overlap.step if is_clear else None


def disagreements(
    site: Site,
    seams: Seams,
    name_of: Callable[[int], str],
    told: set[tuple[int, int]],
    allowed: float = 0,
) -> list[Finding]:
    """One for each pair that is not yet `told`. A step may be as `allowed`, if that is more."""
    found, length = [], site.frame.as_height
    for overlap in _compared(seams):
        if overlap.pair not in told and (step := _offset(overlap, max(_MOST_STEP, allowed))):
            told.add(overlap.pair)
            (first, second), spot = map(name_of, overlap.pair), Spot(site, *overlap.worst_place)
            side = "above" if step > 0 else "below"
            text = f"At {spot}, {second} lies {length(abs(step))} {side} {first}."
            found.append(Finding(text, spot))
    for overlap in seams.changes.overlaps(fewest=2):
        step = float(np.median(np.abs(overlap.steps)))
        if overlap.pair not in told and step > allowed:
            (first, second), spot = map(name_of, overlap.pair), Spot(site, *overlap.worst_place)
            text = f"At {spot}, {first} and {second} show different ground, {length(step)} apart."
            found.append(Finding(f"{text} They may be of different dates.", spot))
    return found


def between_files(sites: Sequence[Site], names: Mapping[Tile, str]) -> Check:
    check, pairs = Check("Steps between files", ""), 0
    for site in sites:
        seams, own_names = site.file_seams, [names[tile] for tile in site.tiles]
        pairs += len({overlap.pair for overlap in _compared(seams)})
        check.findings += disagreements(site, seams, own_names.__getitem__, set())
    if not pairs:
        return Check(check.name, "No two files hold the same ground", applies=False)
    check.examined = f"{some(pairs, 'pair')} of files, where they meet or overlap"
    check.limit = sites[0].frame.as_height(_MOST_STEP)
    return check
