"""Which files a prediction reads and writes, and which of them are already done."""

import contextlib
import glob
import hashlib
import json
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from .._files import cache_path, files_below, refuse_overwrite, write_json
from ..errors import InputError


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


def list_jobs(
    source: str, output: Path, suffixes: Collection[str], keep: Callable[[list[Path]], list[Path]]
) -> tuple[list[Job], bool]:
    """The jobs, and whether the user named one file. Subfolders are mirrored."""
    path = Path(source).expanduser()
    if path.is_file():
        to_folder = output.is_dir() or not output.suffix
        return [Job(path, output / path.name if to_folder else output)], True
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
    jobs = [Job(each, output / each.relative_to(base)) for each in keep(paths)]
    if not jobs:
        raise InputError(f"{source} has no files for this model. It reads {', '.join(suffixes)}.")
    inputs = {job.source.resolve() for job in jobs}
    for job in (job for job in jobs if job.target.resolve() in inputs):
        refuse_overwrite(job.target, job.target)
    return jobs, False


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


class Ledger:
    """Remembers how each output was made. It lives in the cache, to keep output folders clean."""

    def __init__(self, recipe: dict[str, Any]) -> None:
        self.recipe, self.folder = recipe, cache_path() / "outputs"

    def _entry(self, job: Job) -> Path:
        return self.folder / hashlib.sha256(os.fsencode(job.target.resolve())).hexdigest()

    def _made_from(self, job: Job) -> list[Any]:
        return [self.recipe, _stamp(job.source)]

    def state(self, job: Job) -> str:
        """ "new", "done", "stale" (ours, from another model or input), or "foreign"."""
        if not job.target.exists() or job.target.stat().st_size == 0:
            return "new"
        entry = self._entry(job)
        record = json.loads(entry.read_text()) if os.access(entry, os.R_OK) else {}
        if record.get("output") != _stamp(job.target) or record["source"] != str(
            job.source.resolve()
        ):
            return "foreign"
        return "done" if record["made_from"] == self._made_from(job) else "stale"

    def record(self, job: Job) -> None:
        source = {"source": str(job.source.resolve()), "made_from": self._made_from(job)}
        with contextlib.suppress(OSError):  # without a record, a rerun leaves the file alone too
            write_json(self._entry(job), {"output": _stamp(job.target), **source})
