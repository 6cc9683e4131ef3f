"""The settings of `ImagePairs`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import InputError
from ..settings import DataSettings, at_least


@dataclass(frozen=True)
class PairSettings(DataSettings):
    """configs/data/image_pairs.yaml explains each."""

    input_folder: str | None = None
    target_folder: str | None = None
    color_space: str | None = None
    sample_size: int = 96
    thumbnail_size: int = 256
    augment: Mapping[str, Any] | bool | None = None
    patches: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(2, sample_size=self.sample_size, thumbnail_size=self.thumbnail_size)
        if self.patches and self.sample_size > 256:
            raise InputError(f"data.sample_size: patches have at most 256, not {self.sample_size}.")
