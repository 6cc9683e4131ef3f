"""The settings of labelling. --help reads this file, so it imports no library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ...errors import InputError
from ...inference.settings import PointSettings


@dataclass(frozen=True)
class LabelSettings(PointSettings):
    """What a segmentation model takes beside the `PointSettings`.

    Attributes:
        votes: average the probabilities of this many rotations about the vertical.
        confidence: also write each label's probability to files.
        keep: points that come with one of these codes keep it, and no other point of their file
            gets it. By default, codes above 6 stay, but for those that a model of your own writes.
        height: also give each point's height above the ground.
        vegetation_heights: the tops of low and medium vegetation, in metres. By default, the
            model's own: 0.5 and 2 for the ready model.
        stages: changes to the stages that follow the network. stages.surfaces=false turns one off,
            and stages=false all of them.
    """

    for_scoring: ClassVar[tuple[str, ...]] = (*PointSettings.for_scoring, "votes", "stages")

    votes: int = 1
    confidence: bool = False
    keep: int | Sequence[int] | None = None
    height: bool = False
    vegetation_heights: Sequence[float] | None = None
    stages: Mapping[str, Any] | bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.votes > 0:
            raise InputError(f"votes: expected a number above 0, got {self.votes}.")

    @property
    def kept_codes(self) -> list[int] | None:
        if self.keep is None:
            return None
        return [self.keep] if isinstance(self.keep, int) else list(self.keep)
