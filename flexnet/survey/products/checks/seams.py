"""Whether files, or flight lines, agree where they meet or overlap."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from ...tiles import Tile
from ..grid import TILE
from ..overlaps import Overlap, Seams
from ..site import Site
from ..verdict import Check, Finding, Spot, some

_MOST_STEP = 0.2  # metres
_FEWEST_SQUARES = 5
_LEAST_OVERLAP = 1000  # square metres
_STRAIGHT_STEP, _STRAIGHT_RUN = 2, 50  # metres
_STRAIGHT_CELLS = 25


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


def _as_flight_lines(
    site: Site, names: Sequence[str], told: set[tuple[int, int]], limit: float
) -> list[Finding]:
    """Files that overlap widely may each be a flight line, which nothing else marks."""
    found = []
    for whole in site.file_seams.ground.overlaps(_FEWEST_SQUARES):
        overlap = whole.where(whole.is_clear)
        is_wide = overlap.area > max(_LEAST_OVERLAP, 0.3 * whole.area)
        if whole.pair not in told and is_wide and overlap.rms > limit:
            (first, second), spot = (names[n] for n in whole.pair), Spot(site, *overlap.worst_place)
            rms = site.frame.as_height(overlap.rms)
            found.append(Finding(f"{first} and {second} differ by {rms} RMS, as at {spot}.", spot))
    return found


def between_files(sites: Sequence[Site], names: Mapping[Tile, str], most_rms: float) -> Check:
    check, pairs = Check("Steps between files", ""), 0
    for site in sites:
        seams, told = site.file_seams, set[tuple[int, int]]()
        own_names = [names[tile] for tile in site.tiles]
        pairs += len({overlap.pair for overlap in _compared(seams)})
        check.findings += disagreements(site, seams, own_names.__getitem__, told)
        check.findings += _as_flight_lines(site, own_names, told, most_rms)
    if not pairs:
        return Check(check.name, "No two files hold the same ground", applies=False)
    check.examined = f"{some(pairs, 'pair')} of files, where they meet or overlap"
    step, rms = map(sites[0].frame.as_height, (_MOST_STEP, most_rms))
    check.limit = f"{step}, and RMS {rms} in a wide overlap"
    return check


def _straight_steps(site: Site) -> Iterator[Finding]:
    """The highest in each tile and direction. It lies within two cells, and keeps its height."""
    run = max(_STRAIGHT_CELLS, site.frame.cells(_STRAIGHT_RUN))
    least = max(_STRAIGHT_STEP, 1.5 * site.frame.resolution)  # in large cells, any bank is abrupt
    for tile in site.dtm.windows():
        window = tile._replace(right=tile.right + run + 6, top=tile.top + run + 6)
        for way, heights in ((1, (both := site.dtm.get(window))), (-1, both.T)):
            rises = heights[:, 2:] - heights[:, :-2]
            jumps = rises[:, 2:-2] - (rises[:, :-4] + rises[:, 4:]) / 2
            jumps = jumps[: TILE + run - 1, :TILE]  # the next tile has the others
            columns = np.flatnonzero((np.abs(jumps) > least).sum(0) >= 0.8 * run)
            for column in sorted(columns, key=lambda at: -np.nansum(np.abs(jumps[:, at]))):
                runs = np.lib.stride_tricks.sliding_window_view(
                    np.nan_to_num(jumps[:, column]), run
                )
                low, middle, high = np.percentile(runs, [20, 50, 80], axis=1)
                is_even = (np.abs(middle) > least) & (high - low < 0.1 * np.abs(middle))
                if is_even.any():
                    row = int(is_even.argmax())
                    spot = Spot(
                        site, *window.corner + np.array([column + 3.5, row + run / 2])[::way]
                    )
                    step = site.frame.as_height(abs(middle[row]), 1)
                    yield Finding(
                        f"At {spot}, the terrain steps by {step} along a line of the grid.", spot
                    )
                    break


def within_files(sites: Sequence[Site]) -> Check:
    examined = "The terrain, for the even steps that run due north or east where tiles were merged"
    limit = f"{sites[0].frame.as_height(_STRAIGHT_STEP, 0)} high, over {_STRAIGHT_RUN} m"
    return Check("Straight steps", examined, limit, [f for s in sites for f in _straight_steps(s)])
