"""Remembers how each output was made. It lives in the cache, to keep output folders clean."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._files import cache_path, stamp, write_json


class Job(NamedTuple):
    source: Path
    target: Path


def record_path(job: Job) -> Path:
    return cache_path() / "outputs" / hashlib.sha256(os.fsencode(job.target.resolve())).hexdigest()


def _record_of(job: Job) -> dict[str, Any]:
    """Empty if there is none for this source, or if it is damaged."""
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads(record_path(job).read_bytes())
        return record if record["source"] == str(job.source.resolve()) else {}
    return {}


def was_made_from(job: Job) -> bool:
    """Whether flexnet once wrote this target from this source."""
    return job.target.exists() and bool(_record_of(job))


def state_of(job: Job, made_from: list[Any]) -> str:
    """ "new", "done", "stale" (ours, from another model or input), or "foreign"."""
    if not job.target.exists() or job.target.stat().st_size == 0:
        return "new"
    record = _record_of(job)
    if record.get("output") != stamp(job.target)[:2]:
        return "foreign"
    return "done" if record.get("made_from") == made_from else "stale"


def write_record(job: Job, made_from: list[Any]) -> None:
    record = {
        "output": stamp(job.target)[:2],
        "source": str(job.source.resolve()),
        "made_from": made_from,
    }
    with contextlib.suppress(OSError):  # without a record, a rerun leaves the file alone too
        write_json(record_path(job), record)


@contextlib.contextmanager
def recording(job: Job, made_from: list[Any]) -> Iterator[None]:
    """If the job is stopped once its output is in place, that is still ours, and is made again."""
    before = job.target.exists() and stamp(job.target)
    try:
        yield
        write_record(job, made_from)
    except BaseException:
        if job.target.exists() and stamp(job.target) != before:
            write_record(job, [])
        raise
