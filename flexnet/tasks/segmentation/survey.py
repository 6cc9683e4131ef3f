"""A folder of scans as one survey, whose tiles see across their borders."""

import contextlib
import logging
import math
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ... import ranks
from ..._files import scratch_folder
from ...data.scans.frames import UP_AXES, named_units
from ...formats.clouds import fields
from ...formats.clouds.base import AXES, Columns
from ...formats.clouds.units import Units
from ..jobs import Batch, Summary
from ..ledger import Job, record_path
from . import adjoining
from .adjoining import Outline
from .coding import delivered_field

if TYPE_CHECKING:
    from .labeller import ScanLabeller

_METRES_PER_DEGREE = 111_320

log = logging.getLogger(__name__)


class Survey(Batch):
    """Holds the points of the files in flight. The rims of those around them wait on disk."""

    predictor: "ScanLabeller"

    def __init__(self, labeller: "ScanLabeller", jobs: list[Job]) -> None:
        super().__init__(labeller, jobs)
        self.axes = UP_AXES[labeller.up_axis][:2]
        self.reach = max(labeller.overlap, labeller.spec.context) * labeller.spec.voxel_size
        may_adjoin = len(jobs) > 1 and labeller.survey is not False and not labeller.spec.categories
        self.outlines = [self._outline(job.source) if may_adjoin else None for job in jobs]
        self.neighbors = adjoining.neighbors(self.outlines, self.reach, bool(labeller.survey))
        self.numbers = {job: number for number, job in enumerate(jobs)}
        self.folder: Path | None = None
        self.cutting, self.rims = threading.Lock(), set[tuple[int, int]]()  # by source and user
        self.exits = contextlib.ExitStack()
        self.quality = None
        if labeller.report:
            from .quality import QualityReport

            self.quality = QualityReport(labeller, jobs, adjoining.groups(self.neighbors))
        if (count := sum(map(bool, self.neighbors))) and ranks.is_first_rank():
            log.info(f"{count} of {len(jobs)} files adjoin, and see across their borders.")

    def _outline(self, path: Path) -> Outline | None:
        if self.journal.is_fatal(path):
            return None
        try:
            with self.journal.working_on(path):
                file = self.predictor.reader.open(path)
                stated = named_units(self.predictor.units) or file.units()
                bounds = None if file.is_in_sensor_frame else file.bounds()
        except Exception:
            return None  # it is reported when its turn comes
        if bounds is None:
            return None
        units, box = stated or Units(), bounds[:, self.axes]
        metres = np.full(
            2, units.across if self.predictor.spec.metric or self.predictor.units else 1
        )
        if units.kind == "angles":
            metres *= _METRES_PER_DEGREE * np.array([math.cos(math.radians(box[0, 1])), 1])
        kind = path.parent if self.predictor.survey is None else None, units
        return Outline(kind, box, metres, bool(file.crs) or units.kind == "angles")

    def sources(self, job: Job) -> list[Path]:
        return [job.source, *(self.jobs[n].source for n in self.neighbors[self.numbers[job]])]

    def has_all_of(self, job: Job) -> bool:
        return self.quality is None or self.quality.has(job)

    def _wanted_rows(self, x: np.ndarray, y: np.ndarray, number: int) -> np.ndarray:
        """The points that lie around a file, but not inside it, where it has its own."""
        outline = self.outlines[number]
        assert outline is not None

        def within(x: np.ndarray, y: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
            return (x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1])

        low, high = outline.box
        # A little more, because margins are read in whole cells.
        reach = (self.reach + 16 * self.predictor.spec.voxel_size) / outline.metres
        rows = np.flatnonzero(within(x, y, low - reach, high + reach))
        return rows[~within(x[rows], y[rows], low, high)]

    def _cut_rims(self, source: int, first: int) -> None:
        """Reads a file once, for all of this rank's files from `first` on that it adjoins."""
        assert self.folder is not None
        rank, count = ranks.world()
        wanted = [n for n in self.neighbors[source] if n >= first and n % count == rank]
        wanted = [n for n in wanted if (source, n) not in self.rims]
        file = self.predictor.reader.open(self.jobs[source].source)
        inputs = [
            fields.input_fields(file.fields, kind) or [] for kind in self.predictor.spec.inputs
        ]
        flags = fields.find(file.fields, "withheld"), delivered_field(file)
        names = {*AXES, *(name for each in inputs for name in each), *filter(None, flags)}
        for chunk, columns in enumerate(file.chunks()):
            values = {name: columns[name] for name in names}
            x, y = (values[AXES[axis]] for axis in self.axes)
            for number in wanted:
                rows = self._wanted_rows(x, y, number)
                (self.folder / str(number)).mkdir(exist_ok=True)
                path = self.folder / str(number) / f"{source}_{chunk:06}.npz"
                np.savez(path, **{name: column[rows] for name, column in values.items()})  # type: ignore[arg-type]
        self.rims |= {(source, number) for number in wanted}

    def _rim(self, source: int, number: int) -> list[Path]:
        job, neighbor = self.jobs[number], self.jobs[source].source
        self.folder = self.folder or self.exits.enter_context(scratch_folder(job.target))
        try:
            if (source, number) not in self.rims:
                with self.journal.handing_over(job.source, neighbor):
                    self._cut_rims(source, number)
        except Exception:
            log.warning(f"{job.source} is labelled without {neighbor.name}, which cannot be read.")
            return []
        return sorted((self.folder / str(number)).glob(f"{source}_*"))

    def _context(self, number: int) -> Iterator[Columns]:
        for source in self.neighbors[number]:
            with self.cutting:
                paths = self._rim(source, number)
            for path in paths:
                with np.load(path) as columns:
                    yield dict(columns)

    def run(self, job: Job) -> None:
        number = self.numbers[job]
        try:
            if self.quality is None:
                with contextlib.suppress(OSError):  # an earlier report's notes would be out of date
                    record_path(job).with_suffix(".npz").unlink()
                self.predictor.label_file(*job, self._context(number))
                return
            with self.quality.watching(job) as watch:
                self.predictor.label_file(*job, self._context(number), watch)
        finally:
            with self.cutting:
                self.rims |= {(source, number) for source in self.neighbors[number]}
            if self.folder:
                shutil.rmtree(self.folder / str(number), ignore_errors=True)

    def close(self) -> None:
        self.exits.close()

    def finish(self, summary: Summary) -> None:
        if self.quality:
            self.quality.write(summary)
