"""The LightningModule that tasks share: its data, scoring and checkpoints."""

from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any, Self

import torch
from torch import Tensor, distributed, nn

from .. import __version__, ranks
from .._building import Rebuildable
from ..data.splits import Carved, changed_files
from ..data.steps import HeldOut, StepData
from ..errors import InputError
from ..report.evaluation import Evaluation
from ..report.loggers import Dashboard, dashboards_among
from .checkpoint import FORMAT_VERSION, Checkpoint, load_checkpoint, read_checkpoint_file
from .learner import Learner
from .predictor import Predictor
from .table import TASKS, resolved

_EPOCHS_PER_PICTURE = 4
_NOT_SETTINGS = ("model", "data", "configs")


class Task(Learner, Rebuildable):
    """Trains `model`, and scores and stores `average`, a running mean of its weights.

    It logs "train/loss", and each score as "val/NAME" or "test/NAME". The files in configs/task
    explain the arguments that are not listed here.

    Args:
        data: prepared here if it is not yet. A module that was loaded has none until it is fitted.
        configs: how checkpoints rebuild "model" and "data". By default, from their own arguments.
        optimizer: "adamw", "muon", or a function of the parameters.
        scheduler: a function of the optimiser, in place of `warmup` and `schedule`.
    """

    name: str  # in the table of tasks

    def __init__(
        self,
        model: nn.Module,
        data: StepData | None = None,
        configs: dict[str, Any] | None = None,
        seed: int = 0,
        optimizer: str | Callable[..., torch.optim.Optimizer] = "adamw",
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        schedule: str = "cosine",
        warmup: float = 0.04,
        average_decay: float = 0.99,
        clip: float = 1.0,
        compile: bool = False,
        scheduler: Callable[..., Any] | None = None,
        scheduler_interval: str = "step",
    ) -> None:
        super().__init__(
            model,
            seed,
            optimizer,
            lr,
            weight_decay,
            schedule,
            warmup,
            average_decay,
            clip,
            scheduler,
            scheduler_interval,
        )
        self.data: Any = data
        self.configs = dict(configs or {})
        self.latest: Evaluation | None = None  # this epoch's validation
        self._loaded: Checkpoint | None = None
        if isinstance(data, StepData) and not data.is_prepared:
            data.prepare()
        if compile:
            self.model.compile()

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
        kind: type[Predictor] = resolved(TASKS[self.name].predictor)
        return kind(self.average, kind.spec_type(**self.preprocessing), **settings)

    def evaluate(self, items: list[Any], final: bool) -> Evaluation:
        """Scores `average`. Before the `final` time, it may leave out what is slow."""
        return resolved(TASKS[self.name].score)(self.predictor(), items)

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
        task = cls(
            **content.get("task_settings", {})
            | {"model": model.train(), "configs": configs}
            | settings
        )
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
