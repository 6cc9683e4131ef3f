"""The settings of `ShapeData`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import InputError
from ...formats.clouds.coordinates import UnitsSetting, check_units, checked_axis
from ..settings import DataSettings, at_least


@dataclass(frozen=True)
class ShapeDataSettings(DataSettings):
    """configs/data/shapes.yaml explains each."""

    files: str | None = None
    held_out: float = 0.1
    columns: Sequence[str] | None = None
    units: UnitsSetting = None
    up_axis: str | None = None
    points: int | None = None
    voxel_size: float | None = None
    use_size: bool | None = None
    augment: Mapping[str, Any] | bool | None = None
    batch_size: int = 32
    steps_per_epoch: int = 400

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(2, points=2 if self.points is None else self.points)
        at_least(1e-9, voxel_size=1 if self.voxel_size is None else self.voxel_size)
        if not 0 < self.held_out <= 0.4:
            raise InputError(f"data.held_out: expected over 0 and up to 0.4, got {self.held_out}.")
        check_units(self.units, "data.units")
        checked_axis(self.up_axis or "z", "data.up_axis")
