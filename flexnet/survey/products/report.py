"""The report: first its facts, which are qa.json, and then the page that shows them."""

import datetime
import string
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._version import __version__
from ...formats.clouds.coordinates import unit_name
from ...formats.clouds.units import crs_name
from ...report.page import render
from ..tiles import Tile
from . import legend
from .blunders import SERIOUS
from .checks import accuracy, coverage, files, seams, surfaces
from .maps import maps_of
from .origins import Origin, changes_among
from .sections import section_of
from .settings import ProductSettings
from .site import Site
from .verdict import Check, FileProblems, Spot, verdict_of

_SHOWN_PLACES = 10


@dataclass
class Report:
    """Its lengths are in the first site's units."""

    title: str
    sites: list[Site]
    names: dict[Tile, str]  # of all files, those without a map too
    origins: list[Origin]
    problems: FileProblems
    settings: ProductSettings

    def __post_init__(self) -> None:
        self.frame, self.meaning = self.sites[0].frame, self.sites[0].meaning
        places = [(place, site) for site in self.sites for place in site.review]
        # Those that bear on the verdict come first, and the tallest is among those that are shown.
        places.sort(key=lambda pair: (not pair[0].is_serious, -pair[0].impact))
        tallest = max(range(len(places)), key=lambda at: abs(places[at][0].height), default=0)
        if tallest >= _SHOWN_PLACES and places[tallest][0].is_serious:
            places.insert(_SHOWN_PLACES - 1, places.pop(tallest))
        self.places = places
        self.lines = accuracy.line_pairs(self.sites)
        self.densities = [(s, s.density.over(s.covered, s.water.mask)) for s in self.sites]
        self.control_site, self.control = accuracy.control_summary(self.sites, self.settings)
        self.checks = self._checks()

    def _checks(self) -> list[Check]:
        sites, settings = self.sites, self.settings
        return [
            files.files(sites, self.names, self.problems),
            files.coordinates(sites),
            coverage.boundary(sites),
            coverage.gaps(sites),
            coverage.ground(sites, self.names),
            coverage.density(self.densities, settings.min_density),
            seams.between_files(sites, self.names, settings.metres("max_line_rms")),
            seams.within_files(sites),
            accuracy.flight_lines(sites, self.lines, settings.metres("max_line_rms")),
            surfaces.outliers(sites),
            surfaces.mounds(sites, self.places),
            surfaces.water(sites),
            accuracy.check_points(self.control_site, self.control, settings),
        ]

    def _height(self, metres: float) -> float:
        return round(metres / self.frame.height_unit, 3)

    def _review(self) -> list[dict[str, Any]]:
        return [
            {
                "kind": place.kind,
                "serious": place.is_serious,
                "impact": round(place.impact / site.frame.unit**2 / site.frame.height_unit, 1),
                "height": round(place.height / site.frame.height_unit, 2),
                "x": round(place.x * site.frame.cell, 2),
                "y": round(place.y * site.frame.cell, 2),
                "z": round(place.z / site.frame.height_unit, 2),
            }
            for place, site in self.places
        ]

    def _trees(self) -> dict[str, int]:
        counts = [len(site.trees.ids) for site in self.sites if site.trees is not None]
        return {"trees": sum(counts)} if counts else {}

    def _coverage(self) -> dict[str, Any]:
        """In square metres, whatever the survey's unit."""

        def areas(shapes_of: Any) -> list[float]:
            return [p.area * s.frame.resolution**2 for s in self.sites for p in shapes_of(s)]

        scanned = sum(
            int(site.terrain.seen.get(window).sum()) * site.frame.resolution**2
            for site in self.sites
            for window in site.terrain.seen.windows()
        )
        codes = sum((t.outline.codes for s in self.sites for t in s.tiles), Counter[int]())
        is_ground = self.meaning.kinds(list(codes)) == legend.GROUND
        ground = float(is_ground @ np.array(list(codes.values())))
        gaps = areas(lambda site: [p for void in site.gaps for p in site.clipped(void.shape)])
        holes = areas(lambda s: [p for v in coverage.open_voids(s) for p in s.clipped(v.shape)])
        pulses, land = np.sum([each[:2] for _, each in self.densities], axis=0).tolist()
        return {
            "area_m2": round(sum(areas(lambda site: site.parts)), 1),
            "points_per_m2": round(codes.total() / max(scanned, 1e-9), 2),
            "first_returns_per_m2": round(pulses / max(land, 1e-9), 2),
            "ground_points_per_m2": round(ground / max(scanned, 1e-9), 2),
            "filled_voids": len(gaps),
            "filled_void_m2": round(sum(gaps), 1),
            "open_voids": len(holes),
            "open_void_m2": round(sum(holes), 1),
            "low_confidence_m2": round(sum(areas(lambda site: site.low_confidence)), 1),
        }

    def _notes(self) -> list[str]:
        control, frame, site = self.control or {}, self.frame, self.sites[0]
        notes = []
        if frame.crs is None:
            notes.append("The survey has no CRS, and so the products have none.")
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
        serious = sum(place.is_serious for place, _ in self.places)
        return {
            "verdict": verdict_of(self.checks, bool(self.problems.missing), serious),
            "findings": [finding.text for check in self.checks for finding in check.listed()],
            "notes": self._notes(),
            "checks": [
                {"name": c.name, "result": c.result, "examined": c.examined, "limit": c.limit}
                | {"findings": list(filter(None, [*(f.text for f in c.findings), c.obstacle]))}
                for c in self.checks
            ],
            "title": self.title,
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
            **self._trees(),
            "water_bodies": sum(len(site.bodies) for site in self.sites),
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
                    "lines": list(overlap.pair),
                    "area_m2": round(overlap.area),
                    "open_ground": is_open,
                    "step": self._height(overlap.step),
                    "rms": self._height(overlap.rms),
                }
                for _, overlap, is_open in self.lines
            ],
            "control": self.control,
            "files": [
                {"name": name, "points": tile.outline.points, "withheld": tile.outline.withheld}
                for tile, name in self.names.items()
            ],
        }

    def page(self, facts: dict[str, Any]) -> str:
        """Findings with a place are marked by letters, and mounds and pits by numbers."""
        shown, letters = self.places[:_SHOWN_PLACES], iter(string.ascii_uppercase)
        marks = {str(n): Spot(site, place.x, place.y) for n, (place, site) in enumerate(shown, 1)}
        findings = []
        for text, spot in (finding for check in self.checks for finding in check.listed()):
            findings.append((letter := next(letters, "") if spot else "", text))
            marks |= {letter: spot} if letter and spot else {}
        maps = [
            each | {"title": self.names[site.tiles[0]] if len(self.sites) > 1 else ""}
            for site in self.sites
            for each in maps_of(site, {n: s[1:] for n, s in marks.items() if s.site is site})
        ]
        parts = self.sites[0].parts
        return render(
            "delivery.html",
            facts=facts,
            findings=findings,
            middle=str(Spot.within(self.sites[0], parts[0])) if parts else "",
            maps=maps,
            has_boundary=self.sites[0].boundary is not None,
            sections=[section_of(site, place) for place, site in shown],
            serious=self.frame.as_height(SERIOUS, 1),
            meaning=self.meaning,
        )
