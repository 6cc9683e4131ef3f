"""Which files a prediction reads and writes, and which of them are already done."""

import contextlib
import glob
import hashlib
import json
import logging
import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import ranks
from .._files import cache_path, files_below, refuse_overwrite, write_json
from .._terminal import progress_bar
from ..errors import InputError, describe

if TYPE_CHECKING:
    from .predictor import Predictor

log = logging.getLogger(__name__)


@dataclass
class Summary:
    """What this rank did."""

    written: list[Path] = field(default_factory=list)  # outputs
    skipped: list[Path] = field(default_factory=list)  # outputs that were there already
    failed: dict[Path, str] = field(default_factory=dict)  # inputs, each with the cause
    seconds: float = 0.0

    def __str__(self) -> str:
        counts = f"{len(self.written)} written, {len(self.skipped)} skipped, {len(self.failed)}"
        return f"{counts} failed, in {self.seconds:.1f} s"


class Job(NamedTuple):
    source: Path
    target: Path


def _matches(pattern: str, suffixes: Collection[str]) -> tuple[Path, list[Path]]:
    """The folder before the first wildcard, and the files. Brackets may be part of a name."""
    literal_brackets = pattern.replace("[", "[[]")
    names = glob.glob(literal_brackets, recursive=True) or glob.glob(pattern, recursive=True)  # noqa: PTH207
    paths = sorted(p for p in map(Path, names) if p.is_file() and p.suffix.lower() in suffixes)
    base = Path(re.split(r"[*?]", pattern)[0] + "_").parent
    if not all(path.is_relative_to(base) for path in paths):
        base = Path(os.path.commonpath([path.parent for path in paths]))
    return base, paths


def list_jobs(source: str, output: Path, predictor: "Predictor") -> tuple[list[Job], bool]:
    """The jobs, and whether the user named one file. Subfolders are mirrored."""
    path, suffixes = Path(source).expanduser(), predictor.suffixes
    if path.is_file():
        to_folder = output.is_dir() or not output.suffix
        return [Job(path, output / predictor.output_name(path) if to_folder else output)], True
    if not (path.is_dir() or re.search(r"[*?[]", source)):
        raise InputError(f"{path} does not exist. Check input=.")
    base, paths = (
        (path, files_below(path, suffixes)) if path.is_dir() else _matches(str(path), suffixes)
    )
    if output.is_file() or (output.suffix.lower() in suffixes and not output.is_dir()):
        raise InputError(
            f"output: {output} names a file, but {source} needs a folder for its results."
        )
    if output.exists() and base.exists() and output.samefile(base):
        raise InputError(
            f"output: {output} holds the inputs, which are never overwritten. Pick another."
        )
    if output.resolve().is_relative_to(base.resolve()):  # earlier results are not new inputs
        paths = [each for each in paths if not each.resolve().is_relative_to(output.resolve())]
    jobs = [
        Job(each, output / each.parent.relative_to(base) / predictor.output_name(each))
        for each in predictor.inputs_among(paths)
    ]
    if not jobs:
        raise InputError(f"{source} has no files for this model. It reads {', '.join(suffixes)}.")
    inputs = {job.source.resolve() for job in jobs}
    for job in (job for job in jobs if job.target.resolve() in inputs):
        refuse_overwrite(job.target, job.target)
    return jobs, False


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def record_path(job: Job) -> Path:
    """Where what is known of an output is kept: in the cache, to keep output folders clean."""
    return cache_path() / "outputs" / hashlib.sha256(os.fsencode(job.target.resolve())).hexdigest()


class Batch:
    """The files of one prediction. A subclass may let them depend on each other."""

    def __init__(self, predictor: "Predictor", jobs: list[Job]) -> None:
        self.predictor, self.jobs = predictor, jobs

    def sources(self, job: Job) -> list[Path]:
        """The files that the output depends on."""
        return [job.source]

    def has_all_of(self, job: Job) -> bool:
        """Whether a finished output is all that this batch needs of its job."""
        return True

    def run(self, job: Job) -> None:
        self.predictor.predict_file(*job)

    def finish(self, summary: Summary) -> None:
        """After this rank's last job."""

    def close(self) -> None:
        """At the end, whatever happened."""


class Ledger:
    """Remembers how each output was made."""

    def __init__(self, recipe: str, batch: Batch) -> None:
        self.recipe, self.batch = recipe, batch

    def made_from(self, job: Job) -> list[Any]:
        return [self.recipe, *map(_stamp, self.batch.sources(job))]

    def state(self, job: Job) -> str:
        """ "new", "done", "stale" (ours, from another model or input), or "foreign"."""
        if not job.target.exists() or job.target.stat().st_size == 0:
            return "new"
        entry = record_path(job)
        record = json.loads(entry.read_text()) if os.access(entry, os.R_OK) else {}
        if record.get("output") != _stamp(job.target) or record["source"] != str(
            job.source.resolve()
        ):
            return "foreign"
        is_current = record["made_from"] == self.made_from(job) and self.batch.has_all_of(job)
        return "done" if is_current else "stale"

    def record(self, job: Job, made_from: list[Any]) -> None:
        source = {"source": str(job.source.resolve()), "made_from": made_from}
        with contextlib.suppress(OSError):  # without a record, a rerun leaves the file alone too
            write_json(record_path(job), {"output": _stamp(job.target), **source})


def _each(work: Callable[[Job], None], jobs: list[Job], workers: int) -> Iterator[None]:
    """With several workers, one file is decoded while another is computed or encoded."""
    if workers == 1 or len(jobs) <= 1:
        yield from map(work, jobs)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        yield from pool.map(work, jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def run_jobs(batch: Batch, recipe: str, overwrite: bool, single: bool) -> Summary:
    ledger, summary, began = Ledger(recipe, batch), Summary(), time.perf_counter()

    def do(job: Job) -> None:
        refuse_overwrite(job.source, job.target)
        state = "new" if overwrite else ledger.state(job)
        if state == "foreign":
            message = f"{job.target} already exists. Pass overwrite=true to replace it."
            if single:
                raise InputError(message)
            log.warning(message)
        if state in ("done", "foreign"):
            summary.skipped.append(job.target)
            return
        made_from = ledger.made_from(job)
        batch.run(job)
        ledger.record(job, made_from)
        summary.written.append(job.target)

    def attempt(job: Job) -> None:
        try:
            do(job)
        except (InputError, OSError, MemoryError) as error:
            cause = describe(error)
            summary.failed[job.source] = (
                cause if job.source.name in cause else f"{job.source}: {cause}"
            )

    rank, count = ranks.world()
    own = batch.jobs[rank::count]
    with contextlib.closing(batch), progress_bar("Files", len(own)) as advance:
        for _ in _each(do if single else attempt, own, batch.predictor.workers):
            advance()
    batch.finish(summary)
    summary.seconds = time.perf_counter() - began
    return summary
