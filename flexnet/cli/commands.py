"""What each command does with its config: one call into the library, and its messages."""

import functools
from collections.abc import Callable
from typing import Any

from .. import tasks
from .._process import importing, world
from .._terminal import print_table, printable
from ..errors import InputError
from ..store.checkpoint import load_checkpoint
from ..store.instantiate import import_plugins
from ..training import hardware, ranks
from ..training.task_table import entry_of, resolved
from . import schema
from .failures import reported
from .settings import Config, given_keys

_FOR_ANY_MODEL = {"ckpt", "input", "output", "output_dir", "overwrite", "trust", "plugins"}
_FOR_ANY_MODEL |= {"trainer", "data", "split"}


def _as_rank(job: Callable[..., Any], config: Config, *more: Any) -> Any:
    with reported():
        import_plugins(config.get("plugins"))
        return job(config, *more)


def _on_every_rank(job: Callable[..., Any], config: Config, *more: Any) -> list[Any]:
    ranks.adopt_slurm()
    count = len(hardware.local_devices(config["trainer"]))
    return ranks.launch(functools.partial(_as_rank, job, config, *more), count)


def _model_and_settings(config: Config, given: list[str]) -> tuple[Any, dict[str, Any]]:
    """The checkpoint, and those keys of the config that its kind of model takes."""
    checkpoint, trainer = load_checkpoint(config["ckpt"], config["trust"]), config["trainer"]
    names = resolved(entry_of(checkpoint).predictor).setting_names()
    if unused := sorted(set(given) & set(config) - set(names) - _FOR_ANY_MODEL):
        raise InputError(
            f"{unused[0]} does not apply to a model for {checkpoint.task}. Leave it out."
        )
    # Another task's default must not replace that of a setting with the same name.
    defaults = schema.defaults("predict")
    untouched = {key for key in defaults if config.get(key) == defaults[key] and key not in given}
    settings = {name: config[name] for name in names if name in config and name not in untouched}
    settings["precision"] = hardware.checked_precision(trainer["precision"])
    return checkpoint, settings | {"device": hardware.own_device(trainer)}


def _train(config: Config) -> None:
    with importing("pytorch_lightning"):
        from ..training.train import run_settled

    run_settled(config)


def train(config: Config) -> None:
    from ..training.run_config import settled

    # Settled here, because a resumed run may ask for other ranks than this command line does.
    with importing("pytorch_lightning"):
        config = settled(config, given_keys())
    _on_every_rank(_train, config)


def _evaluate(config: Config, given: list[str]) -> None:
    with importing("pytorch_lightning"):
        from ..data import steps  # noqa: F401, which every data module needs

    checkpoint, settings = _model_and_settings(config, given)
    chosen = {key: config[key] for key in ("data", "split", "output_dir", "overwrite")}
    tasks.evaluate(checkpoint, **chosen, **settings)


def _predict(config: Config, given: list[str]) -> list[str]:
    from ..tasks.loading import load

    checkpoint, settings = _model_and_settings(config, given)
    paths = config["input"], config["output"]
    summary = load(checkpoint, **settings).predict_files(*paths, config["overwrite"])
    rank, count = world()
    print(printable(f"{f'Rank {rank}: ' if count > 1 else ''}{summary}: {config['output']}"))
    return list(summary.failed.values())


def predict(config: Config) -> None:
    # Failures are returned, not raised, so that one rank's do not stop the others.
    by_rank = _on_every_rank(_predict, config, given_keys())
    if failures := {cause for causes in by_rank for cause in causes}:
        raise InputError("\n  ".join(["These files failed:", *sorted(failures)]))


def export(config: Config) -> None:
    import_plugins(config["plugins"])
    own = config.keys() - _FOR_ANY_MODEL | {"input"}
    settings = {name: config[name] for name in own if config[name] is not None}
    tasks.export_model(
        config["ckpt"], config["output"], config["trust"], config["overwrite"], **settings
    )


def view(config: Config) -> None:
    from . import viewer

    import_plugins(config["plugins"])
    viewer.view(config)


def info(_config: Config) -> None:
    import torch

    from ..ops.selfcheck import check_backends
    from ..store.run_folder import versions

    threads = {"threads": torch.get_num_threads()}
    print_table("Versions", ["Package", "Version"], (versions() | threads).items())
    states = check_backends()
    print_table("Kernels", ["Backend", "State"], [(each.name, each.state) for each in states])
    if any(each.is_wrong for each in states):
        raise InputError(
            "A backend gives wrong results. FLEXNET_ISA=baseline picks the plainest one."
        )


def download(config: Config) -> None:
    from ..data import download

    download.download(config["dataset"], config["mirror"], config["output"])


COMMANDS: dict[str, Callable[[Config], Any]] = {
    "train": train,
    "eval": lambda config: _on_every_rank(_evaluate, config, given_keys()),
    "predict": predict,
    "export": export,
    "view": view,
    "info": info,
    "download": download,
}
