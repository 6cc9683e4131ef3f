"""The base of the data modules, whose epochs are a fixed number of steps."""

import abc
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pytorch_lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader, Dataset, Sampler

from .._building import check_settings
from .._files import data_folder
from ..errors import InputError

T = TypeVar("T")


class _SampleNumbers(Sampler[int]):
    """No number comes twice, on any rank or in any epoch, and a resumed run gets the same ones."""

    def __init__(self, trainer: Trainer, per_step: int, steps: int) -> None:
        self.trainer, self.per_step, self.count = trainer, per_step, per_step * steps

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[int]:
        ranks = self.trainer.world_size
        first = self.trainer.global_step * self.per_step * ranks
        yield from range(first + self.trainer.global_rank, first + self.count * ranks, ranks)


def at_least(least: float, **settings: Any) -> None:
    for name, value in settings.items():
        if not isinstance(value, int | float) or not value >= least:
            raise InputError(f"data.{name}: expected a number of at least {least}, got {value!r}.")


def augmentation_from(kind: type[T], settings: Mapping[str, Any] | None) -> T:
    check_settings("data.augment", kind, settings or {})
    return kind(**(settings or {}))


def default_split(found: Collection[str]) -> str:
    """What evaluation scores when it is not told."""
    return next((split for split in ("test", "val", "all", "train") if split in found), "test")


class StepData(LightningDataModule, abc.ABC):
    """A subclass's `prepare` sets `samples`, a data set with an item for every whole number."""

    task: str
    samples: Dataset[Any]
    held_out: dict[str, list[Any]]  # what is scored: "val", and "test" where there is one
    spec: Any  # a dataclass of plain values, which checkpoints store as the preprocessing
    collate: Callable[[list[Any]], Any] | None = None

    def __init__(
        self,
        root: str | None,
        batch_size: int,
        steps_per_epoch: int,
        num_workers: int,
        cache_dir: str | None,
        seed: int,
    ) -> None:
        super().__init__()
        at_least(1, batch_size=batch_size, steps_per_epoch=steps_per_epoch)
        at_least(0, num_workers=num_workers)
        self.batch_size, self.steps_per_epoch = batch_size, steps_per_epoch
        self.root, self.num_workers, self.cache_dir, self.seed = root, num_workers, cache_dir, seed
        self.choices: list[tuple[str, str, str]] = []  # what, its value, how to override it

    @property
    def folder(self) -> Path:
        return data_folder(self.root)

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

    def train_dataloader(self) -> DataLoader[Any]:
        assert self.trainer is not None
        per_step = self.batch_size * self.trainer.accumulate_grad_batches
        return DataLoader(
            self.samples,
            self.batch_size,
            sampler=_SampleNumbers(self.trainer, per_step, self.steps_per_epoch),
            num_workers=self.num_workers,
            collate_fn=self.collate,
        )
