"""A whole run: from a config to a folder with the model, its scores and its report."""

import contextlib
import logging
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from .._files import without_paths, write_json
from .._process import is_first_rank, is_under_submitit, reuse_freed_memory, world
from ..errors import InputError, is_out_of_memory
from ..report.evaluation import Evaluation
from ..report.files import write_results
from ..report.loggers import CsvLogger, Dashboard, opened
from ..store import run_folder
from ..store.checkpoint import MODEL_FILE, SPLIT_FILE, Checkpoint, load_checkpoint
from ..store.instantiate import build, check_settings, locate, parameters_of
from ..store.run_folder import Config
from ..store.study_folder import is_in_study, refuse_as_a_run
from . import hardware, ranks
from .callbacks import AtomicCheckpointIO, KeepsSigtermHandler
from .initial_weights import layers_of
from .run_config import settled
from .task import Task

log = logging.getLogger(__name__)


class _RankAsNode(TorchElasticEnvironment):
    """Tells Lightning of this rank's own device only. Under srun, a rank may see no other."""

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self.global_rank()


def _built(config: Config, group: str, folder: Path) -> list[Any]:
    entries = config[group].items()
    return [build(f"{group}.{name}", each, folder=str(folder)) for name, each in entries if each]


def _trainer(config: Config, folder: Path) -> Trainer:
    settings = dict(config["trainer"])
    check_settings("trainer", Trainer, settings)
    device = hardware.own_device(settings)
    hardware.set_tf32(device, precision := hardware.checked_precision(settings["precision"]))
    settings |= {
        "accelerator": device.type,
        "devices": [device.index] if device.type == "cuda" else 1,
        "num_nodes": world()[1],
        "precision": "32" if precision == "tf32" else precision,
    }
    if ranks.joined() and settings["strategy"] == "auto":
        settings["strategy"] = "ddp"
    loggers, callbacks = _built(config, "logger", folder), _built(config, "callbacks", folder)
    if not any(isinstance(each, CsvLogger) for each in loggers):  # the report's curves come from it
        loggers.append(CsvLogger(str(folder)))
    if is_under_submitit():
        callbacks.append(KeepsSigtermHandler())
    cluster = _RankAsNode() if ranks.joined() else LightningEnvironment()
    fixed: dict[str, Any] = {
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    try:
        return Trainer(
            default_root_dir=folder,
            logger=loggers,
            callbacks=callbacks,
            plugins=[AtomicCheckpointIO(), cluster],
            use_distributed_sampler=False,
            **fixed | settings,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"trainer: {error}") from error


def _task(config: Config, start: Checkpoint | None, resumed: Checkpoint | None) -> Task:
    kind = locate("task", config["task"]["_target_"])
    unknown = config["task"].keys() - {"_target_", *parameters_of(kind)[0]}
    check_settings("task", kind, dict.fromkeys(unknown))  # now, since the data may take long
    data = build("data", config["data"], seed=config["seed"])
    if not kind.accepts(data):
        raise InputError(f"This data is for {data.task}, not {kind.name}. Pass task={data.task}.")
    if resumed:
        data.resumed, data.resumed_split = resumed.preprocessing, resumed.carved
    data.prepare(start.preprocessing if start and start.task else None)
    torch.manual_seed(config["seed"])
    taken, open_ended = parameters_of(locate("model", config["model"].get("_target_", "")))
    decided = {k: v for k, v in data.model_arguments.items() if k in taken or open_ended}
    model_config = config["model"] | decided
    model = build("model", model_config)
    configs = {"model": model_config, "data": config["data"] | {"cache_dir": None}}
    given = {"model": model, "data": data, "configs": configs, "seed": config["seed"]}
    task = build("task", config["task"], **given)
    fresh = task.start_from(start) if start else []
    if not (start or resumed):
        task.start_fresh()
    if start and not resumed:
        count = len(task.model.state_dict())
        log.info(f"Loaded from {start.path}: {count - len(fresh)} of the model's {count} tensors")
        log.info(f"Fresh: {layers_of(fresh)}")
    return task


def _fit(trainer: Trainer, task: Task, folder: Path, last: Path | None) -> None:
    try:
        trainer.fit(task, datamodule=task.data, ckpt_path=last, weights_only=True)
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and is_under_submitit():
            raise  # its status asks for the job to be requeued
        log.info(
            f"Stopped. To go on from the last whole epoch: {run_folder.resume_command(folder)}"
        )
        raise SystemExit(143 if trainer.received_sigterm else 130) from None
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        sizes = [
            f"data.{name} (now {getattr(task.data.settings, name)})" for name in task.data.sizes
        ]
        raise InputError(
            f"Training ran out of memory on {trainer.strategy.root_device}. Lower "
            f"{' or '.join(sizes)}. trainer.accumulate_grad_batches makes up for a smaller batch."
        ) from error


def _best_model(trainer: Trainer, task: Task, folder: Path) -> Path:
    """Makes the best epoch's weights the task's own, and stores them as the run's model file."""
    best = folder / "checkpoints/best.ckpt"
    if not ranks.decided_once(best.exists):  # with other callbacks than ours, or no validation
        trainer.save_checkpoint(best, weights_only=False)
    checkpoint = ranks.decided_once(lambda: load_checkpoint(best))
    checkpoint.load_into(task.average)
    ranks.decided_once(lambda: checkpoint.save_model(folder / MODEL_FILE))
    return best


def _report(trainer: Trainer, task: Task, config: Config, seconds: float) -> Evaluation:
    folder, held_out = Path(config["output_dir"]), task.data.held_out
    best = _best_model(trainer, task, folder)
    task.to(trainer.strategy.root_device)
    split = "test" if "test" in held_out else "val"
    validation = task.evaluate(held_out["val"], final=split == "val")
    evaluation = task.evaluate(held_out["test"], final=True) if split == "test" else validation
    evaluation.protocol |= {"split": split, "checkpoint": str(best), "data": task.data.location}
    if not is_first_rank():
        return evaluation
    history = next(each.rows for each in trainer.loggers if isinstance(each, CsvLogger))
    extra: dict[str, Any] = {"validation": validation.scores, "training_seconds": seconds}
    extra |= {"task": task.name, "validation_classes": validation.classes}
    # In a study, test scores on the screen would tempt one to choose by them.
    write_results(evaluation, task.primary_metric, folder, extra, history, not is_in_study(folder))
    scores = {f"best/{split}_{key}": value for key, value in evaluation.scores.items()}
    for logger in trainer.loggers:
        if isinstance(logger, Dashboard):
            logger.log_outcome(without_paths(config), scores, trainer.global_step)
            logger.log_evaluation(split, evaluation, trainer.global_step)
            logger.log_model(folder / MODEL_FILE)
        else:
            logger.log_hyperparams(without_paths(config))
            logger.log_metrics(scores, trainer.global_step)
    log.info(f"Checkpoint: {best}")
    log.info(f"Model: {folder / MODEL_FILE}")
    return evaluation


@contextlib.contextmanager
def _without_lightnings_advice() -> Iterator[None]:
    """It is about workers, the idle averaged model and our own callbacks, and does not apply."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", category=FutureWarning, module="pytorch_lightning")
        yield


def run_settled(config: Config) -> Evaluation:
    reuse_freed_memory()
    with contextlib.ExitStack() as stack:
        stack.enter_context(_without_lightnings_advice())
        stack.enter_context(ranks.process_group(hardware.own_device(config["trainer"])))
        folder = Path(ranks.decided_once(lambda: config["output_dir"]))
        refuse_as_a_run(folder)
        if not config["resume"]:
            ranks.decided_once(lambda: run_folder.check_unused(folder))
        trainer = _trainer(config, folder)
        config["output_dir"], last = str(folder), folder / "checkpoints/last.ckpt"
        resumed = load_checkpoint(last) if last.exists() else None
        # Once under way, a fine-tuned run needs only its own checkpoint.
        start = config["init"] and (resumed or load_checkpoint(config["init"], or_weights=True))
        task = _task(config, start, resumed)
        if resumed:
            task.check_resumable(resumed)
        ranks.decided_once(lambda: stack.enter_context(run_folder.occupied(folder, config)))
        if task.data.carved:
            ranks.decided_once(lambda: write_json(folder / SPLIT_FILE, task.data.carved))
        for what, value, override in task.data.choices:
            log.info(f"{what}: {value}  (to change: {override})")
        log.info(f"Model: {sum(p.numel() for p in task.model.parameters()):,} parameters")
        stack.enter_context(opened(trainer.loggers, without_paths(config)))
        began = time.perf_counter()
        _fit(trainer, task, folder, last if last.exists() else None)
        return _report(trainer, task, config, round(time.perf_counter() - began, 1))


def train(config: Config, given: Sequence[str] = ()) -> Evaluation:
    """What flexnet-train does, in this process. Returns the best model's scores.

    Args:
        config: as `flexnet-train --cfg job --resolve` prints it.
        given: the keys, such as "task.lr", that replace the stored ones under `resume` or `init`.
    """
    return run_settled(settled(config, given))
