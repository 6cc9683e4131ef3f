"""The commands' keys, with their defaults, types and help, from the dataclasses of settings."""

import dataclasses
import inspect
import re
from typing import Any

from ..tasks import table  # noqa: F401, for its rows
from ..training.task_table import TASKS, resolved

_PRODUCT_SETTINGS = "flexnet.survey.products.settings:ProductSettings"
# An entry under "Attributes:" in a docstring, with the lines that continue it.
_ATTRIBUTE = re.compile(r"^    (\w+): (.*(?:\n        .*)*)", re.MULTILINE)

Fields = dict[str, dataclasses.Field[Any]]


def settings_types(command: str) -> dict[str, Any]:
    """By task."""
    if command == "products":
        return {"products": resolved(_PRODUCT_SETTINGS)}
    entries = TASKS.values() if command in ("predict", "eval") else ()
    return {entry.name: resolved(entry.settings) for entry in entries if entry.settings}


def fields_of(kind: Any, command: str) -> Fields:
    """Those that the command takes. The precision is `trainer.precision` there."""
    fields = {each.name: each for each in dataclasses.fields(kind) if each.name != "precision"}
    return {name: fields[name] for name in (kind.for_scoring if command == "eval" else fields)}


def _fields(command: str) -> Fields:
    kinds = settings_types(command).values()
    return {name: field for kind in kinds for name, field in fields_of(kind, command).items()}


def defaults(command: str) -> dict[str, Any]:
    return {name: field.default for name, field in _fields(command).items()}


def annotation(command: str, key: str) -> Any:
    """None for a key that no dataclass has."""
    fields = _fields(command)
    if key.startswith("data."):
        kinds = [resolved(each.data_settings) for each in TASKS.values() if each.data_settings]
        fields = {f"data.{field.name}": field for k in kinds for field in dataclasses.fields(k)}
    return fields[key].type if key in fields else None


def explanations(kind: Any) -> dict[str, str]:
    texts = (inspect.cleandoc(base.__doc__ or "") for base in reversed(kind.__mro__))
    found = (entry for text in texts for entry in _ATTRIBUTE.findall(text))
    return {name: " ".join(text.split()) for name, text in found}
