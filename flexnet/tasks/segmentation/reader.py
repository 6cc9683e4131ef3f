"""Opens scans for prediction in the way that their model's run opened them."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._files import PathLike
from ...errors import InputError
from ...formats.clouds.base import CloudFile
from ...formats.clouds.reading import is_scan, open_cloud
from ...formats.table import by_suffix, handler_for
from ..checkpoint import Checkpoint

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
        return (
            self._data.open(Path(path).expanduser())
            if self._data
            else open_cloud(path, self.columns)
        )

    @property
    def suffixes(self) -> list[str]:
        return list(dict.fromkeys([*by_suffix("cloud"), *self.own_suffixes]))

    def scans_among(self, paths: list[Path]) -> list[Path]:
        own = {p for p in paths if p.suffix.lower() in self.own_suffixes} if self._data else set()
        return [path for path in paths if path in own or is_scan(path, self.columns)]

    def can_write_like(self, path: Path) -> bool:
        """Whether a labelled copy can have the suffix of `path`."""
        if (kind := handler_for("cloud", path)) and kind.writes_new():
            return True
        try:
            return self.open(path).is_copied_to(path)
        except (InputError, OSError):
            return True  # it is reported when its turn comes
