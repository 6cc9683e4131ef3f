"""A trained segmentation model."""

from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from torch import nn

from ...batch.ledger import Job
from ...batch.runner import Runner
from ...data.clouds.spec import ScanSpec
from ...errors import InputError
from ...formats.clouds.base import CloudFile
from ...formats.clouds.chunks import HEIGHT_FIELD, OVERLAP_FIELD
from ...formats.clouds.writing import check_labelling, write_labelled
from ...inference.blocks import BlockPoints
from ...inference.point_predictor import PointPredictor
from ...inference.tiled_inference import Outputs
from ...store.migrations import job_as_format_3
from ...survey.tiles import Tile
from . import output_codes
from .classifier import Classifier
from .output_codes import Labels
from .preserved_classes import PreservedClasses
from .settings import LabelSettings
from .stages import stages_of

SettingsT = TypeVar("SettingsT", bound=LabelSettings)


class ScanLabeller(PointPredictor[SettingsT]):
    """Labels scans of any size. `flexnet.load` gives one for a scan model.

    A call returns `Labels`.
    """

    task = "segmentation"
    settings_type = LabelSettings

    def __init__(self, model: nn.Module, spec: ScanSpec, **settings: Any) -> None:
        super().__init__(model, spec, **settings)
        if self.settings.height and spec.ground_code is None:
            raise InputError(
                f"height=true needs a class named ground. "
                f"The model has: {', '.join(spec.class_names)}."
            )
        self.stages = stages_of(spec, self.settings)
        # A survey's own water or noise is better than a ready model's, but not than the user's.
        replaced = () if spec.name else spec.output_codes
        self.preserved = PreservedClasses(
            self.settings.kept_codes, replaced, 1 in spec.output_codes
        )

    @property
    def _margin(self) -> float:
        reaches = (stage.reach / self.spec.voxel_size for stage in self.stages.values())
        return max([super()._margin, *reaches])

    def classify(self, block: BlockPoints) -> tuple[np.ndarray, np.ndarray]:
        """Each point's class index (N), and its confidence (N) if that is asked for."""
        (blanks, category), spec = block.area.request, self.spec
        allowed = spec.categories[category]["classes"] if category else slice(None)
        options = self.settings.votes, allowed, "confidence" in blanks, list(self.stages.values())
        with self.network() as network:
            classifier = Classifier(network, spec, self.device, self.lock, *options)
            return classifier(block)

    def predict_block(self, block: BlockPoints) -> Outputs:
        classes, confidence = self.classify(block)
        return output_codes.coded(block, classes, confidence, self.stages.values(), self.preserved)

    def _blanks(self, scan: CloudFile | None) -> dict[str, Any]:
        """What an earlier prediction added to a file is computed again."""
        blanks: dict[str, Any] = {"codes": np.int32(output_codes.NO_CLASS)}
        if not scan or self.settings.confidence or scan.is_ours(scan.traits.confidence_field):
            blanks["confidence"] = np.float32(0)
        if self.settings.height or (scan and scan.is_ours(HEIGHT_FIELD)):
            blanks["height"] = np.float32("nan")
        return blanks

    def _check_writable(self, scan: CloudFile, job: Job) -> None:
        codes = [*self.spec.output_codes, *(self.preserved.named or ())]
        check_labelling(scan, job.target, codes, "confidence" in self._blanks(scan))
        self.preserved.field_of(scan)

    def _label_field(self, scan: CloudFile) -> str | None:
        return self.preserved.field_of(scan)

    def _result(self, outputs: Outputs, tile: Tile | None) -> Labels:
        labels = Labels(outputs["codes"], outputs.get("confidence"), outputs.get("height"))
        if tile and tile.file:
            output_codes.fit_to_source(labels, tile.file, tile.outline)
            field = self.preserved.field_of(tile.file)
            if field and any(map(self.preserved.is_mark, tile.outline.codes)):
                output_codes.restore_overlap(labels, tile.file, field)
        return labels

    def _further_fields(self, scan: CloudFile, labels: Labels) -> dict[str, np.ndarray | None]:
        return {HEIGHT_FIELD: labels.height, OVERLAP_FIELD: labels.overlap_codes}

    def _write(self, tile: Tile, labels: Labels, runner: Runner, target: Path) -> None:
        assert tile.file is not None
        written = output_codes.as_written(labels.codes, self.spec, tile.file, target)
        more = self._further_fields(tile.file, labels)
        write_labelled(tile.file, target, written, labels.confidence, more, tile.check_unchanged)

    def _predict_survey(self, runner: Runner) -> list[Tile]:
        tiles = super()._predict_survey(runner)
        self.preserved.report(sum((tile.outline.codes for tile in tiles), Counter[int]()))
        return tiles

    def _job_descriptions(self) -> list[str]:
        """The stages count too. A job that format 3 could record may have such a record."""
        settings = self._output_settings()
        stages = [(stage, stage.identity()) for stage in self.stages.values()]
        descriptions = [repr([settings | {"stages": stages}, self.spec, self.model])]
        is_as_then = settings["stages"] is None and settings["crs"] is None
        if is_as_then and all(identity == 1 for _, identity in stages):
            descriptions.append(job_as_format_3(settings, self.spec, self.model))
        return descriptions
