"""The settings of labelling with a delivery. --help reads this file, so it imports no library."""

from dataclasses import dataclass
from typing import ClassVar

from .._files import PathLike
from ..errors import InputError
from ..survey.products.settings import DELIVERY_SETTINGS, DeliverySettings, ProductSettings
from ..tasks.segmentation.settings import LabelSettings


@dataclass(frozen=True)
class SurveyLabelSettings(DeliverySettings, LabelSettings):
    """What `predict_files` needs to make a delivery too. The `DeliverySettings` are passed on.

    Attributes:
        products: a folder to make a delivery in, as flexnet-products does.
        report: an HTML page to write, to check the labels by.
        trees: also tell single trees apart. Each point gets a treeID, and the products a layer of
            crowns. In place of true, a run of experiment=trees.
    """

    without_effect: ClassVar[tuple[str, ...]] = (
        *LabelSettings.without_effect,
        *("products", "report", *DELIVERY_SETTINGS),
    )

    products: PathLike | None = None
    report: PathLike | None = None
    trees: bool | PathLike = False

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [n for n in DELIVERY_SETTINGS if getattr(self, n) != getattr(DeliverySettings, n)]
        given = [name for name in given if name != "water"]  # which changes the classes too
        if given and not (self.products or self.report):
            raise InputError(f"{given[0]}= is for the products. Pass products=FOLDER too.")

    @property
    def for_products(self) -> ProductSettings:
        passed_on = {name: getattr(self, name) for name in DELIVERY_SETTINGS}
        return ProductSettings(**passed_on, crs=self.crs, memory_gb=self.memory_gb)
