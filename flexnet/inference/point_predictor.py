"""The base of trained point models. `_predict_survey` is the whole way from files to files."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import nn

from .._files import PathLike, scratch_folder, user_path
from .._process import reuse_freed_memory
from ..batch.ledger import Job
from ..batch.overlap import NetworkLock
from ..batch.runner import Runner, Summary
from ..batch.worklist import FileRules, Worklist
from ..data.clouds.scene import Scene
from ..data.clouds.spec import ScanSpec
from ..errors import InputError, suggestion
from ..formats.clouds.arrays import ArrayCloud
from ..formats.clouds.base import CloudFile
from ..formats.clouds.coordinates import UnitsSetting
from ..formats.clouds.given_crs import with_crs
from ..formats.clouds.writing import check_adding, write_with_fields
from ..models import Backbone
from ..models.protocols import HasBackbone
from ..store.checkpoint import Checkpoint
from ..survey.engine import FailurePolicy, Survey, SurveySettings, readers_for
from ..survey.jobs import SurveyJobs
from ..survey.tiles import LoadedTiles, Tile
from .blocks import Area, BlockPoints, BlockRunner, OutputRequest
from .coordinate_checks import CoordinateChecker
from .embeddings import as_tensors, point_vectors
from .predictor import Predictor
from .reader import ScanReader
from .settings import PointSettings
from .tiled_inference import LabelBuffer, Outputs, Predict, TiledInference, with_rows

SettingsT = TypeVar("SettingsT", bound=PointSettings)
_LOADED_SHARE = 0.12  # of memory_gb, for the files that wait for their blocks


class PointPredictor(Predictor[ScanSpec, SettingsT]):
    """Runs a point network on arrays, files and surveys of any size, in bounded memory.

    A subclass sets `task` and `output_fields`, and may override `predict_block`.
    """

    spec_type, file_kind = ScanSpec, "cloud"
    settings_type = PointSettings
    output_fields: Sequence[str] = ()  # added to each point, as float32
    gives_ids = False  # which follow from the rows of the whole survey

    def __init__(self, model: nn.Module, spec: ScanSpec, **settings: Any) -> None:
        super().__init__(model, spec, **settings)
        self.reader = ScanReader(None, self.settings.columns)
        self.blocks = BlockRunner(model, spec, self.settings, self.device)
        self.lock = NetworkLock()

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, device: str | torch.device = "cpu", **settings: Any
    ) -> Self:
        predictor = super().from_checkpoint(checkpoint, device, **settings)
        predictor.reader = ScanReader(checkpoint, predictor.settings.columns)
        return predictor

    # What a task decides

    def outputs(self, block: BlockPoints) -> np.ndarray:
        """The network's outputs for a block's points, (N, C) float32, in the targets' units."""
        with self.network() as network, self.lock:
            return self.spec.in_own_units(point_vectors(network, block, self.device))

    def predict_block(self, block: BlockPoints) -> Outputs:
        """An array (N) for each of the `output_fields`. By default, the network's outputs."""
        outputs = self.outputs(block)
        if outputs.shape[1] != len(self.output_fields):
            raise InputError(
                f"{type(self).__name__} has {len(self.output_fields)} output_fields, but its "
                f"network has {outputs.shape[1]} outputs. Name one field for each."
            )
        return dict(zip(self.output_fields, outputs.T, strict=True))

    @property
    def _margin(self) -> float:
        """How much of the survey around a block must be at hand, in voxels."""
        return max(self.blocks.overlap, self.spec.context)

    def _blanks(self, scan: CloudFile | None) -> dict[str, Any]:
        """See `OutputRequest`. They are for a file, or with None for arrays."""
        return dict.fromkeys(self.output_fields, np.float32("nan"))

    def _check_writable(self, scan: CloudFile, job: Job) -> None:
        check_adding(scan, job.target, self.output_fields)

    def _label_field(self, scan: CloudFile) -> str | None:
        """The field whose codes a block's records are to have."""
        return None

    def _result(self, outputs: Outputs, tile: Tile | None) -> Any:
        """What a call returns, and what is written."""
        return outputs

    def _write(self, tile: Tile, result: Any, runner: Runner, target: Path) -> None:
        assert tile.file is not None
        write_with_fields(tile.file, target, result, tile.check_unchanged)

    # Files

    def _predict_survey(self, runner: Runner) -> list[Tile]:
        """Returns the files that were due."""
        reuse_freed_memory()
        settings = self.settings
        jobs = SurveyJobs(runner, readers_for(torch.get_num_threads(), settings.memory_gb))
        checker = CoordinateChecker(self.spec, settings.units, settings.up_axis)

        # The files' headers. What cannot be written is refused before any work.
        requests = runner.attempt_each(runner.own_jobs(), functools.partial(self._request, runner))
        if not requests:
            return []

        with scratch_folder(jobs.target(next(iter(requests)))) as scratch, self._folded_once():
            # Where each file's points really are, in metres, and which files are one place.
            memory = _LOADED_SHARE * settings.memory_gb * 1e9
            loaded = LoadedTiles(self._open, self._label_field, memory, scratch, keeps_files=True)
            survey = self._survey(jobs.paths, list(requests), checker, loaded, jobs)
            due = {tile: requests[tile.path] for tile in jobs.due_among(survey)}
            checker.report(list(due))

            # Blocks of ground with a margin go through the network.
            inference = TiledInference(survey, due, self.blocks, self.predict_block)

            # Once its last block is done, a copy of each file is written, with its outputs.
            for tile, outputs in inference.results():
                jobs.write(tile, functools.partial(self._finish, tile, outputs, runner))
        return list(due)

    def _finish(self, tile: Tile, outputs: Outputs, runner: Runner, target: Path) -> None:
        self._write(tile, self._result(outputs, tile), runner, target)

    def _survey(
        self,
        paths: list[Path],
        wanted: list[Path],
        checker: CoordinateChecker,
        loaded: LoadedTiles,
        policy: FailurePolicy | None = None,
    ) -> Survey:
        settings = SurveySettings(
            self.spec.reading,
            checker.system_of,
            checker.examine,
            margin=self._margin,
            region_points=self.settings.tile_points,
            adjoin=False if self.spec.categories else self.settings.survey,
            is_numbered=self.gives_ids,
        )
        return Survey(paths, wanted, settings, loaded, policy)

    def _open(self, path: Path) -> CloudFile:
        return with_crs(self.reader.open(path), self.settings.crs)

    def _request(self, runner: Runner, job: Job) -> OutputRequest:
        runner.check_replaceable(job)
        self._check_writable(scan := self._open(job.source), job)
        return OutputRequest(self._blanks(scan), self._category_of(scan))

    def _category_of(self, scan: CloudFile) -> str | None:
        known = self.spec.categories
        folders = {entry["folder"]: name for name, entry in known.items()}
        category = self.settings.category or folders.get(scan.path.absolute().parent.name)
        if known and category not in known:
            raise InputError(
                f"{scan.path}: this model needs category=NAME. {suggestion(category, known)}"
            )
        return category if known else None

    def _file_rules(self) -> FileRules:
        return FileRules(self.reader.suffixes, self.reader.reason_to_skip, self.reader.output_name)

    def _run(self, runner: Runner) -> Summary:
        self._predict_survey(runner)
        return runner.finish()

    def predict_file(self, source: PathLike, target: PathLike) -> int:
        """Write a copy of one scan with the outputs, in the format of `target`.

        Returns its number of points.
        """
        job = Job(user_path(source), user_path(target))
        runner = Runner(Worklist([job], job.target, is_single=True), None, overwrite=True)
        return sum(tile.outline.rows for tile in self._predict_survey(runner))

    # Arrays

    def _on_arrays(
        self,
        predict: Predict,
        blanks: dict[str, Any],
        finish: Callable[[Outputs, Tile], Any],
        xyz: Any,
        /,
        units: UnitsSetting = None,
        up_axis: str | None = None,
        **fields: Any,
    ) -> Any:
        settings = self.settings
        scan = with_crs(ArrayCloud(xyz, fields), settings.crs)
        request = OutputRequest(blanks, self._category_of(scan))
        units, up_axis = units or settings.units, up_axis or settings.up_axis
        checker = CoordinateChecker(self.spec, units, up_axis, doubts_metres=False)
        loaded = LoadedTiles(lambda _: scan, self._label_field, math.inf, None, keeps_files=True)
        survey = self._survey([scan.path], [scan.path], checker, loaded)
        requests = dict.fromkeys(survey.tiles.values(), request)
        inference = TiledInference(survey, requests, self.blocks, predict)
        (result,) = (finish(outputs, tile) for tile, outputs in inference.results())
        return result

    def __call__(self, xyz: Any, /, **fields: Any) -> Any:  # type: ignore[override]
        """The outputs for the points `xyz` (N, 3), each in the order of the points.

        Pass survey coordinates as float64. They are in metres with z up, unless you pass `units`
        or `up_axis`. `fields` are the inputs, by name, with the values that a file would have:
        such as `intensity`, `return_number` and `number_of_returns` (N), or `rgb` and `normals`
        (N, 3). `withheld` and `classification` count as they do in a file. Others are ignored.
        """
        return self._on_arrays(self.predict_block, self._blanks(None), self._result, xyz, **fields)

    def features(self, xyz: Any, /, **fields: Any) -> np.ndarray:
        """The backbone's vector for each point: (N, C) float32.

        It takes what a call takes. A withheld or non-finite point gets zeros.
        """
        if not isinstance(model := self.model, HasBackbone):
            raise InputError(
                f"{type(model).__name__} gives no features. Give it a method "
                "features(points, features, offsets) that returns (N, C)."
            )

        def embed(block: BlockPoints) -> Outputs:
            with self.network() as network, self.lock:
                backbone = network if isinstance(network, HasBackbone) else model
                return {"vectors": point_vectors(backbone.features, block, self.device)}

        if isinstance(model, Backbone):
            channels = model.out_channels
        else:
            nothing = np.zeros((0, 3)), np.zeros((0, self.spec.in_channels), np.float32)
            channels = model.features(*as_tensors(*nothing, self.device)).shape[1]
        blanks = {"vectors": np.zeros(channels, np.float32)}
        return self._on_arrays(embed, blanks, lambda found, _: found["vectors"], xyz, **fields)

    # Held-out scans

    def predict_item(self, item: Scene) -> Any:
        """Points outside a carved part stay blank."""
        area = Area.of(item, self._blanks(None))
        buffer = LabelBuffer(item.store.rows, area.request.blanks)
        for rows, outputs in self.blocks.map_blocks(with_rows(self.predict_block), area):
            buffer.put(rows, outputs, slice(None))
        return self._result(buffer.outputs, None)

    def outputs_and_targets(self, scene: Scene) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For scoring a held-out scan, block by block: the outputs (n, C) and the targets (n, T)
        of the points that have all of theirs."""

        def pair(block: BlockPoints) -> tuple[np.ndarray, np.ndarray]:
            targets = self.spec.targets_of(block.records[: block.own])
            is_known = np.isfinite(targets).all(1)
            return self.outputs(block)[: block.own][is_known], targets[is_known]

        return self.blocks.map_blocks(pair, Area.of(scene, {}))
