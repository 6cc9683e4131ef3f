"""Adapts the ready model to a user's labels, which may be a few painted patches."""

import copy
import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..data.clouds import labels
from ..data.clouds.crops import Crops
from ..data.clouds.settings import ScanSettings
from ..data.clouds.spec import ScanSpec
from ..formats.clouds.classes import ASPRS_NAMES, BRIDGE, Codes
from .replay import WithReplay
from .surfaces.wires import LINE_CLASSES

_UNCLASSIFIED, _OVERLAP = 1, 12
_SHARE_IF_TAUGHT = 0.15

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


def _give_way(stages: dict[str, Any], name: str, role: str | None) -> None:
    """Stages do not learn, so they must not outvote the network on a class that a user teaches.

    Not so for water: without the map's full say, the network takes flat land nearby for it.
    """
    if role == BRIDGE and "map" in stages:
        stages["map"]["decks"] = _SHARE_IF_TAUGHT
    if name in LINE_CLASSES and "surfaces" in stages:
        stages["surfaces"]["wires"] = False


class AirborneAdapter:
    """What `CloudData` asks of the `adapter` that a model file names."""

    def adapt(
        self,
        spec: ScanSpec,
        ready: ScanSpec,
        counts: Counter[int],
        settings: ScanSettings,
        has_asprs_codes: bool,
    ) -> Codes:
        """The new model's classes. If all of the `ready` ones stay, `spec` gets its stages too."""
        codes, spec.is_partly_labelled = adapted_classes(
            ready, counts, settings.classes, settings.ignored_codes
        )
        if not (has_asprs_codes or settings.classes):
            log.warning(
                "The scans' codes are taken to be ASPRS's. If they are not, pass data.classes."
            )
        if set(ready.class_names) <= set(codes):
            spec.stages = copy.deepcopy(ready.stages)
            spec.adapter, spec.is_airborne = ready.adapter, ready.is_airborne
            for each in ready.classes:
                if any(counts[code] for code in codes[each.name]):
                    _give_way(spec.stages, each.name, each.role)
        return codes

    def samples(self, crops: Crops) -> WithReplay:
        """For painted patches."""
        return WithReplay(crops)
