"""The settings of a delivery."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..._files import PathLike
from ...errors import InputError, suggestion
from ...formats.clouds.coordinates import UnitsSetting, check_units, checked_axis, named_units

# Each product, and its files.
PRODUCTS = {
    "dtm": ["dtm.tif"],
    "dsm": ["dsm.tif"],
    "chm": ["chm.tif"],
    "features": ["features.gpkg"],
    "report": ["qa.html", "qa.json"],
}
Length = float | str | None


def in_metres(length: Length, key: str, survey_unit: float = 1.0) -> float | None:
    """Of a number of metres, or of a text such as 2ft. Feet are the survey's own kind."""
    if length is None:
        return None
    typed = re.fullmatch(r"\s*([\d.]+(?:e-?\d+)?)\s*(m|cm|ft|us-ft)?\s*", str(length).lower())
    try:
        number = float(typed[1]) if typed else math.nan
    except ValueError:
        number = math.nan
    if not (typed and 0 < number < math.inf):
        raise InputError(f"{key}: expected a length above 0, such as 0.5 or 2ft, got {length}.")
    units = named_units(typed[2] or "m")
    assert units is not None
    return number * (survey_unit if abs(units.across / survey_unit - 1) < 1e-5 else units.across)


@dataclass(frozen=True)
class ProductSettings:
    """What `make_products` and `flexnet-products` take.

    Attributes:
        resolution: the side of a raster's cell, in metres, or with a unit, as in "2ft". By default,
            a round figure in the survey's own unit that suits its density.
        contours: their interval, in the same way. By default 1 m, or 2 ft for heights in feet.
        control: a CSV file of check points: id, x, y, z and optionally cover.
        only: some of "dtm", "dsm", "chm", "features" and "report". By default, all.
        units: of the coordinates, in place of the CRS's.
        up_axis: "x", "y" or "z".
        columns: the names of a text file's columns, where it has no header that names x, y and z.
        memory_gb: about what the job may use.
    """

    resolution: Length = None
    contours: Length = None
    control: PathLike | None = None
    only: str | Sequence[str] | None = None
    units: UnitsSetting = None
    up_axis: str | None = None
    columns: Sequence[str] | None = None
    memory_gb: float = 2.0

    def __post_init__(self) -> None:
        in_metres(self.contours, "contours")
        if (in_metres(self.resolution, "resolution") or 0) > 30:
            raise InputError(f"resolution: expected at most 30 m, got {self.resolution}.")
        for name in set(self.products) - PRODUCTS.keys():
            raise InputError(f"only={name} is no product. {suggestion(name, PRODUCTS)}")
        if not self.memory_gb > 0:
            raise InputError(f"memory_gb: expected a number above 0, got {self.memory_gb}.")
        check_units(self.units)
        checked_axis(self.up_axis or "z")

    @property
    def products(self) -> list[str]:
        return [self.only] if isinstance(self.only, str) else list(self.only or PRODUCTS)
