"""The settings that all data modules share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._files import PathLike
from ..errors import InputError
from ..store.instantiate import check_settings


def at_least(least: float, **settings: Any) -> None:
    for name, value in settings.items():
        if not isinstance(value, int | float) or not value >= least:
            raise InputError(f"data.{name}: expected a number of at least {least}, got {value!r}.")


@dataclass(frozen=True)
class DataSettings:
    """What every data module takes. The files in configs/data explain each."""

    root: PathLike | None = None
    batch_size: int = 8
    steps_per_epoch: int = 100
    num_workers: int = 0
    cache_dir: PathLike | None = None
    seed: int = 0
    transforms: Sequence[Callable[[Any], Any]] | None = None
    folds: int | None = None
    fold: int = 0

    def __post_init__(self) -> None:
        at_least(1, batch_size=self.batch_size, steps_per_epoch=self.steps_per_epoch)
        at_least(0, num_workers=self.num_workers)
        if self.folds is not None and not (isinstance(self.folds, int) and self.folds >= 2):
            raise InputError(f"data.folds: expected a whole number from 2, got {self.folds!r}.")
        if self.fold not in range(self.folds or 1):
            expected = f"0 to {self.folds - 1}" if self.folds else "data.folds too"
            raise InputError(f"data.fold: expected {expected}, got {self.fold!r}.")

    def check_enough_for_folds(self, count: int, things: str) -> None:
        if count < (self.folds or 0):
            raise InputError(
                f"data.folds={self.folds}: the data has only {count} {things}. Lower it."
            )

    @property
    def fold_in_words(self) -> str:
        return f"fold {self.fold} of 0 to {(self.folds or 1) - 1} set aside for val"


def augmentation_from(kind: Any, settings: Any) -> Any:
    """`settings` are arguments of `kind`, or False for no augmentation."""
    if settings is False:
        return kind.none()
    if not isinstance(settings, Mapping | None):
        raise InputError(f"data.augment: expected its settings or false, got {settings!r}.")
    check_settings("data.augment", kind, settings or {})
    return kind(**(settings or {}))
