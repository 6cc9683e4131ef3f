"""Check points that were surveyed on the ground, and how far the terrain is from them."""

import io
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..._files import PathLike, decoded, existing_file
from ...errors import InputError
from ...formats.clouds import text_layout
from ...formats.clouds.fields import plain
from ...formats.clouds.text_layout import is_blank, split
from .covers import is_vegetated, reads_like_a_cover

_NAMES = {"e": "x", "n": "y", "h": "z", "height": "z", "elev": "z"}
_NAMES |= dict.fromkeys(["name", "point", "pointid", "pt", "p", "station", "no"], "id")
_NAMES_A_COVER = re.compile(r"(?<!re)cover|landuse|^veg|nva|vva")
_MAY_NAME_A_COVER = re.compile(r"class|type|terrain|surface|categ|code|desc")
_YES_AND_NO = dict.fromkeys(["yes", "y", "true"], "vegetated") | dict.fromkeys(
    ["no", "n", "false"], "open"
)
_NAMED_BY_COVER = re.compile(r"(nva|vva)(?![a-z])", re.IGNORECASE)  # as ASPRS's users number them
_SUMMARIES = {"total", "totals", "sum", "mean", "average"}
_FORM = "Each line needs id,x,y,z, and may end in a cover."


@dataclass
class Control:
    ids: list[str]
    xyz: np.ndarray  # (n, 3) in the survey's own coordinates
    is_overgrown: np.ndarray  # (n)
    is_swapped: bool = False  # the file had y before x

    def summary(self, terrain: np.ndarray, own_rmse: float | None) -> dict[str, Any]:
        """In the terms of ASPRS's Positional Accuracy Standards, Edition 2.

        Args:
            terrain: (n), the height of the ground at each, in their own unit, or NaN.
            own_rmse: that of their own heights, if it is known.
        """
        residuals, is_on = terrain - self.xyz[:, 2], np.isfinite(terrain)

        def group(chosen: np.ndarray) -> dict[str, Any] | None:
            if len(own := residuals[chosen]) == 0:
                return None
            rmse = float(np.sqrt(np.mean(own**2)))
            figures = {"points": len(own), "mean": float(own.mean()), "rmse": rmse}
            return figures | {"accuracy": math.hypot(rmse, own_rmse or 0)}

        bare, covered = group(is_on & ~self.is_overgrown), group(is_on & self.is_overgrown)
        points = [
            {"id": name, "x": x, "y": y, "z": z, "cover": "vegetation" if cover else "open"}
            | {"residual": None if math.isnan(residual) else residual}
            for name, (x, y, z), cover, residual in zip(
                self.ids, self.xyz.tolist(), self.is_overgrown, residuals.tolist(), strict=True
            )
        ]
        return {
            "rmse_z": (bare or covered or {}).get("rmse"),
            "mean": (bare or covered or {}).get("mean"),
            "open": bare,
            "vegetated": covered,
            "own_rmse": own_rmse,
            "used": int(is_on.sum()),
            "distinct": len(np.unique(self.xyz[is_on, :2], axis=0)),
            "off_survey": [name for name, on in zip(self.ids, is_on, strict=True) if not on],
            "swapped_xy": self.is_swapped,
            "points": points,
        }


def _header(cells: list[str]) -> list[str] | None:
    names = [
        plain(name) for name in text_layout.field_names([cell.lstrip("#/% ") for cell in cells])
    ]
    names = [name if _NAMES.get(name) in names else _NAMES.get(name, name) for name in names]
    return names if {"x", "y", "z"} <= set(names) else None


def _rows(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The columns' names, and each row's cells with its line's number."""
    lines = enumerate(io.StringIO(decoded(path.read_bytes())[0], newline=None), 1)
    filled = [(number, line) for number, line in lines if not is_blank(line)]
    for at, (_, line) in enumerate(filled):
        for delimiter in (";", "\t", "|", ",", None):
            if names := _header(split(line, delimiter)):
                rows = [(number, split(text, delimiter)) for number, text in filled[at + 1 :]]
                return names, [(n, cells) for n, cells in rows if not _is_remark(cells)]
    cut = [(n, split(line, text_layout.delimiter_of(line))) for n, line in filled]
    rows = [(n, cells) for n, cells in cut if not _is_remark(cells)]
    if rows and not any(map(text_layout.is_number, rows[0][1])):
        raise InputError(f"{path}: line {rows[0][0]} does not name the columns x, y and z. {_FORM}")
    return ["id", "x", "y", "z", "cover"][bool(rows) and len(rows[0][1]) == 3 :], rows


def _is_remark(cells: list[str]) -> bool:
    return text_layout.is_comment(cells[0]) and sum(map(text_layout.is_number, cells)) < 3


def _cover_columns(names: list[str], rows: list[list[str]]) -> list[int]:
    """Those that are named so; or else those whose cells read like covers."""
    if named := [at for at, name in enumerate(names) if _NAMES_A_COVER.search(name)]:
        return named
    found = []
    for at, name in enumerate(names):
        cells = [
            row[at] for row in rows if at < len(row) and row[at] and name not in ("id", *"xyz")
        ]
        meanings = set(map(is_vegetated, cells))
        has_hint = _MAY_NAME_A_COVER.search(name) and any(map(reads_like_a_cover, cells))
        if has_hint or {True, False} <= meanings:
            found.append(at)
    return found


def _is_overgrown(where: str, name: str, covers: list[str]) -> bool:
    """By its covers, of which one must be understood; or by its `name` if it has none."""
    if not (covers := list(filter(None, covers))):
        return bool((tag := _NAMED_BY_COVER.match(name)) and is_vegetated(tag[1]))
    meanings = {is_vegetated(cover) for cover in covers} - {None}
    if len(meanings) != 1:
        cover = ", ".join(covers)[:60]
        raise InputError(f"{where} has the cover {cover!r}. Call it open or vegetation.")
    return bool(meanings.pop())


def read_control(path: PathLike) -> Control:
    names, rows = _rows(path := existing_file(path))
    thousands = text_layout.thousands_mark(cell for _, cells in rows for cell in cells)
    ids, places, covers = [], [], []
    columns = _cover_columns(names, [cells for _, cells in rows])
    for number, cells in rows:
        row, where = dict(zip(names, cells, strict=False)), f"{path}: line {number}"
        if any(cells[len(names) :]):
            raise InputError(f"{where} has {len(cells)} values, for {len(names)} columns. {_FORM}")
        for axis in "xyz":
            if not (
                text_layout.is_number(row.get(axis, ""))
                and math.isfinite(text_layout.number(row[axis]))
            ):
                raise InputError(
                    f"{where} has no number for {axis}, but {row.get(axis, '')[:40]!r}. {_FORM}"
                )
        if plain(row.get("id", "")) in _SUMMARIES:
            raise InputError(f"{where} is a {row['id']!r} row, and no check point. Delete it.")
        name = row.get("id") or (cells[0] if names[0] not in "xyz" else "") or f"line {number}"
        cover = [
            _YES_AND_NO.get(cells[at].lower(), cells[at])
            if names[at].startswith("veg")
            else cells[at]
            for at in columns
            if at < len(cells)
        ]
        if "\ufffd" in "".join([name, *cover]):
            raise InputError(f"{where} has letters that are not UTF-8. Save the file as UTF-8.")
        ids.append(name)
        places.append([text_layout.number(row[axis], thousands) for axis in "xyz"])
        covers.append(_is_overgrown(where, name, cover))
    if not ids:
        raise InputError(f"{path} has no check points. {_FORM}")
    return Control(ids, np.array(places), np.array(covers))
