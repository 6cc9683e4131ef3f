"""Labelling with a delivery: a note beside each output, and the products that were asked for."""

from __future__ import annotations

import contextlib
import logging
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from .._files import user_path
from .._process import is_first_rank
from .._version import __version__
from ..batch import ledger
from ..batch.runner import Runner, Summary
from ..data.clouds.spec import ScanSpec
from ..errors import InputError
from ..formats.clouds import fields
from ..formats.clouds.base import CloudFile
from ..formats.clouds.object_ids import TREE_FIELD
from ..inference.blocks import BlockPoints
from ..inference.tiled_inference import Outputs
from ..survey.engine import Survey
from ..survey.manifest import shortfall_in, write_manifest
from ..survey.mosaic import Mosaic
from ..survey.places import check_one_crs
from ..survey.products.origins import Origin
from ..survey.products.settings import PRODUCTS
from ..survey.store import grouped
from ..survey.tiles import Tile
from ..tasks.instances.ids import (
    NO_OBJECT,
    counted_from_one,
    field_for,
    nearest_rows,
    sample_to_group,
)
from ..tasks.segmentation.labeller import ScanLabeller
from ..tasks.segmentation.output_codes import Labels
from ..training import ranks
from .settings import SurveyLabelSettings
from .trees.canopy import is_plant
from .trees.finder import MARGIN, TreeFinder

if TYPE_CHECKING:
    from ..survey.products.delivery import Delivery

log = logging.getLogger(__name__)


class SurveyLabeller(ScanLabeller[SurveyLabelSettings]):
    settings_type = SurveyLabelSettings

    def __init__(self, model: nn.Module, spec: ScanSpec, **settings: Any) -> None:
        super().__init__(model, spec, **settings)
        self.own_water = None
        if self.settings.water:  # only now, since its libraries are slow to import
            from ..survey.products.given_water import read_water
            from .own_water import OwnWater

            self.own_water = OwnWater(read_water(self.settings.water), spec)
        self.trees = None
        if trees := self.settings.trees:
            self.trees = TreeFinder(spec, None if trees is True else trees, self.device)
            self.blocks.overlap = max(self.blocks.overlap, MARGIN / spec.voxel_size)
            self.gives_ids = True

    def _survey(self, *arguments: Any) -> Survey:
        survey = super()._survey(*arguments)
        if self.own_water:
            self.own_water.check_against(list(survey.tiles.values()))
        return survey

    def _classified(self, block: BlockPoints) -> Outputs:
        outputs, store = super().predict_block(block), block.area.store
        if self.own_water and isinstance(store, Mosaic):
            xyz, codes = block.xyz + store.origin, outputs["codes"]
            outputs["confidence"][self.own_water.apply(store.tiles[0].outline, xyz, codes)] = 1
            self.preserved.apply(block, codes)
        return outputs

    def predict_block(self, block: BlockPoints) -> Outputs:
        outputs = self._classified(block)
        if self.trees and (seen := sample_to_group(block)) is block:
            outputs["trees"] = self.trees.ids(block, outputs["codes"], self.lock)
        elif self.trees:
            ids = self.trees.ids(seen, self._classified(seen)["codes"], self.lock)
            outputs["trees"] = ids[nearest_rows(seen.xyz, block.xyz)] * is_plant(outputs["codes"])
        return outputs

    def _blanks(self, scan: CloudFile | None) -> dict[str, Any]:
        return super()._blanks(scan) | ({"trees": NO_OBJECT} if self.trees else {})

    def _result(self, outputs: Outputs, tile: Tile | None) -> Labels:
        labels = super()._result(outputs, tile)
        labels.trees = counted_from_one(outputs["trees"], tile) if self.trees else None
        return labels

    def _further_fields(self, scan: CloudFile, labels: Labels) -> dict[str, np.ndarray | None]:
        own = {field_for(scan, TREE_FIELD): labels.trees} if self.trees else {}
        return super()._further_fields(scan, labels) | own

    def _output_settings(self) -> dict[str, Any]:
        """Trees count by their weights, and a job without them is the one that it always was."""
        settings = super()._output_settings()
        del settings["trees"]
        return settings | ({"trees": self.trees.digest} if self.trees else {})

    def _job_descriptions(self) -> list[str]:
        first, *earlier = super()._job_descriptions()
        if self.own_water:
            return [first + self.own_water.given.digest]
        return [first] if self.trees else [first, *earlier]

    def _write(self, tile: Tile, labels: Labels, runner: Runner, target: Path) -> None:
        if runner.recipe:
            origin_of(tile, labels.codes, self.spec).write(target)
        super()._write(tile, labels, runner, target)

    def _run(self, runner: Runner) -> Summary:
        folder = shlex.quote(f"input={runner.worklist.output}")
        runner.if_edited = f"To deliver it so: flexnet-products {folder} output=FOLDER. "
        delivery = planned_delivery(runner, self.settings, self.spec, self._open)
        with reserved_folders(runner, delivery):
            summary = super()._run(runner)
            if delivery:
                deliver(delivery, runner, summary, self.device)
        return summary


def _code_changes(scan: CloudFile, field: str, codes: np.ndarray) -> list[list[int]]:
    """Rows of a delivered code, the code that replaces it, and the number of such points."""
    changes, first = Counter[tuple[int, ...]](), 0
    for columns in scan.chunks():
        before = fields.class_codes(scan.path, field, columns[field])
        after = codes[first : (first := first + len(before))]
        pairs, rows = grouped(before.clip(-1, 255), after.clip(-1, 255))
        counts = np.bincount(rows).tolist()
        changes.update(dict(zip(map(tuple, pairs.tolist()), counts, strict=True)))
    return [[*pair, count] for pair, count in changes.items()]


def origin_of(tile: Tile, codes: np.ndarray, spec: ScanSpec) -> Origin:
    """For the copy of a file that gets these `codes`."""
    assert tile.file is not None
    field, system = fields.find(tile.file.fields, "classification"), tile.outline.system
    was_classified = not tile.outline.codes or max(tile.outline.codes) > 1
    changes = (
        _code_changes(tile.file, field, codes) if field and was_classified and len(codes) else []
    )
    model = "a model that was trained with flexnet"
    if spec.name:
        model = f"flexnet {__version__}'s {spec.name} model"
    units = None if system.is_assumed else system.units
    return Origin(model, spec.classes, units, system.up_axis, changes)


def planned_delivery(
    runner: Runner,
    settings: SurveyLabelSettings,
    spec: ScanSpec,
    open_file: Callable[[Path], CloudFile],
) -> Delivery | None:
    """It refuses now what it would refuse after all the labelling."""
    if not (settings.products or settings.report):
        return None
    from ..survey.products.delivery import Delivery  # only now, since it is slow to import

    folder, page = (user_path(p) if p else None for p in (settings.products, settings.report))
    if folder and spec.ground_code is None:
        raise InputError(
            f"products= needs a class named ground. The model has: {', '.join(spec.class_names)}."
        )
    if page and (page.suffix.lower() not in (".html", ".htm") or page.is_dir()):
        raise InputError(f"report: expected a name that ends in .html, got {page}.")
    source, chosen = runner.worklist.output, settings.for_products
    delivery = Delivery(source, folder, chosen, runner.overwrite, page)
    delivery.check_replaceable()
    if folder:
        stated = {}
        for job in runner.worklist.jobs:
            with contextlib.suppress(InputError, OSError):  # which is reported in its turn
                stated[job.source] = runner.watched(job.source, partial(open_file, job.source)).crs
        check_one_crs({path: crs for path, crs in stated.items() if crs})
    return delivery


@contextlib.contextmanager
def reserved_folders(runner: Runner, delivery: Delivery | None) -> Iterator[None]:
    """Keeps other surveys out of this job's folders, and notes which outputs are to come."""
    with contextlib.ExitStack() as stack:
        if is_first_rank():
            if runner.worklist.is_whole_folder:
                stack.enter_context(ledger.claimed(runner.worklist.output, "labelling"))
            if delivery:
                stack.enter_context(delivery.claimed())
            if not runner.worklist.is_single:
                write_manifest(runner)
        yield


def _without_paths(cause: str, paths: list[Path]) -> str:
    for path in paths:
        cause = cause.replace(str(path.absolute()), path.name).replace(str(path), path.name)
    return cause


def deliver(delivery: Delivery, runner: Runner, summary: Summary, device: torch.device) -> None:
    """Once every rank has finished. While files are missing, nothing earlier is replaced."""
    with ranks.process_group(device):
        failed = dict(ranks.gathered(list(summary.failed.items())))
    if not is_first_rank():
        return
    targets = dict(runner.worklist.jobs)
    paths = [target for source, target in targets.items() if source not in failed]
    shortfall = shortfall_in([runner.worklist.output])
    if failed:
        log.warning("The products wait until every file is labelled.")
        shortfall.missing = [
            f"Not labelled: {_without_paths(cause, [source, targets.get(source, source)])}"
            for source, cause in sorted(failed.items())
        ]
        pages = {t: name for t, name in delivery.targets.items() if name in PRODUCTS["report"]}
        delivery.targets = {target: name for target, name in pages.items() if not target.exists()}
        if not (delivery.targets and paths):
            return
    made = delivery.make(paths, shortfall)
    places = {t.parent if len(delivery.targets) > 1 else t for t in delivery.targets}
    log.info(f"Products: {made}: {', '.join(sorted(map(str, places)))}")
