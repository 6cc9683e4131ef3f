"""One file of a survey, and the room in which read files wait for their blocks."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .._files import watching_for_change
from ..batch.overlap import prefetched
from ..formats.clouds.base import CloudFile
from ..formats.clouds.coordinates import CoordinateSystem
from .outline import Census, Outline, rim_of, squares_of
from .records import PointReader, Reading
from .store import CELL_VOXELS, Scales, Sorter, Store, collected, stretches_of

_MOST_EARLY_BYTES = 4e9  # on disk, of files that are not needed yet. Further ones are read again.


class FileStore(Store):
    def __init__(self, reader: PointReader, sorter: Sorter, records: np.ndarray | Path) -> None:
        self.dtype, self.rows, self.cell_size = reader.dtype, reader.rows, sorter.cell_size
        self.origin = np.zeros(3) if reader.origin is None else reader.origin
        self.scales, self._spans, self.records = reader.scales(), sorter.finish()[0], records

    @property
    def spans(self) -> np.ndarray:
        return self._spans

    def stretches(self, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return stretches_of(self.records, self.dtype, starts, counts)


class Tile:
    outline: Outline
    scales: Scales  # those of its outline, but with the intensity of its whole place
    first_row: int | None = None  # where the rows of all the survey's files are counted through

    def __init__(self, path: Path) -> None:
        self.path, self.check_unchanged = path, watching_for_change(path)
        self.neighbors: list[Tile] = []
        self.sample: np.ndarray | None = None  # (n, 3) in metres, from when it was last read
        # While it is held:
        self.file: CloudFile | None = None
        self.store: FileStore | None = None
        self.held = _Held()


@dataclass
class _Held:
    memory: int = 0
    disk: int = 0
    paths: tuple[Path, ...] = ()


class LoadedTiles:
    """Reads files, and holds them: in `memory` bytes, and beyond that in the folder `scratch`."""

    def __init__(
        self,
        open_file: Callable[[Path], CloudFile],
        label_of: Callable[[CloudFile], str | None],
        memory: float,
        scratch: Path | None,
        keeps_files: bool,
    ) -> None:
        """With `keeps_files`, a file's own decoded points are held too, to write a copy from."""
        self.open, self.label_of, self.keeps_files = open_file, label_of, keeps_files
        self.memory, self.scratch, self.disk, self.names = memory, scratch, 0, itertools.count()
        self.readers = 1  # threads that read at once. Each may take only its part of the memory.
        self._lock, self._is_stopped = threading.Lock(), False

    def stop(self) -> None:
        """Makes every reading end at its next chunk."""
        self._is_stopped = True

    def _unless_stopped(self, records: np.ndarray) -> np.ndarray:
        if self._is_stopped:
            raise CancelledError
        return records

    @property
    def has_room(self) -> bool:
        """For a file that is not needed yet."""
        return self.disk < _MOST_EARLY_BYTES

    def new_path(self, tile: Tile) -> Path | None:
        """A scratch file's, which is removed with the tile."""
        if self.scratch is None:
            return None
        tile.held.paths += (path := self.scratch / str(next(self.names)),)
        return path

    def account(self, tile: Tile, memory: int, disk: int = 0) -> None:
        tile.held.memory, tile.held.disk = tile.held.memory + memory, tile.held.disk + disk
        with self._lock:
            self.memory, self.disk = self.memory - memory, self.disk + disk

    def release(self, tile: Tile) -> None:
        for path in tile.held.paths:
            with contextlib.suppress(OSError):
                path.unlink()
        self.account(tile, -tile.held.memory, -tile.held.disk)
        tile.file, tile.store, tile.held = None, None, _Held()

    def read(
        self,
        tile: Tile,
        reading: Reading,
        system_of: Callable[[CloudFile], CoordinateSystem],
        hold: bool,
    ) -> Outline:
        self.release(tile)
        file, sorter = self.open(tile.path), Sorter(CELL_VOXELS * reading.voxel_size)
        system, label = replace(system_of(file)), self.label_of(file)
        reader, census = PointReader(file, reading, label, system), Census(bool(label))
        try:
            with contextlib.closing(prefetched(map(self._unless_stopped, reader))) as records:
                chunks = map(sorter.sorted, map(census.counted, records))
                if hold:
                    self._hold(tile, reader, sorter, chunks)
                else:
                    deque(chunks, maxlen=0)
            tile.check_unchanged()
        except BaseException:
            self.release(tile)
            raise
        tile.sample = sample = census.sample + (0 if reader.origin is None else reader.origin)
        middle = system.to_file(np.median(sample, axis=0)[None])[0].tolist() if len(sample) else []
        return Outline(
            system,
            None if system.is_assumed else file.crs,
            not file.traits.is_in_sensor_frame,
            reader.rows,
            reader.withheld,
            squares_of(np.concatenate(sorter.parts)),
            middle,
            rim_of(sample),
            census.codes,
            reader.scales(),
            reader.quantiles("intensity"),
        )

    def _hold(
        self, tile: Tile, reader: PointReader, sorter: Sorter, chunks: Iterator[np.ndarray]
    ) -> None:
        file, share = reader.file, 0.55 if self.keeps_files else 1
        room = self.memory / self.readers
        if self.keeps_files:
            file.spare_memory, file.scratch = (1 - share) * room, self.new_path(tile)
        records = collected(chunks, reader.dtype, share * room, self.new_path(tile))
        tile.file, tile.store = file, FileStore(reader, sorter, records)
        memory = file.held_bytes + (0 if isinstance(records, Path) else records.nbytes)
        disk = sum(path.stat().st_size for path in tile.held.paths if path.exists())
        self.account(tile, memory, disk)
