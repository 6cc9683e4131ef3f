"""Opens scans for prediction in the way that their model's run opened them."""

import contextlib
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._files import PathLike, user_path
from ..errors import InputError
from ..formats.clouds.base import CloudFile, writes_new
from ..formats.clouds.reading import is_scan, open_cloud
from ..formats.table import by_suffix, handler_for
from ..store.checkpoint import Checkpoint

log = logging.getLogger(__name__)


class ScanReader:
    def __init__(self, checkpoint: Checkpoint | None, columns: Sequence[str] | None) -> None:
        self.checkpoint, self.columns = checkpoint, columns
        recorded = (checkpoint and checkpoint.reader) or {}
        self.own_suffixes: list[str] = recorded.get("suffixes", [])

    @functools.cached_property
    def _data(self) -> Any:
        """The run's data module, if that overrides `open`."""
        checkpoint = self.checkpoint
        if checkpoint is None or checkpoint.reader == {}:
            return None
        if checkpoint.reader is None:  # format 1 does not say whether it does
            foreign = checkpoint.foreign_code("data")
            if foreign and not checkpoint.trusted:
                log.warning(f"If {foreign[0]} has a reader of its own, pass trust=true to use it.")
            if not (foreign and checkpoint.trusted):
                return None
        return checkpoint.build_data(**{"columns": self.columns} if self.columns else {})

    def open(self, path: PathLike) -> CloudFile:
        if self._data:
            return self._data.open(user_path(path))
        return open_cloud(path, self.columns)

    @property
    def suffixes(self) -> list[str]:
        return list(dict.fromkeys([*by_suffix("cloud"), *self.own_suffixes]))

    def reason_to_skip(self, path: Path) -> str | None:
        is_own = self._data and path.suffix.lower() in self.own_suffixes
        return None if is_own or is_scan(path, self.columns) else "not a list of points"

    def output_name(self, path: Path) -> str:
        """A scan whose own format cannot be written becomes a PLY file."""
        kind = handler_for("cloud", path)
        with contextlib.suppress(InputError, OSError):  # which is reported when its turn comes
            if not ((kind and writes_new(kind)) or self.open(path).is_copied_to(path)):
                return f"{path.stem}.ply"
        return path.name
