"""From a tile's classes to what is written: output codes, kept classes and heights."""

from collections.abc import Sequence

import numpy as np

from ...data.scans.points import points_of
from ...data.scans.spec import ScanSpec
from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile
from .heights import heights_above

_ASPRS_GROUND, _HIGH_VEGETATION = 2, 5


def ground_code(spec: ScanSpec) -> int | None:
    """That of the class named ground, or else ASPRS's if the model writes it."""
    names = [name.lower() for name in spec.class_names]
    if "ground" in names:
        return spec.output_codes[names.index("ground")]
    return _ASPRS_GROUND if _ASPRS_GROUND in spec.output_codes else None


def delivered_field(file: CloudFile) -> str | None:
    """The field with the classes that the scan came with."""
    try:
        return fields.label_field(file)
    except InputError:
        return fields.find(file.fields, "classification") or fields.find(
            file.fields, file.prediction_field
        )


class Coder:
    def __init__(
        self, spec: ScanSpec, keep: Sequence[int], height: bool, vegetation_heights: Sequence[float]
    ) -> None:
        if len(vegetation_heights) != 2 or not 0 <= vegetation_heights[0] <= vegetation_heights[1]:
            raise InputError(
                "vegetation_heights: expected the tops of low and of medium vegetation, in metres, "
                f"as in [0.5,2], got {list(vegetation_heights)}."
            )
        self.spec, self.keep, self.height, self.limits = spec, keep, height, vegetation_heights
        self.ground = ground_code(spec)
        if height and self.ground is None:
            raise InputError(
                f"height=true needs a class named ground. "
                f"The model has: {', '.join(spec.class_names)}."
            )
        is_split = spec.asprs and spec.output_codes[spec.class_names.index("vegetation")] == 5
        self.vegetation = spec.class_names.index("vegetation") if is_split else -1

    @property
    def possible_codes(self) -> list[int]:
        return [*self.spec.output_codes, *self.keep]

    def __call__(
        self, records: np.ndarray, own: int, classes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """For the first `own` records: their codes, which were kept, and heights in metres."""
        codes = np.array(self.spec.output_codes, np.int32).take(classes)
        kept = np.isin(records["code"], self.keep) if self.keep else np.zeros(len(codes), bool)
        codes[kept] = records["code"][kept]
        is_ground, codes, kept = codes == self.ground, codes[:own], kept[:own]
        is_plant = (classes[:own] == self.vegetation) & ~kept
        if not (self.height or is_plant.any()):
            return codes, kept, None
        heights, wanted = np.zeros(own, np.float32), ~is_ground[:own] if self.height else is_plant
        xyz = points_of(records)
        ground, above = xyz.compress(is_ground, axis=0), xyz[:own].compress(wanted, axis=0)
        heights[wanted] = heights_above(ground, above, 2 * self.spec.voxel_size)
        # Counted down from the top, so that without any ground all vegetation is high.
        tiers = _HIGH_VEGETATION - sum(
            (heights < np.float64(top)).view(np.int8) for top in self.limits
        )
        codes = np.where(is_plant, tiers, codes)
        return codes, kept, heights
