"""Keeps the stores of training scans in the cache, by their content and settings."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ..._files import content_hash
from ...formats.clouds.base import CloudFile
from ...formats.clouds.coordinates import CoordinateSystem
from ...store.names import stored_name
from . import store
from .spec import ScanSpec
from .store import LabelledStore

_LAYOUT_VERSION = 8


def fingerprint(file: CloudFile, cache: Path) -> str:
    """Of the content of the files that a scan comes from."""
    hashes = [content_hash(path, cache) for path in file.sources]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256(" ".join(hashes).encode()).hexdigest()


def _intact(folder: Path) -> LabelledStore | None:
    try:
        found = LabelledStore(folder)
        for table in ("spans", "tallies", "strays"):
            np.load(folder / f"{table}.npy", mmap_mode="r")
        is_whole = (folder / "points.bin").stat().st_size == found.points * found.dtype.itemsize
    except (OSError, ValueError, KeyError, EOFError):
        return None
    return found if is_whole else None


def cached_store(
    file: CloudFile,
    spec: ScanSpec,
    cache: Path,
    label: str | None,
    thin: bool,
    system: CoordinateSystem,
    reader: Any = None,
) -> LabelledStore:
    """Built once for this content and these settings, however many processes ask for it.

    `reader` is whatever else decides what `file` yields, as plain values.
    """
    names = [path.name for path in file.sources] if len(file.sources) > 1 else file.path.suffix
    source = [fingerprint(file, cache), names, stored_name(type(file)), file.fields, reader]
    settings = [_LAYOUT_VERSION, spec.voxel_size, spec.inputs, spec.fixed_grid, label, thin]
    settings += [system.units, system.up_axis, system.stretched_crs]
    settings += [spec.no_data, spec.targets] if spec.targets else []
    settings += [spec.instance_field, spec.no_instance] if spec.instance_field else []
    key = hashlib.sha256(json.dumps([source, settings]).encode()).hexdigest()[:32]
    folder, partial = cache / "scans" / key, cache / "scans" / f"{key}.partial"
    if found := _intact(folder):
        return found
    folder.parent.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not _intact(folder):
            try:
                partial.mkdir(exist_ok=True)
                store.build_store(file, spec, partial, label, thin, system)
                shutil.rmtree(folder, ignore_errors=True)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return LabelledStore(folder)
