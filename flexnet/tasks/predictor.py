"""What the trained models of all tasks share: arrays at the core, with files and folders around."""

import abc
import contextlib
import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import nn

from .._building import Rebuildable, check_settings, parameters_of, plain_values
from .._files import PathLike
from ..formats.table import by_suffix
from ..models.protocols import Foldable
from . import hardware
from .checkpoint import Checkpoint
from .jobs import Batch, Runner, Summary
from .ledger import Job
from .overlap import Turns
from .plan import make_plan


class Predictor(abc.ABC):
    """Runs a trained `model`, on its own device. A subclass keeps each setting as an attribute.

    Args:
        spec: an instance of `spec_type`, the dataclass that checkpoints store as `preprocessing`.
        precision: "32", "tf32", "bf16-mixed" or "16-mixed". By default, your own settings apply.
    """

    task: ClassVar[str]
    spec_type: ClassVar[type]
    file_kind: ClassVar[str]  # of the formats that it reads
    workers = 1  # files in flight at once
    turns: Turns | None = None  # at the network, if those files take them

    def __init__(self, model: nn.Module, spec: Any, precision: str | int | None = None) -> None:
        self.model: Any = model.eval()
        self.spec, self.device = spec, next(model.parameters()).device
        self.precision = precision and hardware.checked_precision(precision, "precision")
        hardware.set_tf32(self.device, self.precision)  # type: ignore[arg-type]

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
    def network(self) -> Iterator[Any]:
        """The model, without gradients and at this precision; folded, if it offers that."""
        with torch.no_grad(), hardware.autocast(self.device, self.precision):  # type: ignore[arg-type]
            in_full = not torch.is_autocast_enabled(self.device.type)
            yield (
                self.model.folded() if in_full and isinstance(self.model, Foldable) else self.model
            )

    @abc.abstractmethod
    def __call__(self, *arrays: Any, **more: Any) -> Any:
        """The answer for arrays, which it leaves as they are."""

    @abc.abstractmethod
    def predict_file(self, source: PathLike, target: PathLike) -> Any:
        """Write the answer for one file."""

    def predict_item(self, item: Any) -> Any:
        """The answer for an item of a held-out split, for `Trainer.predict`."""
        return self(item)

    @property
    def suffixes(self) -> Collection[str]:
        return by_suffix(self.file_kind)

    def obstacle(self, path: Path) -> str | None:
        """Why a folder's file with one of the `suffixes` has to be passed over, if it has."""
        return None

    def inputs_among(self, paths: list[Path]) -> list[Path]:
        """Those of a folder's files with one of the `suffixes` that are meant as input."""
        return paths

    def output_name(self, source: Path) -> str:
        """For an output that goes into a folder."""
        return source.name

    def batch(self, jobs: list[Job]) -> Batch:
        return Batch(self, jobs)

    def _recipe(self) -> str:
        """Changes with anything that could change an output."""
        names = [name for name in self.setting_names() if name not in ("workers", "report")]
        settings = plain_values({name: getattr(self, name, None) for name in names})
        digest = hashlib.sha256(repr([settings, self.spec, self.model]).encode())
        if isinstance(self.model, Rebuildable):
            digest.update(repr(self.model.as_config()).encode())
        for weights in self.model.state_dict().values():
            digest.update(weights.cpu().flatten().contiguous().view(torch.uint8).numpy())
        return digest.hexdigest()

    def predict_files(self, input: PathLike, output: PathLike, overwrite: bool = False) -> Summary:
        """For a file, a folder or a pattern. Finished outputs are skipped; ranks share the rest.

        One file's failure is raised if only that file was named, and is else in the summary.
        """
        plan = make_plan(str(input), Path(output).expanduser(), self, overwrite)
        return Runner(plan, self.batch(plan.jobs), self._recipe(), overwrite).run()
