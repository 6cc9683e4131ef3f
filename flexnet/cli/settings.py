"""Composes a command's config with Hydra, and explains what goes wrong in doing so."""

import argparse
import contextlib
import difflib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from ..errors import InputError, suggestion
from . import config_source, schema
from .arguments import YAML_KEYS, CommandLine, parse
from .class_names import with_blanks, with_names_quoted
from .failures import reported
from .sweeps import run_job
from .usage import CONFIGS

Config = dict[str, Any]


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    for key, value in config.items() if isinstance(config, dict) else ():
        yield f"{prefix}{key}"
        yield from _keys(value, f"{prefix}{key}.")


def _primary_config(command: str) -> Config:
    return yaml.safe_load((CONFIGS / f"{command}.yaml").read_text("utf-8"))


@functools.cache
def known_keys(command: str) -> set[str]:
    """Every key that a shipped YAML file or a dataclass of settings gives this command."""
    config = _primary_config(command)
    groups = [name for entry in config.pop("defaults") if isinstance(entry, dict) for name in entry]
    keys = {*_keys(config), *groups, *schema.defaults(command)}
    for path in (path for group in groups for path in (CONFIGS / group).glob("*.yaml")):
        text = path.read_text("utf-8")
        keys |= set(
            _keys(yaml.safe_load(text), "" if "_global_" in text else f"{path.parent.name}.")
        )
    return {key for key in keys if not re.search("defaults|_target_|^hydra", key)}


def _not_a_setting(key: str, command: str) -> str:
    if key in (keys := known_keys(command)):
        return f"{key} does not apply to the chosen {key.partition('.')[0]}. See --cfg job."
    nearest = [known for known in sorted(keys) if known.endswith(f".{key}")]
    nearest = nearest or difflib.get_close_matches(key, keys, n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else "Add --cfg job to list them."
    return f"{key} is not a setting. {hint}"


def _explain(error: Exception, command: str, typed: list[str]) -> str:
    """`typed` are the keys on the command line."""
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is needed. Pass {error.full_key}=..., or see --help."
    if isinstance(error, MissingConfigException):
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        remedy = suggestion(name, error.options) if error.options else "Check --config-dir."
        return f"{group}={name} does not exist. {remedy}".removeprefix("=")
    if isinstance(cause := error.__cause__, ConfigAttributeError | ConfigKeyError):
        absent = str(cause.full_key)
        return _not_a_setting(
            next((k for k in typed if k.startswith(f"{absent}.")), absent), command
        )
    return " ".join(str(error).split())


def _parse_yaml(key: str, text: str) -> Any:
    try:
        return yaml.safe_load(with_names_quoted(with_blanks(text.strip("'"), key), key))
    except yaml.YAMLError as error:
        raise InputError(f"data.{key}: expected {YAML_KEYS[key]}, got {text}.") from error


def given_keys() -> list[str]:
    """The keys and groups that the command line sets."""
    return [text.partition("=")[0].lstrip("+") for text in HydraConfig.get().overrides.task]


def _job(command: str, run: Callable[[Config], None], composed: DictConfig) -> float | None:
    try:
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(_explain(error, command, [])) from error
    primary = _primary_config(command)
    known = {*primary, *schema.defaults(command), *HydraConfig.get().runtime.choices}
    for key in set(config) - known:  # other keys may be a user's own variables
        if nearest := difflib.get_close_matches(key, known - {"defaults"}, n=1, cutoff=0.75):
            raise InputError(f"{key} is not a setting. Did you mean {nearest[0]}?")
    for key, default in primary.items():
        if (default == "???" or key == "output_dir") and config[key] is None:
            raise InputError(f"{key} is needed, and cannot be null. Pass {key}=..., or see --help.")
    for key in {"overwrite", "trust"} & set(config):  # "no" would be a string, and so true
        if not isinstance(config[key], bool):
            raise InputError(f"{key}: expected true or false, got {config[key]!r}.")
    for key in YAML_KEYS:
        if isinstance(text := (config.get("data") or {}).get(key), str):
            config["data"][key] = _parse_yaml(key, text)
    if HydraConfig.get().mode != RunMode.MULTIRUN or "output_dir" not in config:
        run(config)
        return None
    return run_job(run, config)


@contextlib.contextmanager
def _handed_to_hydra(line: CommandLine) -> Iterator[None]:
    """`hydra.main` takes its arguments from sys.argv, and raises errors only if it is told to."""
    arguments, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR", "0")
    config_source.register()
    sys.argv = [arguments[0], *line.flags, *line.overrides]
    os.environ["HYDRA_FULL_ERROR"], config_source.OurFolders.folders = "1", line.config_folders
    # Python 3.14 checks each help text as it is added, and one of Hydra 1.3's is no string.
    parser: Any = argparse.ArgumentParser
    parser._check_help = lambda *_: None
    try:
        yield
    finally:
        del parser._check_help  # which leaves that of its base class
        sys.argv = arguments
        os.environ["HYDRA_FULL_ERROR"], config_source.OurFolders.folders = full_error, None


def run_with_config(command: str, run: Callable[[Config], None]) -> None:
    line = parse(sys.argv[1:], functools.partial(schema.annotation, command))
    for at, text in enumerate(line.overrides):  # which a task of the user's own need not list
        if text.startswith("task.") and text.partition("=")[0] in known_keys(command):
            line.overrides[at] = f"++{text}"
    ConfigStore.instance().store("settings", schema.defaults(command))

    def job(composed: DictConfig) -> float | None:
        sys.path += [str(f) for f in line.config_folders if str(f) not in sys.path]  # on a cluster
        with reported():  # here, or Hydra would put a line of its own before the message
            return _job(command, run, composed)

    with _handed_to_hydra(line):
        try:
            hydra.main(str(CONFIGS), command, version_base="1.3")(job)()
        except (HydraException, OmegaConfBaseException) as error:
            typed = [text.partition("=")[0] for text in line.overrides]
            raise InputError(_explain(error, command, typed)) from error
