"""The settings of classifying. --help reads this file, so it imports no library."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...inference.settings import PredictorSettings


@dataclass(frozen=True)
class ShapeSettings(PredictorSettings):
    """What `flexnet.load` and `flexnet-predict` take for a model of shapes.

    Attributes:
        units: of the coordinates, in place of the CRS's: m, ft, us-ft, cm, mm or degrees.
        up_axis: x, y or z. By default, as in training, and y in an HDF5 file.
        columns: the names of a text file's columns, where it has no header that names x, y and z.
    """

    units: str | Sequence[str] | None = None
    up_axis: str | None = None
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        from ...formats.clouds.given_crs import check_coordinate_settings

        check_coordinate_settings(None, self.units, self.up_axis)
