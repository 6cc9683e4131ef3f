"""What follows labelling: a note beside each output, and the products that were asked for."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from ..._files import user_path
from ..._process import is_first_rank
from ...batch.runner import Runner, Summary
from ...data.scans.spec import ScanSpec
from ...errors import InputError
from ...formats.clouds import fields
from ...survey.products.delivery import Delivery, targets_in
from ...survey.products.origins import Origin
from ...survey.store import grouped
from ...survey.tiles import Tile
from ...training import ranks
from .settings import LabelSettings

log = logging.getLogger(__name__)


def origin_of(tile: Tile, codes: np.ndarray, model: str, spec: ScanSpec) -> Origin:
    """For the copy of a file that gets these `codes`."""
    changes, first, system = Counter[tuple[int, int]](), 0, tile.outline.system
    name = tile.file and fields.find(tile.file.fields, "classification")
    was_classified = not tile.outline.codes or max(tile.outline.codes) > 1
    for columns in (
        tile.file.chunks() if tile.file and name and was_classified and len(codes) else ()
    ):
        before = fields.class_codes(tile.path, str(name), columns[str(name)])
        pairs, rows = grouped(
            before.clip(-1, 255), codes[first : first + len(before)].clip(-1, 255)
        )
        changes.update(
            {
                (a, b): n
                for (a, b), n in zip(pairs.tolist(), np.bincount(rows).tolist(), strict=True)
            }
        )
        first += len(before)
    units = None if system.is_assumed else system.units
    return Origin(
        model, spec.classes, units, system.up_axis, [[*pair, n] for pair, n in changes.items()]
    )


def planned_delivery(runner: Runner, settings: LabelSettings, spec: ScanSpec) -> Delivery | None:
    """It refuses now what it would refuse after all the labelling."""
    chosen = settings.for_products
    targets = targets_in(settings.products, chosen) if settings.products else {}
    if targets and spec.ground_code is None:
        raise InputError(
            f"products= needs a class named ground. The model has: {', '.join(spec.class_names)}."
        )
    if settings.report:
        page = user_path(settings.report)
        if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
            raise InputError(f"report: expected a name that ends in .html, got {page}.")
        targets[page] = "qa.html"
    if not targets:
        return None
    delivery = Delivery(runner.worklist.output, targets, chosen, runner.overwrite)
    delivery.check_replaceable()
    return delivery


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
    problems = [
        f"Not labelled: {_without_paths(cause, [source, targets.get(source, source)])}"
        for source, cause in sorted(failed.items())
    ]
    if failed:
        log.warning("The products wait until every file is labelled.")
        pages = {
            t: name for t, name in delivery.targets.items() if name == "qa.html" and not t.exists()
        }
        if not (pages and paths):
            return
        delivery = Delivery(delivery.source, pages, delivery.settings, delivery.overwrite)
    made = delivery.make(paths, problems)
    places = {t.parent if len(delivery.targets) > 1 else t for t in delivery.targets}
    log.info(f"Products: {made}: {', '.join(sorted(map(str, places)))}")
