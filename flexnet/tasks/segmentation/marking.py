"""Takes a survey's regions through the network, and collects each file's labels."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...batch.overlap import overlapped
from ...survey.blocks import Block
from ...survey.engine import Survey
from ...survey.mosaic import Mosaic
from ...survey.regions import Region
from ...survey.tiles import Tile
from .blockwise import Blockwise, Classified, Ground
from .coding import Coder, Labels, Sheet, fit_to_source, restore_overlap
from .keeping import Keeping


class Wish(NamedTuple):
    """What is asked for one file, beside its classes."""

    confidence: bool
    height: bool
    category: str | None


class _Step(NamedTuple):
    region: Region
    ground: Ground | None
    block: Block | None
    is_last: bool  # of its region


class Marking:
    """`wishes` has every file that is to be labelled."""

    def __init__(
        self,
        survey: Survey,
        wishes: dict[Tile, Wish],
        blockwise: Blockwise,
        coder: Coder,
        keeping: Keeping,
        has_failed: Callable[[Tile], bool] = lambda tile: False,
    ) -> None:
        self.survey, self.wishes, self.has_failed = survey, wishes, has_failed
        self.blockwise, self.coder, self.keeping = blockwise, coder, keeping
        self.sheets: dict[Tile, Sheet] = {}

    def _steps(self) -> Iterator[_Step]:
        for region in self.survey.regions(list(self.wishes)):
            if region.store is None or all(map(self.has_failed, region.owners)):
                yield _Step(region, None, None, True)
                continue
            ground = Ground(region.store, region.owned, self.wishes[region.owners[0]].category)
            blocks = self.blockwise.blocks_of(ground)
            yield from (_Step(region, ground, block, block is blocks[-1]) for block in blocks)

    def _keep(self, store: Mosaic, records: np.ndarray, codes: np.ndarray) -> np.ndarray:
        is_kept = np.zeros(len(codes), bool)
        for tile, part, _ in store.by_tile(records["row"]):
            is_kept[part] = self.keeping.apply(
                tile.outline.codes, records["code"][part], codes[part]
            )
        return is_kept

    def _coded(self, region: Region, block: Classified) -> tuple[np.ndarray, Labels]:
        assert region.store is not None
        keeps = any(self.keeping.kept_among(tile.outline.codes) for tile in region.needed)
        keep = functools.partial(self._keep, region.store, block.records) if keeps else None
        height = any(self.wishes[tile].height for tile in region.owners)
        return block.records["row"][: block.own].copy(), self.coder.coded(block, height, keep)

    def _label(self, step: _Step) -> tuple[_Step, Sequence[tuple[np.ndarray, Labels]] | Exception]:
        """On a thread of its own."""
        if step.ground is None or step.block is None:
            return step, []
        confidence = any(self.wishes[tile].confidence for tile in step.region.owners)
        try:
            pieces = self.blockwise.classify(step.ground, step.block, confidence)
            return step, [self._coded(step.region, piece) for piece in pieces]
        except Exception as error:
            return step, error

    def _sheet(self, tile: Tile) -> Sheet:
        if tile not in self.sheets:
            (confidence, height, _), shelf = self.wishes[tile], self.survey.shelf
            size = 4 * tile.outline.rows * (1 + confidence + height)
            path = shelf.new_path(tile) if size > shelf.memory else None
            self.sheets[tile] = Sheet(tile.outline.rows, confidence, height, path)
            shelf.account(tile, 0 if path else size)
        return self.sheets[tile]

    @contextlib.contextmanager
    def _on_behalf_of(self, *tiles: Tile) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            for tile in tiles:
                self.survey.foreman.fail(tile.path, error)

    def _enter(
        self, region: Region, pieces: Sequence[tuple[np.ndarray, Labels]] | Exception
    ) -> None:
        with self._on_behalf_of(*region.owners):
            if isinstance(pieces, Exception):
                raise pieces
            for mosaic_rows, labels in pieces:
                assert region.store is not None
                for tile, part, rows in region.store.by_tile(mosaic_rows):
                    if tile in self.wishes and not self.has_failed(tile):
                        with self._on_behalf_of(tile):
                            self._sheet(tile).put(rows, labels, part)

    def _finished(self, tile: Tile) -> Labels | None:
        with self._on_behalf_of(tile):
            if tile.file and not self.has_failed(tile):
                fit_to_source(labels := self._sheet(tile).labels(), tile.file, tile.outline)
                field = self.keeping.field_of(tile.file)
                if field and any(map(self.keeping.is_mark, tile.outline.codes)):
                    restore_overlap(labels, tile.file, field)
                return labels
        return None

    def results(self) -> Iterator[tuple[Tile, Labels]]:
        """Each file as soon as its last block is done. It is held until the next is asked for."""
        steps = overlapped(self._label, self._steps(), self.blockwise.workers)
        with contextlib.closing(steps):
            for step, pieces in steps:
                self._enter(step.region, pieces)
                if step.is_last:
                    for tile in step.region.finished:
                        if labels := self._finished(tile):
                            yield tile, labels
                        self.sheets.pop(tile, None)
                    self.survey.release(step.region)
                del step, pieces
