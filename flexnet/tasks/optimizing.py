"""The default optimiser and schedule, and the building of a user's own."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from .._building import parameters_of
from ..errors import InputError
from .muon import MuonAdamW


def default_optimizer(
    trained: list[nn.Parameter], muon: set[Tensor], lr: float, weight_decay: float, fused: bool
) -> torch.optim.Optimizer:
    matrices = [p for p in trained if p in muon]
    others = [p for p in trained if p not in muon]
    groups: list[dict[str, Any]] = [
        {"params": matrices, "muon": True},
        {"params": [p for p in others if p.dim() > 1]},
        {"params": [p for p in others if p.dim() <= 1], "weight_decay": 0.0},
    ]
    return MuonAdamW(groups, lr, (0.9, 0.99), weight_decay=weight_decay, fused=fused or None)


def schedule_factor(step: int, total: int, warmup: float, cosine: bool) -> float:
    rise = min(1.0, (step + 1) / max(min(warmup * total, 2000), 1))
    return rise * ((1 + math.cos(math.pi * step / total)) / 2 if cosine else 1)


def completed(key: str, factory: Callable[..., Any], first: Any, **defaults: Any) -> Any:
    """`factory(first)`, with those `defaults` that it names as arguments and has not bound."""
    target, bound = factory, {}
    if isinstance(factory, functools.partial):
        target, bound = factory.func, factory.keywords
    named = parameters_of(target)[0].keys() - bound.keys()
    try:
        return factory(first, **{name: defaults[name] for name in named & defaults.keys()})
    except (TypeError, ValueError) as error:
        raise InputError(f"task.{key}: {error}") from error


def scheduler_config(
    factory: Callable[..., Any], optimizer: Any, length: Any, monitor: str, every: int
) -> dict[str, Any]:
    """As Lightning takes it. The run is `length` long. `monitor` is logged `every` n epochs."""
    if getattr(factory, "func", factory) is ReduceLROnPlateau:
        scheduler = completed("scheduler", factory, optimizer, mode="max")
        return {"scheduler": scheduler, "interval": "epoch", "monitor": monitor, "frequency": every}
    return {
        "scheduler": completed("scheduler", factory, optimizer, total_steps=length, T_max=length)
    }
