"""flexnet-train."""

import contextlib
import logging
import time
import warnings
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from .._building import build, check_settings, locate
from .._terminal import is_first_rank
from ..errors import InputError
from ..report.loggers import opened
from ..tasks import ranks
from ..tasks.base import Task
from ..tasks.callbacks import AtomicCheckpointIO
from ..tasks.checkpoint import Checkpoint, load_checkpoint
from . import processes, run_folder
from .evaluation import publish
from .failures import log
from .settings import Config, given_keys

# Advice of Lightning's that does not apply: workers, the idle averaged model, our own callbacks.
_NOISE = (
    "does not have many workers|in eval mode|logging interval|sync_dist|LeafSpec|srun|no logger"
)
_FOR_OWN_DATA = {"flexnet.data.StreetScenes": "clouds", "flexnet.data.TonedPhotos": "image_pairs"}


def _with_given(config: Config, source: Config, keys: list[str]) -> Config:
    for key in keys:
        *sections, name = key.split(".")
        target, origin = config, source
        for section in sections:
            target, origin = target.setdefault(section, {}), origin.get(section, {})
        if name in origin:
            target[name] = origin[name]
    return config


def _resumed(config: Config) -> Config | None:
    """The run's own config, with the single settings, trainer and logger given now."""
    folder = Path(config["output_dir"] if config["resume"] is True else config["resume"])
    folder = folder.parent.parent if folder.suffix == ".ckpt" else folder
    if config["resume"] is True and not (folder / "config.yaml").exists():
        return None  # a job that the scheduler may restart, on its first start
    saved, given = run_folder.saved_config(folder), given_keys()
    moved = "output_dir" in given and Path(config["output_dir"]).resolve() != folder.resolve()
    if moved or ("seed" in given and config["seed"] != saved["seed"]):
        raise InputError(
            f"A resumed run keeps its seed and its folder, {folder}. Use init= to branch off."
        )
    keys = [key for key in given if "." in key or key in ("logger", "trust")]
    if "trainer" in given:
        keys += ["trainer.accelerator", "trainer.devices", "trainer.strategy"]
    return _with_given(saved, config, keys) | {"output_dir": str(folder), "resume": True}


def _trainer(config: Config, folder: Path) -> Trainer:
    settings = dict(config["trainer"])
    check_settings("trainer", Trainer.__init__.__wrapped__, settings)  # type: ignore[attr-defined]
    devices, kind = processes.local_devices(settings), processes.device_type(settings)
    settings |= {
        "accelerator": kind,
        "devices": devices if kind == "cuda" else len(devices),
        "num_nodes": processes.world()[1] // len(devices),
        "precision": processes.precision(settings),
    }
    if ranks.joined() and settings["strategy"] == "auto":
        settings["strategy"] = "ddp"
    loggers, callbacks = (
        [
            build(f"{group}.{name}", entry, folder=str(folder))
            for name, entry in config[group].items()
            if entry
        ]
        for group in ("logger", "callbacks")
    )
    cluster = TorchElasticEnvironment() if ranks.joined() else LightningEnvironment()
    fixed: dict[str, Any] = {"enable_progress_bar": False, "enable_model_summary": False}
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


def _task(config: Config, start: Checkpoint | None) -> Task:
    kind = locate("task", config["task"]["_target_"])
    data = build("data", config["data"], seed=config["seed"])
    if data.task != kind.name:
        raise InputError(f"This data is for {data.task}, not {kind.name}. Pass task={data.task}.")
    data.prepare(start.preprocessing if start else None)
    torch.manual_seed(config["seed"])
    model_config = config["model"] | data.model_arguments
    model = build("model", model_config)
    configs = {"model": model_config, "data": config["data"] | {"cache_dir": None}}
    task = build(
        "task", config["task"], model=model, data=data, configs=configs, seed=config["seed"]
    )
    if start and (fresh := task.start_from(start)):
        log.warning(f"These weights do not fit {start.path}, and start anew: {', '.join(fresh)}.")
    return task


def _fit(trainer: Trainer, task: Task, folder: Path, last: Path | None) -> None:
    try:
        trainer.fit(task, datamodule=task.data, ckpt_path=last, weights_only=True)
    except (KeyboardInterrupt, SystemExit):
        log.info(
            f"Stopped. To go on from the last whole epoch: {run_folder.resume_command(folder)}"
        )
        raise SystemExit(143 if trainer.received_sigterm else 130) from None


def _report(trainer: Trainer, task: Task, folder: Path, seconds: float) -> None:
    best = folder / "checkpoints/best.ckpt"
    weights = ranks.decided_once(lambda: load_checkpoint(best).weights if best.exists() else None)
    if weights is not None:
        task.average.load_state_dict(weights)
    task.to(trainer.strategy.root_device)
    held_out = task.data.held_out
    split = "test" if "test" in held_out else "val"
    validation = task.evaluate(held_out["val"], final=split == "val")
    evaluation = task.evaluate(held_out["test"], final=True) if split == "test" else validation
    evaluation.protocol |= {"split": split, "checkpoint": str(best), "data": str(task.data.folder)}
    if is_first_rank():
        publish(evaluation, folder, {"validation": validation.scores, "training_seconds": seconds})
        scores = {f"best/{split}_{key}": value for key, value in evaluation.scores.items()}
        for logger in trainer.loggers:
            logger.log_metrics(scores, trainer.global_step)
        for dashboard in task.dashboards:
            dashboard.log_evaluation(split, evaluation, trainer.global_step)
            if best.exists():
                dashboard.log_checkpoint(best)
        log.info(f"Checkpoint: {best}")


def _train(config: Config) -> None:
    processes.reuse_freed_memory()
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", f".*({_NOISE})")
    with processes.process_group(config["trainer"]), contextlib.ExitStack() as stack:
        folder = Path(ranks.decided_once(lambda: config["output_dir"]))
        if not config["resume"]:
            ranks.decided_once(lambda: run_folder.check_unused(folder))
        trainer = _trainer(config, folder)
        config["output_dir"], last = str(folder), folder / "checkpoints/last.ckpt"
        # Once under way, a fine-tuned run needs only its own checkpoint.
        task = _task(
            config, config["init"] and load_checkpoint(last if last.exists() else config["init"])
        )
        if last.exists():
            task.check_resumable(load_checkpoint(last))
        ranks.decided_once(lambda: stack.enter_context(run_folder.occupied(folder, config)))
        for what, value, override in task.data.choices:
            log.info(f"{what}: {value}  (to change: {override})")
        log.info(f"Model: {sum(p.numel() for p in task.model.parameters()):,} parameters")
        if is_first_rank():
            task.dashboards = stack.enter_context(opened(trainer.loggers, config))
        began = time.perf_counter()
        _fit(trainer, task, folder, last if last.exists() else None)
        _report(trainer, task, folder, round(time.perf_counter() - began, 1))


def _fine_tuned(config: Config) -> Config:
    """The checkpoint's architecture, unless the command line picks another."""
    start, given = load_checkpoint(config["init"], config["trust"]), given_keys()
    if start.task != locate("task", config["task"]["_target_"]).name:
        raise InputError(f"{start.path} is a model for {start.task}. Pass task={start.task}.")
    if "model" in given:
        return config
    start.check_trust("model")
    keys = [key for key in given if key.startswith("model.")]
    return _with_given(config | {"model": dict(start.model)}, config, keys)


def run(config: Config) -> None:
    if config["resume"] and (resumed := _resumed(config)):
        config = resumed
    elif config["init"]:
        config = _fine_tuned(config)
    if not isinstance(config["seed"], int) or config["seed"] < 0:
        raise InputError(f"seed: expected a whole number of 0 or more, got {config['seed']!r}.")
    data = config["data"]
    for section, key in ((config, "init"), (data, "root"), (data, "color_space")):
        if section.get(key) and (key != "color_space" or section[key].lower() != "srgb"):
            # So that the run resumes from any folder.
            section[key] = str(Path(section[key]).expanduser().absolute())
    if data.get("root") and (group := _FOR_OWN_DATA.get(data["_target_"])):
        log.warning(f"This is the demo's short schedule. For a full one, add data={group}.")
    processes.on_every_rank(_train, config)
