"""Works through many files as one place, whatever their shapes, headers and layers.

A first reading notes which squares of ground each file really has points in. The ground is then
divided into regions, and a file is held for as long as some region needs it.
"""

import contextlib
import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from .._terminal import progress_bar
from ..batch.overlap import overlapped, workers_for
from ..errors import InputError
from ..formats.clouds.base import CloudFile
from ..formats.clouds.coordinates import CoordinateSystem
from . import places
from .mosaic import Mosaic
from .outline import SQUARE_CELLS, Outline
from .records import MAX_POINTS, Reading
from .regions import Region, plan_regions
from .store import CELL_VOXELS
from .tiles import LoadedTiles, Tile

T = TypeVar("T")
_DOUBTED_SHARE = 1 / 3  # of a place's points
_READING_SHARE = 0.6  # of memory_gb
_READER_BYTES = 250e6  # for the chunk that it decodes, and the one that it sorts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SurveySettings:
    reading: Reading
    system_of: Callable[[CloudFile], CoordinateSystem]
    # Sees each file that was just read. It may refuse it, or give another system to read it by.
    examine: Callable[[Tile], CoordinateSystem]
    margin: float  # in voxels
    region_points: float
    adjoin: bool | None = None  # None: where files seem to be one place
    is_numbered: bool = False  # whether each tile needs its `first_row`


def readers_for(cores: int, memory_gb: float) -> int:
    """How many files to read at once. Little else takes memory while they are first read."""
    return workers_for(cores, _READING_SHARE * memory_gb * 1e9, _READER_BYTES)


class FailurePolicy:
    """Decides what a file's failure means, and may remember outlines. This one stops at once."""

    def __init__(self, readers: int = 1) -> None:
        self.readers = readers  # files that are read at once

    def watched(self, path: Path, work: Callable[[], T]) -> T:
        return work()

    def fail(self, path: Path, error: BaseException) -> None:
        raise error

    def has_failed(self, tile: Tile) -> bool:
        return False

    def first_rows(self, tiles: Sequence[Tile]) -> list[int]:
        """Where each one's rows start, if those of all are counted through."""
        return [*itertools.accumulate((tile.outline.rows for tile in tiles), initial=0)][:-1]

    def recall(self, path: Path) -> Outline | None:
        return None

    def remember(self, path: Path, outline: Outline) -> None:
        return


class Survey:
    """`paths` are all its files. The `wanted` ones come first, and may stay `loaded`."""

    def __init__(
        self,
        paths: Sequence[Path],
        wanted: Sequence[Path],
        settings: SurveySettings,
        loaded: LoadedTiles,
        policy: FailurePolicy | None = None,
    ) -> None:
        self.settings, self.loaded, self.policy = settings, loaded, policy or FailurePolicy()
        self.reach = math.ceil(settings.margin / CELL_VOXELS / SQUARE_CELLS)
        may_adjoin = len(paths) > 1 and settings.adjoin is not False
        self.reading = settings.reading._replace(
            fixed_grid=settings.reading.fixed_grid or may_adjoin
        )
        self.wanted, self.tiles = set(wanted), dict[Path, Tile]()
        others = paths if may_adjoin or settings.is_numbered else ()
        self._look_at(list(dict.fromkeys([*wanted, *others])))
        self._settle_systems()
        self.tiles = {path: self.tiles[path] for path in paths if path in self.tiles}
        found = places.places_of(list(self.tiles.values()), self.reach, settings.adjoin)
        self.places = [place for place in found if not self._refuse_if_misread(place)]
        if settings.is_numbered:
            self._number_rows()

    def _number_rows(self) -> None:
        tiles = list(self.tiles.values())
        for tile, first in zip(tiles, self.policy.first_rows(tiles), strict=True):
            tile.first_row = first
            if first + tile.outline.rows > MAX_POINTS:
                raise InputError(
                    f"Ids of objects suffice for {MAX_POINTS:,} points, and {tile.path} goes "
                    "beyond that. Divide the survey, with an output folder for each part."
                )

    def _refuse_if_misread(self, place: list[Tile]) -> bool:
        doubted = [tile for tile in place if tile.outline.doubt]
        some, every = (sum(tile.outline.points for tile in each) for each in (doubted, place))
        if some <= _DOUBTED_SHARE * every:
            return False
        for tile in (*doubted, *(tile for tile in place if not tile.outline.doubt)):
            self._drop(
                tile, InputError(f"{tile.path} {tile.outline.doubt or doubted[0].outline.doubt}")
            )
        return True

    def _attempt(self, tile: Tile, work: Callable[..., None], *more: object) -> None:
        """A file that fails is no part of the survey."""
        try:
            self.policy.watched(tile.path, lambda: work(tile, *more))
        except BaseException as error:  # a panic in Rust is no Exception
            self._drop(tile, error)

    def _drop(self, tile: Tile, error: BaseException) -> None:
        self.loaded.release(self.tiles.pop(tile.path))
        self.policy.fail(tile.path, error)

    def _outline(self, tile: Tile, system_of: Callable[[CloudFile], CoordinateSystem]) -> Outline:
        if tile.path in self.wanted and self.loaded.has_room:
            # If it cannot be held, its neighbours must still know that it is there.
            with contextlib.suppress(OSError):
                return self.loaded.read(tile, self.reading, system_of, hold=True)
        return self.loaded.read(tile, self.reading, system_of, hold=False)

    def _first_look(self, tile: Tile) -> tuple[Tile, BaseException | None]:
        """On a thread of its own, since only part of a file's reading uses several cores."""

        def outline() -> Outline:
            return self.policy.recall(tile.path) or self._outline(tile, self.settings.system_of)

        try:
            tile.outline = self.policy.watched(tile.path, outline)
        except BaseException as error:
            return tile, error
        return tile, None

    def _look_at(self, paths: list[Path]) -> None:
        loaded = self.loaded
        loaded.readers = self.policy.readers if len(paths) > 1 else 1
        looks = overlapped(self._first_look, map(Tile, paths), loaded.readers, stop=loaded.stop)
        with contextlib.closing(looks), progress_bar("Reading files", len(paths)) as advance:
            for tile, error in looks:
                self.tiles[tile.path] = tile
                if error:
                    self._drop(tile, error)
                elif not tile.outline.system.is_assumed:  # else its neighbours may have more to say
                    self._attempt(tile, self._examine)
                advance()
        loaded.readers = 1

    def _read_as(self, tile: Tile, system: CoordinateSystem, crs: str | None) -> None:
        if replace(system, is_assumed=False) != replace(tile.outline.system, is_assumed=False):
            tile.outline = self._outline(tile, lambda _: system)
        tile.outline.system, tile.outline.crs = system, crs

    def _examine(self, tile: Tile) -> None:
        if tile.sample is not None:
            self._read_as(tile, self.settings.examine(tile), tile.outline.crs)
            self.policy.remember(tile.path, tile.outline)
            tile.sample = None

    def _settle_systems(self) -> None:
        for tile, lender in list(places.lenders(list(self.tiles.values()))):
            log.info(f"{tile.path} has no CRS, and is read in that of {lender.path.name}.")
            self._attempt(tile, self._read_as, lender.outline.system, lender.outline.crs)
        for tile in list(self.tiles.values()):
            self._attempt(tile, self._examine)
        for tile, system in list(places.shared_meridians(list(self.tiles.values()))):
            self._attempt(tile, self._read_as, system, tile.outline.crs)

    def _load(self, tile: Tile, reading: Reading) -> None:
        outline = self.loaded.read(tile, reading, lambda _: tile.outline.system, hold=True)
        tile.outline.squares, tile.sample = outline.squares, None

    def _plan(self, place: list[Tile], wanted: set[Tile]) -> list[Region]:
        if len(place) == 1 and self.reading != self.settings.reading:
            # It adjoins nothing after all, so it is read as if it had come alone.
            self._attempt(place[0], self._load, self.settings.reading)
            if place[0].path not in self.tiles:
                return []
        return plan_regions(place, wanted, self.settings.region_points, self.reach)

    def _fill(self, region: Region) -> None:
        """A region lacks none of its margin. If one of its files fails now, all its owners do."""
        try:
            for tile in (tile for tile in region.needed if tile.store is None):
                self.policy.watched(tile.path, functools.partial(self._load, tile, self.reading))
            margin = self.reach * SQUARE_CELLS
            if region.points:
                region.store = Mosaic(region.needed, region.low - margin, region.high + margin)
        except BaseException as error:
            for tile in region.owners:
                self.policy.fail(tile.path, error)

    def regions(
        self, wanted: Sequence[Tile], skip: Callable[[Region], bool] = lambda region: False
    ) -> Iterator[Region]:
        """All that have points of the `wanted` tiles. Hand each one to `release` afterwards.

        One that it is to `skip` comes without its store.
        """
        chosen = set(wanted)
        near = {other for tile in wanted for other in (tile, *tile.neighbors)}
        for tile in set(self.tiles.values()) - near:
            self.loaded.release(tile)
        with progress_bar("Points", sum(tile.outline.points for tile in wanted)) as advance:
            for place in (place for place in self.places if not chosen.isdisjoint(place)):
                regions = self._plan(place, chosen)
                points = sum(tile.outline.points for tile in place if tile in chosen)
                share = points / max(1, sum(region.points for region in regions))
                for region in regions:
                    if not skip(region):
                        self._fill(region)
                    yield region
                    advance(steps=round(share * region.points))

    def release(self, region: Region) -> None:
        region.store = None
        for tile in region.spent:
            self.loaded.release(tile)
