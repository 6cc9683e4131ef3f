"""The data module that the ready model learns from."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..data.clouds.crops import Crops
from ..data.clouds.listing import Listed
from ..data.clouds.module import CloudData
from ..data.clouds.spec import ScanSpec
from ..errors import InputError
from ..formats.clouds.classes import BRIDGE, BUILDING, VEGETATION_BY_HEIGHT, WATER, class_table
from ..formats.clouds.fields import ECHOES
from ..store.instantiate import named_part
from ..store.names import STAGES
from .crops import AirborneCrops
from .generated.pulses import CLASS_NAMES

_ROLES = {"vegetation": VEGETATION_BY_HEIGHT, WATER: WATER, BUILDING: BUILDING, BRIDGE: BRIDGE}
_STAGES = "second_look", "map", "surfaces", "vegetation_tiers"
_SHARES = [0.04, 0.5, 0.3, 0.12, 0.005, 0.005, 0.03, 0.006, 0.002, 0.006]  # in samples, roughly


class AirborneSurveys(CloudData):
    """Real surveys, mixed with generated land. `temperature` calibrates the model's confidence."""

    crops: type[Crops] = AirborneCrops

    def __init__(self, temperature: float = 1.0, **settings: Any) -> None:
        super().__init__(**settings)
        self.temperature = temperature

    def _new_spec(self, scans: list[Listed], earlier: ScanSpec | None) -> ScanSpec:
        if self.settings.classes != CLASS_NAMES or self.settings.input_kinds != [ECHOES]:
            raise InputError(
                f"The generated land needs data.classes={CLASS_NAMES} and data.inputs=[{ECHOES}]. "
                "For other classes, start from the ready model: init=airborne data=clouds."
            )
        spec = super()._new_spec(scans, earlier)
        return replace(spec, fixed_grid=True, context=128, temperature=self.temperature)

    def _complete_spec(self, *arguments: Any) -> None:
        super()._complete_spec(*arguments)
        spec = self.spec
        spec.classes = class_table(spec.codes, spec.output_codes, _ROLES)
        spec.stages = {name: asdict(named_part(STAGES, name)()) for name in _STAGES}
        spec.spacings, spec.extents = [0.1, 2.9], [30.0, 2000.0]
        spec.is_of_land = spec.is_airborne = True
        spec.adapter = "airborne"

    def prepare(self, earlier: dict[str, Any] | None = None) -> None:
        super().prepare(earlier)
        self.class_counts = np.array(_SHARES[: len(self.spec.classes)])
