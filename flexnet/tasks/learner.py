"""The training step of every task: optimiser, schedule, clipping and weight averaging."""

import abc
import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from ..errors import InputError
from ..ops.checks import one_of
from . import optimizing
from .muon import hidden_matrices


class Learner(LightningModule, abc.ABC):
    """The part of `Task` that trains. Its arguments are explained there."""

    def __init__(
        self,
        model: nn.Module,
        seed: int,
        optimizer: str | Callable[..., torch.optim.Optimizer],
        lr: float,
        weight_decay: float,
        schedule: str,
        warmup: float,
        average_decay: float,
        clip: float,
        scheduler: Callable[..., Any] | None,
        scheduler_interval: str,
    ) -> None:
        super().__init__()
        if not callable(optimizer):
            one_of("optimizer", optimizer, "adamw", "muon")
        one_of("schedule", schedule, "cosine", "constant")
        one_of("scheduler_interval", scheduler_interval, "step", "epoch")
        self.model, self.average = model, copy.deepcopy(model).requires_grad_(False)
        self.lr, self.weight_decay, self.schedule, self.warmup = lr, weight_decay, schedule, warmup
        self.seed, self.average_decay, self.clip = seed, average_decay, clip
        self.optimizer_choice, self.scheduler_choice = optimizer, scheduler
        self.scheduler_interval = scheduler_interval
        self._peak_rates: list[float] = []  # of each parameter group, if the schedule is ours

    @abc.abstractmethod
    def loss(self, batch: dict[str, Tensor]) -> Tensor: ...

    @property
    @abc.abstractmethod
    def primary_metric(self) -> str:
        """The score that ranks models. Higher is better."""

    def configure_optimizers(self) -> Any:
        trained = [p for p in self.parameters() if p.requires_grad]
        if callable(self.optimizer_choice):
            optimizer = optimizing.completed(
                "optimizer", self.optimizer_choice, trained, lr=self.lr
            )
        else:
            # A fused step would hide the gradients' scale from clipping under float16.
            fused = getattr(self.trainer.precision_plugin, "scaler", None) is None
            muon = hidden_matrices(self) if self.optimizer_choice == "muon" else set()
            optimizer = optimizing.default_optimizer(
                trained, muon, self.lr, self.weight_decay, fused
            )
        if self.scheduler_choice is None:
            self._peak_rates = [group["lr"] for group in optimizer.param_groups]
            return optimizer
        by_step, every = (
            self.scheduler_interval == "step",
            self.trainer.check_val_every_n_epoch or 1,
        )
        length = self.trainer.estimated_stepping_batches if by_step else self.trainer.max_epochs
        config = optimizing.scheduler_config(
            self.scheduler_choice, optimizer, length, f"val/{self.primary_metric}", every
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"interval": self.scheduler_interval} | config,
        }

    @property
    def total_steps(self) -> int:
        epochs, most = self.trainer.max_epochs or -1, self.trainer.max_steps
        batches = self.trainer.num_training_batches / self.trainer.accumulate_grad_batches
        per_epoch = math.ceil(batches) if math.isfinite(batches) else 0
        return min((n for n in (epochs * per_epoch, most) if n > 0), default=2**62)

    @property
    def learning_rate(self) -> float:
        """Of the built-in schedule."""
        shape = self.warmup, self.schedule == "cosine"
        return self.lr * optimizing.schedule_factor(self.global_step, self.total_steps, *shape)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Nothing random or scheduled carries over from step to step, so resuming is exact.
        torch.manual_seed(hash((self.seed, self.global_rank, self.current_epoch, batch_idx)))
        groups = self.trainer.optimizers[0].param_groups
        for group, peak in zip(groups, self._peak_rates, strict=False):
            group["lr"] = self.learning_rate * (peak / self.lr) if self.lr else peak

    def training_step(self, batch: dict[str, Tensor], batch_idx: int) -> Tensor:
        loss = self.loss(batch)
        if not math.isfinite(loss.item()):
            raise InputError(
                f"The loss is {loss.item()} at step {self.global_step}, so training has stopped. "
                "Earlier checkpoints are intact. Lower task.lr, or use trainer.precision=32."
            )
        rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        self._log({"train/loss": loss.detach(), "lr": rate})
        self._log({"train/epoch_loss": loss.detach()}, on_step=False, on_epoch=True)
        return loss

    def _log(self, values: dict[str, Any], **options: Any) -> None:
        self.log_dict(values, logger=bool(self.loggers), batch_size=1, **options)

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        if self.clip:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.clip, foreach=True)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        decay = min(self.average_decay, self.global_step / (self.global_step + 9))
        super().optimizer_step(*args, **kwargs)
        means, latest = ([*m.parameters(), *m.buffers()] for m in (self.average, self.model))
        floats, counters = (
            [[t for t in side if t.is_floating_point() == wanted] for side in (means, latest)]
            for wanted in (True, False)
        )
        with torch.no_grad():  # one call for each kind, since a GPU would wait for each tensor's
            if floats[0]:
                torch._foreach_lerp_(floats[0], floats[1], 1 - decay)
            if counters[0]:
                torch._foreach_copy_(counters[0], counters[1])
