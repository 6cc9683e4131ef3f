"""The settings of labelling."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import InputError
from ...formats.clouds.coordinates import UnitsSetting, check_units
from ...formats.clouds.given_crs import CrsSetting, wkt_of_setting
from ...survey.products.settings import DELIVERY_SETTINGS, DeliverySettings, ProductSettings
from ..predictor import PredictorSettings


@dataclass(frozen=True)
class LabelSettings(DeliverySettings, PredictorSettings):
    """What `flexnet.load` and `flexnet-predict` take for a scan model.

    Attributes:
        tile_points: the most points that a block has, without its margin.
        overlap: the margin that a block reads around its own points, in voxels.
        memory_gb: what a job may use. Blocks shrink to fit, and files wait on disk.
        votes: average the probabilities of this many rotations about the vertical.
        confidence: also write each label's probability to files.
        category: the kind of object, for a model that takes one. Defaults to the folder's name.
        units: of the coordinates, in place of the CRS's: "m", "ft", "us-ft", "cm", "mm" or
            "degrees", or two of them, for x and y and for heights.
        up_axis: "x", "y" or "z". By default, as in training, or as a model of land finds it.
        keep: points that come with one of these codes keep it, and no other point of their file
            gets it. By default, codes above 6 stay, but for those that a model of your own writes.
        height: also give each point's height above the ground.
        vegetation_heights: for the ready model, the tops of low and medium vegetation, in metres.
        survey: whether files are labelled as one place. By default, where they seem to be one.
        report: an HTML page for `predict_files` to write, to check the labels by.
        products: a folder for `predict_files` to make a delivery in, as `make_products` does.
            The `DeliverySettings`, such as `resolution` and `boundary`, are passed on to that.
        columns: the names of a text file's columns, where it has no header that names x, y and z.
        crs: of scans that have none, as in "EPSG:28992". Their copies get it. A scan that has
            another is refused.
    """

    tile_points: int = 1_500_000
    overlap: float = 32
    memory_gb: float = 4.0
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
    products: str | None = None
    crs: CrsSetting = None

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
        if self.crs is not None:
            wkt_of_setting(self.crs)
        given = [n for n in DELIVERY_SETTINGS if getattr(self, n) != getattr(DeliverySettings, n)]
        if given and not (self.products or self.report):
            raise InputError(f"{given[0]}= is for the products. Pass products=FOLDER too.")

    @property
    def for_products(self) -> ProductSettings:
        passed_on = {name: getattr(self, name) for name in DELIVERY_SETTINGS}
        return ProductSettings(**passed_on, crs=self.crs, memory_gb=self.memory_gb)

    @property
    def kept_codes(self) -> list[int] | None:
        if self.keep is None:
            return None
        return [self.keep] if isinstance(self.keep, int) else list(self.keep)
