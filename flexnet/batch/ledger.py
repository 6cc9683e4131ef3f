"""The record of how each output was made, in a hidden folder beside it, so that the two travel
together. Files are known by their content. The record holds no path."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .._files import before_renaming, remove_leftovers, sha256, stamp, write_text
from ..errors import InputError

FOLDER = ".flexnet"


class Job(NamedTuple):
    source: Path
    target: Path


def short_hash(value: Any) -> str:
    return hashlib.sha256(os.fsencode(repr(value))).hexdigest()[:20]


def _path(target: Path, kind: str) -> Path:
    return target.parent / FOLDER / f"{short_hash(target.name)}.{kind}.json"


def read_note(target: Path, kind: str) -> dict[str, Any]:
    """Empty if there is none, or if it is damaged."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_path(target, kind).read_bytes()))
    return {}


def write_note(target: Path, kind: str, note: dict[str, Any]) -> None:
    write_text(_path(target, kind), json.dumps(note))


def tidy(folder: Path) -> None:
    """Removes what killed jobs left there."""
    remove_leftovers(folder)
    remove_leftovers(folder / FOLDER)


@contextlib.contextmanager
def claimed(folder: Path, purpose: str, wait: bool = False) -> Iterator[None]:
    """Keeps other jobs of that `purpose` out of a folder, until this one ends or dies."""
    from filelock import FileLock, Timeout

    (folder / FOLDER).mkdir(parents=True, exist_ok=True)
    lock = FileLock(path := folder / FOLDER / f"{purpose}.claim", thread_local=False)
    try:
        lock.acquire(timeout=-1 if wait else 0)
    except Timeout:
        raise InputError(
            f"Another job is writing to {folder}. Wait for it, or pick another folder."
        ) from None
    except OSError:  # a disk without locks. Each output is still checked as it takes its name.
        pass
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            path.unlink()
            path.parent.rmdir()  # unless it holds records
        lock.release()


def places_of(job: Job) -> list[str]:
    """Hashes of where its source lies, seen from the root and from the output."""
    path = job.source.resolve()
    places = [short_hash(str(path))]
    with contextlib.suppress(ValueError):  # on another drive
        places.append(short_hash(os.path.relpath(path, job.target.parent.resolve())))
    return places


def _output_stamp(path: Path) -> list[int]:
    return stamp(path)[:2]  # the parts that renaming leaves alone


def _output_digest(target: Path, stored: dict[str, Any]) -> str:
    known = stored.get("output", {})
    return known["digest"] if known.get("stamp") == _output_stamp(target) else sha256(target)[:20]


def is_as_written(target: Path) -> bool:
    stored = read_note(target, "output")
    return "output" in stored and _output_digest(target, stored) == stored["output"]["digest"]


class Record:
    """Of one job's output. For a source that is no single file, pass its content's `digest`."""

    def __init__(self, job: Job, digest: str | None = None) -> None:
        self.job, self.stored, self.digest = job, read_note(job.target, "output"), digest
        self._source: dict[str, Any] | None = None
        self._first_seen = self._target_stamp()

    def _target_stamp(self) -> list[int] | None:
        return _output_stamp(self.job.target) if os.path.isfile(self.job.target) else None  # noqa: PTH113

    @property
    def source(self) -> dict[str, Any]:
        """Its place, seen from the output and from the root, and its content."""
        if self._source is None:
            path, known = self.job.source.resolve(), self.stored.get("source", {})
            self._source = {"places": places_of(self.job), "stamp": None, "digest": self.digest}
            if self.digest is None and path.is_file():
                now = stamp(path)
                digest = known["digest"] if known.get("stamp") == now else sha256(path)[:20]
                self._source |= {"stamp": now, "digest": digest}
        return self._source

    def _has_same_source(self) -> bool:
        """It may have moved, or been edited, but not both."""
        if not (known := self.stored.get("source")):
            return False
        is_same_content = known["digest"] and known["digest"] == self.source["digest"]
        return bool(is_same_content or set(known["places"]) & set(self.source["places"]))

    def was_made_here(self) -> bool:
        """Whether flexnet once wrote this target from this source, whatever became of it."""
        return self.job.target.exists() and self._has_same_source()

    def state(self, made_from: Any = None, context: Mapping[str, str] | None = None) -> str:
        """ "new", "done", "stale" (ours, from another model or input), or "foreign".

        `context` has the digests of other inputs that bear on the output, by name. It is done if
        it was made with all of them, though it may have had more.
        """
        target = self.job.target
        if not target.exists() or (target.is_file() and target.stat().st_size == 0):
            return "new"
        if not (target.is_file() and self._has_same_source()):
            return "foreign"
        digest = _output_digest(target, self.stored)
        if digest != self.stored["output"]["digest"]:
            return "stale" if digest == self.stored["replaces"] else "foreign"
        has_seen_all = set((context or {}).items()) <= set(self.stored["context"].items())
        return "done" if self.stored["made_from"] == made_from and has_seen_all else "stale"

    def check_replaceable(self, if_edited: str = "") -> None:
        """`if_edited` is a sentence on what else can be done with an output that was edited."""
        if self.state() != "foreign":
            return
        if self.job.target.is_file() and self._has_same_source():
            raise InputError(
                f"{self.job.target} was edited after flexnet wrote it. {if_edited}"
                "To discard the edits, pass overwrite=true."
            )
        raise InputError(f"{self.job.target} already exists. Pass overwrite=true to replace it.")

    @contextlib.contextmanager
    def writing(
        self, made_from: Any = None, context: Mapping[str, str] | None = None
    ) -> Iterator[None]:
        """The record goes first, and knows the old output too, so a kill may come at any time."""
        target, is_noted = self.job.target, False
        replaces = (
            _output_digest(target, self.stored) if self.state() in ("done", "stale") else None
        )
        record = {"source": self.source, "made_from": made_from, "context": dict(context or {})}

        def note(complete: Path, name: Path) -> None:
            nonlocal is_noted
            if name == target:
                if complete != target and self._target_stamp() not in (None, self._first_seen):
                    raise InputError(
                        f"Another program wrote {target} while this job ran. Pick another output."
                    )
                output = {"digest": sha256(complete)[:20], "stamp": _output_stamp(complete)}
                write_note(target, "output", record | {"output": output, "replaces": replaces})
                is_noted = True

        token = before_renaming.set(note)
        try:
            yield
        finally:
            before_renaming.reset(token)
        if not is_noted and target.is_file():  # a plugin wrote it in a way of its own
            note(target, target)


def guarded(source: Path, target: Path, overwrite: bool) -> contextlib.AbstractContextManager[None]:
    """For one more file that is made from `source`. It refuses at once to replace a stranger."""
    record = Record(Job(source, target))
    if not overwrite:
        record.check_replaceable()
    return record.writing()
