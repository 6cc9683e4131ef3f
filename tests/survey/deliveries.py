"""Reads a delivery back, with coordinates from the corner of the generated sites."""

import json

import numpy as np
import rasterio
import shapely
from pyogrio import raw

from flexnet.survey import make_products
from tests.survey.sites import CORNER, write_las

SOUND = "No fault found"


def raster(folder, name, corner=CORNER):
    """Its heights, with NaN for no data, and each cell's x and y."""
    with rasterio.open(folder / f"{name}.tif") as file:
        rows, columns = np.indices(file.shape)
        x, y = (np.reshape(each, file.shape) for each in file.xy(rows, columns))
        return file.read(1, masked=True).filled(np.nan), x - corner[0], y - corner[1]


def layer(folder, name, corner=CORNER):
    about, _, shapes, columns = raw.read(folder / "features.gpkg", layer=name)
    shapes = shapely.transform(shapely.from_wkb(shapes), lambda xy: xy - corner[:2])
    return shapes, dict(zip(about["fields"], columns, strict=True))


def facts(folder):
    return json.loads((folder / "qa.json").read_text())


def findings(folder):
    """As one text. The verdict must agree."""
    found = facts(folder)
    assert (found["verdict"] == SOUND) == (not found["findings"])
    return "\n".join(found["findings"])


def delivered(folder, xy, z, codes, fields=None, **settings):
    xyz = np.column_stack([xy, z]) + CORNER
    source = write_las(folder / "site.laz", xyz, codes, **fields or {})
    make_products(source, folder / "delivery", **{"resolution": 1} | settings)
    return folder / "delivery"


def write_polygon(path, shape, crs="EPSG:32632", **options):
    """`shape` counts from the corner, on the sites' own map."""
    import pyproj

    mapping = pyproj.Transformer.from_crs("EPSG:32632", crs, always_xy=True)
    shape = shapely.transform(
        shape, lambda xy: np.transpose(mapping.transform(*(xy + CORNER[:2]).T))
    )
    raw.write(
        path, shapely.to_wkb([shape]), [], [], geometry_type=shape.geom_type, crs=crs, **options
    )
    return path
