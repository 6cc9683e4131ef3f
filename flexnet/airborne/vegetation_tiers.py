"""The stage that writes vegetation as low, medium or high, by its height above the ground."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..data.clouds.spec import ScanSpec
from ..errors import InputError
from ..formats.clouds.classes import VEGETATION_BY_HEIGHT
from ..tasks.segmentation.stages import Stage

_HIGH_VEGETATION = 5


@dataclass(frozen=True)
class VegetationTiers(Stage):
    """In place of code 5, it writes 3, 4 or 5. `heights` are the tops of the first two."""

    heights: Sequence[float] = field(default_factory=lambda: [0.5, 2.0])

    def __post_init__(self) -> None:
        if len(self.heights) != 2 or not 0 <= self.heights[0] <= self.heights[1]:
            raise InputError(
                "vegetation_heights, or stages.vegetation_tiers.heights: expected the tops of low "
                f"and of medium vegetation, in metres, as in [0.5,2], got {self.heights}."
            )

    def recode(
        self,
        spec: ScanSpec,
        classes: np.ndarray,
        codes: np.ndarray,
        heights_of: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        vegetation = spec.class_with(VEGETATION_BY_HEIGHT)
        if vegetation is None or spec.output_codes[vegetation] != _HIGH_VEGETATION:
            return
        if (is_plant := classes == vegetation).any():
            # Counted down from the top, so that without any ground all vegetation is high.
            heights = heights_of(is_plant)
            steps_down = sum((heights < np.float64(top)).view(np.int8) for top in self.heights)
            np.copyto(codes, _HIGH_VEGETATION - steps_down, where=is_plant)
