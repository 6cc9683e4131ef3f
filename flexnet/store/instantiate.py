"""Builds the object that a config names in `_target_`, and names any setting that is wrong."""

import contextlib
import functools
import importlib
import inspect
import os
import pkgutil
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping, MutableSequence, Sequence
from typing import Any, Self

from ..errors import InputError, suggestion
from .names import RENAMED, stored_name


def locate(section: str, target: str) -> Any:
    try:
        return pkgutil.resolve_name(RENAMED.get(target, target))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{section}._target_: {target} cannot be imported ({error}). "
            "Check its spelling, and that its folder is on PYTHONPATH."
        ) from error


def named_part(table: Mapping[str, str], name: str) -> Any:
    """The class of a stage or an adapter that a model file lists."""
    if name not in table:
        raise InputError(f"This model has the part {name}, which flexnet lacks. Upgrade flexnet.")
    return pkgutil.resolve_name(table[name])


def import_plugins(modules: Any) -> None:
    """Imports a user's modules, which register tasks and formats."""
    for module in [modules] if isinstance(modules, str) else modules or ():
        try:
            importlib.import_module(str(module))
        except ImportError as error:
            raise InputError(
                f"plugins: {module} cannot be imported ({error}). Check its spelling, and that "
                "its folder is on PYTHONPATH or is the --config-dir."
            ) from error


def parameters_of(target: Any) -> tuple[dict[str, inspect.Parameter], bool]:
    """Its named arguments, and whether it takes any other too.

    `**kwargs` are followed up the bases, and from there into the dataclass `settings_type`.
    """
    takers = [target]
    if inspect.isclass(target):
        if (target.__init__, target.__new__) == (object.__init__, object.__new__):
            return {}, False
        takers = [base for base in target.__mro__[:-1] if "__init__" in vars(base)]
    if hasattr(target, "settings_type"):
        takers = [base for base in takers if hasattr(base, "settings_type")]
        takers.append(target.settings_type)
    found: dict[str, inspect.Parameter] = {}
    for taker in takers:
        try:
            parameters = inspect.signature(taker).parameters.values()
        except ValueError:  # a built-in function, which does not tell
            break
        found = {p.name: p for p in parameters if p.kind != p.VAR_KEYWORD} | found
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            return found, False
    return found, True


def _fits(value: Any, annotation: Any) -> bool:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, each) for each in arguments)
    if origin is Callable:
        return callable(value)
    if origin is Sequence:
        return isinstance(value, list | tuple) and all(_fits(v, arguments[0]) for v in value)
    if origin is Mapping:
        return isinstance(value, Mapping)
    if origin is os.PathLike or (annotation is str and isinstance(value, os.PathLike)):
        return isinstance(value, os.PathLike)
    if annotation in (int, float):
        return isinstance(value, int | annotation) and not isinstance(value, bool)
    return isinstance(value, annotation) if annotation in (bool, str, type(None)) else True


def check_settings(section: str, target: Any, settings: Mapping[str, Any]) -> None:
    parameters, open_ended = parameters_of(target)
    prefix = f"{section}." if section else ""
    for name, value in settings.items():
        if name not in parameters and not open_ended:
            raise InputError(f"{prefix}{name} is not a setting. {suggestion(name, parameters)}")
        if name in parameters and not _fits(value, parameters[name].annotation):
            expected = inspect.formatannotation(parameters[name].annotation)
            expected = expected.replace("collections.abc.Sequence", "list")
            expected = re.sub(r"collections\.abc\.Mapping\[.*?\]", "dict", expected)
            raise InputError(f"{prefix}{name}: expected {expected}, got {value!r}.")


def _built(section: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_built(f"{section}.{at}", item) for at, item in enumerate(value)]
    return build(section, value) if isinstance(value, Mapping) and "_target_" in value else value


def call(section: str, target: Any, settings: Mapping[str, Any], /, **given: Any) -> Any:
    """`target(**settings)`, with those of `given` that it takes and that are not set otherwise."""
    parameters, open_ended = parameters_of(target)
    taken = {name: value for name, value in given.items() if name in parameters or open_ended}
    try:
        return target(**taken | dict(settings))
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"{section}: {error}") from error


def build(section: str, config: Mapping[str, Any], /, **given: Any) -> Any:
    """`config` has plain values, or further configs. `given` goes to those targets that take it.

    With `_partial_: true`, the result is the target with these arguments bound, not yet called.
    """
    if "_target_" not in config:
        raise InputError(f"{section} has no _target_, which names the class to build.")
    target = locate(section, config["_target_"])
    settings = {
        name: _built(f"{section}.{name}", value)
        for name, value in config.items()
        if name not in ("_target_", "_partial_")
    }
    check_settings(section, target, settings)
    if config.get("_partial_"):
        return functools.partial(target, **settings)
    return call(section, target, settings, **given)


def targets_in(config: Any) -> Iterator[str]:
    """All the code that `build` could run for this config."""
    if isinstance(config, Mapping):
        yield from (str(config[key]) for key in config if key == "_target_")
        config = list(config.values())
    for value in config if isinstance(config, list | tuple) else ():
        yield from targets_in(value)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list | tuple | MutableSequence):  # the last for Hydra's lists
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's numbers
        return value.tolist()
    return os.fspath(value)


def plain_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those settings that a checkpoint can hold: numbers, text, and lists and dicts of them."""
    kept = {}
    for name, value in settings.items():
        with contextlib.suppress(TypeError):
            kept[name] = _plain(value)
    return kept


class Rebuildable:
    """Remembers the plain arguments of its constructor, so that a checkpoint can build it again."""

    _arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        instance._arguments = plain_values(dict(zip(names, args, strict=False)) | kwargs)
        return instance

    def as_config(self) -> dict[str, Any]:
        return {"_target_": stored_name(type(self)), **self._arguments}


def config_of(part: object) -> dict[str, Any]:
    """How to build it again. Empty if it does not say."""
    return part.as_config() if isinstance(part, Rebuildable) else {}
