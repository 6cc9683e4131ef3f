"""Gives each tile of a survey a margin of its neighbours' points, so that no seams show."""

import contextlib
import logging
import math
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._files import scratch_folder
from .._process import is_first_rank, world
from ..batch.journal import Journal
from ..batch.ledger import Job
from ..formats.clouds import fields
from ..formats.clouds.base import CloudFile
from ..formats.clouds.chunks import AXES, Columns
from ..formats.clouds.coordinates import UP_AXES
from ..formats.clouds.reading import delivered_field
from ..formats.clouds.units import Units
from . import adjoining
from .adjoining import Outline

_METRES_PER_DEGREE = 111_320

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SurveySettings:
    open: Callable[[Path], CloudFile]
    margin: float  # in metres
    cell_size: float  # margins are read in whole cells of this size
    inputs: Sequence[str]  # what a margin's points need beside their coordinates
    adjoin: bool | None  # None: where the files seem to be tiles of one survey
    up_axis: str
    units: Units | None  # in place of each file's own
    is_metric: bool  # whether coordinates are converted to metres at all


class Survey:
    """The files of some jobs, and which of them adjoin. Margins wait on disk until `close`."""

    def __init__(self, jobs: list[Job], journal: Journal, settings: SurveySettings) -> None:
        self.jobs, self.journal, self.settings = jobs, journal, settings
        self.axes = UP_AXES[settings.up_axis][:2]
        may_adjoin = len(jobs) > 1 and settings.adjoin is not False
        self.outlines = [self._outline(job.source) if may_adjoin else None for job in jobs]
        self.neighbors = adjoining.neighbors(self.outlines, settings.margin, bool(settings.adjoin))
        self.numbers = {job: number for number, job in enumerate(jobs)}
        self.folder: Path | None = None
        self.cutting, self.rims = threading.Lock(), set[tuple[int, int]]()  # by source and user
        self.exits = contextlib.ExitStack()
        if (count := sum(map(bool, self.neighbors))) and is_first_rank():
            log.info(f"{count} of {len(jobs)} files adjoin, and see across their borders.")

    def _outline(self, path: Path) -> Outline | None:
        if self.journal.is_fatal(path):
            return None
        try:
            with self.journal.working_on(path):
                file = self.settings.open(path)
                units = self.settings.units or file.units() or Units()
                bounds = None if file.traits.is_in_sensor_frame else file.bounds()
        except Exception:
            return None  # it is reported when its turn comes
        if bounds is None:
            return None
        box = bounds[:, self.axes]
        metres = np.full(2, units.across if self.settings.is_metric else 1.0)
        if units.kind == "angles":
            metres *= _METRES_PER_DEGREE * np.array([math.cos(math.radians(box[0, 1])), 1])
        kind = path.parent if self.settings.adjoin is None else None, units
        return Outline(kind, box, metres, bool(file.crs) or units.kind == "angles")

    def sources(self, job: Job) -> list[Path]:
        """The files that a job's output depends on."""
        return [job.source, *(self.jobs[n].source for n in self.neighbors[self.numbers[job]])]

    def _wanted_rows(self, x: np.ndarray, y: np.ndarray, number: int) -> np.ndarray:
        """The points that lie around a file, but not inside it, where it has its own."""
        outline = self.outlines[number]
        assert outline is not None

        def within(x: np.ndarray, y: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
            return (x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1])

        low, high = outline.box
        reach = (self.settings.margin + self.settings.cell_size) / outline.metres
        rows = np.flatnonzero(within(x, y, low - reach, high + reach))
        return rows[~within(x[rows], y[rows], low, high)]

    def _cut_rims(self, source: int, first: int) -> None:
        """Reads a file once, for all of this rank's files from `first` on that it adjoins."""
        assert self.folder is not None
        rank, count = world()
        wanted = [n for n in self.neighbors[source] if n >= first and n % count == rank]
        wanted = [n for n in wanted if (source, n) not in self.rims]
        file = self.settings.open(self.jobs[source].source)
        inputs = [fields.input_fields(file.fields, kind) or [] for kind in self.settings.inputs]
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

    def _chunks(self, number: int) -> Iterator[Columns]:
        for source in self.neighbors[number]:
            with self.cutting:
                paths = self._rim(source, number)
            for path in paths:
                with np.load(path) as columns:
                    yield dict(columns)

    @contextlib.contextmanager
    def margin_of(self, job: Job) -> Iterator[Iterator[Columns]]:
        """The points around a job's file, in chunks. Their copy on disk is removed afterwards."""
        number = self.numbers[job]
        try:
            yield self._chunks(number)
        finally:
            with self.cutting:
                self.rims |= {(source, number) for source in self.neighbors[number]}
            if self.folder:
                shutil.rmtree(self.folder / str(number), ignore_errors=True)

    def close(self) -> None:
        self.exits.close()
