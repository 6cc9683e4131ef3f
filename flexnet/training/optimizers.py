"""A task's optimiser and learning-rate schedule, built in or a user's, and its weight average."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ..errors import InputError
from ..ops._internal.checks import one_of
from ..store.instantiate import parameters_of
from .muon import MuonAdamW, hidden_matrices
from .task_table import TaskEntry


@dataclass(frozen=True)
class TaskSettings:
    """What every task takes. The files in configs/task explain each."""

    seed: int = 0
    optimizer: str | Callable[..., Optimizer] = "adamw"  # or a function of the parameters
    lr: float = 1e-3
    weight_decay: float = 0.0
    schedule: str = "cosine"
    warmup: float = 0.04
    scheduler: Callable[..., Any] | None = None  # a function of the optimiser
    scheduler_interval: str = "step"
    average_decay: float = 0.99
    clip: float = 1.0
    compile: bool = False

    def __post_init__(self) -> None:
        if not callable(self.optimizer):
            one_of("optimizer", self.optimizer, "adamw", "muon")
        one_of("schedule", self.schedule, "cosine", "constant")
        one_of("scheduler_interval", self.scheduler_interval, "step", "epoch")


def _completed(key: str, factory: Callable[..., Any], first: Any, **defaults: Any) -> Any:
    """`factory(first)`, with those `defaults` that it names as arguments and has not bound."""
    target, bound = factory, {}
    if isinstance(factory, functools.partial):
        target, bound = factory.func, factory.keywords
    named = parameters_of(target)[0].keys() - bound.keys()
    try:
        return factory(first, **{name: defaults[name] for name in named & defaults.keys()})
    except (TypeError, ValueError) as error:
        raise InputError(f"task.{key}: {error}") from error


def optimizer_for(
    module: nn.Module, settings: TaskSettings, trainer: Trainer, rates: Mapping[nn.Parameter, float]
) -> Optimizer:
    """`rates` has the parameters with a learning rate of their own. Their groups come last."""
    by_rate: dict[float | None, list[nn.Parameter]] = {None: []}
    for parameter in (p for p in module.parameters() if p.requires_grad):
        by_rate.setdefault(rates.get(parameter), []).append(parameter)
    parts = [({} if lr is None else {"lr": lr}, members) for lr, members in by_rate.items()]
    if callable(settings.optimizer):
        given = [own | {"params": members} for own, members in parts] if rates else by_rate[None]
        return _completed("optimizer", settings.optimizer, given, lr=settings.lr)
    muon = hidden_matrices(module) if settings.optimizer == "muon" else set()
    groups: list[dict[str, Any]] = []
    for own, members in parts:
        others = [p for p in members if p not in muon]
        groups += [
            own | {"params": [p for p in members if p in muon], "muon": True},
            own | {"params": [p for p in others if p.dim() > 1]},
            own | {"params": [p for p in others if p.dim() <= 1], "weight_decay": 0.0},
        ]
    # A fused step would hide the gradients' scale from clipping under float16.
    fused = None if getattr(trainer.precision_plugin, "scaler", None) else True
    decay = settings.weight_decay
    return MuonAdamW(groups, settings.lr, (0.9, 0.99), weight_decay=decay, fused=fused)


def scheduled_rate(settings: TaskSettings, step: int, total: int) -> float:
    rise = min(1.0, (step + 1) / max(min(settings.warmup * total, 2000), 1))
    fall = (1 + math.cos(math.pi * step / total)) / 2 if settings.schedule == "cosine" else 1
    return settings.lr * (rise * fall)


def scheduler_for(
    optimizer: Any, settings: Any, trainer: Trainer, task: TaskEntry
) -> dict[str, Any]:
    """A user's own, as Lightning takes it."""
    factory, interval = settings.scheduler, settings.scheduler_interval
    if getattr(factory, "func", factory) is ReduceLROnPlateau:
        scheduler = _completed("scheduler", factory, optimizer, mode=task.mode)
        every, monitor = trainer.check_val_every_n_epoch or 1, f"val/{task.primary_metric}"
        return {"scheduler": scheduler, "interval": "epoch", "monitor": monitor, "frequency": every}
    length = trainer.estimated_stepping_batches if interval == "step" else trainer.max_epochs
    scheduler = _completed("scheduler", factory, optimizer, total_steps=length, T_max=length)
    return {"scheduler": scheduler, "interval": interval}


class _Tensors:
    """Those of a network. Walking its modules in each step would cost more than the sums."""

    def __init__(self, network: nn.Module) -> None:
        self.parameters = list(network.parameters())
        # By name, since a layer may put another tensor in a buffer's place.
        places = (name.rpartition(".") for name, _ in network.named_buffers())
        self.buffers = [(network.get_submodule(path), name) for path, _, name in places]

    def floats_and_counters(self) -> tuple[list[Tensor], list[Tensor]]:
        tensors = [*self.parameters, *(getattr(*place) for place in self.buffers)]
        floats = [tensor for tensor in tensors if tensor.is_floating_point()]
        return floats, [tensor for tensor in tensors if not tensor.is_floating_point()]


class WeightAverage:
    """Moves `average` towards `model`, for as long as neither gets other layers or parameters.

    torch's `AveragedModel`, which Lightning uses, takes several times as long even on a CPU.
    """

    def __init__(self, average: nn.Module, model: nn.Module) -> None:
        self.average, self.model = _Tensors(average), _Tensors(model)

    @torch.no_grad()
    def move(self, share: float) -> None:
        """One call for all floats and one for all counters, since a GPU would wait for each."""
        means, counters = self.average.floats_and_counters()
        latest, latest_counters = self.model.floats_and_counters()
        if means:
            torch._foreach_lerp_(means, latest, share)
        if counters:
            torch._foreach_copy_(counters, latest_counters)
