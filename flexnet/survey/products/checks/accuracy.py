"""Whether the heights agree between flight lines, and with check points."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..overlaps import Overlap
from ..settings import ProductSettings
from ..site import Site
from ..verdict import Check, Finding, Spot, some
from .seams import disagreements

# Square metres of overlap that are enough to judge by: in the open, and on any gentle ground.
_LEAST_OPEN, _LEAST_COVERED = 300, 2000
_FEWEST_SQUARES = 20
FEWEST_POINTS = 30  # as ASPRS's Edition 2 asks
_BLUNDERS = {"open": 3, "vegetated": 2}  # times the limit, for a single point


class LinePair(NamedTuple):
    site: Site
    overlap: Overlap
    is_open: bool  # or else too little of it is, and vegetation makes its RMS meaningless

    @property
    def difference(self) -> float:
        return self.overlap.rms if self.is_open else abs(self.overlap.step)


def line_pairs(sites: Sequence[Site]) -> list[LinePair]:
    """Those that share enough ground, with the largest difference first."""
    pairs = []
    for site in sites:
        for overlap in site.lines.steps.overlaps(_FEWEST_SQUARES):
            in_open = overlap.where(overlap.is_clear)
            if in_open.area >= _LEAST_OPEN and len(in_open.steps) >= _FEWEST_SQUARES:
                pairs.append(LinePair(site, in_open, True))
            elif overlap.area >= _LEAST_COVERED:
                pairs.append(LinePair(site, overlap, False))
    return sorted(pairs, key=lambda pair: -pair.difference)


def flight_lines(sites: Sequence[Site], pairs: Sequence[LinePair], limit: float) -> Check:
    length, hectares = sites[0].frame.as_height, sum(pair.overlap.area for pair in pairs) / 1e4
    examined = f"{some(len(pairs), 'pair')} of lines, on {hectares:,.2f} ha of gentle ground"
    check = Check("Flight lines", examined, f"RMS {length(limit)}")
    if not pairs:
        check = Check(check.name, "No two lines share enough gentle ground", applies=False)
    for site in sites:
        told = {p.overlap.pair for p in pairs if p.site is site and p.difference > limit}
        check.findings += disagreements(site, site.line_seams, "flight line {}".format, told, limit)
    for pair in (pair for pair in pairs if pair.difference > limit):
        (first, second), step = pair.overlap.pair, pair.overlap.step
        spot, side = Spot(pair.site, *pair.overlap.worst_place), "above" if step > 0 else "below"
        rms = length(pair.difference)
        text = f"Flight lines {first} and {second} differ by {rms} RMS, as at {spot}."
        if abs(step) > limit:
            text = f"Flight line {second} lies {length(abs(step))} {side} line {first}."
        check.findings.append(Finding(text, spot))
    return check


def control_summary(
    sites: Sequence[Site], settings: ProductSettings
) -> tuple[Site, dict[str, Any] | None]:
    """On the site that most check points lie on."""
    summaries = []
    for site in (site for site in sites if site.control):
        assert site.control is not None
        is_on = np.isfinite(site.whole_dtm.at(site.terrain.checks))
        unit = site.frame.system.units.up
        is_on &= site.inside(site.terrain.checks)
        own = settings.metres("control_accuracy") / unit or None
        summary = site.control.summary(np.where(is_on, site.terrain.checked, np.nan) / unit, own)
        summaries.append((site, summary))
    return max(summaries, key=lambda pair: pair[1]["used"], default=(sites[0], None))


def _misses(site: Site, control: dict[str, Any], limits: dict[str, float]) -> list[Finding]:
    found, length, unit = [], site.frame.as_height, site.frame.system.units.up
    for key, where in {"open": "on open ground", "vegetated": "under vegetation"}.items():
        if (group := control[key]) and (rmse := group["accuracy"] * unit) > limits[key]:
            text = f"The terrain is {length(rmse, 3)} from the check points {where} (RMSEz)."
            found.append(Finding(text))
    rows = zip(control["points"], site.terrain.checks.tolist(), strict=True)
    for point, place in sorted(rows, key=lambda row: -abs(row[0]["residual"] or 0)):
        key = "open" if point["cover"] == "open" else "vegetated"
        most = _BLUNDERS[key] * limits[key]
        if (miss := abs(point["residual"] or 0) * unit) > most:
            spot = Spot(site, *place)
            found.append(
                Finding(f"The terrain misses check point {point['id']} by {length(miss)}.", spot)
            )
    return found


def check_points(site: Site, control: dict[str, Any] | None, settings: ProductSettings) -> Check:
    if control is None:
        examined = "None were given, so the heights' accuracy is not tested"
        return Check("Check points", examined, applies=False)
    limits = {
        "open": settings.metres("max_rmse"),
        "vegetated": settings.metres("max_rmse_vegetated"),
    }
    bare, covered = map(site.frame.as_height, limits.values())
    limit = f"RMSEz {bare} in the open and {covered} in vegetation; at least {FEWEST_POINTS} points"
    total, used = len(control["points"]), control["used"]
    check = Check(
        "Check points", f"{used} of the {total} given", limit, _misses(site, control, limits)
    )
    places = zip(control["points"], site.terrain.checks.tolist(), strict=True)
    if not used:
        check.obstacle = "None of the check points lies on the survey. Check their CRS and unit."
    elif off := sum(p["residual"] is None and site.holds(*place) for p, place in places):
        check.obstacle = f"Of the {total} check points, {used} could be used: {off} off the survey."
    elif control["distinct"] < FEWEST_POINTS:
        check.obstacle = (
            f"The accuracy rests on {some(control['distinct'], 'check point')}, "
            f"and a test of it needs {FEWEST_POINTS}."
        )
    elif not control["open"]:
        check.obstacle = "No check point lies on open ground, so its accuracy is not tested."
    return check
