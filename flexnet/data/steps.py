"""The base of the data modules, whose epochs are a fixed number of steps."""

import abc
import copy
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from .._files import cache_folder, data_folder
from ..errors import InputError
from ..store.instantiate import Rebuildable, plain_values
from .settings import DataSettings
from .splits import Carved

T = TypeVar("T")


class _SampleNumbers(DistributedSampler[int]):
    """No number comes twice, on any rank or in any epoch, and a resumed run gets the same ones.

    It is a DistributedSampler so that a Trainer does not share the numbers out a second time.
    """

    def __init__(self, trainer: Trainer, per_step: int, steps: int, least_step: int) -> None:
        self.least_step = least_step
        self.trainer, self.per_step, self.count = trainer, per_step, per_step * steps

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[int]:
        ranks = self.trainer.world_size
        first = max(self.trainer.global_step, self.least_step) * self.per_step * ranks
        yield from range(first + self.trainer.global_rank, first + self.count * ranks, ranks)


class _Transformed(Dataset[Any]):
    """Applies `data.transforms`, and names one that fails or breaks a sample."""

    def __init__(self, data: "StepData") -> None:
        self.samples, self.fault_in = data.samples, data.fault_in
        self.transforms, self.seed = data.settings.transforms, data.settings.seed

    def _fault(self, sample: Any, original: Any) -> str | None:
        if sample is None:
            return "must return the sample"
        if not isinstance(original, Mapping):
            return None
        if not isinstance(sample, Mapping):
            return f"must return the sample, a dict, and returned a {type(sample).__name__}"
        for name, before in original.items():
            if name not in sample:
                return f"lost {name}"
            if isinstance(before, Tensor) and _kind(sample[name]) != _kind(before):
                return f"turned {name} from {_kind(before)} to {_kind(sample[name])}"
        return self.fault_in(sample, original)

    def __getitem__(self, index: int) -> Any:
        sample = self.samples[index]
        original = copy.copy(sample)
        with torch.random.fork_rng(devices=[]):  # so that a sample depends on its number alone
            torch.default_generator.manual_seed(hash((self.seed, index)))
            for place, transform in enumerate(self.transforms):
                function = getattr(transform, "func", transform)
                name = getattr(function, "__name__", type(function).__name__)
                try:
                    sample = transform(sample)
                except Exception as error:
                    cause = f"raised {type(error).__name__}: {error}"
                    raise InputError(f"data.transforms.{place}, {name}, {cause}.") from error
                if fault := self._fault(sample, original):
                    raise InputError(f"data.transforms.{place}, {name}, {fault}.")
        return sample


def _kind(values: Any) -> str:
    return str(values.dtype) if isinstance(values, Tensor) else type(values).__name__


class HeldOut:
    """The one batch of a validation, test or prediction loop: a whole split, by name.

    Every rank gets it, and the task deals its files out. Unequal numbers of batches would hang.
    """

    def __init__(self, data: "StepData", split: str | None) -> None:
        self.data, self.split = data, split


def _as_it_is(batch: T) -> T:
    return batch


class StepData(LightningDataModule, Rebuildable, abc.ABC):
    """A data module. A subclass's `prepare` sets `samples`, `held_out` and `spec`."""

    task: str
    settings_type: type = DataSettings  # the dataclass that its keyword arguments fill
    samples: Dataset[Any]  # with an item for every whole number
    held_out: dict[str, list[Any]]  # what is scored: "val", and "test" where there is one
    spec: Any  # a dataclass of plain values, which checkpoints store as the preprocessing
    collate: Callable[[list[Any]], Any] | None = None
    sizes: tuple[str, ...] = ("batch_size",)  # the arguments with which a step's memory grows
    gpu_batch_size: int | None = None  # what flexnet-train takes there, in place of the default
    demo_of: str | None = None  # for built-in data: the config of `data` for a user's own
    fixed_on_resume: tuple[str, ...] = ()  # the settings from which `spec` follows
    resumed: dict[str, Any] | None = None  # the preprocessing of a run that is going on
    resumed_split: Carved | None = None  # and what that set aside
    resumed_step = 0  # a Trainer may start the workers before it has restored its own count

    def __init__(self, root: str | None = None, **settings: Any) -> None:
        super().__init__()
        self.settings: Any = self.settings_type(root=root, **settings | plain_values(settings))
        self.choices: list[tuple[str, str, str]] = []  # what, its value, how to override it
        self.carved: Carved = {}  # the splits that `prepare` set aside, or that a run once did

    @property
    def folder(self) -> Path:
        """`root`, checked."""
        return data_folder(self.settings.root)

    @property
    def cache(self) -> Path:
        return cache_folder(self.settings.cache_dir)

    @property
    def location(self) -> str:
        """For reports."""
        return str(self.settings.root or type(self).__name__)

    @property
    def is_prepared(self) -> bool:
        return hasattr(self, "samples")

    @abc.abstractmethod
    def prepare(self, earlier: dict[str, Any] | None = None) -> None:
        """Reads the data. `earlier` is the preprocessing of a model that is being fine-tuned."""

    @abc.abstractmethod
    def to_score(self, preprocessing: dict[str, Any], split: str | None) -> tuple[str, list[Any]]:
        """For evaluation: the name and the items of `split`, by default the test split or all."""

    @property
    def model_arguments(self) -> dict[str, Any]:
        """What the data decides about the model."""
        return {}

    @staticmethod
    def fault_in(sample: Mapping[str, Tensor], original: Mapping[str, Tensor]) -> str | None:
        """What a transform did wrong to a sample, beside losing or retyping its keys."""
        return None

    def fit_to_new_root(self) -> None:
        """Drops the settings that describe the training folder, where `root` is another one."""

    @property
    def reader(self) -> dict[str, Any]:
        """Not empty if prediction must read files through this data module, as training does."""
        return {}

    def train_dataloader(self) -> DataLoader[Any]:
        assert self.trainer is not None
        settings, samples = self.settings, self.samples
        if settings.transforms:
            samples = _Transformed(self)
        per_step = settings.batch_size * self.trainer.accumulate_grad_batches
        return DataLoader(
            samples,
            settings.batch_size,
            sampler=_SampleNumbers(
                self.trainer, per_step, settings.steps_per_epoch, self.resumed_step
            ),
            num_workers=settings.num_workers,
            collate_fn=self.collate,
            persistent_workers=settings.num_workers > 0,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
        )

    def _whole(self, split: str | None) -> DataLoader[Any]:
        return DataLoader([HeldOut(self, split)], batch_size=None, collate_fn=_as_it_is)  # type: ignore[arg-type]

    def val_dataloader(self) -> DataLoader[Any]:
        return self._whole("val")

    def test_dataloader(self) -> DataLoader[Any]:
        return self._whole(None)

    def predict_dataloader(self) -> DataLoader[Any]:
        return self._whole(None)
