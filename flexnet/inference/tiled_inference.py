"""Takes a survey through a function block by block, and puts the results in each file's order."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..batch.overlap import overlapped
from ..formats.clouds.chunks import chunk_sizes
from ..survey.blocks import Block
from ..survey.engine import Survey
from ..survey.regions import Region
from ..survey.tiles import Tile
from .blocks import Area, BlockPoints, BlockRunner, OutputRequest

Outputs = dict[str, np.ndarray]  # by name, each with a row for each point
Predict = Callable[[BlockPoints], Outputs]


class LabelBuffer:
    """One scan's outputs, as they are filled in. With a `path`, they wait in that file."""

    def __init__(self, rows: int, blanks: Mapping[str, Any], path: Path | None = None) -> None:
        self.rows, self.blanks, self.path = rows, blanks, path if rows else None
        if self.path is None:
            self._in_memory = {n: np.full((rows, *b.shape), b) for n, b in blanks.items()}
            return
        with self.path.open("wb") as file:  # in full: a disk that fills under a mapping is a crash
            for blank in blanks.values():
                file.writelines(np.full((n, *blank.shape), blank).data for n in chunk_sizes(rows))

    @property
    def outputs(self) -> Outputs:
        """To read or to change."""
        if self.path is None:
            return self._in_memory
        mapped: Outputs = {}
        for name, blank in self.blanks.items():
            offset = sum(each.nbytes for each in mapped.values())
            mapped[name] = np.memmap(
                self.path, blank.dtype, "r+", offset, (self.rows, *blank.shape)
            )
        return mapped

    def put(self, rows: np.ndarray, found: Outputs, part: slice) -> None:
        for name, column in self.outputs.items():
            column[rows] = found[name][part]


def with_rows(predict: Predict) -> Callable[[BlockPoints], tuple[np.ndarray, Outputs]]:
    """A function that gives the rows of a block's own points too, and drops its margin."""

    def own_outputs(block: BlockPoints) -> tuple[np.ndarray, Outputs]:
        outputs = {name: values[: block.own] for name, values in predict(block).items()}
        return block.records["row"][: block.own].copy(), outputs

    return own_outputs


class _Step(NamedTuple):
    region: Region
    area: Area | None
    block: Block | None
    is_last: bool  # of its region


_Pieces = list[tuple[np.ndarray, Outputs]] | Exception


class TiledInference:
    """`requests` has every file of the survey that is to get outputs."""

    def __init__(
        self,
        survey: Survey,
        requests: Mapping[Tile, OutputRequest],
        runner: BlockRunner,
        predict: Predict,
    ) -> None:
        self.survey, self.requests = survey, requests
        self.runner, self.predict = runner, with_rows(predict)
        self.has_failed = survey.policy.has_failed
        self.buffers: dict[Tile, LabelBuffer] = {}

    def _steps(self) -> Iterator[_Step]:
        memo: dict[Any, Any] = {}
        for region in self.survey.regions(list(self.requests)):
            if region.starts_a_place:
                memo = {}
            if region.store is None or all(map(self.has_failed, region.owners)):
                yield _Step(region, None, None, True)
                continue
            requests = [self.requests[tile] for tile in region.owners]
            blanks = {name: blank for each in requests for name, blank in each.blanks.items()}
            area = Area(region.store, region.owned, requests[0]._replace(blanks=blanks), memo)
            blocks = self.runner.plan(area)
            yield from (_Step(region, area, block, block is blocks[-1]) for block in blocks)

    def _work(self, step: _Step) -> tuple[_Step, _Pieces]:
        """On a thread of its own."""
        if step.area is None or step.block is None:
            return step, []
        try:
            return step, list(self.runner.map_blocks(self.predict, step.area, [step.block]))
        except Exception as error:
            return step, error

    def _buffer(self, tile: Tile) -> LabelBuffer:
        if tile not in self.buffers:
            blanks, loaded = self.requests[tile].blanks, self.survey.loaded
            size = tile.outline.rows * sum(blank.nbytes for blank in blanks.values())
            path = loaded.new_path(tile) if size > loaded.memory else None
            self.buffers[tile] = LabelBuffer(tile.outline.rows, blanks, path)
            loaded.account(tile, 0 if path else size)
        return self.buffers[tile]

    @contextlib.contextmanager
    def _on_behalf_of(self, *tiles: Tile) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            for tile in tiles:
                self.survey.policy.fail(tile.path, error)

    def _store(self, region: Region, pieces: _Pieces) -> None:
        with self._on_behalf_of(*region.owners):
            if isinstance(pieces, Exception):
                raise pieces
            for region_rows, outputs in pieces:
                assert region.store is not None
                for tile, part, rows in region.store.by_tile(region_rows):
                    if tile in self.requests and not self.has_failed(tile):
                        with self._on_behalf_of(tile):
                            self._buffer(tile).put(rows, outputs, part)

    def _finished(self, tile: Tile) -> Outputs | None:
        with self._on_behalf_of(tile):
            if tile.file and not self.has_failed(tile):
                return self._buffer(tile).outputs
        return None

    def results(self) -> Iterator[tuple[Tile, Outputs]]:
        """Each file as soon as its last block is done. It is held until the next is asked for."""
        steps = overlapped(self._work, self._steps(), self.runner.workers)
        with contextlib.closing(steps):
            for step, pieces in steps:
                self._store(step.region, pieces)
                if step.is_last:
                    for tile in step.region.finished:
                        if outputs := self._finished(tile):
                            yield tile, outputs
                        self.buffers.pop(tile, None)
                    self.survey.release(step.region)
                del step, pieces
