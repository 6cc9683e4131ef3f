"""The LightningModule that tasks share: its steps, data, scoring and checkpoints."""

import abc
import copy
import functools
import math
from dataclasses import asdict, fields
from typing import Any, Generic, Self, TypeVar, cast

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, distributed, nn

from .._version import __version__
from ..data.splits import Carved, cannot_resume, split_change
from ..data.steps import HeldOut, StepData
from ..errors import InputError
from ..models import Backbone
from ..report.evaluation import Evaluation
from ..report.loggers import Dashboard, dashboards_among
from ..store.checkpoint import Checkpoint, load_checkpoint, read_checkpoint_file
from ..store.instantiate import Rebuildable, config_of
from ..store.migrations import FORMAT_VERSION
from . import optimizers, ranks
from .initial_weights import Weights, fitting, is_in_head, misfit, renamed_for
from .task_table import TASKS, TaskEntry, resolved

_EPOCHS_PER_PICTURE = 4
_NOT_SETTINGS = ("model", "data", "configs")
DataT = TypeVar("DataT", bound=StepData)
SettingsT = TypeVar("SettingsT", bound=optimizers.TaskSettings)


class Task(LightningModule, Rebuildable, abc.ABC, Generic[DataT, SettingsT]):
    """Trains `model`, and scores and stores `average`, a running mean of its weights.

    It logs "train/loss", and each score as "val/NAME" or "test/NAME".

    Args:
        data: prepared here if it is not yet. A module that was loaded has none until it is fitted.
        configs: how checkpoints rebuild "model" and "data". By default, from their own arguments.
        settings: the keys of `task` in a config, such as `lr` and `optimizer`.
    """

    name: str  # in the table of tasks
    settings_type: type = optimizers.TaskSettings
    fixed_on_resume: tuple[str, ...] = ("optimizer",)  # they shape the optimiser's stored state

    def __init__(
        self,
        model: nn.Module,
        data: DataT | None = None,
        configs: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.settings: SettingsT = self.settings_type(**settings)
        self.set_model(model)
        self.data = cast(DataT, data)  # None only outside training
        self.configs = dict(configs or {})
        self.latest: Evaluation | None = None  # this epoch's validation
        self._loaded: Checkpoint | None = None
        self._peak_rates: list[float] = []  # of each parameter group, if the schedule is ours
        if data is not None:
            if not data.is_prepared:
                data.prepare()
            self.fit_to_data()
        if self.settings.compile:
            self.model.compile()

    def set_model(self, model: nn.Module) -> None:
        self.model, self.average = model, copy.deepcopy(model)
        vars(self).pop("_averaging", None)
        for parameter in self.average.parameters():
            parameter.requires_grad = False  # which a lazy layer allows, unlike requires_grad_

    @classmethod
    def accepts(cls, data: Any) -> bool:
        """Whether it can learn from this data module."""
        return data.task == cls.name

    @classmethod
    def can_start_from(cls, checkpoint: Checkpoint) -> bool:
        return checkpoint.task == cls.name

    @abc.abstractmethod
    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """What a training step minimises, from `self.model`."""

    def batch_items(self, batch: dict[str, Tensor]) -> tuple[str, int]:
        """What a batch holds, such as "points", and how many."""
        return "samples", len(next(iter(batch.values())))

    @property
    def entry(self) -> TaskEntry:
        return TASKS[self.name]

    @property
    def primary_metric(self) -> str:
        return self.entry.primary_metric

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
        kind = resolved(self.entry.predictor)
        return kind(self.average, kind.spec_type(**self.preprocessing), **settings)

    def evaluate(self, items: list[Any], final: bool) -> Evaluation:
        """Scores `average`. Before the `final` time, it may leave out what is slow."""
        return resolved(self.entry.score)(self.predictor(), items)

    def margin(self, score: float) -> float:
        """How far an epoch's validation `score` may fall short of the best, and it still wins."""
        return 0.0

    # Training

    def own_learning_rates(self) -> dict[nn.Parameter, float]:
        """The parameters whose peak learning rate is not `lr`."""
        return {}

    def configure_optimizers(self) -> Any:
        settings, trainer = self.settings, self.trainer
        optimizer = optimizers.optimizer_for(self, settings, trainer, self.own_learning_rates())
        if settings.scheduler is None:
            self._peak_rates = [group["lr"] for group in optimizer.param_groups]
            return optimizer
        scheduler = optimizers.scheduler_for(optimizer, settings, trainer, self.entry)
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
        return optimizers.scheduled_rate(self.settings, self.global_step, self.total_steps)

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
                f"Earlier checkpoints are intact. {self._remedy_for_bad_loss(batch)}"
            )
        rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        self._log({"train/loss": loss.detach(), "lr": rate})
        self._log({"train/epoch_loss": loss.detach()}, on_step=False, on_epoch=True)
        return loss

    def _remedy_for_bad_loss(self, batch: dict[str, Tensor]) -> str:
        return "Lower task.lr, or use trainer.precision=32."

    def _log(self, values: dict[str, Any], **options: Any) -> None:
        self.log_dict(values, batch_size=1, **options)

    @functools.cached_property
    def _averaging(self) -> optimizers.WeightAverage:
        return optimizers.WeightAverage(self.average, self.model)

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        if self.settings.clip:
            parameters = self._averaging.model.parameters
            nn.utils.clip_grad_norm_(parameters, self.settings.clip, foreach=True)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        decay = min(self.settings.average_decay, self.global_step / (self.global_step + 9))
        super().optimizer_step(*args, **kwargs)
        self._averaging.move(1 - decay)

    # Data

    def setup(self, stage: str) -> None:
        given = getattr(self.trainer, "datamodule", None)
        if stage == "fit" and isinstance(given, StepData) and given is not self.data:
            known = self.data is not None or self._loaded is not None
            if not given.is_prepared:
                given.prepare(self.preprocessing if known else None)
            if known and (changed := self._changes(self.preprocessing, given.spec)):
                raise InputError(f"This data differs from the model's in its {', '.join(changed)}.")
            self.data, self._loaded = cast(DataT, given), None
            self.configs.pop("data", None)
            if not known:
                self.fit_to_data()
        if isinstance(self.data, StepData):
            self.data.resumed_step = 0

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if isinstance(self.data, StepData):
            self.data.resumed_step = checkpoint.get("global_step", 0)

    def fit_to_data(self) -> None:
        """Settles what depends on the data, once that is prepared."""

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
        vars(self).pop("_averaging", None)  # the networks may have been moved or changed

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
        """For a data module, the prediction for each of this rank's test files, in a list."""
        if not isinstance(batch, HeldOut):
            return self(batch)
        return list(map(self.predictor().predict_item, ranks.own_share(self._items(batch))))

    # Checkpoints

    def start_fresh(self) -> None:
        """Called in place of `start_from` in a run without `init=`."""

    def start_from(self, checkpoint: Checkpoint) -> list[str]:
        """Takes over the weights that fit. Returns the names of those that stay new."""
        own = self.model.state_dict()
        weights = self._adapted(renamed_for(self.model, checkpoint.weights), checkpoint)
        taken = fitting(weights, self.model)
        parameters = dict(self.model.named_parameters())
        if not any(name in parameters and not is_in_head(name) for name in taken):
            raise InputError(
                f"init: no weights in {checkpoint.path} fit this model. {misfit(weights, own)} "
                "Pass the model= and the settings that it was trained with."
            )
        for network in (self.model, self.average):
            network.load_state_dict(taken, strict=False)
        return [name for name in own if name not in taken]

    def _adapted(self, weights: Weights, checkpoint: Checkpoint) -> Weights:
        """The checkpoint's `weights`, changed where this run differs from its own."""
        return weights

    @property
    def _carved(self) -> Carved:
        return self._loaded.carved if self._loaded else self.data.carved

    def _config(self, section: str) -> dict[str, Any]:
        return self.configs.get(section, config_of(getattr(self, section)))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(
            format_version=FORMAT_VERSION,
            flexnet_version=__version__,
            task=self.name,
            task_settings={k: v for k, v in self._arguments.items() if k not in _NOT_SETTINGS},
            model=self._config("model"),
            head=config_of(self.model.head) if isinstance(self.model, Backbone) else {},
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
        given: dict[str, Any] = {"model": model.train(), "configs": configs} | settings
        task = cls(**checkpoint.task_settings | given)
        task.load_state_dict(content.get("state_dict", {}), strict=False)
        task.data, task._loaded = data, checkpoint
        return task if map_location is None else task.to(map_location)

    @staticmethod
    def _changes(preprocessing: dict[str, Any], spec: Any) -> list[str]:
        now, notes = asdict(spec), {each.name for each in fields(spec) if not each.compare}
        return [k for k, value in preprocessing.items() if k not in notes and now.get(k) != value]

    def check_resumable(self, checkpoint: Checkpoint) -> None:
        model, data = self._config("model"), self._config("data")
        changed = [key for key, value in checkpoint.model.items() if model.get(key) != value]
        fixed = (key for key in self.data.fixed_on_resume if key in checkpoint.data)
        changed += [f"data.{key}" for key in fixed if data.get(key) != checkpoint.data[key]]
        stored = checkpoint.task_settings
        fixed = (key for key in self.fixed_on_resume if key in stored or key in self._arguments)
        for key in fixed if stored else ():  # format 1 stored none
            if stored.get(key, getattr(self.settings_type, key)) != getattr(self.settings, key):
                changed.append(f"task.{key}")
        changed += self._changes(checkpoint.preprocessing, self.data.spec)
        if checkpoint.carved and checkpoint.carved != self.data.carved:
            changed.append(split_change(checkpoint.carved, self.data.carved))
        if changed:
            raise cannot_resume(", ".join(changed))
