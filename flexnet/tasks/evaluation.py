"""Scores a stored model on labelled data."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .._files import PathLike
from .._process import is_first_rank, reuse_freed_memory
from ..errors import InputError
from ..report.evaluation import Evaluation
from ..report.files import write_results
from ..store.checkpoint import Checkpoint, load_checkpoint
from ..store.run_folder import holds_results
from ..training import hardware, ranks
from ..training.task_table import entry_of, resolved
from .loading import load

log = logging.getLogger(__name__)


def _check_output(folder: Path, overwrite: bool) -> None:
    if (folder / "checkpoints").exists():
        raise InputError(f"{folder} holds a run, with its own results. Pick another output_dir.")
    if holds_results(folder) and not overwrite:
        raise InputError(
            f"{folder} holds results. Pick another output_dir, or pass overwrite=true."
        )


def _find_unrecorded_split(module: Any, checkpoint: Checkpoint) -> None:
    """A run of format 1 did not store its split, but the same files give the same split again."""
    trained_on = checkpoint.data.get("root")
    if (
        trained_on
        and Path(trained_on).resolve() == module.folder.resolve()
        and "all" in module.files()
    ):
        module.resumed = checkpoint.preprocessing
        module.prepare()
        log.warning(
            "This run did not store its split. Its scores hold if no file has changed since."
        )


def evaluate(
    model: PathLike | Checkpoint,
    data: Mapping[str, Any] | None = None,
    split: str | None = None,
    output_dir: PathLike | None = None,
    overwrite: bool = False,
    device: str | torch.device = "auto",
    trust: bool = False,
    **settings: Any,
) -> Evaluation:
    """What flexnet-eval does. Ranks share the files.

    Args:
        data: changes to the settings of the run's data module, such as `{"root": "scans"}`.
        split: by default test, else val, else all. A split that the run carved is found again.
        output_dir: where to write the report, if anywhere.
        settings: as for `flexnet.load`.
    """
    reuse_freed_memory()
    with ranks.process_group(hardware.chosen_device(device)):
        folder = ranks.decided_once(lambda: None if output_dir is None else Path(output_dir))
        if folder:
            ranks.decided_once(lambda: _check_output(folder, overwrite))
        checkpoint = model if isinstance(model, Checkpoint) else load_checkpoint(model, trust)
        predictor = load(checkpoint, device, **settings)
        changes = {key: value for key, value in (data or {}).items() if value is not None}
        module = checkpoint.build_data(**changes)
        if "root" in changes:
            module.fit_to_new_root()
        if checkpoint.reader is None:
            _find_unrecorded_split(module, checkpoint)
        split, items = module.to_score(checkpoint.preprocessing, split)
        evaluation = resolved(entry_of(checkpoint).score)(predictor, items)
        evaluation.protocol |= {
            "split": split,
            "checkpoint": str(checkpoint.path),
            "data": module.location,
        }
        if folder and is_first_rank():
            write_results(evaluation, entry_of(checkpoint).primary_metric, folder, {}, {})
    return evaluation
