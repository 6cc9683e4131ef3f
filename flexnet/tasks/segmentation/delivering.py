"""What follows labelling: a note beside each output, and the products that were asked for."""

import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ..._files import user_path
from ..._process import is_first_rank
from ...batch import ledger
from ...batch.runner import Runner, Summary
from ...data.scans.spec import ScanSpec
from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile
from ...survey.places import check_one_crs
from ...survey.products.delivery import Delivery
from ...survey.products.origins import Origin
from ...survey.products.settings import PRODUCTS
from ...survey.roster import shortfall_in, write_roster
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


def planned_delivery(
    runner: Runner, settings: LabelSettings, spec: ScanSpec, open_file: Callable[[Path], CloudFile]
) -> Delivery | None:
    """It refuses now what it would refuse after all the labelling."""
    if not (settings.products or settings.report):
        return None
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
                write_roster(runner)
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
