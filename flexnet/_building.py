"""Builds the object that a config names in `_target_`, and names any setting that is wrong."""

import inspect
import pkgutil
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from .errors import InputError, suggestion


def locate(section: str, target: str) -> Any:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{section}._target_: {target} cannot be imported ({error}). "
            "Check its spelling, and that its folder is on PYTHONPATH."
        ) from error


def _parameters(target: Any) -> tuple[dict[str, Any], bool]:
    """Each named argument's annotation, following **kwargs up the bases; and whether any goes."""
    found: dict[str, Any] = {}
    bases = target.__mro__[:-1] if inspect.isclass(target) else [target]
    for base in bases:
        if inspect.isclass(base) and "__init__" not in vars(base):
            continue
        parameters = inspect.signature(base).parameters.values()
        found = {p.name: p.annotation for p in parameters if p.kind != p.VAR_KEYWORD} | found
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            return found, False
    return found, True


def _fits(value: Any, annotation: Any) -> bool:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, each) for each in arguments)
    if origin is Sequence:
        return isinstance(value, list | tuple) and all(_fits(v, arguments[0]) for v in value)
    if origin is Mapping:
        return isinstance(value, Mapping)
    if annotation in (int, float):
        return isinstance(value, int | annotation) and not isinstance(value, bool)
    return isinstance(value, annotation) if annotation in (bool, str, type(None)) else True


def check_settings(section: str, target: Any, settings: Mapping[str, Any]) -> None:
    parameters, open_ended = _parameters(target)
    prefix = f"{section}." if section else ""
    for name, value in settings.items():
        if name not in parameters and not open_ended:
            raise InputError(f"{prefix}{name} is not a setting. {suggestion(name, parameters)}")
        if not _fits(value, annotation := parameters.get(name)):
            expected = inspect.formatannotation(annotation).replace(
                "collections.abc.Sequence", "list"
            )
            raise InputError(f"{prefix}{name}: expected {expected}, got {value!r}.")


def build(section: str, config: Mapping[str, Any], **given: Any) -> Any:
    """`config` has plain values, or further configs. `given` goes to those targets that take it."""
    if "_target_" not in config:
        raise InputError(f"{section} has no _target_, which names the class to build.")
    target = locate(section, config["_target_"])
    settings = {
        name: build(f"{section}.{name}", value) if names_code(value) else value
        for name, value in config.items()
        if name != "_target_"
    }
    check_settings(section, target, settings)
    parameters, open_ended = _parameters(target)
    given = {name: value for name, value in given.items() if name in parameters or open_ended}
    try:
        return target(**given | settings)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"{section}: {error}") from error


def names_code(value: Any) -> bool:
    return isinstance(value, Mapping) and "_target_" in value
