"""The settings of `CloudData`, and of each of the sources that one run learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..._files import user_path
from ...errors import InputError
from ...formats.clouds.coordinates import UnitsSetting, check_units, checked_axis
from ...formats.clouds.fields import code_of
from ...store.instantiate import call, check_settings
from ..settings import DataSettings, at_least


@dataclass(frozen=True)
class SourceSettings:
    """An entry of `data.sources`. What it leaves out is as in the data module itself."""

    root: str | None = None  # relative to data.root
    splits: Mapping[str, Sequence[str]] | None = None
    label_field: str | None = None
    label_map: Mapping[Any, Any] | None = None
    instance_field: str | None = None
    no_instance: Sequence[float | str] | None = None
    units: UnitsSetting = None
    up_axis: str | None = None
    weight: float = 1.0  # how much more often training visits its points


@dataclass(frozen=True)
class ScanSettings(DataSettings):
    """configs/data/clouds.yaml explains each."""

    splits: Mapping[str, Sequence[str]] | None = None
    allow_overlap: bool = False
    label_field: str | None = None
    label_type: str = "class"
    columns: Sequence[str] | None = None
    classes: Mapping[str, Any] | Sequence[str] | None = None
    label_map: Mapping[Any, Any] | None = None
    output_codes: Mapping[str, int] | None = None
    sources: Mapping[str, Any] | None = None
    ignore: Sequence[float | str] | None = None
    inputs: Sequence[str] | None = None
    targets: str | Sequence[str] | None = None
    instance_field: str | None = None
    no_instance: Sequence[float | str] | None = None
    units: UnitsSetting = None
    up_axis: str | None = None
    voxel_size: float | None = None
    crop_points: int = 12288
    rare_share: float = 0.5
    input_dropout: float = 0.15
    augment: Mapping[str, Any] | bool | None = None
    batch_size: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(1, crop_points=self.crop_points)
        at_least(1e-9, voxel_size=1 if self.voxel_size is None else self.voxel_size)
        check_units(self.units, "data.units")
        checked_axis(self.up_axis or "z", "data.up_axis")
        if self.label_type not in ("class", "value"):
            raise InputError(f"data.label_type: expected class or value, got {self.label_type!r}.")
        if self.has_values and (self.classes or self.label_map):
            raise InputError(
                "data.classes and data.label_map do not apply to values. Leave them out."
            )
        if self.instance_field and (self.has_values or self.targets):
            raise InputError("data.instance_field is for task=instances, which learns no values.")
        self.given_sources()  # so that a wrong one shows now

    @property
    def up(self) -> str:
        return checked_axis(self.up_axis or "z")

    @property
    def _ignored(self) -> Sequence[float | str] | None:
        return [self.ignore] if isinstance(self.ignore, int | float | str) else self.ignore

    @property
    def ignored_codes(self) -> list[int] | None:
        given = self._ignored
        return None if given is None else [code_of(str(each)) for each in given]

    @property
    def ignored_values(self) -> list[float] | None:
        """For targets, `ignore` lists the numbers that stand for no value."""
        given = self._ignored
        if any(isinstance(each, str) for each in given or ()):
            raise InputError(f"data.ignore: expected numbers, as in [-9999], got {self.ignore}.")
        return None if given is None else list(map(float, given))

    @property
    def has_values(self) -> bool:
        """Whether the label field is a target, and holds no classes."""
        return self.label_type == "value"

    @property
    def target_fields(self) -> list[str]:
        label = [self.label_field] if self.has_values and self.label_field else []
        targets = [self.targets] if isinstance(self.targets, str) else self.targets or ()
        return list(dict.fromkeys([*label, *targets]))

    @property
    def has_classes(self) -> bool:
        if self.has_values:
            return False
        learns_others = self.targets is not None or self.instance_field
        return not learns_others or bool(self.label_field or self.classes)

    @property
    def input_kinds(self) -> Sequence[str] | None:
        return [self.inputs] if isinstance(self.inputs, str) else self.inputs

    def given_sources(self) -> dict[str, SourceSettings]:
        """Without those that a command line has switched off with null."""
        entries = {str(name): e for name, e in (self.sources or {}).items() if e is not None}
        return {name: _checked(f"data.sources.{name}", entry) for name, entry in entries.items()}

    def for_source(self, source: SourceSettings) -> "ScanSettings":
        names: tuple[str, ...] = "splits", "label_field", "label_map", "units", "up_axis"
        names += "instance_field", "no_instance"
        own = {name: value for name in names if (value := getattr(source, name))}
        root = Path(self.root or "", user_path(source.root or ""))
        return replace(self, root=str(root), sources=None, **own)


def _checked(key: str, entry: Any) -> SourceSettings:
    if not isinstance(entry, Mapping):
        raise InputError(f"{key}: expected its settings, such as root, got {entry!r}.")
    check_settings(key, SourceSettings, entry)
    source = call(key, SourceSettings, entry)
    check_units(source.units, f"{key}.units")
    checked_axis(source.up_axis or "z", f"{key}.up_axis")
    if not source.weight > 0:
        raise InputError(f"{key}.weight: expected a number above 0, got {source.weight}.")
    return source
