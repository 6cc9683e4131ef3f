"""What becomes of each file, decided before anything is written.

Every file is an input, or is passed over with a reason, or has failed. No output is any of them.
"""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from .._files import files_below, user_path
from ..errors import InputError, describe
from ..formats.sidecars import sidecars_of
from .ledger import Job, Record

_IN_OUTPUT = "in the output folder"


@dataclass(frozen=True)
class FileRules:
    """Which of a folder's files are inputs, and what their outputs are called."""

    suffixes: Collection[str]
    reason_to_skip: Callable[[Path], str | None]  # for a file that has one of the suffixes
    output_name: Callable[[Path], str]


@dataclass
class Worklist:
    jobs: list[Job]
    output: Path  # the folder, or the one file
    is_single: bool = False  # the user named one file
    passed_over: dict[Path, str] = field(default_factory=dict)  # each with the reason
    failed: dict[Path, str] = field(default_factory=dict)
    source: str = ""  # the input, as it was named
    base: Path = Path()  # the input folder that `output` mirrors
    is_whole_folder: bool = False  # and not a pattern's files

    def reasons(self) -> list[str]:
        """One line for each reason, with the first few of its files."""
        files = defaultdict(list)
        for path, reason in self.passed_over.items():
            files[reason].append(str(path))
        return [
            f"Skipping {len(paths)} ({reason}): {', '.join(paths[:8])}{', ...' * (len(paths) > 8)}"
            for reason, paths in files.items()
        ]


def _matches(pattern: str) -> tuple[Path, list[Path]]:
    """The folder before the first wildcard, and the files. Brackets may be part of a name."""
    literal_brackets = pattern.replace("[", "[[]")
    names = glob.glob(literal_brackets, recursive=True) or glob.glob(pattern, recursive=True)  # noqa: PTH207
    paths = sorted(path for path in map(Path, names) if not path.is_dir())
    base = Path(re.split(r"[*?]", pattern)[0] + "_").parent
    if not all(path.is_relative_to(base) for path in paths):
        base = Path(os.path.commonpath([path.parent for path in paths]))
    return base, paths


def files_of(source: str) -> list[Path]:
    """Of a file, a folder or a pattern."""
    if (path := user_path(source)).is_file():
        return [path]
    if not (path.is_dir() or re.search(r"[*?[]", source)):
        raise InputError(f"{path} does not exist. Check input=.")
    return files_below(path, None) if path.is_dir() else _matches(str(path))[1]


def _identity(path: Path) -> tuple[int, int] | None:
    """The same under every name and link that a file has."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _refuse_clashes(jobs: list[Job], inputs: list[Path]) -> None:
    originals, sources = {_identity(path): path for path in inputs}, dict[Path, Path]()
    for source, target in jobs:
        if (identity := _identity(target)) and identity in originals:
            raise InputError(
                f"The result of {source} would replace {originals[identity]}. That is an input, "
                "which is never overwritten. Pick an output outside the input."
            )
        if (other := sources.setdefault(target.resolve(), source)) != source:
            raise InputError(f"{other} and {source} would both be written to {target}. Rename one.")


def _sort_out(paths: list[Path], rules: FileRules, worklist: Worklist) -> list[Path]:
    """The inputs. All other files are entered in the worklist."""
    inputs = []
    for path in paths:
        if (suffix := path.suffix.lower()) not in rules.suffixes:
            worklist.passed_over[path] = f"this model does not read {suffix or 'such'} files"
        elif not path.is_file():
            worklist.failed[path] = f"{path} is a broken link, or no ordinary file. Check it."
        elif reason := rules.reason_to_skip(path):
            worklist.passed_over[path] = reason
        else:
            inputs.append(path)
    for path in inputs if worklist.passed_over else ():
        for sidecar in sidecars_of(path).values():
            worklist.passed_over.pop(sidecar, None)
    return inputs


def _listed(source: str, worklist: Worklist) -> list[Path]:
    """The files of a folder or a pattern. Where they came from is entered in the worklist."""
    path = user_path(source)
    if not (path.is_dir() or re.search(r"[*?[]", source)):
        raise InputError(f"{path} does not exist. Check input=.")

    def unreadable(error: OSError) -> None:
        worklist.failed[Path(error.filename)] = describe(error)

    if path.is_dir():
        base, paths = path, files_below(path, None, unreadable)
    else:
        base, paths = _matches(str(path))
    worklist.source, worklist.base, worklist.is_whole_folder = source, base, path.is_dir()
    return paths


def _has_no_inputs(worklist: Worklist, rules: FileRules) -> InputError:
    first = f"{worklist.source} has no files for this model. It reads {', '.join(rules.suffixes)}."
    return InputError("\n  ".join([first, *worklist.reasons(), *worklist.failed.values()]))


def _is_a_folder(named: str) -> bool:
    output = user_path(named)
    return output.is_dir() or not output.suffix or named.endswith(("/", os.sep))


def inputs_of_table(source: str, named: str, rules: FileRules) -> tuple[list[Path], Worklist]:
    """For one CSV file that is made from all the inputs: those, and a worklist without jobs."""
    path, table = user_path(source), user_path(named)
    table = table / rules.output_name(path) if _is_a_folder(named) else table
    if table.suffix.lower() != ".csv":
        raise InputError(f"output: expected a name that ends in .csv, or a folder, got {named}.")
    worklist = Worklist([], table, base=path.parent)
    inputs = [path] if path.is_file() else _sort_out(_listed(source, worklist), rules, worklist)
    if not inputs:
        raise _has_no_inputs(worklist, rules)
    if table.exists():
        _refuse_clashes([Job(path, table)], inputs)
        others, own = worklist.passed_over.items(), os.path.realpath(table)
        worklist.passed_over = {p: why for p, why in others if os.path.realpath(p) != own}
    return inputs, worklist


def make_worklist(source: str, named: str, rules: FileRules, overwrite: bool) -> Worklist:
    """For the output that is `named`. Subfolders are mirrored."""
    path, output, worklist = user_path(source), user_path(named), Worklist([], user_path(named))
    if path.is_file():
        job = Job(path, output / rules.output_name(path) if _is_a_folder(named) else output)
        _refuse_clashes([job], [path])
        return Worklist([job], job.target, is_single=True)
    paths = _listed(source, worklist)
    base = worklist.base
    if output.is_file() or (output.suffix.lower() in rules.suffixes and not output.is_dir()):
        raise InputError(
            f"output: {output} names a file, but {source} needs a folder for its results."
        )
    if output.exists() and base.exists() and output.samefile(base):
        raise InputError(
            f"output: {output} holds the inputs, which are never overwritten. Pick another."
        )
    inside = set[Path]()
    if output.resolve().is_relative_to(base.resolve()):
        inside = {p for p in paths if p.parent.resolve().is_relative_to(output.resolve())}
    originals = [each for each in paths if each not in inside]
    inputs = _sort_out(originals, rules, worklist)
    worklist.jobs = [
        Job(p, output / p.parent.relative_to(base) / rules.output_name(p)) for p in inputs
    ]
    # What lies in an output folder inside the input is an earlier result only if that is on record.
    made = [job.target for job in worklist.jobs if inside and Record(job).was_made_here()]
    results = {path.resolve() for each in made for path in (each, *sidecars_of(each).values())}
    strangers = sorted(each for each in inside if each.resolve() not in results)
    spared = {job.target.resolve() for job in worklist.jobs}
    worklist.passed_over |= {p: _IN_OUTPUT for p in strangers if p.resolve() not in spared}
    _refuse_clashes(worklist.jobs, originals + strangers if overwrite else originals)
    if not worklist.jobs:
        raise _has_no_inputs(worklist, rules)
    return worklist
