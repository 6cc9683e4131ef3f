"""A trained scan model. `predict_file` is the whole way of a scan, from file to file."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from ..._files import PathLike, scratch_folder, watching_for_change
from ..._process import is_first_rank
from ...batch.ledger import Job
from ...batch.runner import Runner, Summary, Work, stamps_of
from ...batch.worklist import FileRules
from ...data.scans.scene import Scene
from ...data.scans.shape import check_fit, check_up_axis, map_extent, shape_of
from ...data.scans.spec import ScanSpec
from ...data.scans.store import CELL_VOXELS, build_store
from ...errors import InputError, suggestion
from ...formats.clouds.arrays import ArrayCloud
from ...formats.clouds.base import CloudFile
from ...formats.clouds.chunks import Columns
from ...formats.clouds.coordinates import CoordinateSystem, UnitsSetting, checked_axis, named_units
from ...formats.clouds.reading import delivered_field
from ...formats.clouds.writing import check_labelling, write_labelled
from ...store.checkpoint import Checkpoint
from ...survey import adjoining
from ...survey.margins import Survey, SurveySettings
from ...survey.products.overview import OverviewMaker, overview_path
from ...training import hardware, ranks
from ..predictor import Predictor
from .blockwise import Blockwise
from .coding import Coder, Labels, as_written, fit_to_source
from .heights import heights_above
from .reader import ScanReader
from .settings import LabelSettings

_MOST_IN_MEMORY = 4_000_000  # points. A larger scan waits on disk.


class ScanLabeller(Predictor):
    """Labels scans of any size. `flexnet.load` gives one for a scan model."""

    task, spec_type, file_kind = "segmentation", ScanSpec, "cloud"
    spec: ScanSpec
    settings: LabelSettings
    settings_type = LabelSettings

    def __init__(self, model: nn.Module, spec: ScanSpec, **settings: Any) -> None:
        super().__init__(model, spec, **settings)
        self.up_axis = checked_axis(self.settings.up_axis or spec.up_axis)
        self.reader = ScanReader(None, self.settings.columns)
        self.blockwise, self.coder = Blockwise(self), Coder(spec, self.settings)

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, device: str | torch.device = "cpu", **settings: Any
    ) -> Self:
        labeller = super().from_checkpoint(checkpoint, device, **settings)
        labeller.reader = ScanReader(checkpoint, labeller.settings.columns)
        return labeller

    def predict_file(
        self,
        source: PathLike,
        target: PathLike,
        margin: Iterable[Columns] = (),
        overview: OverviewMaker | None = None,
    ) -> int:
        """Write a labelled copy of a scan, in the format of `target`. Returns its points.

        `predict_files` passes the points that adjoin it as its `margin`, and an `overview` for
        the report.
        """
        settings, target = self.settings, Path(target)
        hardware.reuse_freed_memory()
        check_unchanged = watching_for_change(Path(source).expanduser())

        # The file's header. What cannot be written is refused before any work.
        scan = self.reader.open(source)
        codes = [*self.spec.output_codes, *settings.kept_codes]
        check_labelling(scan, target, codes, settings.confidence)
        system = CoordinateSystem.of(scan, settings.units, self.up_axis, self.spec.metric)

        with scratch_folder(target) as scan.scratch:
            # Its points and those around it, in metres, sorted by ground cell.
            scene = self._read_scene(scan, system, margin)
            if overview and scene.store.own_points:
                overview.start(system, *map_extent(scene.store))

            # Blocks of ground, each with a margin, go through the network.
            blocks = self.blockwise.blocks_of(scene)
            with_confidence = settings.confidence or bool(overview)
            classified = self.blockwise.classify(scene, blocks, with_confidence)

            # Classes become codes, in the order of the file.
            labels = self.coder.labels(scene, classified, settings.confidence, overview)
            fit_to_source(labels, scan, scene, system)
            del scene, classified

            # A copy of the file, with those codes.
            written = as_written(labels.codes, self.spec, scan, target)
            write_labelled(scan, target, written, labels.confidence, labels.height, check_unchanged)
        return len(written)

    def __call__(  # type: ignore[override]
        self, xyz: Any, /, *, units: UnitsSetting = None, up_axis: str | None = None, **fields: Any
    ) -> Labels:
        """Labels the points `xyz` (N, 3), which are in metres unless `units` says otherwise.

        Pass survey coordinates as float64. `fields` are the inputs, by name, with the values
        that a file would have: such as `intensity`, `return_number` and `number_of_returns` (N), or
        `rgb` and `normals` (N, 3). `withheld` and `classification` count as they do in a file.
        Others are passed over.
        """
        scan, axis = ArrayCloud(xyz, fields), checked_axis(up_axis or self.up_axis)
        system = CoordinateSystem.of(scan, units or self.settings.units, axis, metric=True)
        scene = self._read_scene(scan, system)
        labels = self.predict_item(scene)
        fit_to_source(labels, scan, scene, system)
        return labels

    def predict_item(self, item: Scene) -> Labels:
        """Points outside a carved part get the code -1."""
        classified = self.blockwise.classify(item, self.blockwise.blocks_of(item), confidence=True)
        return self.coder.labels(item, classified, confidence=True)

    def _category_of(self, scan: CloudFile) -> str | None:
        known = self.spec.categories
        folders = {entry["folder"]: name for name, entry in known.items()}
        category = self.settings.category or folders.get(scan.path.absolute().parent.name)
        if known and category not in known:
            raise InputError(
                f"{scan.path}: this model needs category=NAME. {suggestion(category, known)}"
            )
        return category if known else None

    def _read_scene(
        self, scan: CloudFile, system: CoordinateSystem, margin: Iterable[Columns] = ()
    ) -> Scene:
        category, delivered = self._category_of(scan), None
        if self.settings.kept_codes and not (delivered := delivered_field(scan)):
            raise InputError(
                f"{scan.path} has no classes for keep= to keep. It has: {', '.join(scan.fields)}."
            )
        store = build_store(
            scan, self.spec, scan.scratch, delivered, False, system, margin, _MOST_IN_MEMORY
        )
        scene, shape = Scene(str(scan.path), store, category=category), shape_of(store)
        scene.check_inputs(self.spec)
        if shape and (category or check_up_axis(scene.name, shape, self.up_axis, "up_axis")):
            check_fit(scene.name, shape, self.spec)
        return scene

    # Folders

    def _file_rules(self) -> FileRules:
        return FileRules(self.reader.suffixes, self.reader.reason_to_skip, self.reader.output_name)

    def _survey(self, runner: Runner) -> Survey:
        spec, units = self.spec, self.settings.units
        settings = SurveySettings(
            open=self.reader.open,
            margin=max(self.settings.overlap, spec.context) * spec.voxel_size,
            cell_size=CELL_VOXELS * spec.voxel_size,
            inputs=spec.inputs,
            adjoin=False if spec.categories else self.settings.survey,
            up_axis=self.up_axis,
            units=named_units(units),
            is_metric=spec.metric or bool(units),
        )
        return Survey(runner.worklist.jobs, runner.journal, settings)

    def _run(self, runner: Runner) -> Summary:
        hardware.reuse_freed_memory()  # before the threads start, or each keeps its own heap
        survey, report = self._survey(runner), None
        if path := self.settings.report:
            from ...survey.products.qa import QualityReport  # which imports matplotlib

            groups = dict(zip(survey.jobs, adjoining.groups(survey.neighbors), strict=True))
            report = QualityReport(path, groups, self.spec.classes, self.spec.voxel_size)

        def label(job: Job) -> None:
            with contextlib.suppress(OSError):  # an earlier report's notes would be out of date
                overview_path(job).unlink()
            watching = report.watching(job) if report else contextlib.nullcontext()
            with survey.margin_of(job) as margin, watching as overview:
                self.predict_file(job.source, job.target, margin, overview)

        work = Work(
            label,
            self.blockwise.workers,
            self.blockwise.turns,
            stamps=lambda job: stamps_of(*survey.sources(job)),
            is_lacking=lambda job: report is not None and report.lacks(job),
        )
        with contextlib.closing(survey):
            summary = runner.run(work)
        if report:
            with ranks.process_group(self.device):
                own = [report.result(job, summary) for job in ranks.own_share(survey.jobs)]
                results = ranks.gathered(own)
                if is_first_rank():
                    report.write(results, summary, heights_above)
        return summary
