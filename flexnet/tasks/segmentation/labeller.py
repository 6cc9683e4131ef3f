"""A trained scan model. `_label` is the whole way of a survey, from files to files."""

import functools
import math
import shlex
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from ..._files import PathLike, scratch_folder, user_path
from ..._version import __version__
from ...batch.ledger import Job
from ...batch.runner import Runner, Summary
from ...batch.worklist import FileRules, Worklist
from ...data.scans.scene import Scene
from ...data.scans.spec import ScanSpec
from ...errors import InputError, suggestion
from ...formats.clouds.arrays import ArrayCloud
from ...formats.clouds.base import CloudFile
from ...formats.clouds.chunks import HEIGHT_FIELD, OVERLAP_FIELD
from ...formats.clouds.coordinates import UnitsSetting, checked_axis
from ...formats.clouds.given_crs import with_crs
from ...formats.clouds.writing import check_labelling, write_labelled
from ...pretrained import READY
from ...store.checkpoint import Checkpoint
from ...survey.engine import Survey, SurveySettings, readers_for
from ...survey.jobs import SurveyJobs
from ...survey.products.settings import DELIVERY_SETTINGS
from ...survey.tiles import Shelf, Tile
from ...training import hardware
from ..predictor import Predictor
from .blockwise import Blockwise, Ground
from .coding import Coder, Labels, Sheet, as_written
from .delivering import deliver, origin_of, planned_delivery, reserved_folders
from .describing import features_of
from .keeping import Keeping
from .marking import Marking, Wish
from .meaning import Interpreter
from .reader import ScanReader
from .settings import LabelSettings
from .surfaces.checking import SURFACE_CHECKS_VERSION

_SHELF_SHARE = 0.12  # of memory_gb, for the files that wait for their blocks


def ground_of(scene: Scene) -> Ground:
    return Ground(scene.store, scene.own, scene.category)


class ScanLabeller(Predictor):
    """Labels scans of any size. `flexnet.load` gives one for a scan model."""

    task, spec_type, file_kind = "segmentation", ScanSpec, "cloud"
    spec: ScanSpec
    settings: LabelSettings
    settings_type = LabelSettings
    name = "a model that was trained with flexnet"  # in reports

    def __init__(self, model: nn.Module, spec: ScanSpec, **settings: Any) -> None:
        super().__init__(model, spec, **settings)
        checked_axis(self.settings.up_axis or spec.up_axis)
        self.reader = ScanReader(None, self.settings.columns)
        self.blockwise, self.coder = Blockwise(self), Coder(spec, self.settings)
        self.keeping = Keeping(self.settings.kept_codes, spec.output_codes, 1 in spec.output_codes)

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, device: str | torch.device = "cpu", **settings: Any
    ) -> Self:
        labeller = super().from_checkpoint(checkpoint, device, **settings)
        labeller.reader = ScanReader(checkpoint, labeller.settings.columns)
        for name in (
            n for n, ready in READY.items() if ready.file.resolve() == checkpoint.path.resolve()
        ):
            labeller.name = f"flexnet {__version__}'s {name} model"
            labeller.keeping = labeller.keeping._replace(replaced=())
        return labeller

    def _label(self, runner: Runner) -> int:
        """Returns the number of points in the files that were due."""
        hardware.reuse_freed_memory()  # before the threads start, or each keeps its own heap
        settings = self.settings
        jobs = SurveyJobs(runner, readers_for(torch.get_num_threads(), settings.memory_gb))
        interpreter = Interpreter(self.spec, settings.units, settings.up_axis)

        # The files' headers. What cannot be written is refused before any work.
        wishes = runner.attempt_each(runner.own_jobs(), functools.partial(self._wish, runner))
        if not wishes:
            return 0

        with scratch_folder(jobs.target(next(iter(wishes)))) as scratch:
            # Where each file's points really are, in metres, and which files are one place.
            shelf = self._shelf(self._open, _SHELF_SHARE * settings.memory_gb * 1e9, scratch)
            survey = Survey(jobs.paths, list(wishes), self._surveying(interpreter), shelf, jobs)
            due = {tile: wishes[tile.path] for tile in jobs.due_among(survey)}
            interpreter.tell(list(due))

            # Blocks of ground with a margin go through the network and the surface checks.
            marks = Marking(survey, due, self.blockwise, self.coder, self.keeping, jobs.has_failed)

            # Once its last block is done, a copy of each file is written, with its codes.
            for tile, labels in marks.results():
                jobs.write(tile, functools.partial(self._write, tile, labels, bool(runner.recipe)))
        self.keeping.tell(sum((tile.outline.codes for tile in due), Counter[int]()))
        return sum(tile.outline.rows for tile in due)

    def _run(self, runner: Runner) -> Summary:
        delivery = planned_delivery(runner, self.settings, self.spec, self._open)
        with reserved_folders(runner, delivery):
            self._label(runner)
            summary = runner.finish()
            if delivery:
                deliver(delivery, runner, summary, self.device)
        return summary

    def _output_settings(self) -> dict[str, Any]:
        no_bearing = {"report", "products", *DELIVERY_SETTINGS}
        if self.settings.crs is None:
            no_bearing.add("crs")  # so that the records of 0.3.0 still match
        settings = {k: v for k, v in super()._output_settings().items() if k not in no_bearing}
        if self.spec.checks_surfaces:
            settings["surface_checks"] = SURFACE_CHECKS_VERSION
        return settings

    def _open(self, path: Path) -> CloudFile:
        return with_crs(self.reader.open(path), self.settings.crs)

    def predict_file(self, source: PathLike, target: PathLike) -> int:
        """Write a labelled copy of one scan, in the format of `target`. Returns its points."""
        job = Job(user_path(source), user_path(target))
        return self._label(
            Runner(Worklist([job], job.target, is_single=True), None, overwrite=True)
        )

    def __call__(  # type: ignore[override]
        self, xyz: Any, /, *, units: UnitsSetting = None, up_axis: str | None = None, **fields: Any
    ) -> Labels:
        """Labels the points `xyz` (N, 3), which are in metres unless `units` says otherwise.

        Pass survey coordinates as float64. `fields` are the inputs, by name, with the values
        that a file would have: such as `intensity`, `return_number` and `number_of_returns` (N), or
        `rgb` and `normals` (N, 3). `withheld` and `classification` count as they do in a file.
        Others are passed over.
        """
        scan, settings = ArrayCloud(xyz, fields), self.settings
        self.keeping.check(scan)
        wish = Wish(True, settings.height, self._category_of(scan))
        survey = self._survey_of(scan, units, up_axis)
        wishes = dict.fromkeys(survey.tiles.values(), wish)
        ((_, labels),) = Marking(survey, wishes, self.blockwise, self.coder, self.keeping).results()
        return labels

    def features(
        self, xyz: Any, /, *, units: UnitsSetting = None, up_axis: str | None = None, **fields: Any
    ) -> np.ndarray:
        """float32 (N, C): what the network's last layer sees of each point.

        It takes what a call takes. A withheld or non-finite point gets zeros.
        """
        scan = ArrayCloud(xyz, fields)
        return features_of(
            self._survey_of(scan, units, up_axis), self.blockwise, self._category_of(scan)
        )

    def _survey_of(self, scan: ArrayCloud, units: UnitsSetting, up_axis: str | None) -> Survey:
        settings = self.settings
        units, up_axis = units or settings.units, up_axis or settings.up_axis
        interpreter = Interpreter(self.spec, units, up_axis, doubts_metres=False)
        shelf = self._shelf(lambda _: with_crs(scan, settings.crs), math.inf, None)
        return Survey([scan.path], [scan.path], self._surveying(interpreter), shelf)

    def predict_item(self, item: Scene) -> Labels:
        """Points outside a carved part get the code -1."""
        sheet, ground = Sheet(item.store.rows, True, self.settings.height), ground_of(item)
        for block in self.blockwise.blocks_of(ground):
            for piece in self.blockwise.classify(ground, block, confidence=True):
                labels = self.coder.coded(piece, self.settings.height)
                sheet.put(piece.records["row"][: piece.own], labels, slice(None))
        return sheet.labels()

    def _file_rules(self) -> FileRules:
        return FileRules(self.reader.suffixes, self.reader.reason_to_skip, self.reader.output_name)

    def _category_of(self, scan: CloudFile) -> str | None:
        known = self.spec.categories
        folders = {entry["folder"]: name for name, entry in known.items()}
        category = self.settings.category or folders.get(scan.path.absolute().parent.name)
        if known and category not in known:
            raise InputError(
                f"{scan.path}: this model needs category=NAME. {suggestion(category, known)}"
            )
        return category if known else None

    def _wish(self, runner: Runner, job: Job) -> Wish:
        """What an earlier prediction added to a file is computed again."""
        folder = shlex.quote(f"input={runner.worklist.output}")
        runner.check_replaceable(
            job, f"To deliver it so: flexnet-products {folder} output=FOLDER. "
        )
        scan, settings = self._open(job.source), self.settings
        confidence = settings.confidence or scan.is_ours(scan.traits.confidence_field)
        codes = [*self.spec.output_codes, *(self.keeping.named or ())]
        check_labelling(scan, job.target, codes, confidence)
        self.keeping.check(scan)
        height = settings.height or scan.is_ours(HEIGHT_FIELD)
        return Wish(confidence, height, self._category_of(scan))

    def _shelf(
        self, open_file: Callable[[Path], CloudFile], memory: float, scratch: Path | None
    ) -> Shelf:
        return Shelf(open_file, self.keeping.field_of, memory, scratch, keeps_files=True)

    def _surveying(self, interpreter: Interpreter) -> SurveySettings:
        return SurveySettings(
            self.spec.reading,
            interpreter.system_of,
            interpreter.examine,
            margin=max(self.settings.overlap, self.spec.context),
            region_points=self.settings.tile_points,
            adjoin=False if self.spec.categories else self.settings.survey,
        )

    def _write(self, tile: Tile, labels: Labels, is_noted: bool, target: Path) -> None:
        assert tile.file is not None
        if is_noted:
            origin_of(tile, labels.codes, self.name, self.spec).write(target)
        written = as_written(labels.codes, self.spec, tile.file, target)
        more = {HEIGHT_FIELD: labels.height, OVERLAP_FIELD: labels.overlap_codes}
        write_labelled(tile.file, target, written, labels.confidence, more, tile.check_unchanged)
