"""The settings of finding objects. --help reads this file, so it imports no library."""

from dataclasses import dataclass
from typing import ClassVar

from ...errors import InputError
from ...inference.settings import PointSettings


@dataclass(frozen=True)
class ObjectSettings(PointSettings):
    """What a model of objects takes beside the `PointSettings`.

    Attributes:
        merge_distance: points that place their object's centre nearer to each other than this, in
            its radii, are one object. Raise it if objects are split, and lower it if they merge.
        least_share: of the size that its points expect, what a group must have to stand alone.
            A smaller one joins its neighbour.
    """

    for_scoring: ClassVar[tuple[str, ...]] = (
        *PointSettings.for_scoring,
        *("merge_distance", "least_share"),
    )

    merge_distance: float = 0.8
    least_share: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.merge_distance > 0:
            raise InputError(f"merge_distance: expected above 0, got {self.merge_distance}.")
        if not 0 <= self.least_share < 1:
            raise InputError(f"least_share: expected 0 to under 1, got {self.least_share}.")
