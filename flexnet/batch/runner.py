"""Works through a worklist: skips what is finished, and lets no file's failure stop the rest."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._files import remove_leftovers, stamp
from .._process import world
from .._terminal import progress_bar
from ..errors import InputError, describe, is_debugging, is_out_of_memory
from . import ledger
from .journal import Journal
from .ledger import Job
from .overlap import Turns, overlapped
from .worklist import Worklist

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


def stamps_of(*paths: Path) -> list[Any]:
    return [stamp(path) for path in paths if path.exists()]


@dataclass(frozen=True)
class Work:
    """What a runner does with each job."""

    do: Callable[[Job], Any]
    workers: int = 1  # jobs in flight at once
    turns: Turns | None = None  # at the network, if those jobs take them
    # These change whenever the job's output would.
    stamps: Callable[[Job], list[Any]] = lambda job: stamps_of(job.source)
    # Whether a job whose output is finished must be done again all the same.
    is_lacking: Callable[[Job], bool] = lambda job: False


class Runner:
    """`recipe` stands for the model and its settings."""

    def __init__(self, worklist: Worklist, recipe: str, overwrite: bool) -> None:
        self.worklist, self.recipe, self.overwrite = worklist, recipe, overwrite
        self.summary, self.journal = Summary(), Journal()

    def _do(self, work: Work, job: Job) -> None:
        made_from = [self.recipe, *work.stamps(job)]
        state = "new" if self.overwrite else ledger.state_of(job, made_from)
        if state == "foreign":
            message = f"{job.target} already exists. Pass overwrite=true to replace it."
            if self.worklist.is_single:
                raise InputError(message)
            log.warning(message)
            self.summary.skipped[job.source] = message
        elif state == "done" and not work.is_lacking(job):
            self.summary.skipped[job.source] = "finished before"
        else:
            with ledger.recording(job, made_from), self.journal.working_on(job.source):
                work.do(job)
            self.journal.note("written", job.source)
            self.summary.written.append(job.target)

    def _attempt(self, work: Work, job: Job) -> None:
        try:
            if job.source in self.journal.written:
                self.summary.written.append(job.target)
            elif self.journal.is_fatal(job.source):
                raise InputError(f"{job.source} crashes its decoder. Copy or export it again.")
            else:
                self._do(work, job)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            is_expected = isinstance(error, InputError | OSError) or is_out_of_memory(error)
            if self.worklist.is_single or (not is_expected and is_debugging()):
                raise
            cause = describe(error) if is_expected else f"{type(error).__name__}: {error}"
            is_named = job.source.name in cause
            self.summary.failed[job.source] = cause if is_named else f"{job.source}: {cause}"

    def run(self, work: Work) -> Summary:
        began, (rank, count) = time.perf_counter(), world()
        own = self.worklist.jobs[rank::count]
        if rank == 0:
            self.summary = Summary([], dict(self.worklist.passed_over), dict(self.worklist.failed))
            for line in self.worklist.reasons():
                log.warning(line)
        for folder in {job.target.parent for job in own}:
            remove_leftovers(folder)
        # After a crash, one file at a time, so that a second one shows which file it was.
        workers = 1 if self.journal.crashes else work.workers
        attempts = overlapped(functools.partial(self._attempt, work), own, workers, work.turns)
        with contextlib.closing(attempts), progress_bar("Files", len(own)) as advance:
            for _ in attempts:
                advance()
        places = {job.target: place for place, job in enumerate(own)}
        self.summary.written.sort(key=places.__getitem__)
        self.summary.seconds = time.perf_counter() - began
        return self.summary
