"""Finds the separator, the header and the first row of a text scan."""

import contextlib
import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from .chunks import AXES

_COMMENT = re.compile(r"//|%|#(?!N/A|[A-Z/0]+[!?])")  # a spreadsheet's #REF! starts no comment
_BLANK = "\ufeff \t\r\n\x1a\xa0"
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_AXIS_NAMES = {"easting": "x", "northing": "y", "elevation": "z", "east": "x", "north": "y"}
_AXIS_NAMES |= {f"points:{number}": axis for number, axis in enumerate(AXES)}  # ParaView
_DELIMITERS = (";", "\t", "|", ",", None)  # None stands for blanks
_GROUPED = re.compile(r"[-+]?\d{1,3}(?:([ ,.'\xa0\u202f])\d{3})(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")


def number(cell: str, thousands: str = "") -> float:
    """A lone comma is a decimal comma, unless it is the file's mark for `thousands`.

    Raises ValueError for a cell that is no number.
    """
    if cell.lower() in _MISSING:
        return np.nan
    if "_" in cell:  # which Python would read past
        raise ValueError(cell)
    if not (thousands and thousands in cell):
        with contextlib.suppress(ValueError):
            return float(cell.replace(",", "."))
    cell = cell.replace("\u2212", "-").removeprefix("'")  # a typeset minus; Excel's mark for text
    if grouped := _GROUPED.fullmatch(cell):
        mark, decimal = grouped.groups()
        if decimal or cell.count(mark) > 1 or mark not in ",." or mark == thousands:
            cell = cell.replace(mark, "")
    return float(cell.replace(",", "."))


def thousands_mark(cells: Iterable[str]) -> str:
    """What parts the thousands in 1,200 or 1.200, if other cells of the file show it."""
    text = "\n".join(cells)
    # A decimal mark shows by following the other mark, or by other than three digits after it.
    point = re.search(r"^[-+]?(\d*\.(\d\d?|\d{4,})|[\d,]+,\d{3}\.\d+)$", text, re.M)
    comma = re.search(r"^[-+]?(\d*,(\d\d?|\d{4,})|[\d.]+\.\d{3},\d+)$", text, re.M)
    if point and not comma:
        return "," * ("," in text)
    return "." if comma and not point and re.search(r"\d\.\d{3},\d", text) else ""


def is_number(cell: str) -> bool:
    try:
        number(cell)
    except ValueError:
        return False
    return cell.lower() not in _MISSING


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in _MISSING


def split(line: str, delimiter: str | None) -> list[str]:
    line = line.strip(_BLANK.replace(delimiter, "") if delimiter else _BLANK)
    if delimiter is None and '"' not in line:
        return line.split()
    if delimiter is None:
        return [
            cell for cell in next(csv.reader([" ".join(line.split())], delimiter=" "), []) if cell
        ]
    if '"' in line:
        text = io.StringIO(line, newline="")  # as a quoted cell may have a line break
        cells = next(csv.reader(text, delimiter=delimiter, skipinitialspace=True), [])
    else:
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells]


def is_blank(line: str) -> bool:
    return not line.strip(_BLANK + ',;|"')


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line.lstrip(_BLANK + '"')))


def point_count(line: str) -> int | None:
    """The lone number that starts each scan of a .pts file."""
    text = line.strip(_BLANK + ",;")
    return int(text) if text.isdecimal() and len(text) < 20 else None


def delimiter_of(line: str) -> str | None:
    """Of a row of numbers. Between other delimiters, a comma is a decimal comma."""
    bare = re.sub(r'"[^"]*"', "0", line.lstrip("\ufeff"))
    for delimiter in ";|":
        if delimiter in bare:
            return delimiter
    if "\t" in bare and not re.search(r"\d +[-+\d.]|\t\t|,\t", bare.strip()):
        return "\t"
    words = bare.split()
    blank_separated = len(words) >= 3 and all(is_number(w) and w[-1] != "," for w in words)
    return "," if "," in bare and not blank_separated else None


def _is_point(line: str) -> bool:
    """Two numbers may do, so that a faulty first row is not taken for a title."""
    cells = split(line, delimiter := delimiter_of(line))
    least = 2 if delimiter or len(cells) == 3 else 3
    return len(cells) >= 3 and sum(map(is_number, cells)) >= least


def field_names(cells: Sequence[str]) -> list[str]:
    """With x, y and z for the first cell that names each, whether plainly or by another word."""
    bare = [re.sub(r"\s*[(\[].*[)\]]$", "", cell).lower() for cell in cells]  # without a unit
    aliased = [_AXIS_NAMES.get(name) for name in bare]
    places = {(bare if a in bare else aliased).index(a): a for a in AXES if a in bare + aliased}
    return [places.get(at, cell) for at, cell in enumerate(cells)]


def header_names(line: str) -> tuple[list[str], str | None] | None:
    """The names and their separator, if the line names x, y and z."""
    for delimiter in _DELIMITERS:
        text = re.sub(r"^[\ufeff ]*(?:[#/%]+[ \t]*)?", "", line)
        if re.match(r"\ufeff?#[,;|\t]", line):  # a column of row numbers
            text = line
        names = field_names(split(text, delimiter))
        if set(AXES) <= set(names):
            return names, delimiter
    return None


@dataclass
class TextLayout:
    first_row: int | None = None  # the number of lines before it. None if there are no points.
    delimiter: str | None = None
    header_line: int | None = None
    header_delimiter: str | None = None
    names: list[str] = field(default_factory=list)

    def is_row(self, line: str) -> bool:
        if is_blank(line) or point_count(line) is not None:
            return False
        return not is_comment(line) or self._is_named_like_a_comment(line)

    def _is_named_like_a_comment(self, line: str) -> bool:
        """As the row of a point named #1 is."""
        if not self.names or self.names[0] in AXES:
            return False
        cells = split(line, self.delimiter)
        places = [self.names.index(axis) for axis in AXES]
        return (
            len(cells) > max(places)
            and len(cells) <= len(self.names) + 1
            and all(is_number(cells[at]) for at in places)
        )


def _with_header(
    lines: Sequence[str], at: int, names: list[str], joint: str | None
) -> TextLayout | None:
    """None if the rows that follow do not fit, as when a comment merely mentions x, y and z."""
    while not names[-1]:
        names = names[:-1]
    layout = TextLayout(None, joint, at, joint, names)
    for number, line in enumerate(lines[at + 1 :], at + 1):
        if header_names(line):
            return None
        if not layout.is_row(line) or not any(map(is_number, re.split(r"[\s,;|\"]+", line))):
            continue  # a comment, or a row of units
        layout.first_row = number
        if joint is None or joint not in line:
            layout.delimiter = delimiter_of(line)
        cells = split(line, layout.delimiter)
        filled = max(place for place, cell in enumerate(cells) if cell) + 1
        fits = filled <= len(names) and (len(cells) >= len(names) or layout.delimiter == "\t")
        return layout if fits or not is_comment(lines[at]) else None
    return layout


def find_layout(lines: Sequence[str]) -> TextLayout:
    """From the first lines of a file. Without a header, `names` is empty."""
    plain = TextLayout()
    for at, line in enumerate(lines):
        if (header := header_names(line)) and (layout := _with_header(lines, at, *header)):
            return layout
        if plain.first_row is None and plain.is_row(line) and _is_point(line):
            plain = TextLayout(at, delimiter_of(line))
        # What looks like a point may be a title with numbers in it, if a header follows soon.
        if plain.first_row is not None and at > plain.first_row + 8:
            break
    return plain
