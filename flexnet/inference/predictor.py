"""What the trained models of all tasks share: arrays at the core, with files and folders around."""

import abc
import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any, ClassVar, Generic, Self, TypeVar

import torch
from torch import nn

from .._files import PathLike
from ..batch.runner import Runner, Summary
from ..batch.worklist import FileRules, make_worklist
from ..formats.table import by_suffix
from ..models.protocols import Foldable
from ..store.checkpoint import Checkpoint
from ..store.instantiate import check_settings, config_of, parameters_of, plain_values
from ..training import hardware
from .settings import PredictorSettings

SpecT = TypeVar("SpecT")
SettingsT = TypeVar("SettingsT", bound=PredictorSettings)


class Predictor(abc.ABC, Generic[SpecT, SettingsT]):
    """Runs a trained `model`, on its own device.

    Args:
        spec: an instance of `spec_type`, the dataclass that checkpoints store as `preprocessing`.
        settings: the fields of `settings_type`. A subclass may also name settings in its own
            constructor, and keep each as an attribute.
    """

    task: ClassVar[str]
    spec_type: ClassVar[type]
    settings_type: ClassVar[type] = PredictorSettings
    file_kind: ClassVar[str]  # of the formats that it reads

    def __init__(self, model: nn.Module, spec: SpecT, **settings: Any) -> None:
        self.settings: SettingsT = self.settings_type(**settings)
        self.model = model.eval()
        self.spec, self.device = spec, next(model.parameters()).device
        precision = self.settings.precision
        self.precision = hardware.checked_precision(precision, "precision") if precision else None
        hardware.set_tf32(self.device, self.precision)
        self._folded: Any = None  # during a job

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, device: str | torch.device = "cpu", **settings: Any
    ) -> Self:
        check_settings("", cls, settings)
        model = checkpoint.expect(cls.task).build_model().to(hardware.chosen_device(device))
        return cls(model, cls.spec_type(**checkpoint.preprocessing), **settings)

    @classmethod
    def setting_names(cls) -> list[str]:
        return [name for name in parameters_of(cls)[0] if name not in ("model", "spec")]

    @contextlib.contextmanager
    def network(self, folded: bool = True) -> Iterator[Any]:
        """The model, without gradients and at this precision; folded, if it offers that."""
        with torch.no_grad(), hardware.autocast(self.device, self.precision):
            in_full = not torch.is_autocast_enabled(self.device.type)
            if folded and in_full and isinstance(self.model, Foldable):
                kept = self._folded
                yield self.model.folded() if kept is None else kept
            else:
                yield self.model

    @contextlib.contextmanager
    def _folded_once(self) -> Iterator[None]:
        """Around a job. Folding is slow beside a small file, but weights may change later."""
        with self.network() as network:
            self._folded = None if network is self.model else network
        try:
            yield
        finally:
            self._folded = None

    @abc.abstractmethod
    def __call__(self, *arrays: Any, **more: Any) -> Any:
        """The prediction for arrays, which it leaves as they are."""

    @abc.abstractmethod
    def predict_file(self, source: PathLike, target: PathLike) -> Any:
        """Write the prediction for one file."""

    def predict_item(self, item: Any) -> Any:
        """The prediction for an item of a held-out split, for `Trainer.predict`."""
        return self(item)

    def _file_rules(self) -> FileRules:
        return FileRules(by_suffix(self.file_kind), lambda path: None, lambda path: path.name)

    def _run(self, runner: Runner) -> Summary:
        return runner.run(lambda job: self.predict_file(*job))

    def _output_settings(self) -> dict[str, Any]:
        """Those on which an output depends."""
        values = vars(self) | vars(self.settings)
        ignored = getattr(self.settings, "without_effect", ())
        return plain_values({n: values.get(n) for n in self.setting_names() if n not in ignored})

    def _job_descriptions(self) -> list[str]:
        """All that could change an output, but the weights. Any after the first are the same job
        as earlier releases described it."""
        return [repr([self._output_settings(), self.spec, self.model])]

    def _recipes(self) -> list[str]:
        """Those descriptions and the weights, hashed for the records of finished work."""
        digests = [hashlib.sha256(text.encode()) for text in self._job_descriptions()]
        for digest in digests:
            if config := config_of(self.model):
                digest.update(repr(config).encode())
            for weights in self.model.state_dict().values():
                digest.update(weights.cpu().flatten().contiguous().view(torch.uint8).numpy())
        return [digest.hexdigest() for digest in digests]

    def predict_files(self, input: PathLike, output: PathLike, overwrite: bool = False) -> Summary:
        """For a file, a folder or a pattern. Finished outputs are skipped; ranks share the rest.

        A single file's failure is raised. Failures in a folder are listed in the summary.
        """
        worklist = make_worklist(str(input), str(output), self._file_rules(), overwrite)
        recipe, *earlier = self._recipes()
        return self._run(Runner(worklist, recipe, overwrite, earlier))
