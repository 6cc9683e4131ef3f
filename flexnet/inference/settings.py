"""The settings that predictors share. --help reads this file, so it imports no library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..errors import InputError


@dataclass(frozen=True)
class PredictorSettings:
    """The base of a predictor's settings. Each field is a key of flexnet-predict."""

    # The fields that only say how the work is done. Changing any other makes outputs stale.
    without_effect: ClassVar[tuple[str, ...]] = ()
    for_scoring: ClassVar[tuple[str, ...]] = ()  # the fields that flexnet-eval takes too

    precision: str | int | None = None  # as for `trainer.precision`; else the caller's own applies


@dataclass(frozen=True)
class PointSettings(PredictorSettings):
    """What `flexnet.load` and `flexnet-predict` take for any model of points.

    Attributes:
        tile_points: the most points that a block has, without its margin.
        overlap: the margin that a block reads around its own points, in voxels.
        memory_gb: what a job may use. Blocks shrink to fit, and files wait on disk.
        category: the kind of object, for a model that takes one. Defaults to the folder's name.
        units: of the coordinates, in place of the CRS's: m, ft, us-ft, cm, mm or degrees; or two
            of them, for x and y and for heights.
        up_axis: x, y or z. By default, as in training, or as a model of land finds it.
        survey: whether files are treated as one place. By default, where they seem to be one.
        columns: the names of a text file's columns, where it has no header that names x, y and z.
        crs: of scans that have none, as in EPSG:28992. Their copies get it. A scan that has
            another is refused.
    """

    without_effect: ClassVar[tuple[str, ...]] = ("tile_points", "memory_gb")
    for_scoring: ClassVar[tuple[str, ...]] = ("tile_points", "overlap", "memory_gb")

    tile_points: int = 1_500_000
    overlap: float = 32
    memory_gb: float = 4.0
    category: str | None = None
    units: str | Sequence[str] | None = None
    up_axis: str | None = None
    survey: bool | None = None
    columns: Sequence[str] | None = None
    crs: str | int | None = None

    def __post_init__(self) -> None:
        from ..formats.clouds.given_crs import check_coordinate_settings

        for name in ("tile_points", "memory_gb"):
            if not (value := getattr(self, name)) > 0:
                raise InputError(f"{name}: expected a number above 0, got {value}.")
        if self.overlap < 0:
            raise InputError(f"overlap: expected 0 voxels or more, got {self.overlap}.")
        check_coordinate_settings(self.crs, self.units, self.up_axis)
