"""Fine-tuning with other classes: each keeps the output weights of the class that it matches."""

import copy
import itertools
import logging
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...formats.clouds.classes import Codes

log = logging.getLogger(__name__)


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


def class_axes(network: nn.Module, run: Callable[[nn.Module], Tensor]) -> dict[str, int]:
    """For a network without a head: its tensors with a slice for each class, and along which axis.

    They are found by trial, since shifting their slices shifts the logits that `run` gives.
    """
    trial, random = copy.deepcopy(network).cpu(), torch.Generator().manual_seed(0)
    own = copy.deepcopy(trial.state_dict())
    for value in own.values():
        if value.is_floating_point():  # or a new batch norm's equal slices would pass unseen
            value += 0.1 * torch.rand(value.shape, generator=random)
    trial.load_state_dict(own)
    logits = run(trial)
    axes = {
        name: [axis for axis, size in enumerate(value.shape) if size == logits.shape[1]]
        for name, value in own.items()
    }
    names = [name for name in reversed(own) if axes[name]]
    layers = [list(each) for _, each in itertools.groupby(names, lambda n: n.rpartition(".")[0])]
    groups = [*layers, *itertools.accumulate(layers)]  # one layer, or the last few together
    for group, which in itertools.product(groups, (0, -1)):
        chosen = {name: axes[name][which] for name in group}
        trial.load_state_dict(own | {name: own[name].roll(1, at) for name, at in chosen.items()})
        if torch.allclose(run(trial), logits.roll(1, 1), rtol=1e-3, atol=1e-4):
            return chosen
    return {}


def with_matched_classes(new: Tensor, old: Tensor, axis: int, matches: list[list[int]]) -> Tensor:
    """`new`, where each class that has `matches` gets the mean of their slices of `old`."""
    rows, old = new.movedim(axis, 0).clone(), old.movedim(axis, 0)
    if rows.shape[1:] == old.shape[1:]:
        for row, earlier in enumerate(matches):
            if earlier:
                rows[row] = old[earlier].mean(0)
    return rows.movedim(0, axis)
