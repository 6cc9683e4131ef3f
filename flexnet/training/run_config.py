"""Settles a run's config: what a resumed or fine-tuned run takes over, and what it is told anew."""

import copy
import logging
from collections.abc import Sequence
from pathlib import Path

from .._files import user_path
from .._process import is_first_rank
from ..errors import InputError
from ..pretrained import ready_model
from ..store import run_folder
from ..store.checkpoint import load_checkpoint
from ..store.instantiate import import_plugins, locate, parameters_of
from ..store.names import STORED_NAMES
from ..store.run_folder import Config
from . import hardware, trust

log = logging.getLogger(__name__)

_MOST_WORKERS = 8


def _with_given(config: Config, source: Config, keys: list[str]) -> Config:
    for key in keys:
        *sections, name = key.split(".")
        target, origin = config, source
        for section in sections:
            target, origin = target.setdefault(section, {}), origin.get(section, {})
        if name in origin:
            target[name] = origin[name]
    return config


def _resumed(config: Config, given: Sequence[str]) -> Config | None:
    """The run's own config, with the single settings, trainer and logger given now."""
    folder = Path(config["output_dir"] if config["resume"] is True else config["resume"])
    folder = folder.parent.parent if folder.suffix == ".ckpt" else folder
    if config["resume"] is True and not (folder / "config.yaml").exists():
        return None  # a job that the scheduler may restart, on its first start
    saved = run_folder.saved_config(folder)
    moved = "output_dir" in given and Path(config["output_dir"]).resolve() != folder.resolve()
    if moved or ("seed" in given and config["seed"] != saved["seed"]):
        raise InputError(
            f"A resumed run keeps its seed and its folder, {folder}. Use init= to branch off."
        )
    keys = [key for key in given if "." in key or key in ("logger", "trust", "plugins")]
    if "trainer" in given:
        keys += ["trainer.accelerator", "trainer.devices", "trainer.strategy"]
    resumed = _with_given(saved, config, keys)
    trust.check_resumed(folder, resumed, config)
    return resumed | {"output_dir": str(folder), "resume": True}


def _fine_tuned(config: Config, given: Sequence[str]) -> Config:
    """The checkpoint's architecture, unless the command line picks another."""
    start = load_checkpoint(config["init"], config["trust"], or_weights=True)
    if not start.task:
        return config
    if not locate("task", config["task"]["_target_"]).can_start_from(start):
        raise InputError(f"{start.path} is a model for {start.task}. Pass task={start.task}.")
    if "model" not in given:
        start.check_trust("model")
        model = {key: value for key, value in start.model.items() if key != "num_classes"}
        keys = [key for key in given if key.startswith("model.")]
        config = _with_given(config | {"model": model}, config, keys)
    if (ready := ready_model(config["init"])) and "experiment" not in given:
        for key, value in ready.adapting.items():
            section, name = key.split(".")
            is_given = any(f"{each}.".startswith(f"{key}.") for each in given)
            if name in config[section] and not is_given:
                config[section][name] = value
    return config


def _drop_other_networks_settings(config: Config, given: Sequence[str]) -> None:
    """An experiment's settings for its own network mean nothing to another that takes its place."""
    taken, open_ended = parameters_of(locate("model", config["model"].get("_target_", "")))
    networks = (locate("model", name) for name in STORED_NAMES if ".models." in name)
    ours = {name for network in networks for name in parameters_of(network)[0]}
    for name in sorted(ours & set(config["model"]) - set(taken)):
        if not open_ended and f"model.{name}" not in given:
            del config["model"][name]
            log.info(f"The experiment's model.{name} is left out: this model has no such setting.")


def _feed_the_gpu(config: Config, given: Sequence[str]) -> None:
    """Replaces the batch size and the workers where they are still the data module's defaults."""
    data = config["data"]
    kind = locate("data", data["_target_"])
    if not getattr(kind, "gpu_batch_size", None):
        return
    parameters = parameters_of(kind)[0]
    workers = min(_MOST_WORKERS, hardware.spare_cores(config["trainer"]))
    for name, value in {"batch_size": kind.gpu_batch_size, "num_workers": workers}.items():
        if f"data.{name}" not in given and data.get(name) == parameters[name].default:
            data[name] = value
            log.info(f"For a GPU, data.{name} is {value}  (to change: data.{name}=N)")


def settled(config: Config, given: Sequence[str]) -> Config:
    """`given` are the keys that were set on purpose, which win over those of a stored run."""
    config = copy.deepcopy(config)
    import_plugins(config.get("plugins"))
    if resumed := config["resume"] and _resumed(config, given):
        config = resumed
        import_plugins(config.get("plugins"))
    elif config["init"]:
        config = _fine_tuned(config, given)
    if {"experiment", "model"} <= set(given):
        _drop_other_networks_settings(config, given)
    if not resumed and hardware.device_type(config["trainer"]) == "cuda":
        _feed_the_gpu(config, given)
    if not isinstance(config["seed"], int) or config["seed"] < 0:
        raise InputError(f"seed: expected a whole number of 0 or more, got {config['seed']!r}.")
    data = config["data"]
    paths = [(data, "root"), (data, "color_space")]
    paths += [] if ready_model(config["init"]) else [(config, "init")]
    if not data.get("root") and isinstance(sources := data.get("sources"), dict):
        paths += [(source, "root") for source in sources.values() if isinstance(source, dict)]
    for section, key in paths:
        if section.get(key) and (key != "color_space" or section[key].lower() != "srgb"):
            # So that the run resumes from any folder.
            section[key] = str(user_path(section[key]).absolute())
    group = getattr(locate("data", data["_target_"]), "demo_of", None)
    if group and (data.get("root") or data.get("sources")) and is_first_rank():
        log.warning(f"This is the demo's short schedule. For a full one, add data={group}.")
    return config
