"""Whether the survey's files are all there, and say where they lie."""

from collections.abc import Mapping, Sequence

from ....formats.clouds.units import crs_name
from ...tiles import Tile
from ..site import Site
from ..verdict import Check, FileProblems, Finding, some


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
