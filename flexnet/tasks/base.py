"""What the two training tasks share: optimiser, schedule, weight averaging and validation."""

import abc
import copy
import math
from dataclasses import asdict
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, distributed, nn

from .. import __version__
from ..data.steps import StepData
from ..errors import InputError
from ..ops._checks import one_of
from ..report.evaluation import Evaluation
from ..report.loggers import Dashboard
from . import ranks
from .checkpoint import FORMAT_VERSION, Checkpoint
from .muon import MuonAdamW, is_hidden_matrix

_EPOCHS_PER_PICTURE = 4


class Task(LightningModule, abc.ABC):
    """Trains `model`, and scores and stores `average`, a running mean of its weights.

    `configs` has the "model" and "data" configs, which checkpoints store. The files in
    configs/task explain the other arguments.
    """

    name: str

    def __init__(
        self,
        model: nn.Module,
        data: StepData,
        configs: dict[str, Any],
        seed: int = 0,
        optimizer: str = "adamw",
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        schedule: str = "cosine",
        warmup: float = 0.04,
        average_decay: float = 0.99,
        clip: float = 1.0,
        compile: bool = False,
    ) -> None:
        super().__init__()
        one_of("optimizer", optimizer, "adamw", "muon")
        one_of("schedule", schedule, "cosine", "constant")
        self.model, self.average = model, copy.deepcopy(model).requires_grad_(False)
        self.data, self.configs, self.seed = data, configs, seed
        self.lr, self.weight_decay, self.schedule, self.warmup = lr, weight_decay, schedule, warmup
        self.average_decay, self.clip, self.muon = average_decay, clip, optimizer == "muon"
        self.latest: Evaluation | None = None  # this epoch's validation
        self.dashboards: list[Dashboard] = []  # the open ones, on the first rank
        if compile:
            self.model.compile()

    @abc.abstractmethod
    def loss(self, batch: dict[str, Tensor]) -> Tensor: ...

    @abc.abstractmethod
    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        """What a batch holds, such as "points", and how many."""

    @abc.abstractmethod
    def evaluate(self, items: list[Any], final: bool) -> Evaluation:
        """Scores `average`. Before the `final` time, it may leave out what is slow."""

    def start_from(self, checkpoint: Checkpoint) -> list[str]:
        """Takes over the weights that fit. Returns the names of those that stay new."""
        own = self.model.state_dict()
        weights = self._adapted(checkpoint)
        fitting = {n: w for n, w in weights.items() if n in own and w.shape == own[n].shape}
        for network in (self.model, self.average):
            network.load_state_dict(fitting, strict=False)
        return [name for name in own if name not in fitting]

    def _adapted(self, checkpoint: Checkpoint) -> dict[str, Tensor]:
        return checkpoint.weights

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained = [p for p in self.model.parameters() if p.requires_grad]
        matrices = [p for p in trained if self.muon and is_hidden_matrix(p)]
        rest = [p for p in trained if not (self.muon and is_hidden_matrix(p))]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "muon": True},
            {"params": [p for p in rest if p.dim() > 1]},
            {"params": [p for p in rest if p.dim() <= 1], "weight_decay": 0.0},
        ]
        # A fused step would hide the gradients' scale from clipping under float16.
        unscaled = getattr(self.trainer.precision_plugin, "scaler", None) is None
        return MuonAdamW(
            groups, self.lr, (0.9, 0.99), weight_decay=self.weight_decay, fused=unscaled or None
        )

    @property
    def total_steps(self) -> int:
        epochs, most = self.trainer.max_epochs or -1, self.trainer.max_steps
        batches = self.trainer.num_training_batches / self.trainer.accumulate_grad_batches
        return min((n for n in (epochs * math.ceil(batches), most) if n > 0), default=2**62)

    @property
    def learning_rate(self) -> float:
        step, total = self.global_step, self.total_steps
        rise = min(1.0, (step + 1) / max(min(self.warmup * total, 2000), 1))
        fall = (1 + math.cos(math.pi * step / total)) / 2 if self.schedule == "cosine" else 1
        return self.lr * rise * fall

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Nothing random or scheduled carries over from step to step, so resuming is exact.
        torch.manual_seed(hash((self.seed, self.global_rank, self.current_epoch, batch_idx)))
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.learning_rate

    def training_step(self, batch: dict[str, Tensor], batch_idx: int) -> Tensor:
        loss = self.loss(batch)
        if not loss.isfinite():
            raise InputError(
                f"The loss is {loss.item()} at step {self.global_step}, so training has stopped. "
                "Earlier checkpoints are intact. Lower task.lr, or use trainer.precision=32."
            )
        self.log_dict({"train/loss": loss.detach(), "lr": self.learning_rate}, batch_size=1)
        return loss

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        if self.clip:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.clip, foreach=True)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        decay = min(self.average_decay, self.global_step / (self.global_step + 9))
        super().optimizer_step(*args, **kwargs)
        means, latest = ([*m.parameters(), *m.buffers()] for m in (self.average, self.model))
        with torch.no_grad():
            for mean, value in zip(means, latest, strict=True):
                mean.lerp_(value, 1 - decay) if mean.is_floating_point() else mean.copy_(value)

    def on_train_epoch_end(self) -> None:
        # Whole files are scored here, outside Lightning's loop, where unequal shares would hang.
        due = (self.current_epoch + 1) % (self.trainer.check_val_every_n_epoch or 1) == 0
        self.latest = None
        if due or self.global_step >= self.total_steps:
            for buffer in self.average.buffers() if ranks.joined() else ():
                distributed.broadcast(buffer, 0)
            self.latest = self.evaluate(self.data.held_out["val"], final=False)
            self._publish_validation(self.latest)

    def _publish_validation(self, evaluation: Evaluation) -> None:
        scores = {f"val/{key}": value for key, value in evaluation.scores.items()}
        self.log_dict(scores, logger=False, batch_size=1)  # for callbacks such as early stopping
        # Lightning would log them only after the checkpoint, and a kill in between would lose them.
        for logger in self.loggers:
            logger.log_metrics(scores, self.global_step - 1)
        if (self.current_epoch + 1) % _EPOCHS_PER_PICTURE == 0:
            for dashboard in self.dashboards:
                dashboard.log_evaluation("val", evaluation, self.global_step - 1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(
            format_version=FORMAT_VERSION,
            flexnet_version=__version__,
            task=self.name,
            preprocessing=asdict(self.data.spec),
            weights=dict(self.average.state_dict()),
            **self.configs,
        )

    def check_resumable(self, checkpoint: Checkpoint) -> None:
        now = {"model": self.configs["model"], "preprocessing": asdict(self.data.spec)}
        changed = [
            k
            for s, new in now.items()
            for k, v in getattr(checkpoint, s).items()
            if new.get(k) != v
        ]
        if changed:
            raise InputError(
                f"This run cannot resume, because its {', '.join(changed)} changed. "
                "To continue from its weights, start a new run with init=CHECKPOINT."
            )
