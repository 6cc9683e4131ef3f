"""Finding and writing files."""

import contextlib
import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from .errors import InputError

PathLike = str | os.PathLike[str]


_PARTIAL = ".partial-"
# If set, `atomic` calls it with a complete file and the name that this is about to take.
before_renaming: ContextVar[Callable[[Path, Path], None] | None] = ContextVar("hook", default=None)


def _lock_of(partial: Path) -> Any:
    """It marks `partial` as in use, until it is released or its process dies."""
    from filelock import FileLock

    return FileLock(partial.with_suffix(".lock"), timeout=0, thread_local=False)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _discard(partial: Path, lock: Any) -> None:
    _remove(partial)
    lock.release()
    with contextlib.suppress(OSError):  # Windows refuses while another process looks at it
        partial.with_suffix(".lock").unlink()


@contextlib.contextmanager
def _partial(folder: Path, make: Callable[[Path], None]) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = _lock_of(path := folder / f"{_PARTIAL}{uuid.uuid4().hex[:12]}")
    try:
        with contextlib.suppress(OSError):  # on a disk without locks, nobody else gets it either
            lock.acquire()
        make(path)
        yield path
    finally:
        _discard(path, lock)


def scratch_folder(beside: Path) -> contextlib.AbstractContextManager[Path]:
    """Hidden beside an output, because the temporary folder is often small, or in memory."""
    return _partial(beside.parent, lambda path: path.mkdir(0o700))


def remove_leftovers(folder: Path) -> None:
    """Those of `atomic` and `scratch_folder` whose process was killed."""
    pattern = _PARTIAL + "[0-9a-f]" * 12
    for path in [*folder.glob(pattern), *folder.glob(f"{pattern}.lock")]:
        with contextlib.suppress(OSError):
            if abs(time.time() - path.stat().st_mtime) > 0.2:  # else it may be about to be locked
                (lock := _lock_of(partial := path.with_suffix(""))).acquire()
                _discard(partial, lock)


@contextlib.contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yields a hidden name to write to, which replaces `path` only once it is complete."""
    path = Path(path)
    try:
        with _partial(path.parent, Path.touch) as partial:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if hook := before_renaming.get():
                hook(partial, path)
            partial.replace(path)
    except OSError as error:
        is_ours = error.filename is None or Path(error.filename).name.startswith(_PARTIAL)
        if is_ours and error.errno:  # a new one, since PyAV's errors cannot be changed
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def stamp(path: Path) -> list[int]:
    """Changes when a file is written or replaced, even with its old size and date."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def watching_for_change(path: Path) -> Callable[[], None]:
    """A function that raises if the file is no longer as it is now."""
    before = stamp(path) if path.exists() else None

    def check() -> None:
        if before and stamp(path) != before:
            raise InputError(f"{path} changed while it was being read. Run this again.")

    return check


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_bytes(path: PathLike, data: bytes | memoryview) -> None:
    with atomic(path) as partial:
        partial.write_bytes(data)


def decoded(data: bytes) -> tuple[str, str]:
    """The text and its encoding: a byte order mark's, else UTF-8. Stray bytes are replaced."""
    import webencodings

    text, encoding = webencodings.decode(data, "utf-8", errors="replace")
    return text, encoding.codec_info.name


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def user_path(path: PathLike) -> Path:
    """With ~ as the home folder. A name such as ~$draft, which is no user's, stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def without_paths(value: Any) -> Any:
    """Settings or facts that are fit to be passed on: each path in them is cut to its last name."""
    if isinstance(value, Mapping):
        return {key: without_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_paths(item) for item in value]
    if not isinstance(value, str | PurePath):
        return value
    path = PureWindowsPath(value)  # which knows both separators
    return path.name if path.root or str(value).startswith(("~", "..")) else str(value)


def existing_file(path: PathLike) -> Path:
    path = user_path(path)
    if not path.is_file():
        cause = "is a folder, but a file is needed" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path.")
    return path


def data_folder(root: PathLike | None) -> Path:
    if root is None:
        raise InputError("No data was named. Pass data.root=DIR.")
    path = user_path(root)
    if not path.exists():
        raise InputError(f"{path} does not exist. Pass data.root=DIR, the folder of your data.")
    return path


def _is_our_gallery(folder: Path) -> bool:
    """The pictures that a run or an evaluation left, which are nobody's input."""
    beside = {"pictures": ("report.html", "scores.csv"), "wandb": ("config.yaml", "versions.json")}
    return folder.name in beside and all(folder.with_name(n).exists() for n in beside[folder.name])


def _raise(error: OSError) -> None:
    raise error


def files_below(
    folder: Path, suffixes: Collection[str] | None, unreadable: Callable[[OSError], None] = _raise
) -> list[Path]:
    """In a fixed order, through links, without hidden files, archivers' litter and our pictures."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in (here, *here.parents)}
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX", "@eaDir"))
            and (here / name).resolve() not in above
            and not _is_our_gallery(here / name)
        ]
        paths = (here / name for name in names if not name.startswith("."))
        found += [path for path in paths if suffixes is None or path.suffix.lower() in suffixes]
    return sorted(found)


def subfolder(folder: Path, names: Collection[str]) -> Path | None:
    """The child folder with one of `names`, in any letter case."""
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((path for path in children if path.name.lower() in names and path.is_dir()), None)


SPLIT_FOLDERS = {
    "train": ("train", "training", "our485"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing", "eval15"),
}


def split_folders(root: Path) -> dict[str, Path]:
    found = {split: subfolder(root, names) for split, names in SPLIT_FOLDERS.items()}
    return {split: path for split, path in found.items() if path}


def refuse_overwrite(source: Path, target: Path) -> None:
    if target.exists() and target.samefile(source):
        raise InputError(f"{target} is an input, which is never overwritten. Pick another output.")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_path(chosen: PathLike | None = None) -> Path:
    if chosen := chosen or os.environ.get("FLEXNET_CACHE"):
        return user_path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("flexnet")


def cache_folder(chosen: PathLike | None = None) -> Path:
    folder = cache_path(chosen)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The cache {folder} cannot be made ({error.strerror}). Pass data.cache_dir=DIR."
        ) from error
    return folder


def content_hash(path: Path, cache: Path) -> str:
    """Remembered for as long as the file system shows no change."""
    if path.stat().st_size < 1 << 20:
        return sha256(path)
    state = f"{path.resolve()} {stamp(path)}".encode(errors="replace")
    note = cache / "hashes" / hashlib.sha256(state).hexdigest()
    if not note.exists() or note.stat().st_size != 64:
        write_text(note, sha256(path))
    return note.read_text()
