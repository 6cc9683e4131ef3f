"""Progress bars and tables. Users' names are printed as they are, never read as markup."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import rich
from rich import box, progress
from rich.table import Table
from rich.text import Text

from ._process import is_first_rank

T = TypeVar("T")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(text: str) -> None:
    if is_first_rank():
        rich.get_console().print(Text(printable(text)), soft_wrap=True)


def printable(text: str) -> str:
    """With control characters spelt out, so that no file's name can steer the terminal."""
    text = text.encode(errors="backslashreplace").decode()
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        title=Text(printable(title)), box=box.SIMPLE_HEAD, title_justify="left", min_width=60
    )
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    if is_first_rank():
        rich.get_console().print(table)


@contextlib.contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Yields `advance(note="", steps=1)`. It shows on a terminal only, until it is done."""
    is_main = threading.current_thread() is threading.main_thread()
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        transient=True,
        refresh_per_second=2,
        disable=not (is_first_rank() and is_main and rich.get_console().is_terminal),
    )
    with bar:
        task = bar.add_task(printable(description), total=total, note="")
        yield lambda note="", steps=1: bar.update(task, advance=steps, note=note)


def track(items: Sequence[T], description: str) -> Iterator[T]:
    with progress_bar(description, len(items)) as advance:
        for item in items:
            yield item
            advance()
