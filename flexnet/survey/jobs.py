"""A survey whose files are the jobs of a batch: each has an output, and a record beside that."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from .._version import __version__
from ..batch import ledger
from ..batch.runner import Context, Runner
from ..errors import InputError
from .engine import FailurePolicy, Survey
from .manifest import shortfall_in
from .outline import Outline
from .tiles import Tile

T = TypeVar("T")
_NUMBERING = "/"  # a key among the names of files, which no file has


class SurveyJobs(FailurePolicy):
    """A file's failure stops no other. Outlines are kept, so a rerun reads only what it needs."""

    def __init__(self, runner: Runner, readers: int = 1) -> None:
        # After a crash, one file at a time, so that a second one shows which file it was.
        super().__init__(1 if runner.journal.crashes else readers)
        self.runner, self.jobs = runner, {job.source: job for job in runner.worklist.jobs}
        self.paths = list(self.jobs)
        self.own = {job.source for job in runner.own_jobs()}
        self._digest = functools.cache(runner.digest)
        self._name = functools.cache(os.path.relpath)

    def target(self, path: Path) -> Path:
        return self.jobs[path].target

    def watched(self, path: Path, work: Callable[[], T]) -> T:
        return self.runner.watched(path, work)

    def fail(self, path: Path, error: BaseException) -> None:
        if path in self.own or not isinstance(error, InputError):  # which its own rank meets too
            self.runner.fail(path, error)

    def has_failed(self, tile: Tile) -> bool:
        return tile.path in self.runner.summary.failed

    def _key(self, path: Path) -> str:
        return ledger.short_hash(
            [__version__, self.runner.recipe, self._digest(path), len(self.jobs) > 1]
        )

    def recall(self, path: Path) -> Outline | None:
        if not self.runner.recipe or self.runner.overwrite:
            return None
        note = ledger.read_note(self.target(path), "outline")
        return Outline.of_note(note["outline"]) if note.get("key") == self._key(path) else None

    def remember(self, path: Path, outline: Outline) -> None:
        if self.runner.recipe:
            with contextlib.suppress(OSError):  # it only saves time
                note = {"key": self._key(path), "outline": outline.as_note()}
                ledger.write_note(self.target(path), "outline", note)

    def first_rows(self, tiles: Sequence[Tile]) -> list[int]:
        """The output folder remembers them, so a job on more or fewer files changes no id."""
        worklist = self.runner.worklist
        folder = worklist.output.parent if worklist.is_single else worklist.output
        names = [self.target(tile.path).relative_to(folder).as_posix() for tile in tiles]
        if worklist.is_single:  # it counts from 1, unless it replaces a file of a survey
            spans = ledger.read_note(folder / "ids", "rows")
            return [spans.get(name, [0])[0] for name in names]
        with ledger.claimed(folder, "numbering", wait=True):
            spans = ledger.read_note(folder / "ids", "rows")
            free = max((end for _, end in spans.values()), default=0)
            for name, tile in zip(names, tiles, strict=True):
                if name not in spans or spans[name][0] + tile.outline.rows > spans[name][1]:
                    spans[name] = free, (free := free + tile.outline.rows)
            ledger.write_note(folder / "ids", "rows", spans)
        return [spans[name][0] for name in names]

    def _context(self, tile: Tile) -> Context:
        folder = self.target(tile.path).parent
        context = {
            self._name(self.target(other.path), folder): self._digest(other.path)
            for other in tile.neighbors
        }
        if tile.first_row is not None:  # ids of another numbering would clash with the new ones
            context[_NUMBERING] = ledger.short_hash([t.first_row for t in (tile, *tile.neighbors)])
        return context

    def due_among(self, survey: Survey) -> list[Tile]:
        wanted = [tile for tile in survey.tiles.values() if tile.path in survey.wanted]
        return [
            t for t in wanted if self.runner.attempt(t.path, functools.partial(self._is_due, t))
        ]

    @functools.cached_property
    def _retired(self) -> set[Path]:
        """The outputs whose scans are gone from this job's own input, as after a replacement."""
        left_out = shortfall_in([self.runner.worklist.output]).left_out
        return {Path(os.path.normpath(path)) for path in left_out}

    def _is_due(self, tile: Tile) -> bool:
        """An output that saw its neighbours is not replaced by one that would not."""
        job, context = self.jobs[tile.path], self._context(tile)
        if not self.runner.is_due(job, context):
            return False
        stored = self.runner.records[tile.path].stored.get("context", {})
        absent = sorted(stored.keys() - context - {_NUMBERING})
        absent = [
            n for n in absent if Path(os.path.normpath(job.target.parent / n)) not in self._retired
        ]
        if absent and job.target.exists() and not self.runner.overwrite:
            raise InputError(
                f"{job.target} was labelled together with {Path(absent[0]).name}, without which it "
                "would get a seam. Name the whole survey as the input, or pass overwrite=true."
            )
        return True

    def write(self, tile: Tile, work: Callable[[Path], None]) -> None:
        """`work` is given the tile's output to write."""
        job = self.jobs[tile.path]
        write = functools.partial(
            self.runner.write, job, self._context(tile), lambda: work(job.target)
        )
        self.runner.attempt(tile.path, write)
