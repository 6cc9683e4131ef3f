"""Works through a plan: skips what is finished, and lets no file's failure stop the rest."""

import contextlib
import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import ranks
from .._files import remove_leftovers, stamp
from .._terminal import progress_bar
from ..errors import InputError, describe, is_debugging, is_out_of_memory
from . import ledger
from .journal import Journal
from .ledger import Job
from .overlap import overlapped
from .plan import Plan

if TYPE_CHECKING:
    from .predictor import Predictor

log = logging.getLogger(__name__)


@dataclass
class Summary:
    """What this rank did."""

    written: list[Path] = field(default_factory=list)  # outputs
    skipped: dict[Path, str] = field(default_factory=dict)  # files of the input, with the reason
    failed: dict[Path, str] = field(default_factory=dict)  # the same, with the cause
    seconds: float = 0.0

    def __str__(self) -> str:
        counts = f"{len(self.written)} written, {len(self.skipped)} skipped, {len(self.failed)}"
        return f"{counts} failed, in {self.seconds:.1f} s"


class Batch:
    """The files of one prediction. A subclass may let them depend on each other."""

    def __init__(self, predictor: "Predictor", jobs: list[Job]) -> None:
        self.predictor, self.jobs, self.journal = predictor, jobs, Journal()

    def sources(self, job: Job) -> list[Path]:
        """The files that the output depends on."""
        return [job.source]

    def stamps(self, job: Job) -> list[Any]:
        """They change whenever the output would."""
        return [stamp(path) for path in self.sources(job) if path.exists()]

    def has_all_of(self, job: Job) -> bool:
        """Whether a finished output is all that this batch needs of its job."""
        return True

    def run(self, job: Job) -> None:
        self.predictor.predict_file(*job)

    def finish(self, summary: Summary) -> None:
        """After this rank's last job."""

    def close(self) -> None:
        """At the end, whatever happened."""


class Runner:
    """`recipe` stands for the model and its settings."""

    def __init__(self, plan: Plan, batch: Batch, recipe: str, overwrite: bool) -> None:
        self.plan, self.batch, self.recipe, self.overwrite = plan, batch, recipe, overwrite
        self.summary, self.journal = Summary(), batch.journal

    def _do(self, job: Job) -> None:
        made_from = [self.recipe, *self.batch.stamps(job)]
        state = "new" if self.overwrite else ledger.state_of(job, made_from)
        if state == "foreign":
            message = f"{job.target} already exists. Pass overwrite=true to replace it."
            if self.plan.is_single:
                raise InputError(message)
            log.warning(message)
            self.summary.skipped[job.source] = message
        elif state == "done" and self.batch.has_all_of(job):
            self.summary.skipped[job.source] = "finished before"
        else:
            with ledger.recording(job, made_from), self.journal.working_on(job.source):
                self.batch.run(job)
            self.journal.note("written", job.source)
            self.summary.written.append(job.target)

    def _attempt(self, job: Job) -> None:
        try:
            if job.source in self.journal.written:
                self.summary.written.append(job.target)
            elif self.journal.is_fatal(job.source):
                raise InputError(f"{job.source} crashes its decoder. Copy or export it again.")
            else:
                self._do(job)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            is_expected = isinstance(error, InputError | OSError) or is_out_of_memory(error)
            if self.plan.is_single or (not is_expected and is_debugging()):
                raise
            cause = describe(error) if is_expected else f"{type(error).__name__}: {error}"
            self.summary.failed[job.source] = (
                cause if job.source.name in cause else f"{job.source}: {cause}"
            )

    def run(self) -> Summary:
        began, (rank, count) = time.perf_counter(), ranks.world()
        own = self.plan.jobs[rank::count]
        if rank == 0:
            self.summary = Summary([], dict(self.plan.passed_over), dict(self.plan.failed))
            for line in self.plan.reasons():
                log.warning(line)
        for folder in {job.target.parent for job in own}:
            remove_leftovers(folder)
        # After a crash, one file at a time, so that a second one shows which file it was.
        workers = 1 if self.journal.crashes else self.batch.predictor.workers
        attempts = overlapped(self._attempt, own, workers, self.batch.predictor.turns)
        with (
            contextlib.closing(self.batch),
            contextlib.closing(attempts),
            progress_bar("Files", len(own)) as advance,
        ):
            for _ in attempts:
                advance()
        places = {job.target: place for place, job in enumerate(own)}
        self.summary.written.sort(key=places.__getitem__)
        self.batch.finish(self.summary)
        self.summary.seconds = time.perf_counter() - began
        return self.summary
