"""flexnet-eval."""

from pathlib import Path
from typing import Any

from .._building import build
from .._terminal import is_first_rank, print_table
from ..errors import InputError
from ..report.evaluation import Evaluation, as_table
from ..report.files import write_results
from ..tasks import ranks
from ..tasks.checkpoint import load_checkpoint
from . import processes
from .failures import log
from .prediction import inference_for
from .run_folder import holds_results
from .settings import Config


def publish(evaluation: Evaluation, folder: Path, extra: dict[str, Any]) -> None:
    pictures = write_results(evaluation, folder, extra)
    if evaluation.classes:
        print_table("Classes", *as_table(evaluation.classes))
    scored = f"{evaluation.protocol['split']}, {len(evaluation.files)} files"
    print_table(f"Scores ({scored})", *as_table([evaluation.scores]))
    log.info(f"Report: {folder / 'report.html'}")
    log.info(f"Pictures: {pictures}")


def _check_output(folder: Path, overwrite: bool) -> None:
    if (folder / "checkpoints").exists():
        raise InputError(f"{folder} holds a run, with its own results. Pick another output_dir.")
    if holds_results(folder) and not overwrite:
        raise InputError(
            f"{folder} holds results. Pick another output_dir, or pass overwrite=true."
        )


def _evaluate(config: Config) -> None:
    from ..tasks.scan_scores import score_scans

    processes.reuse_freed_memory()
    with processes.process_group(config["trainer"]):
        folder = Path(ranks.decided_once(lambda: config["output_dir"]))
        ranks.decided_once(lambda: _check_output(folder, config["overwrite"]))
        checkpoint = load_checkpoint(config["ckpt"], config["trust"])
        inference = inference_for(checkpoint, config)
        given = {key: value for key, value in config["data"].items() if value is not None}
        checkpoint.check_trust("data")
        # The label field is in the preprocessing, and is looked for afresh where it is absent.
        stored = {k: v for k, v in checkpoint.data.items() if k not in ("label_field", "cache_dir")}
        data = build("data", stored | given)
        if (
            "root" in given
            and (own := getattr(data, "splits", None))
            and not any(data.files().values())
        ):
            log.warning(
                f"Nothing in {data.folder} matches the training splits, {own}. Ignoring them."
            )
            data.splits = None
        split, items = data.to_score(checkpoint.preprocessing, config["split"])
        with processes.autocast(config["trainer"]):
            if checkpoint.task == "segmentation":
                evaluation = score_scans(inference, items)
            else:
                from ..tasks.photo_scores import score_photos

                evaluation = score_photos(inference, items)
        evaluation.protocol |= {
            "split": split,
            "checkpoint": config["ckpt"],
            "data": str(data.folder),
        }
        if is_first_rank():
            publish(evaluation, folder, {})


def run(config: Config) -> None:
    processes.on_every_rank(_evaluate, config)
