"""What a folder of labelled scans should hold, so that a delivery from it knows what it lacks.

Labelling writes the manifest before it starts, beside its other records. It holds no path.
"""

import contextlib
import fnmatch
import os
import re
import zipfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._files import files_below, user_path
from ..batch import ledger
from ..batch.ledger import Job
from ..batch.runner import Runner
from ..batch.worklist import files_of
from ..formats.table import by_suffix

_KIND = "roster"  # as the stored notes are named
# Of downloads that did not end, of archives, and of scans that flexnet cannot read.
_MAY_HOLD_POINTS = re.compile(
    r"\.(part|partial|filepart|crdownload|download|tmp|zip|gz|bz2|xz|7z|rar|tar|zlas|xyz|pts)$",
    re.IGNORECASE,
)
_SCAN = re.compile(r"\.(las|laz|zlas|ply|pcd|e57|xyz|pts|ptx)$", re.IGNORECASE)


@dataclass
class Shortfall:
    """What is wrong with a survey's files, as sentences."""

    missing: list[str] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)  # outputs whose source is gone


def _may_hold_points(path: Path, present: Collection[str]) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        if file.read(4) == b"LASF":
            return True
    with contextlib.suppress(OSError, zipfile.BadZipFile):
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                scans = {Path(n).name for n in archive.namelist() if _SCAN.search(n)}
            return not scans.issubset(present)
    return bool(_MAY_HOLD_POINTS.search(path.name))


def unread_among(source: str, skipped: Iterable[Path], scans: Iterable[Path]) -> list[str]:
    """A sentence for each file that may be a part of the survey, beside the `scans` of `source`."""
    is_pattern, present = not user_path(source).exists(), {path.name for path in scans}
    unfinished = files_of(f"{source}.*") if is_pattern else []  # such as a.laz.part for *.laz
    return [
        f"{path.name} may hold points, but was skipped. Complete or unpack it, or move it away."
        for path in sorted({*skipped, *unfinished})
        if path.is_file() and _may_hold_points(path, present)
    ]


def _made_from(target: Path) -> str | None:
    """The digest of the source that an output was made from."""
    return ledger.read_note(target, "output").get("source", {}).get("digest")


def _has_lost_its_source(job: Job, entry: dict[str, Any]) -> bool:
    known = entry.get("places") or ledger.read_note(job.target, "output").get("source", {}).get(
        "places", ()
    )
    return not job.source.exists() and not set(known).isdisjoint(ledger.places_of(job))


def _is_foreign(record: ledger.Record) -> bool:
    with contextlib.suppress(OSError):
        return record.state() == "foreign"
    return False


def write_manifest(runner: Runner) -> None:
    """Enters this job's files. Those that other jobs wrote to the same folder stay."""
    worklist = runner.worklist
    folder, base = worklist.output, worklist.base
    if not runner.overwrite and all(_is_foreign(record) for record in runner.records.values()):
        return  # nothing will be written, so the folder is not this job's
    with ledger.claimed(folder, _KIND, wait=True):
        manifest = ledger.read_note(folder / _KIND, _KIND)
        entries: dict[str, Any] = manifest.get("outputs", {})
        present = {
            p.relative_to(folder).as_posix() for p in files_below(folder, by_suffix("cloud"))
        }
        for name in present | entries.keys():
            entry = entries.get(name, {"source": name})
            if _has_lost_its_source(Job(base / entry["source"], folder / name), entry):
                entries[name] = entry | {"orphan_of": _made_from(folder / name) or "nothing"}
        for job in worklist.jobs:
            entry = {"source": job.source.relative_to(base).as_posix()}
            entry["places"] = ledger.places_of(job)
            with contextlib.suppress(OSError):  # of a source that will fail in its turn
                earlier = _made_from(job.target)
                if earlier and earlier != runner.records[job.source].source["digest"]:
                    entry["outdated"] = earlier
            entries[job.target.relative_to(folder).as_posix()] = entry
        passed_over = (path for path in worklist.passed_over if not path.is_relative_to(folder))
        unread = unread_among(worklist.source, passed_over, (job.source for job in worklist.jobs))
        unread += [f"{path.name} could not be read." for path in sorted(worklist.failed)]
        has_others = len(entries) > len(worklist.jobs)
        skipped = manifest.get("skipped", {}) if has_others else {}
        skipped |= {ledger.short_hash(base.resolve().name): unread}
        ledger.write_note(folder / _KIND, _KIND, {"outputs": entries, "skipped": skipped})


def shortfall_in(folders: Iterable[Path], pattern: str = "*") -> Shortfall:
    """Of the outputs in these `folders` whose paths match."""
    found = Shortfall()
    for folder in sorted(folders):
        manifest = ledger.read_note(folder / _KIND, _KIND)
        found.missing += [text for each in manifest.get("skipped", {}).values() for text in each]
        for name, entry in sorted(manifest.get("outputs", {}).items()):
            path, patterns = folder / name, (pattern, pattern.replace(f"**{os.sep}", ""))
            if not any(fnmatch.fnmatch(str(path), each) for each in patterns):
                continue
            if "orphan_of" in entry:
                if path.exists() and entry["orphan_of"] == _made_from(path):
                    found.left_out[path] = (
                        f"{name} is left out, since the scan that it was labelled from is gone. "
                        "Bring that scan back, or move this file away."
                    )
            elif not path.exists():
                found.missing.append(f"{name} is missing: it has not been labelled.")
            elif "outdated" in entry and entry["outdated"] == _made_from(path):
                found.missing.append(f"{name} is out of date: its scan has changed since.")
    return found
