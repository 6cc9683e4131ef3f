"""Composes a command's config with Hydra, and explains what goes wrong in doing so."""

import codecs
import difflib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from ..errors import InputError, suggestion
from .arguments import for_hydra
from .failures import reported
from .sweeps import note_overrides

Config = dict[str, Any]

# Installed, the YAML lies inside the package. In a checkout, it lies beside it.
_PACKAGE = Path(__file__).resolve().parent.parent
CONFIGS = next(p for p in (_PACKAGE / "configs", _PACKAGE.parent / "configs") if p.is_dir())


def read_yaml(path: Path) -> tuple[str, Any]:
    """The text and the config of a file, in any encoding that editors commonly save."""
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    try:
        return text, OmegaConf.create(text)
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error


def _load_config(source: Any, config_path: str) -> ConfigResult:
    # Hydra's own loader misses the "# @package" line behind a byte order mark.
    text, config = read_yaml(Path(source.path, source._normalize_file_name(config_path)))
    header = source._get_header_dict(text)
    return ConfigResult(source.provider, f"file://{source.path}", config, header)


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    for key, value in config.items() if isinstance(config, dict) else ():
        yield f"{prefix}{key}"
        yield from _keys(value, f"{prefix}{key}.")


def known_keys(command: str) -> set[str]:
    """Every key that a shipped YAML file gives this command."""
    config = yaml.safe_load((CONFIGS / f"{command}.yaml").read_text())
    groups = [name for entry in config.pop("defaults") if isinstance(entry, dict) for name in entry]
    keys = {*_keys(config), *groups}
    for path in (path for group in groups for path in (CONFIGS / group).glob("*.yaml")):
        text = path.read_text()
        keys |= set(
            _keys(yaml.safe_load(text), "" if "_global_" in text else f"{path.parent.name}.")
        )
    return {key for key in keys if not re.search("defaults|_target_|^hydra", key)}


def _explain(error: Exception, command: str) -> str:
    text = str(error).partition("Config search path")[0].partition("    full_key")[0].strip()
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is needed. Pass {error.full_key}=..., or see --help."
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        return f"{group}={name} does not exist. {suggestion(name, error.options)}"
    if match := re.match(r"Could not override '(.+?)'", text):
        key, keys = match[1], known_keys(command)
        if key in keys:
            return f"{key} does not apply to the chosen {key.partition('.')[0]}. See --cfg job."
        nearest = [known for known in sorted(keys) if known.endswith(f".{key}")]
        nearest = nearest or difflib.get_close_matches(key, keys, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else "Add --cfg job to list them."
        return f"{key} is not a setting. {hint}"
    return " ".join(text.split())


def _parse_classes(text: str) -> Any:
    try:
        return yaml.safe_load(text.strip("'").replace(":", ": "))
    except yaml.YAMLError as error:
        raise InputError(f"data.classes: expected {{name:[code,code],...}}, got {text}.") from error


def given_keys() -> list[str]:
    """The keys and groups that the command line sets."""
    return [text.partition("=")[0].lstrip("+") for text in HydraConfig.get().overrides.task]


def _job(command: str, run: Callable[[Config], None], composed: DictConfig) -> None:
    try:
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(_explain(error, command)) from error
    known = {key for key in known_keys(command) if "." not in key}
    for key in set(config) - known:  # other keys may be a user's own variables
        if nearest := difflib.get_close_matches(key, known, n=1, cutoff=0.75):
            raise InputError(f"{key} is not a setting. Did you mean {nearest[0]}?")
    for key in {"overwrite", "trust"} & set(config):  # "no" would be a string, and so true
        if not isinstance(config[key], bool):
            raise InputError(f"{key}: expected true or false, got {config[key]!r}.")
    if isinstance(classes := (config.get("data") or {}).get("classes"), str):
        config["data"]["classes"] = _parse_classes(classes)
    if HydraConfig.get().mode != RunMode.MULTIRUN or "output_dir" not in config:
        run(config)
        return
    folder = HydraConfig.get().runtime.output_dir
    note_overrides(Path(folder), list(HydraConfig.get().overrides.task))
    try:
        with reported():
            run(config | {"output_dir": folder})
    except SystemExit as stop:
        if stop.code != 1:  # a run that fails leaves the others to go on, and shows in the table
            raise


def run_with_config(command: str, run: Callable[[Config], None]) -> None:
    flags, overrides = for_hydra(sys.argv[1:])
    for before, flag in zip(["", *flags], flags, strict=False):
        if before in ("--config-dir", "-cd") or flag.startswith("--config-dir="):
            sys.path.append(str(Path(flag.removeprefix("--config-dir=")).absolute()))

    @functools.wraps(run)
    def job(composed: DictConfig) -> None:
        with reported():  # here, or Hydra would put a line of its own before the message
            _job(command, run, composed)

    sources: Any = Plugins.instance().discover(ConfigSource)
    files = next(source for source in sources if source.scheme() == "file")
    with (
        mock.patch.object(sys, "argv", [sys.argv[0], *flags, *overrides]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
        mock.patch.object(files, "load_config", _load_config),
    ):
        try:
            hydra.main(str(CONFIGS), command, version_base="1.3")(job)()
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_explain(error, command)) from error
