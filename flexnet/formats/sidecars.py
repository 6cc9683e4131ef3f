"""The small files beside a scan or a photo that say where on Earth it lies."""

import os
from collections.abc import Mapping
from pathlib import Path

from .._files import write_bytes
from ..errors import InputError

PROJECTION, _WORLD, _GDAL = "projection", "world file", "GDAL's notes"


def _names(path: Path) -> dict[str, list[str]]:
    """For each kind of sidecar, the names that it may have. A new one gets the first."""
    stem, suffix = path.stem, path.suffix.lower()
    short = f"{suffix[:2]}{suffix[-1:]}w"  # .tif has .tfw, and .jpeg has .jgw
    endings = {
        PROJECTION: [(stem, ".prj"), (path.name, ".prj")],
        _WORLD: [(stem, short), (stem, f"{suffix}w"), (stem, ".wld")],
        _GDAL: [(path.name, ".aux.xml")],
    }
    return {
        kind: [start + form for start, end in each for form in (end, end.upper())]
        for kind, each in endings.items()
    }


def sidecars_of(path: Path) -> dict[str, Path]:
    """Those that exist, by kind."""
    folder = f"{path.parent}{os.sep}"  # plain text, since a survey asks this of very many names
    return {
        kind: path.with_name(name)
        for kind, names in _names(path).items()
        for name in reversed(names)  # so that the first wins
        if os.path.isfile(folder + name)  # noqa: PTH113
    }


def sidecar_contents(path: Path) -> dict[str, bytes]:
    return {kind: sidecar.read_bytes() for kind, sidecar in sidecars_of(path).items()}


def write_sidecars(target: Path, contents: Mapping[str, bytes]) -> None:
    """Call it before `target` is written. One that belongs to some other file is not replaced."""
    present, names = sidecars_of(target), _names(target)
    for kind, content in contents.items():
        if kind in present and present[kind].read_bytes() == content:
            continue
        if kind in present and not target.exists():
            raise InputError(
                f"{present[kind]} exists, and would put {target.name} in the wrong place. "
                "Remove it, or pick another output."
            )
        write_bytes(present.get(kind, target.with_name(names[kind][0])), content)
