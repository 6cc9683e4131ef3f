"""The page by which to check a survey's labels, without any truth to score them against."""

import contextlib
import logging
import math
import os
import threading
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..._files import write_text
from ...batch.ledger import Job
from ...batch.runner import Summary
from ...errors import InputError
from ...formats.clouds.classes import (
    ASPRS_NAMES,
    GROUND,
    VEGETATION_BY_HEIGHT,
    PointClass,
    usual_colors,
)
from ...report.page import render
from .maps import HeightsAbove, survey_picture
from .overview import PLACES, Overview, OverviewMaker, overview_path

_MAP_PIXELS, _MOST_MAPS = 1400, 12

log = logging.getLogger(__name__)


class _Notes(logging.Handler):
    """The warnings of one thread, since another may be labelling another file."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self.thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread:
            self.messages.append(record.getMessage())


def _legend(classes: list[PointClass], codes: list[int]) -> tuple[dict[int, str], dict[int, Any]]:
    """The name and the colour of each of the `codes` that were written."""
    own = {each.output_code: each for each in classes}
    names = {code: "delivered (kept)" for code in codes if code not in own}
    if any(each.role == VEGETATION_BY_HEIGHT for each in classes):
        names = {code: f"{ASPRS_NAMES.get(code, 'delivered')} (kept)" for code in names}
        tiers = (c for c in (3, 4, 5) if c not in own or own[c].role == VEGETATION_BY_HEIGHT)
        names |= {code: ASPRS_NAMES[code] for code in tiers}
    others = usual_colors([*(each.name for each in classes), *names.values()])[len(classes) :]
    colors = {code: each.color for code, each in own.items()} | dict(
        zip(names, others, strict=True)
    )
    return (
        {code: names.get(code) or own[code].name for code in codes},
        {code: np.frombuffer(bytes.fromhex(colors[code]), np.uint8) for code in codes},
    )


class QualityReport:
    """Keeps an overview of each file in the cache, so that a resumed job reports on all of them.

    `groups` gives each job a number, which those of adjoining files share.
    """

    def __init__(
        self, path: str, groups: dict[Job, int], classes: list[PointClass], voxel_size: float
    ) -> None:
        self.path, self.classes, self.voxel_size = Path(path).expanduser(), classes, voxel_size
        if self.path.suffix.lower() not in (".html", ".htm") or self.path.is_dir():
            raise InputError(f"report: expected a name that ends in .html, got {self.path}.")
        self.groups, self.sizes = groups, Counter(groups.values())
        self.base = Path(os.path.commonpath([job.source.absolute().parent for job in groups]))
        self.made: dict[Job, Overview] = {}  # those that the cache could not take

    def _name(self, job: Job) -> str:
        return job.source.absolute().relative_to(self.base).as_posix()

    def _without_paths(self, text: str, job: Job) -> str:
        for path in job:
            for form in (path.absolute(), path):
                text = text.replace(str(form), self._name(job) if path == job.source else path.name)
        return text

    def lacks(self, job: Job) -> bool:
        return not zipfile.is_zipfile(overview_path(job))

    @contextlib.contextmanager
    def watching(self, job: Job) -> Iterator[OverviewMaker]:
        """Yields what is to be shown the job's labels."""
        pixels = max(48, int(_MAP_PIXELS / math.sqrt(self.sizes[self.groups[job]])))
        # Files that will get no map keep only a token raster.
        pixels = pixels if self.groups[job] in dict(self.sizes.most_common(_MOST_MAPS)) else 2
        ground = next((each.output_code for each in self.classes if each.role == GROUND), None)
        maker, notes = OverviewMaker(pixels, ground, self.voxel_size), _Notes()
        logging.getLogger("flexnet").addHandler(notes)
        try:
            yield maker
        finally:
            logging.getLogger("flexnet").removeHandler(notes)
        view = maker.finish()
        view.warnings = [self._without_paths(text, job) for text in notes.messages]
        if view.counts and ground not in [None, *(code for code, *_ in view.counts)]:
            view.warnings.append(f"No ground was found in {self._name(job)}.")
        try:
            view.save(overview_path(job))
        except OSError:
            self.made[job] = view

    def result(self, job: Job, summary: Summary) -> tuple[int, Overview]:
        if job.source in summary.failed:
            cause = self._without_paths(summary.failed[job.source], job)
            view = Overview(warnings=[f"Failed: {cause}"])
        elif job in self.made or not self.lacks(job):
            view = self.made.get(job) or Overview.load(overview_path(job))
        else:
            note = f"{self._name(job)} was skipped: its output was there already."
            view = Overview(warnings=[note])
        view.name = self._name(job)
        return self.groups[job], view

    def _page(self, results: list[tuple[int, Overview]], heights: HeightsAbove) -> dict[str, Any]:
        views = sorted((view for _, view in results), key=lambda view: view.name)
        by_group: dict[int, list[Overview]] = defaultdict(list)
        points, confidence = Counter[Any](), Counter[Any]()
        for group, view in results:
            by_group[group] += [view] if view.top_codes.size else []
            for code, count, summed in view.counts:
                points[code] += count  # type: ignore[assignment]
                confidence[code] += summed  # type: ignore[assignment]
        names, colors = _legend(self.classes, sorted(points))
        places = [
            place | {"file": view.name, "units": view.units}
            for view in views
            for place in view.places
        ]
        places = sorted(places, key=lambda place: place["confidence"])[:PLACES]
        maps = []
        for group, _ in self.sizes.most_common(_MOST_MAPS):
            if members := by_group[group]:
                files = {view.name for view in members}
                marks: dict[int, Any] = {
                    n: p["map"] for n, p in enumerate(places, 1) if p["file"] in files
                }
                title = members[0].name if len(members) == 1 else f"{len(members)} adjoining files"
                maps.append((title, survey_picture(members, colors, marks, heights)))
        shown = {"views": views, "maps": maps, "unmapped": max(0, len(self.sizes) - _MOST_MAPS)}
        by_code = {"names": names, "colors": colors, "points": points, "confidence": confidence}
        return shown | by_code | {"places": places}

    def write(
        self, results: list[tuple[int, Overview]], summary: Summary, heights_above: HeightsAbove
    ) -> None:
        """`results` has the `result` of every job, from all ranks."""
        listed = {job.source for job in self.groups}
        for path, reason in (summary.skipped | summary.failed).items():
            if path not in listed and path.absolute() != self.path.absolute():
                note = f"{path.name} was not labelled: {reason.replace(str(path), path.name)}"
                results.append((-1, Overview(path.name, warnings=[note])))
        write_text(self.path, render("quality.html", **self._page(results, heights_above)))
        log.info(f"Report: {self.path}")
