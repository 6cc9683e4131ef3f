"""The classes of a model that is adapted to other labels."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...formats.clouds.classes import ASPRS_NAMES, Codes
from . import labels
from .spec import ScanSpec

_UNCLASSIFIED, _OVERLAP = 1, 12

log = logging.getLogger(__name__)


def _ignored(counts: Counter[int], ignore: Sequence[int] | None, named: Codes) -> list[int]:
    if ignore is not None:
        return list(ignore)
    asked_for = {code for codes in named.values() for code in codes}
    ignored = {0, _OVERLAP, 255, *(code for code in counts if code < 0)} - asked_for
    share = counts[_UNCLASSIFIED] / max(counts.total(), 1)
    if share > 0.5:
        remedy = "Pass data.ignore=[0,1] if so"
        if _UNCLASSIFIED not in asked_for:
            ignored.add(_UNCLASSIFIED)
            remedy = "It is left out. To learn it as a class, pass data.ignore=[0]"
        log.warning(
            f'{share:.0%} of the points have class 1, which probably means "not painted". {remedy}.'
        )
    return sorted(ignored)


def adapted_classes(
    ready: ScanSpec, counts: Counter[int], classes: Any, ignore: Sequence[int] | None
) -> tuple[Codes, bool]:
    """The classes with their codes, and whether most points have no label.

    The ready model's classes stay, and a code that it does not know adds one. Only `classes` that
    cover most of the points replace them.
    """
    ignored = _ignored(counts, ignore, labels.given_classes(classes or {}, ()))
    named = labels.given_classes(classes or {}, ignored)
    taken = {code for codes in named.values() for code in codes}
    if sum(counts[code] for code in taken) > counts.total() / 2:
        return named, False
    merged = {
        name: [code for code in codes if code not in taken and code not in ignored]
        for name, codes in ready.codes.items()
    }
    merged |= {name: [*codes, *merged.get(name, [])] for name, codes in named.items()}
    known = {code for codes in merged.values() for code in codes}
    if not named:
        new = sorted(set(counts) - known - set(ignored) - {labels.UNLABELLED})
        merged |= {ASPRS_NAMES.get(code, f"class {code}"): [code] for code in new}
        known |= set(new)
    return merged, sum(counts[code] for code in known) <= counts.total() / 2


def _is_nameless(name: str) -> bool:
    return bool(re.fullmatch(r"class -?\d+", name))


def _without_height(name: str) -> str:
    return re.sub(r"^(low|medium|high) (?=vegetation$)", "", name.casefold())


def _one_vegetation(codes: Sequence[Any]) -> set[Any]:
    return {5 if code in (3, 4) else code for code in codes}


def matching_classes(now: Codes, before: Codes) -> list[list[int]]:
    """For each class, the rows of the earlier ones that mean the same.

    Names decide. Codes do only where a class has no name, because they differ between surveys.
    """
    rows, by_code, earlier = [], [], list(enumerate(before))
    for name, codes in now.items():
        is_named = not _is_nameless(name)
        found = [at for at, old in earlier if is_named and old.casefold() == name.casefold()]
        if not found and _without_height(name) == "vegetation":
            found = [at for at, old in earlier if _without_height(old) == "vegetation"]
        if not found:
            unnamed = [(at, before[n]) for at, n in earlier if not is_named or _is_nameless(n)]
            found = [at for at, old in unnamed if set(old) & set(codes)]
            found = found or [
                at for at, old in unnamed if _one_vegetation(old) & _one_vegetation(codes)
            ]
            by_code += [f"{name} from {list(before)[at]}" for at in found]
        rows.append(found)
    if by_code:
        log.warning(
            f"Without names, classes take over weights by their codes: {', '.join(by_code)}. "
            "If the codes meant something else, name the classes in data.classes."
        )
    return rows
