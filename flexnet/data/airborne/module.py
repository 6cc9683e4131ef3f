"""The data module that the ready model learns from."""

from typing import Any

import numpy as np

from ...errors import InputError
from ...formats.clouds.fields import ECHOES
from ..scans.module import CloudData
from .crops import AirborneCrops
from .pulses import CLASS_NAMES, WATER

_SHARES = [0.04, 0.5, 0.3, 0.12, 0.005, 0.005, 0.03, 0.006, 0.002, 0.006]  # in samples, roughly


class AirborneSurveys(CloudData):
    """Real surveys, mixed with generated land. `temperature` calibrates the model's confidence."""

    crops, trains_ready_model = AirborneCrops, True

    def __init__(self, temperature: float = 1.0, **settings: Any) -> None:
        super().__init__(**settings)
        self.temperature = temperature

    def _new_spec(self, *arguments: Any) -> Any:
        classes = list(self.settings.classes or ())
        if classes not in (CLASS_NAMES, CLASS_NAMES[:WATER]) or self.settings.input_kinds != [
            ECHOES
        ]:
            raise InputError(
                f"The generated land needs data.classes={CLASS_NAMES} and data.inputs=[{ECHOES}]. "
                "For other classes, start from the ready model: init=airborne data=clouds."
            )
        spec = super()._new_spec(*arguments)
        spec.fixed_grid, spec.context = True, 128
        spec.temperature = self.temperature
        return spec

    def prepare(self, earlier: dict[str, Any] | None = None) -> None:
        super().prepare(earlier)
        self.class_counts = np.array(_SHARES[: len(self.spec.classes)])
        self.spec.spacings, self.spec.extents = [0.1, 2.9], [30.0, 2000.0]
        self.spec.is_of_land = True
