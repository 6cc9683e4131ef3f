"""The report: first its facts, which are qa.json, and then the page that shows them."""

import datetime
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._version import __version__
from ...formats.clouds.coordinates import unit_name
from ...formats.clouds.units import crs_name
from ...report.page import render
from ..tiles import Tile
from . import legend
from .legend import Legend
from .maps import maps_of, section_of
from .origins import Origin, changes_among
from .review import SERIOUS, Place
from .site import Site

_SHOWN_PLACES = 10
_COARSEST = 2  # metres: the largest cells in which mounds are found
_MOST_STEP, _MOST_RMSE = 0.08, 0.1  # metres, between flight lines and against open check points
_LEAST_HOLE = 100  # square metres


def _some(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"


@dataclass
class Report:
    """Its lengths are in the first site's units."""

    sites: list[Site]
    names: dict[Tile, str]  # of all files, those without a map too
    origins: list[Origin]
    meaning: Legend
    problems: Sequence[str]  # with files that are missing from it

    def __post_init__(self) -> None:
        places = [(place, site) for site in self.sites for place in site.review]
        self.places: list[tuple[Place, Site]] = sorted(places, key=lambda pair: -pair[0].impact)
        self.frame = self.sites[0].frame

    def _height(self, metres: float) -> float:
        return round(metres / self.frame.height_unit, 3)

    def _review(self) -> list[dict[str, Any]]:
        return [
            {
                "kind": place.kind,
                "impact": round(place.impact / site.frame.unit**2 / site.frame.height_unit, 1),
                "height": round(place.height / site.frame.height_unit, 2),
                "x": round(place.x * site.frame.cell, 2),
                "y": round(place.y * site.frame.cell, 2),
                "z": round(place.z / site.frame.height_unit, 2),
            }
            for place, site in self.places
        ]

    def _coverage(self) -> dict[str, Any]:
        """In square metres, whatever the survey's unit."""
        area = sum(
            site.terrain.seen.get(window).sum() * site.frame.resolution**2
            for site in self.sites
            for window in site.terrain.seen.windows()
        )
        mapped = sum(
            (tile.outline.codes for site in self.sites for tile in site.tiles), Counter[int]()
        )
        is_ground = self.meaning.kinds(list(mapped)) == legend.GROUND
        gaps = [v.shape.area * s.frame.resolution**2 for s in self.sites for v in s.gaps]
        holes = [
            v.shape.area * s.frame.resolution**2
            for s in self.sites
            for v in s.holes
            if v.openness < 0.2
        ]
        return {
            "area_m2": round(float(area), 1),
            "points_per_m2": round(mapped.total() / max(float(area), 1e-9), 2),
            "ground_points_per_m2": round(
                float(is_ground @ np.array(list(mapped.values()))) / max(float(area), 1e-9), 2
            ),
            "filled_voids": len(gaps),
            "filled_void_m2": round(sum(gaps), 1),
            "open_voids": sum(each > _LEAST_HOLE for each in holes),
            "open_void_m2": round(sum(holes), 1),
        }

    def _control(self) -> dict[str, Any] | None:
        summaries = []
        for site in (site for site in self.sites if site.control):
            assert site.control is not None
            is_on = np.isfinite(site.dtm.at(site.terrain.checks))
            heights = np.where(is_on, site.terrain.checked, np.nan) / site.frame.system.units.up
            summaries.append(site.control.summary(heights))
        return max(summaries, key=lambda summary: summary["used"], default=None)

    def _findings(self, facts: dict[str, Any]) -> list[str]:
        """What speaks against delivering it as it is."""
        unit, found = facts["units"]["height"], list(self.problems)
        if not all(site.has_ground for site in self.sites):
            found.append("No ground was found, so there is no terrain to check.")
        if serious := [place for place, _ in self.places if abs(place.height) >= SERIOUS]:
            tallest = self._height(max(abs(place.height) for place in serious))
            what = _some(len(serious), "mound or pit stands", "mounds or pits stand")
            found.append(f"{what} out from the terrain, by up to {tallest:.1f} {unit}.")
        if self.frame.resolution > max(1.05 * _COARSEST, 4 * self.frame.spacing):
            found.append(
                "The cells are too coarse to show small mounds and pits. "
                f"To check for those, make a report with resolution={_COARSEST} or finer."
            )
        steps = [
            each for each in facts["flight_lines"] if abs(each["step"]) > self._height(_MOST_STEP)
        ]
        for each in steps[:5]:
            (first, second), side = each["lines"], "above" if each["step"] > 0 else "below"
            found.append(
                f"Flight line {second} lies {abs(each['step']):.2f} {unit} {side} line {first}."
            )
        found += [f"{len(steps) - 5} more pairs of flight lines differ."] * (len(steps) > 5)
        if count := facts["coverage"]["open_voids"]:
            found.append(f"Inside the survey, no points fell in {_some(count, 'area', 'areas')}.")
        if control := facts["control"]:
            if control["rmse_z"] is None:
                found.append(
                    "None of the check points lies on the survey. Check their CRS and unit."
                )
            elif control["rmse_z"] * self.frame.system.units.up > _MOST_RMSE:
                found.append(
                    f"The terrain is {control['rmse_z']:.3f} {unit} from the check points (RMSEz)."
                )
        return found

    def _notes(self, facts: dict[str, Any]) -> list[str]:
        control, frame, site = facts["control"] or {}, self.frame, self.sites[0]
        notes = []
        if frame.crs is None:
            notes.append("The survey has no CRS, and so the products have none.")
        if frame.system.is_assumed:
            notes.append("Its unit is not stated, and was taken to be metres.")
        if frame.system.units.kind == "angles":
            notes.append("It is in degrees, so the products lie on a local transverse Mercator.")
        if site.surface.guesses_plants and site.has_ground:
            notes.append(
                "No point is classified as vegetation. The canopy is that of unclassified points, "
                "where pulses gave several returns."
            )
        if control.get("swapped_xy"):
            notes.append("The check points had x and y swapped, and were read the other way round.")
        if names := control.get("off_survey"):
            notes.append(f"These check points lie off the survey: {', '.join(names)}.")
        return notes

    def facts(self) -> dict[str, Any]:
        frame, codes = self.frame, sum((tile.outline.codes for tile in self.names), Counter[int]())
        overlaps = [overlap for site in self.sites for overlap in site.lines.overlaps()]
        facts: dict[str, Any] = {
            "date": datetime.date.today().isoformat(),
            "flexnet": __version__,
            "models": sorted({origin.model for origin in self.origins}),
            "edited_files": sum(origin.is_edited for origin in self.origins),
            "crs": frame.crs and crs_name(frame.crs),
            "units": {
                "horizontal": unit_name(frame.nominal_unit),
                "height": unit_name(frame.height_unit),
            },
            "resolution": frame.cell,
            "points": codes.total(),
            "coverage": self._coverage(),
            "buildings": sum(len(site.buildings) for site in self.sites),
            "water_bodies": sum(len(site.water.bodies) for site in self.sites),
            "classes": [
                {"code": c, "name": self.meaning.name(c), "points": codes[c]} for c in sorted(codes)
            ],
            "changes": [
                {"from": a, "to": b, "points": n}
                for (a, b), n in sorted(changes_among(self.origins).items())
            ],
            "review": self._review(),
            "flight_lines": [
                {
                    "lines": list(o.lines),
                    "area_m2": round(o.area),
                    "step": self._height(o.step),
                    "rms": self._height(o.rms),
                }
                for o in overlaps
            ],
            "control": self._control(),
            "files": [
                {"name": name, "points": tile.outline.points, "withheld": tile.outline.withheld}
                for tile, name in self.names.items()
            ],
        }
        findings = self._findings(facts)
        verdict = (
            "Incomplete" if self.problems else "Needs review" if findings else "No fault found"
        )
        if verdict == "Needs review":
            count = sum(abs(place.height) >= SERIOUS for place, _ in self.places)
            verdict += f": {_some(count, 'place', 'places')} in the terrain" * bool(count)
        return {"verdict": verdict, "findings": findings, "notes": self._notes(facts)} | facts

    def page(self, facts: dict[str, Any]) -> str:
        shown = list(enumerate(self.places[:_SHOWN_PLACES], 1))
        maps = [
            each | {"title": self.names[site.tiles[0]] if len(self.sites) > 1 else ""}
            for site in self.sites
            for each in maps_of(
                site, {n: (place.x, place.y) for n, (place, own) in shown if own is site}
            )
        ]
        limits = {"place": SERIOUS, "step": _MOST_STEP, "rmse": _MOST_RMSE}
        return render(
            "delivery.html",
            facts=facts,
            maps=maps,
            sections=[section_of(site, place) for _, (place, site) in shown],
            unmapped=sum(bool(t.outline.points) for t in self.names)
            - sum(len(site.tiles) for site in self.sites),
            limits={name: self._height(metres) for name, metres in limits.items()},
            meaning=self.meaning,
        )
