"""From a stored model to its predictor, or to a file for another program."""

import logging
from typing import Any

import torch

from .._files import PathLike, refuse_overwrite, user_path
from ..batch.ledger import guarded
from ..errors import InputError
from ..inference.predictor import Predictor
from ..store.checkpoint import Checkpoint, load_checkpoint
from ..store.instantiate import parameters_of
from ..training.task_table import TASKS, entry_of, resolved

log = logging.getLogger(__name__)


def load(
    model: PathLike | Checkpoint,
    device: str | torch.device = "auto",
    trust: bool = False,
    **settings: Any,
) -> Any:
    """A trained model, ready to be called on arrays, or to be given files and folders.

    Args:
        model: "airborne", "low_light", a run's folder, a model file or a checkpoint.
        device: "auto" takes a GPU if there is one.
        trust: let the file name classes from outside flexnet, which are then imported and run.
        settings: those of flexnet-predict for this kind of model, such as `votes` or `strength`.

    Returns:
        A `ScanLabeller`, `ShapeClassifier`, `ValuePredictor`, `ObjectFinder` or `PhotoEnhancer`,
        or the `Predictor` of your own task.
    """
    checkpoint = model if isinstance(model, Checkpoint) else load_checkpoint(model, trust)
    kind: type[Predictor] = resolved(entry_of(checkpoint).predictor)
    return kind.from_checkpoint(checkpoint, device, **settings)


def export_model(
    model: PathLike,
    output: PathLike,
    trust: bool = False,
    overwrite: bool = False,
    format: str | None = None,
    **settings: Any,
) -> None:
    """Write a model in the form that the suffix of `output` names, or as a folder in a `format`.

    A .cube takes `input`, a photo, and may take `size`, `strength`, `brightness` or `exposure`.
    A point model's .onnx may take `dtype` and `stages`.
    `format="web"` is for an HDRNet. Without `overwrite`, it replaces only an earlier export of the
    same model.
    """
    checkpoint, output = load_checkpoint(model, trust), user_path(output)
    exports = {".safetensors": Checkpoint.save_model, **entry_of(checkpoint).exports}
    suffix = output.suffix.lower()
    if (kind := suffix if format is None or f".{format}" == suffix else format) not in exports:
        for other in (entry for entry in TASKS.values() if kind in entry.exports):
            checkpoint.expect(other.name)
        suffixes = " or ".join(name for name in exports if name.startswith("."))
        folders = "".join(f", or format={name}" for name in exports if not name.startswith("."))
        given = output if format is None else f"{output} and format={format}"
        raise InputError(f"output: expected a name that ends in {suffixes}{folders}, got {given}.")
    refuse_overwrite(checkpoint.path, output)
    export = resolved(exports[kind])
    taken, open_ended = parameters_of(export)
    if not open_ended and (unused := sorted(settings.keys() - taken)):
        what = f"this model's {kind} file" if kind.startswith(".") else f"format={kind}"
        raise InputError(f"{unused[0]} does not apply to {what}. Leave it out.")
    if kind.startswith("."):
        with guarded(checkpoint.path, output, overwrite):
            export(checkpoint, output, **settings)
    else:
        export(checkpoint, output, overwrite, **settings)
    log.info(f"Wrote {output}")
