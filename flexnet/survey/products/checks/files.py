"""Whether the survey's files are all there, say where they lie, and agree with each other."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ....formats.clouds.units import crs_name
from ...tiles import Tile
from ..overlaps import Overlap
from ..site import Site
from ..verdict import Check, FileProblems, Finding, Spot, some

_MOST_STEP = 0.2  # metres between the ground of two files
_FEWEST_SQUARES = 5


def files(sites: Sequence[Site], names: Mapping[Tile, str], problems: FileProblems) -> Check:
    texts = [*problems.missing, *problems.left_out]
    texts += [f"{name} has no points." for tile, name in names.items() if not tile.outline.points]
    texts += [f"{second} is a copy of {first}." for first, second in problems.twins]
    texts += [
        f"{name}, beside this report, was edited or was made from other points or settings."
        for name in problems.strangers
    ]
    examined = f"{some(len(names), 'file')}, for any that is missing, empty, skipped or out of date"
    check = Check("Files", examined, findings=[Finding(text) for text in texts])
    with_points = sum(bool(tile.outline.points) for tile in names)
    if unmapped := with_points - sum(len(site.tiles) for site in sites):
        check.obstacle = (
            f"Of the separate scans, {unmapped} have no map here, and were not checked."
        )
    return check


def coordinates(sites: Sequence[Site]) -> Check:
    stated = sorted({crs_name(site.frame.crs) for site in sites if site.frame.crs})
    examined = f"Each file's CRS, vertical datum and unit: {', '.join(stated) or 'no CRS'}"
    check = Check("Coordinates", examined)
    if any(site.frame.system.is_assumed for site in sites):
        check.obstacle = (
            "Nothing states the survey's unit, so metres were assumed. Pass crs= or units=."
        )
    return check


def _offset(overlap: Overlap) -> float | None:
    """The median step, if it is beyond the limit by more than chance."""
    spread = np.median(np.abs(overlap.steps - overlap.step))
    is_clear = abs(overlap.step) > _MOST_STEP + 4 * spread / np.sqrt(len(overlap.steps))
    return overlap.step if is_clear and len(overlap.steps) >= _FEWEST_SQUARES else None


def _disagreements(site: Site, names: Mapping[Tile, str]) -> Iterator[Finding]:
    told, length = set[tuple[int, int]](), site.frame.as_height
    for overlap in site.files.ground.overlaps() + site.files.gaps.overlaps():
        if overlap.pair not in told and (step := _offset(overlap)):
            told.add(overlap.pair)
            first, second = (names[site.tiles[number]] for number in overlap.pair)
            spot, side = Spot(site, *overlap.worst_place), "above" if step > 0 else "below"
            yield Finding(f"{second} lies {length(abs(step))} {side} {first}, as at {spot}.", spot)
    for overlap in site.files.changes.overlaps():
        if overlap.pair not in told and len(overlap.steps) > 1:
            first, second = (names[site.tiles[number]] for number in overlap.pair)
            spot, step = Spot(site, *overlap.worst_place), float(np.median(np.abs(overlap.steps)))
            yield Finding(
                f"{first} and {second} show different ground at {spot}, {length(step)} apart. "
                "They may be flights of different dates.",
                spot,
            )


def seams(sites: Sequence[Site], names: Mapping[Tile, str]) -> Check:
    pairs = sum(len(s.files.ground.parts.keys() | s.files.gaps.parts.keys()) for s in sites)
    if not pairs:
        return Check("Steps between files", "No two files hold the same ground", applies=False)
    found = [each for site in sites for each in _disagreements(site, names)]
    examined = f"{some(pairs, 'pair')} of files, where they meet or overlap"
    return Check("Steps between files", examined, sites[0].frame.as_height(_MOST_STEP), found)
