"""Makes ordinary command lines fit Hydra's override grammar."""

import os
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from .._files import PathLike, user_path
from ..errors import InputError

# The types of the keys that no dataclass of settings has.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(["ckpt", "input", "output", "output_dir", "resume", "init", "truth"], PathLike),
    **dict.fromkeys(["label_field", "mirror"], str),
    **dict.fromkeys(["plugins", "trainer.devices"], Sequence),
}
# These keys of `data` go as text so that names may have accents, and to replace, not merge.
YAML_KEYS = {
    "classes": "{name:[code,code],...}",
    "label_map": "{code:name,code:[name,name],...}",
    "output_codes": "{name:code,...}",
    "sources": "{name:{root:DIR,label_map:{...}},...}",
}
_FLAGS_WITH_VALUE = {"--config-name", "-cn", "--config-path", "-cp"}
_FLAGS_WITH_VALUE |= {"--cfg", "-c", "--package", "-p", "--info", "-i", "--experimental-rerun"}


def _literal(text: str) -> str:
    without_interpolation = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(without_interpolation, Quote.single).with_quotes()


def _text(value: str, sweeps: bool) -> str:
    exists = os.path.exists(value)  # noqa: PTH110, since Path's raises for a long text
    if re.fullmatch(r"'.*'|\".*\"", value) and not exists:
        value = value[1:-1]  # already quoted for Hydra
    choices = value.split(",") if sweeps and not exists else [value]
    return ",".join(_literal(f"{Path.home()}{c[1:]}" if c.startswith("~/") else c) for c in choices)


def _kinds(annotation: Any) -> set[Any]:
    """The alternatives of a type, without their parameters and without None."""
    options = annotation.__args__ if isinstance(annotation, types.UnionType) else [annotation]
    return {typing.get_origin(each) or each for each in options} - {types.NoneType}


def _override(argument: str, multirun: bool, type_of: Callable[[str], Any]) -> str:
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    if not equals and not key.startswith("~"):
        raise InputError(f"Expected key=value, got {argument}. Quote paths with blanks or a *.")
    if not equals or value == "null" or (name == "resume" and value.lower() in ("true", "false")):
        return argument
    if name.startswith("data.") and name.removeprefix("data.") in YAML_KEYS:
        return f"{key}={_literal(value)}"
    kinds = _kinds(_TYPES.get(name) or type_of(name))
    if os.PathLike in kinds and not (bool in kinds and value.lower() in ("true", "false")):
        if not value:
            raise InputError(f"{name} is empty. Pass {name}=PATH.")
        return f"{key}={_text(value, multirun and name in ('ckpt', 'init', 'data.root'))}"
    if str in kinds and kinds <= {str, int}:
        return f"{key}={_text(value, multirun)}"
    if Sequence in kinds and "," in value and not (multirun or value.startswith(("[", "'", '"'))):
        return _override(f"{key}=[{value}]", multirun, type_of)  # typed without its brackets
    if Mapping in _kinds(type_of(name.partition(".")[0])) and "." in name:
        key = f"++{name}"  # an entry of a setting that is empty by default
        argument = f"{key}={value}"
    try:
        OverridesParser.create().parse_override(argument)
    except HydraException:
        return f"{key}={_literal(value)}"
    return argument


class CommandLine(NamedTuple):
    flags: list[str]
    overrides: list[str]  # with every path as a literal string
    config_folders: list[Path]


def parse(arguments: list[str], type_of: Callable[[str], Any]) -> CommandLine:
    """`type_of` gives a key's annotation, if it has one."""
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
            overrides.append(_override(argument, multirun, type_of))
    if any(re.match("resume='", each) for each in overrides):
        # The run's own config decides which keys exist, and is checked once it is loaded.
        overrides = [re.sub(r"^(?=(task|data|model)\.)", "++", each) for each in overrides]
    return CommandLine(flags, overrides, folders)
