"""A trained model of values, on arrays and files."""

from typing import Any

from torch import nn

from ...data.clouds.spec import ScanSpec
from ...formats.clouds.arrays import ArrayCloud
from ...inference.point_predictor import PointPredictor
from ...inference.settings import PointSettings
from ...inference.tiled_inference import Outputs
from ...survey.tiles import Tile


class ValuePredictor(PointPredictor[PointSettings]):
    """For a target such as depth, a file's copy gets the field `predicted_depth`.

    A call on arrays returns `{"depth": values}`, with float32 values (N) in the target's own unit.
    A withheld or non-finite point gets NaN.
    """

    task = "regression"

    def __init__(self, model: nn.Module, spec: ScanSpec, **settings: Any) -> None:
        super().__init__(model, spec, **settings)
        self.output_fields = [f"predicted_{n.removeprefix('scalar_')}" for n in spec.targets]

    def _result(self, outputs: Outputs, tile: Tile | None) -> Outputs:
        if tile and not isinstance(tile.file, ArrayCloud):
            return outputs
        return {
            name: outputs[f] for name, f in zip(self.spec.targets, self.output_fields, strict=True)
        }
