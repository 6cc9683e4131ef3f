"""Delimited text: .xyz, .txt, .csv, .pts and their kin."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from ..._files import decoded
from ...errors import InputError
from . import lines
from .base import AXES, CloudFile, Columns
from .writing import NewCloud

_CHUNK_LINES = 200_000
_COMMENT = re.compile(r"//|%|#(?!N/A|[A-Z/0]+[!?])")  # a spreadsheet's #REF! starts no comment
_BEFORE_NAMES = "\ufeff#/% \t"
_MISSING = {"", "NA", "N/A", "#N/A", "NULL", "null"}
_AXIS_NAMES = {"easting": "x", "northing": "y", "elevation": "z", "east": "x", "north": "y"}
_AXIS_NAMES |= {f"points:{number}": axis for number, axis in enumerate(AXES)}  # ParaView


def _is_number(word: str) -> bool:
    try:
        float(word.replace(",", "."))
    except ValueError:
        return False
    return True


def _number(cell: str) -> float:
    return np.nan if cell in _MISSING else float(cell.replace(",", "."))


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [word.strip('"') for word in line.split()]
    cells = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _delimiter(line: str) -> str | None:
    """None stands for blanks. Between other delimiters, a comma is a decimal comma."""
    if ";" in line:
        return ";"
    if "\t" in line and not re.search(r"\d +[-+\d.]|\t\t|,\t", line.strip()):
        return "\t"
    words = line.split()
    blank_separated = len(words) >= 3 and all(_is_number(w) and w[-1] != "," for w in words)
    return "," if "," in line and not blank_separated else None


def _is_point(line: str) -> bool:
    """Two numbers may do, so that a faulty first row is not taken for a title."""
    cells = _split(line, delimiter := _delimiter(line))
    return len(cells) >= 3 and sum(map(_is_number, cells)) >= (
        2 if delimiter or len(cells) == 3 else 3
    )


def _field_names(cells: list[str]) -> list[str]:
    """With x, y and z for the first cell that names each, whether plainly or by another word."""
    bare = [re.sub(r"\s*[(\[].*[)\]]$", "", cell).lower() for cell in cells]  # without a unit
    aliased = [_AXIS_NAMES.get(name) for name in bare]
    places = {(bare if a in bare else aliased).index(a): a for a in AXES if a in bare + aliased}
    return [places.get(at, cell) for at, cell in enumerate(cells)]


def _guess_names(table: np.ndarray, suffix: str) -> list[str]:
    """The columns of a file without a header, from the layouts that tools commonly write."""
    width = table.shape[1]
    names = [*AXES, *(f"column_{number + 1}" for number in range(3, width))]
    if suffix == ".pts" and width in (4, 7):
        names[3:] = ["intensity", "red", "green", "blue"][: width - 3]
        return names
    first = 3
    while first + 3 <= width:
        triple = table[:, first : first + 3]
        whole = np.all((triple == triple.round()) & (triple >= 0) & (triple < 65536))
        if "nx" not in names and np.all(np.abs(np.linalg.norm(triple, axis=1) - 1) < 0.02):
            names[first : first + 3], first = ["nx", "ny", "nz"], first + 3
        elif "red" not in names and _is_color(table, first, bool(whole)):
            names[first : first + 3], first = ["red", "green", "blue"], first + 3
        else:
            first += 1
    return names


def _is_color(table: np.ndarray, first: int, whole: bool) -> bool:
    peaks = table[:, first : first + 3].max(0)
    if not whole:
        return bool(peaks.max() <= 1 and table[:, first : first + 3].min() >= 0)
    if table.shape[1] == 6:
        return bool(peaks.max() < 256 or peaks.min() > 255)
    # Of x y z intensity r g b and x y z r g b label, the colours are the three alike in range.
    following = table[:, first + 1 : first + 4].max(0)
    spread, next_spread = ((p.max() + 1) / (p.min() + 1) for p in (peaks, following))
    return bool(spread < 4 and not (len(following) == 3 and next_spread < spread))


class NoPoints(InputError):
    """The file is some other kind of text."""


class TextFile(CloudFile):
    has_points = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            self.encoding = decoded(file.read(4))[1]
        self.preamble: list[str] = []
        self.header_line: int | None = None
        self.delimiter: str | None = None
        self.words: set[int] = set()  # the columns that hold text
        with self.parsing(), self._open() as file:
            for line in iter(lambda: file.readline(1 << 20), ""):
                if self._is_data(line) and _is_point(line.lstrip("\ufeff")):
                    self._read_layout([line.lstrip("\ufeff"), *islice(file, 2000)])
                    return
                self.preamble.append(line)
                if len(self.preamble) > 1000:
                    break
        data = [line for line in self.preamble if self._is_data(line)]
        if data[1:] or (data and not re.search("x.+y.+z", data[0].lower())):
            raise NoPoints(f"{path} has no rows of at least three numbers, as a scan would.")
        self.fields, self.has_points = list(AXES), False

    @classmethod
    def is_scan(cls, path: Path) -> bool:
        try:
            return path.suffix.lower() in (".xyz", ".pts") or cls(path).has_points
        except NoPoints:
            return False
        except (ValueError, OSError):
            return True  # a faulty scan, which will be reported when it is read

    def _open(self) -> IO[str]:
        return self.path.open(encoding=self.encoding, errors="surrogateescape", newline="")

    @staticmethod
    def _is_data(line: str) -> bool:
        """Neither blank, a comment, nor the point count that starts each scan of a .pts file."""
        text = line.strip("\ufeff \t\r\n,;\x1a")
        return bool(text) and not _COMMENT.match(text) and not text.isdigit()

    def _read_layout(self, sample: list[str]) -> None:
        self.delimiter = _delimiter(sample[0])
        if self.preamble and self.preamble[-1].count("\t") == sample[0].count("\t") >= 2:
            self.delimiter = "\t"  # so an empty cell stays a cell
        rows = [_split(line, self.delimiter) for line in sample[:200] if self._is_data(line)]
        width = len(rows[0]) - (not rows[0][-1])
        for at in range(len(rows[0])):
            filled = (row[at] for row in rows if at < len(row) and row[at] not in _MISSING)
            self.words |= set() if _is_number(next(filled, "0")) else {at}
        if self._read_header(width):
            self.words -= {self.fields.index(axis) for axis in AXES}
            return
        self._refuse_unknown_header(width)
        self.fields = [""] * width
        table = np.stack(self._parse(sample, len(self.preamble)), axis=1)
        self.fields = _guess_names(table, self.path.suffix.lower())

    def _read_header(self, width: int) -> bool:
        for number, line in reversed(list(enumerate(self.preamble))):
            for delimiter in (self.delimiter, ",", None):
                names = _field_names(_split(line.lstrip(_BEFORE_NAMES), delimiter))
                names = names[:-1] if len(names) > width and not names[-1] else names
                if set(AXES) <= set(names) and len(names) >= width:
                    self.header_line, self.header_delimiter = number, delimiter
                    self.fields = self.with_axes(
                        [n or f"column_{at + 1}" for at, n in enumerate(names)]
                    )
                    return True
        return False

    def _refuse_unknown_header(self, width: int) -> None:
        title = next((line for line in reversed(self.preamble) if line.strip()), "")
        names = _split(title.lstrip(_BEFORE_NAMES), self.delimiter)
        # In a comment, as many words as columns may be chance, unless one of them is telling.
        telling = {"id", "lon", "lat", "longitude", "latitude", "time"} & {n.lower() for n in names}
        if self.words or (len(names) == width and (self._is_data(title) or telling)):
            raise (NoPoints if self.words else InputError)(
                f"{self.path} does not say which columns are the coordinates. "
                "Give it a header row that names them x, y and z."
            )

    def _parse(self, chunk: list[str], first_line: int) -> list[np.ndarray]:
        width = len(self.fields)
        if not self.words:
            try:
                return list(lines.parse(chunk, width, self.delimiter).T)
            except ValueError:
                pass  # comments, decimal commas, gaps, or a fault whose line must be found
        rows = []
        for number, line in enumerate(chunk, first_line + 1):
            if self._is_data(line):
                rows.append(self._parse_line(line, number))
        columns = zip(*rows, strict=True) if rows else [()] * width
        return [np.array(v, str if at in self.words else float) for at, v in enumerate(columns)]

    def _parse_line(self, line: str, number: int) -> list[float | str]:
        cells, width = _split(line, self.delimiter), len(self.fields)
        cells += [""] * (width - len(cells)) * (self.delimiter == "\t")
        if len(cells) < width or any(cells[width:]):
            raise self.damaged(f"line {number} has {len(cells)} values where {width} are expected")
        try:
            return [
                cell if at in self.words else _number(cell) for at, cell in enumerate(cells[:width])
            ]
        except ValueError:
            raise self.damaged(f"line {number} is not a row of numbers") from None

    def _line_chunks(self) -> Iterator[list[str]]:
        with self._open() as file:
            body = islice(file, len(self.preamble), None)
            yield list(islice(body, _CHUNK_LINES))
            yield from iter(lambda: list(islice(body, _CHUNK_LINES)), [])

    def chunks(self) -> Iterator[Columns]:
        first = len(self.preamble)
        with self.parsing():
            for chunk in self._line_chunks():
                chunk[:1] = [line.lstrip("\ufeff") for line in chunk[:1]]
                yield dict(zip(self.fields, self._parse(chunk, first), strict=True))
                first += len(chunk)

    def _extend(self, line: str, values: dict[str, str]) -> str:
        text, joint = line.rstrip("\r\n"), self.delimiter or " "
        ending = line[len(text) :] or "\n"
        replaced = [name for name in values if name in self.fields]
        if replaced or text.rstrip(" ").endswith(joint):
            cells = _split(text, self.delimiter)
            cells = (cells + [""] * len(self.fields))[: len(self.fields)]
            for name in replaced:
                cells[self.fields.index(name)] = values[name]
            text = joint.join(quoted(cell, joint) for cell in cells)
        return joint.join([text, *(v for n, v in values.items() if n not in replaced)]) + ending

    def write_with(self, target: IO[bytes], added: Columns, suffix: str) -> None:
        out = io.TextIOWrapper(target, self.encoding, "surrogateescape", newline="")
        preamble, first = list(self.preamble), 0
        if self.header_line is not None:
            line = preamble[self.header_line]
            text, new = (
                line.rstrip(",; \t\r\n"),
                [name for name in added if name not in self.fields],
            )
            joint = self.header_delimiter or " "
            preamble[self.header_line] = joint.join([text, *new]) + line[len(line.rstrip("\r\n")) :]
        else:  # without names, the new column could not be told from the others
            preamble.append("//" + (self.delimiter or " ").join([*self.fields, *added]) + "\n")
        with self._open() as file:
            if (
                not self.preamble and file.read(1) == "\ufeff"
            ):  # the mark goes before the new header
                out.write("\ufeff")
        out.writelines(preamble)
        for chunk in self._line_chunks():
            rows = [at for at, line in enumerate(chunk) if self._is_data(line)]
            texts = [lines.as_text(values[first : first + len(rows)]) for values in added.values()]
            for at, *values in zip(rows, *texts, strict=True):
                chunk[at] = self._extend(
                    chunk[at].lstrip("\ufeff"), dict(zip(added, values, strict=True))
                )
            out.writelines(chunk)
            first += len(rows)
        out.detach()

    @classmethod
    def write_new(cls, target: IO[bytes], cloud: NewCloud) -> None:
        joint = {".csv": ",", ".tsv": "\t"}.get(cloud.path.suffix.lower(), " ")
        for number, columns in enumerate(cloud.chunks()):
            if number == 0:
                target.write(("//" * (joint == " ") + joint.join(columns) + "\n").encode())
            for first in range(0, len(columns["x"]), _CHUNK_LINES):
                parts = [values[first : first + _CHUNK_LINES] for values in columns.values()]
                rows = zip(*map(lines.as_text, parts), strict=True)
                target.write("".join(joint.join(row) + "\n" for row in rows).encode())


def quoted(cell: str, delimiter: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if delimiter in cell or '"' in cell else cell
