"""Three separate things: a model's class names, each source's label map, and the output codes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import InputError, suggestion
from ...formats.clouds.classes import ASPRS_NAMES, Codes
from ...formats.clouds.fields import UNLABELLED, code_of

IGNORED = -1
MAX_CLASSES = 255


class LabelMap:
    """What one source's codes mean. A code under several classes means any one of them."""

    def __init__(self, codes: Codes) -> None:
        self.codes = codes
        codes = {name: list(map(code_of, group)) for name, group in codes.items()}
        self._known = np.array(
            sorted({code for group in codes.values() for code in group}), np.int64
        )
        # One row for each known code, and an empty last one for all others.
        table = np.array([np.isin(self._known, group) for group in codes.values()]).T
        self._table = np.vstack([table, np.zeros(len(codes), bool)])
        sizes = self._table.sum(1)
        self.has_sets = bool((sizes > 1).any())
        self._sole = np.where(sizes == 1, self._table.argmax(1), IGNORED)
        self._first = np.where(sizes > 0, self._table.argmax(1), IGNORED)

    def _rows(self, codes: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self._known, codes)
        return np.where(np.append(self._known, 0)[places] == codes, places, len(self._known))

    def candidates(self, codes: np.ndarray) -> np.ndarray:
        """(N, classes): whether each point may be of each class."""
        return self._table[self._rows(codes)]

    def indices(self, codes: np.ndarray) -> np.ndarray:
        """(N) int64, with IGNORED for a code of no class, or of several."""
        return self._sole[self._rows(codes)]

    def truth(self, codes: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """For scoring: the predicted class if the code allows it, else the code's first class."""
        rows = self._rows(codes)
        return np.where(self._table[rows, prediction], prediction, self._first[rows])

    def class_counts(self, counts: Mapping[int, int]) -> np.ndarray:
        """(classes). The points of a code are shared evenly among its classes."""
        allowed = self.candidates(np.array(list(counts), np.int64))
        return np.array(list(counts.values())) @ (allowed / allowed.sum(1, keepdims=True).clip(1))

    def sole_code(self, name: str) -> int | None:
        """The first code that means this class and no other."""
        group = np.array([code for code in self.codes[name] if isinstance(code, int)], np.int64)
        return next(iter(group[self.indices(group) != IGNORED].tolist()), None)


ANY_POINT = LabelMap({"any": [0]})  # of scans that are read without classes


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_word(code: Any) -> bool:
    return isinstance(code, str) and code[:1].isalpha()


def given_classes(classes: Mapping[str, int | Sequence[int]], ignore: Sequence[int]) -> Codes:
    """From the short form, which gives names and label map at once."""
    named = {str(name): _listed(codes) for name, codes in classes.items()}
    codes = [code for group in named.values() for code in group]
    if not all(type(code) is int or _is_word(code) for code in codes) or len(set(codes)) < len(
        codes
    ):
        raise InputError(
            "data.classes: expected whole codes, each in one class only, as in "
            "data.classes={ground:[2],vegetation:[3,4,5]}. For a code that may mean several "
            "classes, use data.label_map."
        )
    kept = {name: [c for c in group if code_of(c) not in ignore] for name, group in named.items()}
    return {name: group for name, group in kept.items() if group}


def names_in(label_map: Mapping[Any, Any]) -> list[str]:
    return [
        str(name) for names in label_map.values() if names is not None for name in _listed(names)
    ]


def mapped_classes(
    key: str, label_map: Mapping[Any, Any], names: Sequence[str], ignore: Sequence[int]
) -> Codes:
    """From the setting `key`, which gives each code a class, a list of them, or None."""
    codes: Codes = {name: [] for name in names}
    for code, meant in label_map.items():
        is_reversed = _is_word(code) and all(
            name.isdecimal() for name in names_in({code: meant}) or ["-"]
        )
        if is_reversed or not (_is_word(code) or str(code).removeprefix("-").isdecimal()):
            raise InputError(
                f"{key}: expected codes with their classes, as in {{2:ground,1:[car,tree]}}, "
                f"got the code {code!r}."
            )
        for name in names_in({code: meant}):
            if name not in codes:
                raise InputError(f"{key}: {name} is not a class. {suggestion(name, names)}")
            codes[name] += (
                [] if code_of(code) in ignore else [code if _is_word(code) else int(code)]
            )
    return codes


def found_classes(
    counts: Counter[int], ignore: Sequence[int] | None, asprs: bool, words: Mapping[int, str]
) -> Codes:
    """One class per code. By default, the codes that commonly mean "no label" are left out."""
    codes = sorted(set(counts) - {UNLABELLED})
    if ignore is None:
        ignore = [code for code in codes if code < 0 or code == (0 if asprs else 255)]
        ignore = ignore if len(codes) - len(ignore) >= 2 else []
    names = ASPRS_NAMES if asprs else {}
    kept = [code for code in codes if code not in ignore]
    numbered = {names.get(code, f"class {code}"): [code] for code in kept if code not in words}
    return numbered | {
        word: [word] for word in sorted(words[code] for code in kept if code in words)
    }


def settled_classes(
    classes: Mapping[str, Any] | Sequence[str] | None,
    label_maps: Sequence[Mapping[Any, Any] | None],
    counts: Counter[int],
    ignore: Sequence[int] | None,
    asprs: bool,
    words: Mapping[int, str],
) -> Codes:
    """Every class, with its codes in those of the sources whose label map is None."""
    if isinstance(classes, Mapping):
        return given_classes(classes, ignore or ())
    if classes is None and not any(label_maps):
        return found_classes(counts, ignore, asprs, words)
    if not all(label_maps):
        raise InputError(
            "The classes have names but no codes. Pass data.classes={ground:[2],trees:[4,5]}, "
            "or give data.label_map, or each source a label_map."
        )
    mentioned = [name for each in label_maps for name in names_in(each or {})]
    return {str(name): [] for name in classes or mentioned}


def output_codes(
    names: Sequence[str], maps: Sequence[LabelMap], given: Mapping[str, int]
) -> list[int]:
    """By default, a class is written as its own first code, in the first map that has one."""
    example = f"data.output_codes={{{names[0]}:2,...}}"
    for name, code in given.items():
        if name not in names:
            raise InputError(f"data.output_codes: {name} is not a class. {suggestion(name, names)}")
        if type(code) is not int or abs(code) >= 2**31:
            raise InputError(f"data.output_codes: expected a whole code for {name}, got {code!r}.")
    codes = []
    for name in names:
        own = (sole for each in maps if (sole := each.sole_code(name)) is not None)
        is_worded = any(isinstance(code, str) for each in maps for code in each.codes[name])
        if (
            chosen := given.get(name, next(own, names.index(name) + 1 if is_worded else None))
        ) is None:
            raise InputError(f"No code means {name} alone. Give it one to write, with {example}.")
        codes.append(chosen)
    for name, code in zip(names, codes, strict=True):
        if name not in given and codes.count(code) > 1:
            raise InputError(
                f"{name} and another class would both be written as {code}. Pass {example}."
            )
    return codes
