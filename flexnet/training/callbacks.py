"""Checkpointing and progress."""

import contextlib
import io
import logging
import math
import signal
import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint as CheckpointCallback
from pytorch_lightning.plugins import TorchCheckpointIO

from .._files import write_bytes
from .._terminal import progress_bar
from ..report.evaluation import formatted, title_of
from ..store.checkpoint import read_checkpoint_file

log = logging.getLogger(__name__)


class _WatchesValidation(Callback):
    """Has the primary score of the present epoch, if that has been validated."""

    score: float | None = None

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        logged = trainer.callback_metrics.get(f"val/{task.primary_metric}")
        self.score = None if logged is None else float(logged)

    def on_train_epoch_start(self, trainer: Trainer, task: Any) -> None:
        self.score = None


class AtomicCheckpointIO(TorchCheckpointIO):
    """A kill or a full disk during a write leaves the file before it intact."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()  # torch's own file writer hides why a write failed
        torch.save(checkpoint, buffer)
        write_bytes(path, buffer.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint_file(path)


class KeepsSigtermHandler(Callback):
    """Puts back the handler of SIGTERM that Lightning replaces with one that stops the run."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, *_: Any) -> None:
        signal.signal(signal.SIGTERM, self.handler)


class Checkpoints(_WatchesValidation, CheckpointCallback):
    """After each epoch, writes last.ckpt, and best.ckpt if validation has improved.

    Lightning's `ModelCheckpoint` forgets the best score once a run's folder has moved, and would
    then replace best.ckpt with a worse one.
    """

    def __init__(self) -> None:
        self.best = -math.inf

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]

    def on_train_batch_end(self, trainer: Trainer, task: Any, *_: Any) -> None:
        if trainer.global_step >= task.total_steps:  # the final weights are validated in any case
            trainer.check_val_every_n_epoch, trainer.should_stop = 1, True

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        folder = Path(trainer.default_root_dir) / "checkpoints"
        sign = 1 if task.entry.mode == "max" else -1
        if self.score is not None and sign * self.score >= self.best - task.margin(self.score):
            self.best = max(self.best, sign * self.score)
            trainer.save_checkpoint(folder / "best.ckpt", weights_only=False)
        for dashboard in task.dashboards:
            dashboard.flush()
        trainer.save_checkpoint(folder / "last.ckpt", weights_only=False)


class Progress(_WatchesValidation):
    """A bar during each epoch and a line after it. Also logs the throughput."""

    def __init__(self) -> None:
        self.bars = contextlib.ExitStack()

    def on_train_epoch_start(self, trainer: Trainer, task: Any) -> None:
        super().on_train_epoch_start(trainer, task)
        self.title = f"Epoch {trainer.current_epoch + 1}/{trainer.max_epochs}"
        total = int(trainer.num_training_batches)
        self.advance = self.bars.enter_context(progress_bar(self.title, total))
        self.start, self.items, self.losses = time.perf_counter(), 0, list[float]()

    def on_train_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, _: int
    ) -> None:
        self.unit, count = task.batch_items(batch)
        self.items += count * trainer.world_size
        self.losses.append(float(outputs["loss"]) * trainer.accumulate_grad_batches)
        self.rate = self.items / (time.perf_counter() - self.start)
        self.advance(f"loss {self.losses[-1]:.3f}")
        task.log(
            f"train/{self.unit}_per_second", self.rate, logger=bool(trainer.loggers), batch_size=1
        )
        if trainer.is_last_batch:
            self.bars.close()

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        self.bars.close()
        if not self.losses:
            return
        parts = [f"loss {sum(self.losses) / len(self.losses):.3f}"]
        if self.score is not None:
            key = task.primary_metric
            parts.append(
                f"validation {title_of(key).partition(',')[0]} {formatted(key, self.score)}"
            )
        parts += [f"{self.rate:,.0f} {self.unit}/s", f"{time.perf_counter() - self.start:.0f} s"]
        log.info(f"{self.title}: {', '.join(parts)}")

    def on_exception(self, *_: Any) -> None:
        self.bars.close()
