"""From a stored model to something that answers, or to a file for another program."""

import logging
from pathlib import Path
from typing import Any

import torch

from .._files import PathLike, refuse_overwrite
from ..batch.ledger import guarded
from ..errors import InputError
from ..store.building import parameters_of
from ..store.checkpoint import Checkpoint, load_checkpoint
from ..training.entries import TASKS, entry_of, resolved

log = logging.getLogger(__name__)


def load(
    model: PathLike | Checkpoint,
    device: str | torch.device = "auto",
    trust: bool = False,
    **settings: Any,
) -> Any:
    """A trained model, ready to be called on arrays, or to be given files and folders.

    Args:
        model: "airborne", a run's folder, a model file or a checkpoint.
        device: "auto" takes a GPU if there is one.
        trust: let the file name classes from outside flexnet, which are then imported and run.
        settings: those of flexnet-predict for this kind of model, such as `votes` or `strength`.

    Returns:
        A `ScanLabeller`, a `PhotoEnhancer`, or the `Predictor` of your own task.
    """
    checkpoint = model if isinstance(model, Checkpoint) else load_checkpoint(model, trust)
    return resolved(entry_of(checkpoint).predictor).from_checkpoint(checkpoint, device, **settings)


def export_model(
    model: PathLike, output: PathLike, trust: bool = False, overwrite: bool = False, **settings: Any
) -> None:
    """Write a model in the form that the suffix of `output` names.

    A .cube takes `input`, a photo, and may take `size`, `strength`, `brightness` or `exposure`.
    Without `overwrite`, it replaces only an earlier export of the same model.
    """
    checkpoint, output = load_checkpoint(model, trust), Path(output)
    exports = {".safetensors": Checkpoint.save_model, **entry_of(checkpoint).exports}
    if (suffix := output.suffix.lower()) not in exports:
        for other in (entry for entry in TASKS.values() if suffix in entry.exports):
            checkpoint.expect(other.name)
        raise InputError(
            f"output: expected a name that ends in {' or '.join(exports)}, got {output}."
        )
    refuse_overwrite(checkpoint.path, output)
    export = resolved(exports[suffix])
    taken, open_ended = parameters_of(export)
    if not open_ended and (unused := sorted(settings.keys() - taken)):
        raise InputError(f"{unused[0]} does not apply to a {suffix} file. Leave it out.")
    with guarded(checkpoint.path, output, overwrite):
        export(checkpoint, output, **settings)
    log.info(f"Wrote {output}")
