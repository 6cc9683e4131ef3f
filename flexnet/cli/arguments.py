"""Makes ordinary command lines fit Hydra's override grammar."""

import re
from pathlib import Path
from typing import NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from .._files import user_path
from ..errors import InputError

_PATH_KEYS = {"ckpt", "input", "output", "output_dir", "resume", "init", "truth", "report"}
_PATH_KEYS |= {"data.root", "data.cache_dir", "products", "control", "boundary"}
# These keys of `data` go as text so that names may have accents, and to replace, not merge.
YAML_KEYS = {
    "classes": "{name:[code,code],...}",
    "label_map": "{code:name,code:[name,name],...}",
    "output_codes": "{name:code,...}",
    "sources": "{name:{root:DIR,label_map:{...}},...}",
}
_TEXT_KEYS = {"data.label_field", "label_field", "category", "mirror", "crs", "title"}
_TEXT_KEYS |= {f"data.{key}" for key in YAML_KEYS}
_TEXT_KEYS |= {"data.input_folder", "data.target_folder", "data.color_space"}
# Outside a sweep, these may be typed without their brackets.
_LIST_KEYS = {"keep", "units", "columns", "vegetation_heights", "plugins", "only"}
_LIST_KEYS |= {"trainer.devices", "data.units", "data.columns", "data.ignore", "data.inputs"}
_FLAGS_WITH_VALUE = {"--config-name", "-cn", "--config-path", "-cp"}
_FLAGS_WITH_VALUE |= {"--cfg", "-c", "--package", "-p", "--info", "-i", "--experimental-rerun"}


def _literal(text: str) -> str:
    without_interpolation = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(without_interpolation, Quote.single).with_quotes()


def _path(value: str, sweeps: bool) -> str:
    if re.fullmatch(r"'.*'|\".*\"", value) and not Path(value).exists():
        value = value[1:-1]  # already quoted for Hydra
    choices = value.split(",") if sweeps and not Path(value).exists() else [value]
    return ",".join(_literal(f"{Path.home()}{c[1:]}" if c.startswith("~/") else c) for c in choices)


def _override(argument: str, multirun: bool) -> str:
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    if not equals and not key.startswith("~"):
        raise InputError(f"Expected key=value, got {argument}. Quote paths with blanks or a *.")
    if not equals or value == "null" or (name == "resume" and value.lower() in ("true", "false")):
        return argument
    if name in _PATH_KEYS:
        if not value:
            raise InputError(f"{name} is empty. Pass {name}=PATH.")
        return f"{key}={_path(value, multirun and name in ('ckpt', 'init', 'data.root'))}"
    if name in _LIST_KEYS and "," in value and not (multirun or value.startswith(("[", "'", '"'))):
        return _override(f"{key}=[{value}]", multirun)
    if name in _TEXT_KEYS:
        return f"{key}={_literal(value)}"
    try:
        OverridesParser.create().parse_override(argument)
    except HydraException:
        return f"{key}={_literal(value)}"
    return argument


class CommandLine(NamedTuple):
    flags: list[str]
    overrides: list[str]  # with every path as a literal string
    config_folders: list[Path]


def parse(arguments: list[str]) -> CommandLine:
    flags, overrides, folders = [], [], []
    multirun = bool({"-m", "--multirun"} & set(arguments))
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if before in ("--config-dir", "-cd") or argument.startswith("--config-dir="):
            folders.append(user_path(argument.removeprefix("--config-dir=")).absolute())
            if not folders[-1].is_dir():
                raise InputError(f"--config-dir: {folders[-1]} is not a folder. Check the path.")
        elif argument in ("--config-dir", "-cd"):
            continue
        elif argument.startswith("-") or before in _FLAGS_WITH_VALUE:
            flags.append(argument)
        else:
            overrides.append(_override(argument, multirun))
    if any(re.match("resume='", each) for each in overrides):
        # The run's own config decides which keys exist, and is checked once it is loaded.
        overrides = [re.sub(r"^(?=(task|data|model)\.)", "++", each) for each in overrides]
    return CommandLine(flags, overrides, folders)
