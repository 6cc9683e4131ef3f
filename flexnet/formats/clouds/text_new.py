"""Writes a new text scan."""

import logging
from collections.abc import Iterator
from itertools import chain
from typing import IO

import numpy as np

from . import lines
from .chunks import AXES, Columns
from .fields import input_fields
from .new_cloud import NewCloud

_LINES_AT_ONCE = 200_000
_JOINTS = {".csv": ",", ".tsv": "\t"}

log = logging.getLogger(__name__)


def quoted(cell: str, delimiter: str) -> str:
    is_plain = delimiter not in cell and '"' not in cell and "\n" not in cell
    return cell if is_plain else '"' + cell.replace('"', '""') + '"'


def _as_pts(cloud: NewCloud, names: list[str]) -> Iterator[Columns] | None:
    """x y z, intensity and colour, in the order that PTS has. None if there are other fields."""
    intensity = input_fields(names, "intensity") or []
    if set(names) - {*AXES, *intensity, *cloud.colors} or cloud.color_scale > 255:
        return None

    def reordered(columns: Columns) -> Columns:
        result = {name: columns[name] for name in (*AXES, *intensity)}
        if cloud.colors and not intensity:
            result["intensity"] = np.zeros(len(columns["x"]), int)
        levels = (np.nan_to_num(columns[name]) * (255 / cloud.color_scale) for name in cloud.colors)
        return result | {
            n: v.round().astype(int) for n, v in zip(cloud.colors, levels, strict=True)
        }

    return map(reordered, cloud.chunks())


def write_new(target: IO[bytes], cloud: NewCloud) -> None:
    suffix, rest = cloud.path.suffix.lower(), cloud.chunks()
    joint, first = _JOINTS.get(suffix, " "), next(rest)
    chunks: Iterator[Columns] = chain([first], rest)
    header = "//" * (suffix in (".xyz", ".asc", ".pts")) + joint.join(first)
    if suffix == ".pts" and (usual := _as_pts(cloud, list(first))):
        header, chunks = str(cloud.count), usual
    elif suffix == ".pts":
        log.warning(
            f"{cloud.path} has more columns than other programs expect of PTS. Prefer .laz or .ply."
        )
    target.write(f"{header}\n".encode(errors="surrogateescape"))
    for columns in chunks:
        for start in range(0, len(columns["x"]), _LINES_AT_ONCE):
            parts = [values[start : start + _LINES_AT_ONCE] for values in columns.values()]
            rows = zip(*map(lines.as_text, parts), strict=True)
            target.write("".join(joint.join(row) + "\n" for row in rows).encode())
