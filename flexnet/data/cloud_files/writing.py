"""Writing point clouds: labelled copies of a file, and new files."""

import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ..._files import PathLike, atomic, refuse_overwrite
from ...errors import InputError
from . import base, las
from .base import AXES, CloudFile, Columns
from .fields import color_scale, input_fields
from .pcd import PcdFile, write_pcd
from .ply import PlyFile, write_ply
from .reading import FORMATS, Cloud
from .text import TextFile, write_text

_COLORS = ("red", "green", "blue")

log = logging.getLogger(__name__)


def _format(path: Path) -> type[CloudFile]:
    suffix = path.suffix.lower()
    if suffix not in FORMATS or suffix == ".bin":
        known = ", ".join(name for name in FORMATS if name != ".bin")
        raise InputError(
            f"{path}: flexnet cannot write this format. End the name in one of {known}."
        )
    return FORMATS[suffix]


def _flat(columns: Columns) -> dict[str, np.ndarray]:
    """Numbers only, one per point, under names without blanks."""
    flat: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        name = re.sub(r"[\s,]+", "_", name)
        if values.ndim > 1:
            flat |= {f"{name}_{number}": part for number, part in enumerate(values.T)}
        elif values.dtype.kind in "iuf":
            flat[name] = values
        else:
            raise InputError(f"The field {name} holds text. Write the file in its own format.")
    return flat


def _write_new(
    target: IO[bytes], path: Path, chunks: Callable[[], Iterator[Columns]], crs: str | None
) -> None:
    """Two passes: headers need the count and the bounds, and colours their scale."""
    kind, suffix = _format(path), path.suffix.lower()
    count, peak, corners, misfits = 0, 0.0, [], set()
    for columns in map(_flat, chunks()):
        colors = input_fields(list(columns), "color") or []
        peak = max([peak, *(float(np.nanmax(columns[name], initial=0)) for name in colors)])
        scale = color_scale(peak, columns[colors[0]].dtype) if colors else 1
        xyz = np.stack([columns[axis] for axis in AXES], axis=1)
        count += len(xyz)
        corners += [xyz.min(0), xyz.max(0)] if len(xyz) else []
        if kind is las.LasFile:
            misfits |= {n for n, v in columns.items() if n not in colors and not las.fits_las(n, v)}

    def converted() -> Iterator[Columns]:
        for columns in map(_flat, chunks()):
            if colors and kind is las.LasFile:
                values = [np.nan_to_num(columns.pop(name) * (65535 / scale)) for name in colors]
                columns |= {
                    n: v.round().astype(np.uint16) for n, v in zip(_COLORS, values, strict=True)
                }
            elif colors and kind is PlyFile and scale == 255:
                columns |= {name: columns[name].astype(np.uint8) for name in colors}
            yield {f"source_{n}" if n in misfits else n: v for n, v in columns.items()}

    if kind is PlyFile:
        write_ply(target, converted(), count, crs)
    elif kind is PcdFile:
        write_pcd(target, converted(), count)
    elif kind is TextFile:
        write_text(target, converted(), suffix)
    elif not np.isfinite(corners).all():
        raise InputError(f"{path}: LAS cannot hold points without coordinates. Write a .ply file.")
    else:
        bounds = np.stack([np.min(corners, 0), np.max(corners, 0)]) if count else np.zeros((2, 3))
        las.write_las(target, converted(), bounds, crs, suffix)


def write_cloud(path: PathLike, cloud: Cloud) -> None:
    """Write a cloud in the format that the suffix of `path` names."""
    columns = {**dict(zip(AXES, cloud.xyz.T, strict=True)), **cloud.fields}
    if cloud.rgb is not None and not input_fields(list(columns), "color"):
        columns |= dict(zip(_COLORS, (cloud.rgb.T * 255).round().astype(np.uint8), strict=True))
    with atomic(path) as partial, partial.open("wb") as target:
        _write_new(target, Path(path), lambda: iter([columns]), None)


def _is_copied(source: CloudFile, path: Path) -> bool:
    """Whether the output can keep the source's own layout."""
    if isinstance(source, TextFile):
        return source.path.suffix.lower() == path.suffix.lower()
    return type(source) is _format(path)


def check_labelling(
    source: CloudFile, path: Path, codes: list[int], confidence: bool = False
) -> None:
    """Raise now what `write_labelled` would raise after all the work."""
    refuse_overwrite(source.path, path)
    name = _format(path).confidence_field
    if confidence and name in source.fields and not source.has_our_confidence:
        raise InputError(
            f"{source.path} has a {name} field of its own. Rename it, or pass confidence=false."
        )
    if _is_copied(source, path):
        source.check_codes(codes)
        return
    if _format(path) is las.LasFile:
        las.check_las_codes(path, codes)
    if source.has_faces:
        log.warning(f"{path} cannot hold the faces of {source.path}. Write a .ply to keep them.")


def write_labelled(
    source: CloudFile, path: Path, codes: np.ndarray, confidence: np.ndarray | None = None
) -> None:
    """Copy `source` to `path`, adding one class code, and perhaps one confidence, per point."""
    kind = _format(path)
    added = {kind.prediction_field: codes}
    if confidence is not None:
        added[kind.confidence_field] = confidence

    def chunks() -> Iterator[Columns]:
        first = 0
        for columns in source.chunks():
            count = len(columns["x"])
            yield {**columns, **base.rows_of(added, first, count)}
            first += count

    with atomic(path) as partial, partial.open("wb+") as target:
        if _is_copied(source, path):
            source.write_with(target, added, path.suffix.lower())
        else:
            _write_new(target, path, chunks, source.crs)
