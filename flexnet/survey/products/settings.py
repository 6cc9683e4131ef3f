"""The settings of a delivery. --help reads this file, so it imports no library."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields

from ..._files import PathLike
from ...errors import InputError, suggestion

# Each product, and its files.
PRODUCTS = {
    "dtm": ["dtm.tif"],
    "dsm": ["dsm.tif"],
    "chm": ["chm.tif"],
    "features": ["features.gpkg"],
    "report": ["qa.html", "qa.json"],
}
Length = float | str | None
_LENGTHS = "contours", "max_rmse", "max_rmse_vegetated", "control_accuracy", "max_line_rms"


def in_metres(length: Length, key: str, survey_unit: float = 1.0) -> float | None:
    """Of a number of metres, or of a text such as 2ft. Feet are the survey's own kind."""
    from ...formats.clouds.coordinates import named_units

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
class DeliverySettings:
    """What `make_products` and `flexnet-products` take, and `flexnet-predict` with `products=`.

    A length is in metres, or has a unit, as in "2ft".

    Attributes:
        resolution: the side of a raster's cell, in metres or as in 2ft. By default, a round
            figure in the survey's own unit that suits its density.
        contours: their interval. By default 1 m, or 2 ft for heights in feet.
        control: a CSV file of check points: id, x, y, z and optionally cover.
        only: some of "dtm", "dsm", "chm", "features" and "report". By default, all.
        boundary: a file of polygons, in any CRS. The products are clipped to them, and what they
            hold and the survey lacks is a finding.
        water: a file of polygons, in any CRS, that win over the water that is found. A field
            `level`, or their own heights, give their levels. It changes a model's classes too.
        title: the survey's name in the report. By default, that of its file or folder.
        max_rmse: the limit of the RMSEz against check points on open ground.
        max_rmse_vegetated: the same under vegetation.
        control_accuracy: the check points' own RMSEz, which is then counted in.
        max_line_rms: the limit of the RMS difference between overlapping flight lines.
        min_density: the fewest first returns per square metre. By default there is no limit.
    """

    resolution: Length = None
    contours: Length = None
    control: PathLike | None = None
    only: str | Sequence[str] | None = None
    boundary: PathLike | None = None
    water: PathLike | None = None
    title: str | None = None
    max_rmse: Length = 0.1
    max_rmse_vegetated: Length = 0.5
    control_accuracy: Length = None
    max_line_rms: Length = 0.08
    min_density: float | None = None

    def metres(self, name: str) -> float:
        """Of one of the lengths above. If it is None, it has its default, or else 0."""
        length = getattr(self, name)
        return in_metres(getattr(DeliverySettings, name) if length is None else length, name) or 0


DELIVERY_SETTINGS = [each.name for each in fields(DeliverySettings)]


@dataclass(frozen=True)
class ProductSettings(DeliverySettings):
    """What `make_products` and `flexnet-products` take beside the `DeliverySettings`.

    Attributes:
        crs: of files that have none, as in "EPSG:28992". A file that has another is refused.
        units: of the coordinates, in place of the CRS's.
        up_axis: "x", "y" or "z".
        columns: the names of a text file's columns, where it has no header that names x, y and z.
        memory_gb: about what the job may use.
    """

    crs: str | int | None = None
    units: str | Sequence[str] | None = None
    up_axis: str | None = None
    columns: Sequence[str] | None = None
    memory_gb: float = 2.0

    def __post_init__(self) -> None:
        from ...formats.clouds.given_crs import check_coordinate_settings

        for name in _LENGTHS:
            self.metres(name)
        if self.metres("resolution") > 30:
            raise InputError(f"resolution: expected at most 30 m, got {self.resolution}.")
        if unknown := [name for name in self.products if name not in PRODUCTS]:
            raise InputError(f"only={unknown[0]} is no product. {suggestion(unknown[0], PRODUCTS)}")
        for name in ("memory_gb", "min_density"):
            value = getattr(self, name)
            is_unset = value is None and name == "min_density"
            if not (is_unset or (isinstance(value, int | float) and value > 0)):
                raise InputError(f"{name}: expected a number above 0, got {value}.")
        check_coordinate_settings(self.crs, self.units, self.up_axis)

    @property
    def products(self) -> list[str]:
        return [self.only] if isinstance(self.only, str) else list(self.only or PRODUCTS)
