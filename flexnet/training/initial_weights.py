"""`init=`: finds which of a file's weights a network can take, and says what it took."""

import itertools
from collections.abc import Iterable, Mapping

from torch import Tensor, nn

from ..models import Backbone
from ..store.migrations import rename_last_layers

Weights = dict[str, Tensor]
_MOST_LISTED = 8


def is_in_head(name: str) -> bool:
    return name.startswith("head.")


def fitting(weights: Mapping[str, Tensor], network: nn.Module) -> Weights:
    """Those with the name and the shape of one of the network's own."""
    own = network.state_dict()
    return {n: value for n, value in weights.items() if n in own and value.shape == own[n].shape}


def renamed_for(network: nn.Module, weights: Mapping[str, Tensor]) -> Weights:
    """Under the network's own names, without a wrapper's prefix such as DDP's `module.`."""
    prefixes = {"": None}
    for name, depth in itertools.product(weights, (1, 2)):
        prefixes["".join(f"{part}." for part in name.split(".")[:-1][:depth])] = None
    candidates = []
    for added, removed in itertools.product(("", "backbone."), prefixes):
        inner = {
            added + name.removeprefix(removed): value
            for name, value in weights.items()
            if name.startswith(removed)
        }
        if isinstance(network, Backbone):
            rename_last_layers(inner)
        candidates.append(inner)
    shapes = {name: value.shape for name, value in network.state_dict().items()}
    return max(candidates, key=lambda each: sum(shapes.get(n) == w.shape for n, w in each.items()))


def layers_of(names: Iterable[str]) -> str:
    """A short list of the layers that these tensors belong to."""
    layers = list(dict.fromkeys(".".join(name.split(".")[:-1][:2]) or name for name in names))
    more = f" and {len(layers) - _MOST_LISTED} more" if len(layers) > _MOST_LISTED else ""
    return ", ".join(layers[:_MOST_LISTED]) + more or "none"


def misfit(weights: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> str:
    """A sentence on how a file's `weights` differ from a network's `own`."""
    for name, value in own.items():
        if name in weights and (theirs := list(weights[name].shape)) != list(value.shape):
            return f"{name} has the shape {theirs} in the file, and {list(value.shape)} here."
    return f"The file has the layers {layers_of(weights)}; the model has {layers_of(own)}."
