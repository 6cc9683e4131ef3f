"""The base of the tasks on points: a backbone, and the task's own head on it."""

import abc
import logging
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..models import Backbone, with_head
from ..store.checkpoint import Checkpoint
from ..store.instantiate import config_of, parameters_of
from ..training.initial_weights import is_in_head, layers_of
from ..training.optimizers import TaskSettings
from ..training.task import DataT, Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PointTaskSettings(TaskSettings):
    """configs/task/segmentation.yaml explains each."""

    freeze_backbone: bool = False
    backbone_lr: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.backbone_lr or 0) < 0:
            raise InputError(f"task.backbone_lr: expected 0 or more, got {self.backbone_lr}.")


SettingsT = TypeVar("SettingsT", bound=PointTaskSettings)


def run_on(network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    return network(batch["points"], batch["features"], batch["offsets"])


class BackboneTask(Task[DataT, SettingsT]):
    """A batch has packed "points" (N, 3), "features" (N, C) and "offsets" (B + 1)."""

    settings_type = PointTaskSettings
    fixed_on_resume = (*Task.fixed_on_resume, "freeze_backbone", "backbone_lr")

    @abc.abstractmethod
    def make_head(self, inputs: int) -> nn.Module:
        """For vectors of that length."""

    def outputs(self, batch: dict[str, Tensor]) -> Tensor:
        """Those of the network that is being trained, in float32."""
        return run_on(self.model, batch).float()

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """The averaged network's outputs."""
        return run_on(self.average, batch)

    @torch.no_grad()
    def _try_out(self, network: nn.Module) -> Tensor:
        """Its outputs for one training sample, which change none of its statistics."""
        device = next(network.parameters()).device
        assert self.data.collate is not None
        packed = self.data.collate([self.data.samples[0]])
        batch = {key: value.to(device) for key, value in packed.items()}
        modes = [(module, module.training) for module in network.modules()]
        with torch.random.fork_rng(devices=[]):  # so that each trial gives the same
            outputs = run_on(network.eval(), batch)
        for module, was_training in modes:
            module.training = was_training
        if not (isinstance(outputs, Tensor) and outputs.shape[:-1] == (len(batch["points"]),)):
            got = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            raise InputError(
                f"model: {type(network).__name__} must return a vector for each point, as a tensor "
                f"of shape ({len(batch['points'])}, C). It returned {got}."
            )
        return outputs

    def fit_to_data(self) -> None:
        """Puts the task's head on a backbone. A network with outputs of its own stays as it is."""
        model, classes = self.model, len(self.data.spec.class_names)
        if any(map(nn.parameter.is_lazy, model.parameters())):  # as in PyG's layers of size -1
            self._try_out(model)
            self.set_model(model)
        if isinstance(model, Backbone):
            channels = model.out_channels
        elif (classes and "num_classes" in parameters_of(type(model))[0]) or (
            channels := self._try_out(model).shape[1]
        ) == classes:
            log.info(f"{type(model).__name__} returns a value for each class, so it gets no head.")
            return
        head = self.make_head(channels).to(next(model.parameters()))
        if config_of(head).get("inputs") != channels:
            raise InputError(
                f"A checkpoint could not rebuild the head, a {type(head).__name__}. Derive it from "
                "flexnet.models.Rebuildable, and call the length of its vectors `inputs`."
            )
        if not isinstance(model, Backbone) or config_of(model.head) != config_of(head):
            self.set_model(with_head(model, head, channels))

    def _backbone_parameters(self, setting: str) -> list[nn.Parameter]:
        if not isinstance(self.model, Backbone):
            raise InputError(
                f"task.{setting} needs a backbone, but {type(self.model).__name__} has outputs of "
                "its own. Have it return a vector for each point, and take no num_classes."
            )
        named = self.model.named_parameters()
        return [value for name, value in named if not is_in_head(name)]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.settings.freeze_backbone:
            for parameter in self._backbone_parameters("freeze_backbone"):
                parameter.requires_grad_(False)

    def own_learning_rates(self) -> dict[nn.Parameter, float]:
        if (rate := self.settings.backbone_lr) is None:
            return {}
        return dict.fromkeys(self._backbone_parameters("backbone_lr"), rate)

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        if self.settings.freeze_backbone:  # its batch norms keep their statistics too
            self.model.eval().get_submodule("head").train()

    def start_fresh(self) -> None:
        if self.settings.freeze_backbone:
            raise InputError("task.freeze_backbone would keep the backbone random. Pass init= too.")

    def start_from(self, checkpoint: Checkpoint) -> list[str]:
        fresh = super().start_from(checkpoint)
        untrained = [name for name in fresh if not is_in_head(name)]
        if self.settings.freeze_backbone and untrained:
            raise InputError(
                f"task.freeze_backbone would keep these layers random, since {checkpoint.path} has "
                f"no weights that fit them: {layers_of(untrained)}. Use task.backbone_lr instead."
            )
        return fresh
