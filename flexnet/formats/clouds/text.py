"""Delimited text: .xyz, .txt, .csv, .pts and their kin."""

import functools
import io
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from ..._files import decoded
from ...errors import InputError
from . import lines, text_layout, text_new
from .base import CloudFile, Traits
from .chunks import AXES, Columns
from .decoding import damaged, parsing, with_axes
from .new_cloud import NewCloud
from .text_columns import guessed_names, starts_with_point_numbers
from .text_layout import is_blank, is_comment, point_count, split

_CHUNK_LINES, _FIRST_LINES, _SAMPLE_ROWS = 200_000, 1000, 2000
_LONGEST_FIXED_TEXT = 64  # NumPy would make every cell of a column as long as its longest
_ASK_FOR_COLUMNS = (
    "Give it a header row that names them x, y and z, or pass columns=[id,x,y,z] "
    "(in training, data.columns)."
)

_note_once = functools.cache(logging.getLogger(__name__).info)


class NoPoints(InputError):
    """The file is some other kind of text."""


class TextFile(CloudFile):
    traits = Traits(takes_columns=True, holds_words=True)

    def __init__(self, path: Path, columns: Sequence[str] | None = None) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            self.encoding = decoded(file.read(4))[1]
        self.words: set[int] = set()  # the columns that hold text
        self.blank: set[int] = set()  # those that the first rows leave empty
        self.is_guessed = False
        with parsing(self.path), self._open() as file:
            first = list(islice(self._rows(file), _FIRST_LINES + _SAMPLE_ROWS))
            self.layout = layout = text_layout.find_layout(first[:_FIRST_LINES])
            self.header_line, self.delimiter = layout.header_line, layout.delimiter
            self.preamble = first[: layout.first_row]
            self._refuse_other_text()
            self._name_fields(first[len(self.preamble) :], columns)

    @property
    def has_points(self) -> bool:
        return self.layout.first_row is not None

    @classmethod
    def is_scan(cls, path: Path, columns: Sequence[str] | None = None) -> bool:
        try:
            return path.suffix.lower() in (".xyz", ".pts") or cls(path, columns).has_points
        except NoPoints:
            return False
        except (ValueError, OSError):
            return True  # a faulty scan, which will be reported when it is read

    def _open(self) -> IO[str]:
        errors = "surrogateescape" if self.encoding == "utf-8" else "strict"  # so a copy keeps them
        return self.path.open(encoding=self.encoding, errors=errors, newline="")

    def _rows(self, file: IO[str]) -> Iterator[str]:
        """Lines, joined where a quoted cell has a line break."""
        for line in file:
            if (
                '"' in line
                and line.count('"') % 2
                and re.search(r'(^|[,;\t|]) *"([^"]|"")*$', line)
            ):
                for following in islice(file, 100):
                    line += following
                    if following.count('"') % 2:
                        break
            yield line

    def _refuse_other_text(self) -> None:
        starts = {line.split()[0].lower() for line in self.preamble if line.split()}
        if {"ncols", "nrows"} <= {start.lstrip("\ufeff") for start in starts}:
            raise InputError(
                f"{self.path} is a raster grid, not a list of points. Convert it to x y z rows."
            )
        others = [
            line
            for line in self.preamble[(self.header_line or -1) + 1 :]
            if self.layout.is_row(line)
        ]
        if not self.has_points and others[self.header_line == 0 :]:
            raise NoPoints(f"{self.path} has no rows of at least three numbers, as a scan would.")

    def _name_fields(self, sample: list[str], columns: Sequence[str] | None) -> None:
        layout = self.layout
        if columns and not layout.names:
            layout.names = text_layout.field_names([str(name) for name in columns])
            if not set(AXES) <= set(layout.names):
                raise InputError(
                    f"columns: expected names that include x, y and z, got {list(columns)}."
                )
        rows = [split(line, self.delimiter) for line in sample if layout.is_row(line)]
        self.thousands = text_layout.thousands_mark(cell for row in rows[:200] for cell in row)
        width = len(layout.names) or (
            max(at for at, cell in enumerate(rows[0]) if cell) + 1 if rows else 3
        )
        for at in range(width):
            cells = [row[at] for row in rows if at < len(row) and row[at]]
            if not cells:
                self.blank.add(at)
            # A stray word among numbers is a fault, to be named.
            words = sum(map(text_layout.is_word, cells[:200]))
            is_name = at == 0 and any(is_comment(cell) for cell in cells)
            if is_name or (
                words and (2 * words >= len(cells[:200]) or text_layout.is_word(cells[0]))
            ):
                self.words.add(at)
        if layout.names:
            self.fields = with_axes(
                self.path, [n or f"column_{at + 1}" for at, n in enumerate(layout.names)]
            )
            axes = {self.fields.index(axis) for axis in AXES}
            self.words, self.blank = self.words - axes, self.blank - axes
            return
        self._refuse_unknown_header(width)
        self.fields = [f"column_{at + 1}" for at in range(width)]
        table = np.stack(self._parse(sample, len(self.preamble)), axis=1, dtype=np.float64)
        if width < 3 or (self.path.suffix.lower() != ".pts" and starts_with_point_numbers(table)):
            raise InputError(
                f"{self.path} seems to start with point numbers, not with x. {_ASK_FOR_COLUMNS}"
            )
        self.fields, self.is_guessed = guessed_names(table, self.path.suffix.lower()), True

    def _refuse_unknown_header(self, width: int) -> None:
        title = next((line for line in reversed(self.preamble) if not is_blank(line)), "")
        names = split(title.lstrip("\ufeff#/% \t"), self.delimiter)
        # In a comment, as many words as columns may be chance, unless one of them is telling.
        telling = {"id", "lon", "lat", "longitude", "latitude", "time"} & {n.lower() for n in names}
        if self.words or (
            len(names) == width and all(names) and (self.layout.is_row(title) or telling)
        ):
            is_table = width - len(self.words) < 3 or (self.words and len(names) == width)
            raise (NoPoints if is_table else InputError)(
                f"{self.path} does not say which columns are the coordinates. {_ASK_FOR_COLUMNS}"
            )

    def _cells(self, line: str, number: int) -> list[str]:
        cells, width = split(line, self.delimiter), len(self.fields)
        cells += [""] * (width - len(cells)) * (self.delimiter == "\t")
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{self.path}: line {number} has {len(cells)} values where {width} are expected. "
                "Correct or remove that line."
            )
        return cells[:width]

    def _column(self, at: int, cells: Sequence[str], numbers: Sequence[int]) -> np.ndarray:
        if at in self.words:
            return np.array(
                cells, str if max(map(len, cells), default=0) <= _LONGEST_FIXED_TEXT else object
            )
        try:
            values = np.array([text_layout.number(cell, self.thousands) for cell in cells], float)
        except ValueError:
            cell, number = next(
                pair for pair in zip(cells, numbers, strict=True) if text_layout.is_word(pair[0])
            )
            raise InputError(
                f"{self.path}: line {number}, column {at + 1} ({self.fields[at]}), "
                f"has {cell[:40]!r}, "
                "which is no number. Correct that cell, or leave it empty."
            ) from None
        if self.fields[at] in AXES or not (np.abs(values) >= 2**53).any():
            return values
        if not all(re.fullmatch(r"[-+]?\d*", cell) for cell in cells):
            return values
        try:  # identifiers, which floats would round
            return np.array(cells).astype(np.int64)
        except (OverflowError, ValueError):
            return np.array(cells, object)

    def _parse(self, chunk: list[str], first_line: int) -> list[np.ndarray]:
        width = len(self.fields)
        if not self.words and self.thousands != ".":
            try:
                table = lines.parse(chunk, width, self.delimiter)
                if not (np.abs(table) >= 2**53).any():
                    return list(table.T)
            except ValueError:
                pass  # comments, decimal commas, gaps, or a fault whose line must be found
        numbers = [n for n, line in enumerate(chunk, first_line + 1) if self.layout.is_row(line)]
        rows = [self._cells(chunk[number - first_line - 1], number) for number in numbers]
        columns = zip(*rows, strict=True) if rows else [()] * width
        return [self._column(at, cells, numbers) for at, cells in enumerate(columns)]

    def _settle_blank_columns(self) -> None:
        """Each holds text or numbers, as its first cell that is filled does."""
        for chunk in self._line_chunks() if self.blank else ():
            for line in filter(self.layout.is_row, chunk):
                cells = split(line, self.delimiter)
                for at in [at for at in self.blank if at < len(cells) and cells[at]]:
                    self.blank.remove(at)
                    self.words |= {at} if text_layout.is_word(cells[at]) else set()
                if not self.blank:
                    return
        self.blank.clear()

    def _line_chunks(self) -> Iterator[list[str]]:
        with self._open() as file:
            body = islice(self._rows(file), len(self.preamble), None)
            chunk = list(islice(body, _CHUNK_LINES))
            yield [line.lstrip("\ufeff") for line in chunk[:1]] + chunk[1:]
            yield from iter(lambda: list(islice(body, _CHUNK_LINES)), [])

    def chunks(self) -> Iterator[Columns]:
        if self.is_guessed:
            _note_once(
                f"Text without a header in {self.path.absolute().parent} is read as: "
                f"{' '.join(self.fields)}. To change that, pass columns=."
            )
        first, rows = len(self.preamble), 0
        opening = next(filter(None, map(point_count, reversed(self.preamble))), 0)
        counts = list[int]()
        with parsing(self.path):
            self._settle_blank_columns()
            for chunk in self._line_chunks():
                columns = self._parse(chunk, first)
                if len(columns[0]) < len(chunk):
                    counts += filter(None, map(point_count, chunk))
                yield dict(zip(self.fields, columns, strict=True))
                first, rows = first + len(chunk), rows + len(columns[0])
        announced, is_pts = opening + sum(counts), self.path.suffix.lower() == ".pts"
        if (counts and announced != rows) or (is_pts and announced > rows):
            raise damaged(
                self.path,
                f"its lines with a lone number announce {announced:,} points, but it has {rows:,}",
            )

    def _extend(self, line: str, replaced: dict[int, str], appended: str) -> str:
        """`replaced` has new cells by their place. `appended` starts with the delimiter."""
        text, joint, width = line.rstrip("\r\n"), self.delimiter or " ", len(self.fields)
        ending = line[len(text) :] or "\n"
        if replaced or (self.delimiter and text.count(joint) != width - 1) or '"' in text:
            cells = split(text, self.delimiter)
            if replaced or len(cells) != width:
                cells = [replaced.get(at, cell) for at, cell in enumerate(cells + [""] * width)]
                text = joint.join(text_new.quoted(cell, joint) for cell in cells[:width])
        return text + appended + ending

    def _new_preamble(self, new: list[str]) -> list[str]:
        preamble = list(self.preamble)
        if self.header_line is not None:
            line, joint = preamble[self.header_line], self.layout.header_delimiter or " "
            ending = line[len(line.rstrip("\r\n")) :] or "\n"
            preamble[self.header_line] = joint.join([line.rstrip(",;| \t\r\n"), *new]) + ending
            return preamble
        with self._open() as file:
            mark = "\ufeff" if not preamble and file.read(1) == "\ufeff" else ""
        # Without names, the new column could not be told from the others.
        return [*preamble, f"{mark}//{(self.delimiter or ' ').join([*self.fields, *new])}\n"]

    def write_with(self, target: IO[bytes], added: Columns, suffix: str) -> None:
        out, first = io.TextIOWrapper(target, self.encoding, "surrogateescape", newline=""), 0
        joint = self.delimiter or " "
        out.writelines(self._new_preamble([name for name in added if name not in self.fields]))
        for chunk in self._line_chunks():
            rows = [at for at, line in enumerate(chunk) if self.layout.is_row(line)]
            replaced, appended = {}, [""] * len(rows)
            for name, values in added.items():
                texts = lines.as_text(values[first : first + len(rows)])
                if name in self.fields:
                    replaced[self.fields.index(name)] = texts
                else:
                    cells = {text: joint + text_new.quoted(text, joint) for text in set(texts)}
                    appended = [old + cells[new] for old, new in zip(appended, texts, strict=True)]
            for row, at in enumerate(rows):
                own = {place: texts[row] for place, texts in replaced.items()} if replaced else {}
                chunk[at] = self._extend(chunk[at], own, appended[row])
            out.writelines(chunk)
            first += len(rows)
        out.detach()

    @classmethod
    def write_new(cls, target: IO[bytes], cloud: NewCloud) -> None:
        text_new.write_new(target, cloud)
