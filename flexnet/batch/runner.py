"""Works through a worklist: skips what is finished, and lets no file's failure stop the rest."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from .._process import is_first_rank, world
from .._terminal import progress_bar
from ..errors import InputError, describe, is_debugging, is_out_of_memory
from ..formats.sidecars import sidecar_contents
from . import ledger
from .journal import Journal
from .ledger import Job
from .overlap import overlapped
from .worklist import Worklist

T = TypeVar("T")
Context = Mapping[str, str]  # the digests of the other inputs that bear on an output, by name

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


class Runner:
    """`recipe` stands for the model and its settings. Without one, no record is read or kept.

    `run` does one job after another. Work that spans several files calls the other methods.
    """

    def __init__(
        self, worklist: Worklist, recipe: str | None, overwrite: bool, aliases: Sequence[str] = ()
    ) -> None:
        self.aliases = aliases  # of the recipe, in the records of earlier releases
        self.if_edited = ""  # a sentence on what else can be done with an output that was edited
        self.worklist, self.recipe, self.overwrite = worklist, recipe, overwrite
        self.summary, self.journal, self.began = Summary(), Journal(), time.perf_counter()
        self.records = {job.source: ledger.Record(job) for job in worklist.jobs}
        if is_first_rank():
            self.summary = Summary([], dict(worklist.passed_over), dict(worklist.failed))
            for line in worklist.reasons():
                log.warning(line)
        for folder in {job.target.parent for job in worklist.jobs}:
            ledger.tidy(folder)

    def own_jobs(self) -> list[Job]:
        """This rank's. They follow each other, as the tiles of a neighbourhood tend to."""
        (rank, count), jobs = world(), self.worklist.jobs
        return [job for place, job in enumerate(jobs) if place * count // len(jobs) == rank]

    def digest(self, source: Path) -> str:
        """Of an input's content, with its sidecars. Empty if that is of no use, or unreadable."""
        with contextlib.suppress(OSError):
            if self.recipe:
                own = self.records[source].source["digest"]
                return ledger.short_hash([own, sidecar_contents(source)])
        return ""

    def fail(self, source: Path, error: BaseException) -> None:
        is_expected = isinstance(error, InputError | OSError) or is_out_of_memory(error)
        is_stop = isinstance(error, KeyboardInterrupt | SystemExit)
        if is_stop or self.worklist.is_single or (not is_expected and is_debugging()):
            raise error
        cause = describe(error) if is_expected else f"{type(error).__name__}: {error}"
        self.summary.failed.setdefault(
            source, cause if source.name in cause else f"{source}: {cause}"
        )

    def watched(self, source: Path, work: Callable[[], T]) -> T:
        """If the process dies during `work`, the one that takes over knows which file it was."""
        if self.journal.is_fatal(source):
            raise InputError(f"{source} crashes its decoder. Copy or export it again.")
        with self.journal.working_on(source):
            return work()

    def attempt(self, source: Path, work: Callable[[], T]) -> T | None:
        """None if it fails, which is then entered in the summary."""
        try:
            return self.watched(source, work)
        except BaseException as error:  # a panic in Rust is no Exception
            self.fail(source, error)
            return None

    def attempt_each(self, jobs: list[Job], work: Callable[[Job], T]) -> dict[Path, T]:
        """The results of those that do not fail, by source."""
        results = {
            job.source: self.attempt(job.source, functools.partial(work, job)) for job in jobs
        }
        return {source: result for source, result in results.items() if result is not None}

    def check_replaceable(self, job: Job) -> None:
        if not self.overwrite:
            self.records[job.source].check_replaceable(self.if_edited)

    def is_due(self, job: Job, context: Context) -> bool:
        """Whether its output is still to be made. If not, the summary says so."""
        if job.source in self.journal.written:
            self.summary.written.append(job.target)
            return False
        self.check_replaceable(job)
        record, digest = self.records[job.source], self.digest(job.source)
        states = (record.state([each, digest], context) for each in (self.recipe, *self.aliases))
        if self.overwrite or "done" not in states:
            return True
        self.summary.skipped[job.source] = "finished before"
        return False

    def write(self, job: Job, context: Context, work: Callable[[], Any]) -> None:
        """`work` writes the job's output."""
        record = self.records[job.source]
        with (
            record.writing([self.recipe, self.digest(job.source)], context)
            if self.recipe
            else contextlib.nullcontext()
        ):
            work()
        self.journal.note("written", job.source)
        self.summary.written.append(job.target)

    def finish(self) -> Summary:
        places = {job.target: place for place, job in enumerate(self.worklist.jobs)}
        self.summary.written.sort(key=places.__getitem__)
        self.summary.seconds = time.perf_counter() - self.began
        return self.summary

    def run(
        self,
        do: Callable[[Job], Any],
        workers: int = 1,
        context_of: Callable[[Job], Context] = lambda job: {},
    ) -> Summary:
        """`workers` jobs are in flight at once."""

        def one(job: Job) -> None:
            if self.is_due(job, context := context_of(job)):
                self.write(job, context, lambda: do(job))

        own = self.own_jobs()
        # After a crash, one file at a time, so that a second one shows which file it was.
        workers = 1 if self.journal.crashes or len(own) == 1 else workers
        attempts = overlapped(
            lambda job: self.attempt(job.source, lambda: one(job)), own, workers, len(own)
        )
        with contextlib.closing(attempts), progress_bar("Files", len(own)) as advance:
            for _ in attempts:
                advance()
        return self.finish()
