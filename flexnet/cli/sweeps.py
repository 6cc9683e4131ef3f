"""A --multirun sweep: where each job runs, what it tells a sweeper, and the study that ends it."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from ..errors import InputError
from ..store import study_folder
from .failures import reported

Config = dict[str, Any]


def _for_the_sweeper(folder: Path) -> float:
    """The run's validation score, negated if the sweeper seeks the other extreme than the task.

    A failure gets the worst there is, since NaN would stop Optuna.
    """
    from ..training.study import Study

    study = Study(folder.parent)
    run = next(run for run in study.runs if run.folder == folder)
    loss = study.loss(run) if run.metrics else math.inf
    return -loss if "max" in str(HydraConfig.get().sweeper.get("direction")) else loss


def run_job(run: Callable[[Config], Any], config: Config) -> float | None:
    """A training run that has finished is not run again, and one that has begun goes on."""
    overrides = study_folder.overrides_of(list(HydraConfig.get().overrides.task))
    folder = study_folder.folder_for(Path(HydraConfig.get().runtime.output_dir), overrides, config)
    config, is_training = config | {"output_dir": str(folder)}, "resume" in config
    if is_training:
        config["resume"] = config["resume"] or True
        if wandb := (config["logger"] or {}).get("wandb"):
            wandb["group"] = wandb.get("group") or study_folder.group_of(folder.parent)
    try:
        with reported():
            if not (is_training and (folder / "metrics.json").exists()):
                run(config)
    except SystemExit as stop:
        if stop.code != 1:  # a run that fails leaves the others to go on, and shows in the table
            raise
    return _for_the_sweeper(folder) if is_training else None


def _refuse_searched_repeats(searched: set[str], overrides: study_folder.Overrides) -> None:
    for key in ("seed", "data.fold"):
        if key in searched or not overrides.get(key, "0").isdigit():
            raise InputError(
                f"Optuna would search for the luckiest {key}. Give it one value, and then repeat "
                "the best trials in a plain sweep."
            )


class Comparison(Callback):
    """Hydra turns a callback's exceptions into warnings, so these stop with SystemExit."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        adds = OmegaConf.select(config, "resume") or OmegaConf.select(config, "overwrite")
        overrides = study_folder.overrides_of(list(config.hydra.overrides.task))
        with reported():
            if "optuna" in config.hydra.sweeper._target_:
                _refuse_searched_repeats({*(config.hydra.sweeper.get("params") or ())}, overrides)
            study_folder.start(
                Path(config.hydra.sweep.dir), overrides, "resume" in config, bool(adds)
            )

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        from ..training.study import Study
        from ..training.study_report import write_study

        with reported():
            study = Study(Path(config.hydra.sweep.dir))
            if study.runs:
                study.check_comparable()
                write_study(study)
        if not all(run.metrics for run in study.runs):
            raise SystemExit(1)
