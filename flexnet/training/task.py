"""The LightningModule that tasks share: its steps, data, scoring and checkpoints."""

import abc
import copy
import math
from dataclasses import asdict, fields
from typing import Any, Self

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, distributed, nn

from .._version import __version__
from ..data.splits import Carved, changed_files
from ..data.steps import HeldOut, StepData
from ..errors import InputError
from ..report.evaluation import Evaluation
from ..report.loggers import Dashboard, dashboards_among
from ..store.building import Rebuildable
from ..store.checkpoint import Checkpoint, load_checkpoint, read_checkpoint_file
from ..store.migrations import FORMAT_VERSION
from . import optimizing, ranks
from .entries import TASKS, resolved

_EPOCHS_PER_PICTURE = 4
_NOT_SETTINGS = ("model", "data", "configs")


class Task(LightningModule, Rebuildable, abc.ABC):
    """Trains `model`, and scores and stores `average`, a running mean of its weights.

    It logs "train/loss", and each score as "val/NAME" or "test/NAME".

    Args:
        data: prepared here if it is not yet. A module that was loaded has none until it is fitted.
        configs: how checkpoints rebuild "model" and "data". By default, from their own arguments.
        settings: the keys of `task` in a config, such as `lr` and `optimizer`.
    """

    name: str  # in the table of tasks
    settings_type: type = optimizing.TaskSettings

    def __init__(
        self,
        model: nn.Module,
        data: StepData | None = None,
        configs: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.settings: Any = self.settings_type(**settings)
        self.model, self.average = model, copy.deepcopy(model).requires_grad_(False)
        self._peak_rates: list[float] = []  # of each parameter group, if the schedule is ours
        self.data: Any = data
        self.configs = dict(configs or {})
        self.latest: Evaluation | None = None  # this epoch's validation
        self._loaded: Checkpoint | None = None
        if isinstance(data, StepData) and not data.is_prepared:
            data.prepare()
        if self.settings.compile:
            self.model.compile()

    @abc.abstractmethod
    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """What a training step minimises, from `self.model`."""

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        """What a batch holds, such as "points", and how many."""
        return "samples", len(next(iter(batch.values())))

    @property
    def primary_metric(self) -> str:
        return TASKS[self.name].primary_metric

    @property
    def preprocessing(self) -> dict[str, Any]:
        if self.data is None and self._loaded is None:
            raise InputError(f"{type(self).__name__} needs data=, or load_from_checkpoint.")
        return self._loaded.preprocessing if self._loaded else asdict(self.data.spec)

    @property
    def dashboards(self) -> list[Dashboard]:
        return dashboards_among(self.loggers)

    def predictor(self, **settings: Any) -> Any:
        """`average`, ready for arrays and files, as `flexnet.load` would give it."""
        kind = resolved(TASKS[self.name].predictor)
        return kind(self.average, kind.spec_type(**self.preprocessing), **settings)

    def evaluate(self, items: list[Any], final: bool) -> Evaluation:
        """Scores `average`. Before the `final` time, it may leave out what is slow."""
        return resolved(TASKS[self.name].score)(self.predictor(), items)

    # Training

    def configure_optimizers(self) -> Any:
        optimizer = optimizing.optimizer_for(self, self.settings, self.trainer)
        if self.settings.scheduler is None:
            self._peak_rates = [group["lr"] for group in optimizer.param_groups]
            return optimizer
        monitor = f"val/{self.primary_metric}"
        scheduler = optimizing.scheduler_for(optimizer, self.settings, self.trainer, monitor)
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    @property
    def total_steps(self) -> int:
        epochs, most = self.trainer.max_epochs or -1, self.trainer.max_steps
        batches = self.trainer.num_training_batches / self.trainer.accumulate_grad_batches
        per_epoch = math.ceil(batches) if math.isfinite(batches) else 0
        return min((n for n in (epochs * per_epoch, most) if n > 0), default=2**62)

    @property
    def learning_rate(self) -> float:
        """Of the built-in schedule."""
        return optimizing.scheduled_rate(self.settings, self.global_step, self.total_steps)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Nothing random or scheduled carries over from step to step, so resuming is exact.
        torch.manual_seed(
            hash((self.settings.seed, self.global_rank, self.current_epoch, batch_idx))
        )
        groups, lr = self.trainer.optimizers[0].param_groups, self.settings.lr
        for group, peak in zip(groups, self._peak_rates, strict=False):
            group["lr"] = self.learning_rate * (peak / lr) if lr else peak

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
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.clip, foreach=True)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        decay = min(self.settings.average_decay, self.global_step / (self.global_step + 9))
        super().optimizer_step(*args, **kwargs)
        optimizing.move_average(self.average, self.model, 1 - decay)

    # Data

    def setup(self, stage: str) -> None:
        given = getattr(self.trainer, "datamodule", None)
        if stage == "fit" and isinstance(given, StepData) and given is not self.data:
            known = self.data is not None or self._loaded is not None
            if not given.is_prepared:
                given.prepare(self.preprocessing if known else None)
            if known and (changed := self._changes(self.preprocessing, given.spec)):
                raise InputError(f"This data differs from the model's in its {', '.join(changed)}.")
            self.data, self._loaded = given, None
            self.configs.pop("data", None)
            if not known:
                self.meet_data()
        if isinstance(self.data, StepData):
            self.data.resumed_step = 0

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if isinstance(self.data, StepData):
            self.data.resumed_step = checkpoint.get("global_step", 0)

    def meet_data(self) -> None:
        """Fits whatever is settled before training, for a module that got its data late."""

    def _own_data(self) -> StepData:
        if self.data is None:
            raise InputError("This module has no data. Pass datamodule= to the Trainer.")
        self.data.trainer = self.trainer
        return self.data

    def train_dataloader(self) -> Any:
        return self._own_data().train_dataloader()

    def val_dataloader(self) -> Any:
        return self._own_data().val_dataloader()

    def test_dataloader(self) -> Any:
        return self._own_data().test_dataloader()

    def predict_dataloader(self) -> Any:
        return self._own_data().predict_dataloader()

    def on_train_epoch_start(self) -> None:
        self.latest = None

    # Scoring and predicting

    def _items(self, batch: HeldOut) -> list[Any]:
        data = batch.data
        if data.is_prepared and not self._changes(self.preprocessing, data.spec):
            return data.held_out.get(batch.split or "test") or data.held_out["val"]
        data.carved = data.carved or self._carved
        return data.to_score(self.preprocessing, batch.split)[1]

    def _score(self, batch: Any, stage: str) -> Evaluation | None:
        if not isinstance(batch, HeldOut):  # from a loader of the user's own
            self._log({f"{stage}/loss": self.loss(batch)}, sync_dist=True)
            return None
        for buffer in self.average.buffers() if ranks.joined() else ():
            distributed.broadcast(buffer, 0)
        with torch.autocast(self.device.type, enabled=False):
            evaluation = self.evaluate(self._items(batch), final=self.trainer.state.fn != "fit")
        scores = {f"{stage}/{key}": value for key, value in evaluation.scores.items()}
        self._log(scores, sync_dist=True, reduce_fx="max")  # every rank has the same
        return evaluation

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        self.latest = self._score(batch, "val")
        due = (self.current_epoch + 1) % _EPOCHS_PER_PICTURE == 0
        for dashboard in self.dashboards if self.latest and due else ():
            dashboard.log_evaluation("val", self.latest, self.global_step - 1)  # type: ignore[arg-type]

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self._score(batch, "test")

    def predict_step(self, batch: Any, batch_idx: int) -> Any:
        """For a data module, the answer for each of this rank's test files, in a list."""
        if not isinstance(batch, HeldOut):
            return self(batch)
        return list(map(self.predictor().predict_item, ranks.own_share(self._items(batch))))

    # Checkpoints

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

    @property
    def _carved(self) -> Carved:
        return self._loaded.carved if self._loaded else self.data.carved

    def _config(self, section: str) -> dict[str, Any]:
        part = getattr(self, section)
        return self.configs.get(section, part.as_config() if isinstance(part, Rebuildable) else {})

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(
            format_version=FORMAT_VERSION,
            flexnet_version=__version__,
            task=self.name,
            task_settings={k: v for k, v in self._arguments.items() if k not in _NOT_SETTINGS},
            model=self._config("model"),
            data=self._config("data"),
            preprocessing=self.preprocessing,
            weights=dict(self.average.state_dict()),
            carved=self._carved,
            reader=self._loaded.reader if self._loaded else self.data.reader,
        )

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: Any, map_location: Any = None, trust: bool = False, **settings: Any
    ) -> Self:
        """`settings` replace the stored ones. Pass again those that are code, such as a loss."""
        for name in ("strict", "weights_only", "hparams_file"):  # Lightning's, which cannot apply
            settings.pop(name, None)
        checkpoint = load_checkpoint(checkpoint_path, trust).expect(cls.name)
        content = read_checkpoint_file(checkpoint.path)
        model, data = settings.pop("model", None), settings.pop("data", None)
        model = checkpoint.build_model() if model is None else checkpoint.load_into(model)
        configs = {"model": checkpoint.model, "data": checkpoint.data}
        given = {"model": model.train(), "configs": configs} | settings
        task = cls(**content.get("task_settings", {}) | given)
        task.load_state_dict(content.get("state_dict", {}), strict=False)
        task.data, task._loaded = data, checkpoint
        return task if map_location is None else task.to(map_location)

    @staticmethod
    def _changes(preprocessing: dict[str, Any], spec: Any) -> list[str]:
        now, notes = asdict(spec), {each.name for each in fields(spec) if not each.compare}
        return [k for k, value in preprocessing.items() if k not in notes and now.get(k) != value]

    def check_resumable(self, checkpoint: Checkpoint) -> None:
        model = self._config("model")
        changed = [key for key, value in checkpoint.model.items() if model.get(key) != value]
        changed += self._changes(checkpoint.preprocessing, self.data.spec)
        if checkpoint.carved and checkpoint.carved != self.data.carved:
            files = ", ".join(changed_files(checkpoint.carved, self.data.carved)[:5])
            changed.append(f"split ({files or 'the same files, cut otherwise'})")
        if changed:
            raise InputError(
                f"This run cannot resume, because its {', '.join(changed)} changed. "
                "To continue from its weights, start a new run with init=CHECKPOINT."
            )
