"""Finding and writing files."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from .errors import InputError

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yields a hidden name to write to, which replaces `path` only once it is complete."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:12]}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename is None or Path(error.filename) == partial:
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        partial.unlink(missing_ok=True)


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


def existing_file(path: PathLike) -> Path:
    path = Path(path).expanduser()
    if not path.is_file():
        cause = "is a folder, but a file is needed" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path.")
    return path


def data_folder(root: PathLike | None) -> Path:
    if root is None:
        raise InputError("No data was named. Pass data.root=DIR.")
    path = Path(root).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Pass data.root=DIR, the folder of your data.")
    return path


def _is_our_gallery(folder: Path) -> bool:
    """The pictures that a run or an evaluation left, which are nobody's input."""
    beside = {"pictures": ("report.html", "scores.csv"), "wandb": ("config.yaml", "versions.json")}
    return folder.name in beside and all(folder.with_name(n).exists() for n in beside[folder.name])


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In a fixed order, through links, without hidden files, archivers' litter and our pictures."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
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
        found += [path for path in paths if path.suffix.lower() in suffixes]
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
        return Path(chosen).expanduser()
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
    status = path.stat()
    stamp = f"{path.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    note = cache / "hashes" / hashlib.sha256(stamp.encode(errors="replace")).hexdigest()
    if status.st_size < 1 << 20:
        return sha256(path)
    if not note.exists():
        write_text(note, sha256(path))
    return note.read_text()
