"""The settings of labelling."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import InputError
from ...formats.clouds.coordinates import UnitsSetting, check_units
from ..predictor import PredictorSettings


@dataclass(frozen=True)
class LabelSettings(PredictorSettings):
    """What `flexnet.load` and `flexnet-predict` take for a scan model.

    Attributes:
        tile_points: a tile with more points than this is labelled in several blocks.
        overlap: the margin that a block reads around its own points, in voxels.
        memory_gb: what the network may use for one block. Blocks shrink to fit.
        votes: average the probabilities of this many rotations about the vertical.
        confidence: also write each label's probability to files.
        category: the kind of object, for a model that takes one. Defaults to the folder's name.
        units: of the coordinates, in place of the CRS's: "m", "ft", "us-ft", "cm", "mm" or
            "degrees", or two of them, for x and y and for heights.
        up_axis: "x", "y" or "z". By default, as in training.
        keep: points that come with one of these codes keep it.
        height: also give each point's height above the ground.
        vegetation_heights: for the ready model, the tops of low and medium vegetation, in metres.
        survey: whether adjoining files see across their borders. By default, where they seem to be
            tiles of one survey.
        report: an HTML page for `predict_files` to write, to check the labels by.
        columns: the names of a text file's columns, where it has no header that names x, y and z.
    """

    tile_points: int = 1_500_000
    overlap: float = 32
    memory_gb: float = 2.0
    votes: int = 1
    confidence: bool = False
    category: str | None = None
    units: UnitsSetting = None
    up_axis: str | None = None
    keep: int | Sequence[int] | None = None
    height: bool = False
    vegetation_heights: Sequence[float] = (0.5, 2.0)
    survey: bool | None = None
    report: str | None = None
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("tile_points", "memory_gb", "votes"):
            if not (value := getattr(self, name)) > 0:
                raise InputError(f"{name}: expected a number above 0, got {value}.")
        if self.overlap < 0:
            raise InputError(f"overlap: expected 0 voxels or more, got {self.overlap}.")
        tops = list(self.vegetation_heights)
        if len(tops) != 2 or not 0 <= tops[0] <= tops[1]:
            raise InputError(
                "vegetation_heights: expected the tops of low and of medium vegetation, in metres, "
                f"as in [0.5,2], got {tops}."
            )
        check_units(self.units)

    @property
    def kept_codes(self) -> list[int]:
        return [self.keep] if isinstance(self.keep, int) else list(self.keep or ())
