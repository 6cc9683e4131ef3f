"""The page by which to check a survey's labels, without any truth to score them against."""

import contextlib
import logging
import math
import os
import threading
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import ranks
from ..._files import write_text
from ...data.scans.frames import Frame
from ...data.scans.labels import ASPRS_NAMES
from ...errors import InputError
from ...report.page import render
from ..jobs import Summary
from ..ledger import Job, record_path
from .coding import ground_code
from .maps import survey_picture
from .overview import PLACES, Overview, OverviewMaker
from .pictures import class_colors

if TYPE_CHECKING:
    from .labeller import ScanLabeller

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


class QualityReport:
    """Keeps an overview of each file in the cache, so that a resumed job reports on all of them."""

    def __init__(self, labeller: "ScanLabeller", jobs: list[Job], groups: list[int]) -> None:
        self.labeller, self.path = labeller, Path(str(labeller.report)).expanduser()
        if self.path.suffix.lower() not in (".html", ".htm") or self.path.is_dir():
            raise InputError(f"report: expected a name that ends in .html, got {self.path}.")
        self.groups, self.sizes = dict(zip(jobs, groups, strict=True)), Counter(groups)
        self.base = Path(os.path.commonpath([job.source.absolute().parent for job in jobs]))
        self.made: dict[Job, Overview] = {}  # those that the cache could not take

    def _name(self, job: Job) -> str:
        return job.source.absolute().relative_to(self.base).as_posix()

    def _without_paths(self, text: str, job: Job) -> str:
        for path in job:
            for form in (path.absolute(), path):
                text = text.replace(str(form), self._name(job) if path == job.source else path.name)
        return text

    def has(self, job: Job) -> bool:
        return zipfile.is_zipfile(record_path(job).with_suffix(".npz"))

    @contextlib.contextmanager
    def watching(self, job: Job) -> Iterator[Callable[[Frame], OverviewMaker]]:
        pixels = max(48, int(_MAP_PIXELS / math.sqrt(self.sizes[self.groups[job]])))
        makers, notes, spec = [], _Notes(), self.labeller.spec
        # Files that will get no map keep only a token raster.
        pixels = pixels if self.groups[job] in dict(self.sizes.most_common(_MOST_MAPS)) else 2

        def watcher(frame: Frame) -> OverviewMaker:
            makers.append(OverviewMaker(frame, pixels, ground_code(spec), spec.voxel_size))
            return makers[0]

        logging.getLogger("flexnet").addHandler(notes)
        try:
            yield watcher
        finally:
            logging.getLogger("flexnet").removeHandler(notes)
        view = makers[0].finish()
        view.warnings = [self._without_paths(text, job) for text in notes.messages]
        if view.counts and ground_code(spec) not in [None, *(code for code, *_ in view.counts)]:
            view.warnings.append(f"No ground was found in {self._name(job)}.")
        try:
            view.save(record_path(job).with_suffix(".npz"))
        except OSError:
            self.made[job] = view

    def _result(self, job: Job, summary: Summary) -> tuple[int, Overview]:
        if job.source in summary.failed:
            view = Overview(
                warnings=[f"Failed: {self._without_paths(summary.failed[job.source], job)}"]
            )
        elif job in self.made or self.has(job):
            view = self.made.get(job) or Overview.load(record_path(job).with_suffix(".npz"))
        else:
            view = Overview(
                warnings=[f"{self._name(job)} was skipped: its output was there already."]
            )
        view.name = self._name(job)
        return self.groups[job], view

    def _class_names(self, codes: list[int]) -> dict[int, str]:
        spec = self.labeller.spec
        names = dict(zip(spec.output_codes, spec.class_names, strict=True))
        if spec.asprs:
            names |= {
                code: ASPRS_NAMES[code]
                for code in (3, 4, 5)
                if names.get(code, "vegetation") == "vegetation"
            }
        kept = ASPRS_NAMES if spec.asprs else {}
        return {code: names.get(code) or f"{kept.get(code, 'delivered')} (kept)" for code in codes}

    def _page(self, results: list[tuple[int, Overview]]) -> dict[str, Any]:
        views = sorted((view for _, view in results), key=lambda view: view.name)
        by_group: dict[int, list[Overview]] = defaultdict(list)
        points, confidence = Counter[Any](), Counter[Any]()
        for group, view in results:
            by_group[group] += [view] if view.top_codes.size else []
            for code, count, summed in view.counts:
                points[code] += count  # type: ignore[assignment]
                confidence[code] += summed  # type: ignore[assignment]
        names = self._class_names(sorted(points))
        colors = dict(zip(names, class_colors(list(names.values())), strict=False))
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
                maps.append((title, survey_picture(members, colors, marks)))
        shown = {"views": views, "maps": maps, "unmapped": max(0, len(self.sizes) - _MOST_MAPS)}
        return shown | {
            "names": names,
            "colors": colors,
            "points": points,
            "confidence": confidence,
            "places": places,
        }

    def write(self, summary: Summary) -> None:
        with ranks.process_group(self.labeller.device):
            own = ranks.own_share(list(self.groups))
            results = ranks.gathered([self._result(job, summary) for job in own])
            if ranks.is_first_rank():
                listed = {job.source for job in self.groups}
                for path, reason in (summary.skipped | summary.failed).items():
                    if path not in listed and path.absolute() != self.path.absolute():
                        note = (
                            f"{path.name} was not labelled: {reason.replace(str(path), path.name)}"
                        )
                        results.append((-1, Overview(path.name, warnings=[note])))
                write_text(self.path, render("quality.html", **self._page(results)))
                log.info(f"Report: {self.path}")
