"""What a field means, told from its name."""

import re
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError, suggestion
from .text_layout import is_word, number

UNLABELLED = np.iinfo(np.int32).min
COLORS = ("red", "green", "blue")

_LABEL_NAMES = {
    *("label", "labels", "class", "classes", "classification", "classid", "labelid", "category"),
    *("semclass", "semantic", "semanticlabel", "semanticclass", "semlabel", "semantics"),
}
_NEVER_INPUT = re.compile(r"label|class|pred|confid|prob|sem|instance|seg|truth|categ|entropy|^gt")
# For each kind of input, the sets of fields that can supply it.
_INPUT_FIELDS: dict[str, list[tuple[str, ...]]] = {
    "color": [
        COLORS,
        ("r", "g", "b"),
        ("diffusered", "diffusegreen", "diffuseblue"),
        ("rf", "gf", "bf"),
    ],
    "intensity": [("intensity",), ("reflectance",), ("remission",), ("reflectivity",), ("i",)],
    "returns": [("returnnumber", "numberofreturns")],
    "normals": [("nx", "ny", "nz"), ("normalx", "normaly", "normalz")],
}
INPUT_KINDS = tuple(_INPUT_FIELDS)
# The same fields as "returns", for a model to which a scan without them is one of single returns.
ECHOES = "echoes"
_INPUT_FIELDS[ECHOES] = _INPUT_FIELDS["returns"]
_FIELD_COUNTS = {kind: len(sets[0]) for kind, sets in _INPUT_FIELDS.items()}


def field_count(kind: str) -> int:
    """How many fields supply an input."""
    return _FIELD_COUNTS.get(kind, 1)


def usual_names(kind: str) -> tuple[str, ...]:
    """Of the fields that supply an input, in order."""
    if kind in ("returns", ECHOES):
        return "return_number", "number_of_returns"
    return _INPUT_FIELDS.get(kind, [(kind,)])[0]


def plain(name: str) -> str:
    """Without letter case, separators and CloudCompare's prefix."""
    return re.sub(r"[\W_]", "", name.lower().removeprefix("scalar_"))


def find(names: Iterable[str], wanted: str) -> str | None:
    names = list(names)
    if wanted in names:
        return wanted
    return next((n for n in names if plain(n) == plain(wanted)), None)


def input_fields(names: Sequence[str], kind: str) -> list[str] | None:
    """The fields that supply an input: one of INPUT_KINDS, or else a field's own name."""
    for wanted in _INPUT_FIELDS.get(kind, [(kind,)]):
        found = [name for name in (find(names, each) for each in wanted) if name]
        if len(found) == len(wanted):
            return found
    return None


def is_label_like(name: str) -> bool:
    return bool(_NEVER_INPUT.search(plain(name)))


def likely_labels(names: Sequence[str]) -> list[str]:
    return [name for name in names if plain(name) in _LABEL_NAMES]


def label_field(path: Path, names: Sequence[str], chosen: str | None = None) -> str:
    listed = f"It has: {', '.join(names)}."
    if chosen:
        if name := find(names, chosen):
            return name
        nearest = suggestion(chosen, names)
        raise InputError(f"{path} has no field {chosen}. {listed} Set data.label_field. {nearest}")
    likely = likely_labels(names)
    if len(likely) == 1:
        return likely[0]
    guesses = likely or [name for name in names if is_label_like(name)] or names[3:]
    cause = f"has {len(likely)} fields that could be the label" if likely else "has no label field"
    remedy = f"Pass data.label_field={guesses[-1]}." if guesses else "Use labelled scans."
    raise InputError(f"{path} {cause}. {listed} {remedy}")


def code_of(label: int | str) -> int:
    """A label that is a word gets a code of its own, the same in every file and letter case."""
    if not isinstance(label, str):
        return label
    if not is_word(label := label.strip()):
        value = number(label)
        return int(value) if abs(value) < 2**31 and value == int(value) else UNLABELLED
    return 2**30 | zlib.crc32(label.casefold().encode(errors="replace")) >> 2


def class_codes(path: Path, name: str, values: np.ndarray) -> np.ndarray:
    """As int32, with UNLABELLED for NaN. A word has its `code_of`."""
    if values.dtype.kind in "UO" and values.ndim == 1:
        words, places = np.unique(values, return_inverse=True)
        return np.array([code_of(word) for word in words], np.int32)[places]
    if values.dtype.kind not in "iuf" or values.ndim != 1:
        raise InputError(f"{path}: its label field {name} does not hold one number per point.")
    if values.dtype.kind != "f" and values.dtype.itemsize < 4:
        return values.astype(np.int32)
    if values.dtype == np.uint32:
        return values.astype(np.int32)  # 2**32 - 1, PCL's "no label", becomes -1
    values = np.where(np.isnan(values), UNLABELLED, values)
    wrong = (values != values.round()) | (np.abs(values) > 2**31)
    if wrong.any():
        raise InputError(
            f"{path}: its label field {name} holds {values[wrong][0]:g}, which is no class "
            "code. Pass data.label_field to name another field, or correct the file."
        )
    return values.astype(np.int32)


def color_scale(peak: float, dtype: np.dtype) -> float:
    """The value that stands for full brightness in a file whose colours reach `peak`."""
    if peak <= 1 and dtype.kind == "f":
        return 1.0
    return 255.0 if peak <= 255 else max(65535.0, peak)
