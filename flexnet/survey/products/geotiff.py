"""Writes a raster as a Cloud Optimized GeoTIFF. Only its tiles that hold data are worked on."""

from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
import rasterio.shutil

from .frame import Frame
from .grid import TILE, Layer, Window

NO_DATA = -999999
_SMALLEST_OVERVIEW = 256


def extent_of(layer: Layer) -> Window:
    corners = []
    for window in layer.windows():
        is_known = ~np.isnan(layer.get(window))
        x, y = np.flatnonzero(is_known.any(0)), np.flatnonzero(is_known.any(1))
        corners += [window.corner + [x[0], y[0]], window.corner + [x[-1], y[-1]]] if len(x) else []
    return Window(*np.min(corners, 0).tolist(), *(np.max(corners, 0) + 1).tolist())


def _halved(values: np.ndarray) -> np.ndarray:
    """The mean of each 2 x 2 cells that have data."""
    values = np.pad(values, [(0, side % 2) for side in values.shape], constant_values=np.nan)
    quarters = np.stack([values[y::2, x::2] for y in range(2) for x in range(2)])
    with np.errstate(invalid="ignore"):
        return np.nansum(quarters, 0) / (~np.isnan(quarters)).sum(0, np.float32)


def _write_level(path: Path, layer: Layer, size: tuple[int, int], smaller: Layer | None) -> None:
    """`layer` counts its cells from the north-west corner. `smaller` gets its overview."""
    options = {
        "tiled": True,
        "blockxsize": TILE,
        "blockysize": TILE,
        "sparse_ok": True,
        "bigtiff": "yes",
    }
    shape = {"height": size[0], "width": size[1], "count": 1, "dtype": "float32", "nodata": NO_DATA}
    with rasterio.open(
        path, "w", "GTiff", transform=rasterio.Affine.scale(2), **shape, **options
    ) as file:
        for tile in layer.windows():
            window = tile.overlap(Window(0, 0, size[1], size[0]))
            values = layer.get(window)
            place = (window.bottom, window.top), (window.left, window.right)
            file.write(np.nan_to_num(values, nan=NO_DATA), 1, window=place)
            if smaller:
                (rows, columns), x, y = (
                    (half := _halved(values)).shape,
                    tile.left // 2,
                    tile.bottom // 2,
                )
                smaller.put(Window(x, y, x + columns, y + rows), half)


def _description(levels: list[Path], extent: Window, frame: Frame) -> bytes:
    """As GDAL's VRT."""
    root = Element("VRTDataset", rasterXSize=str(extent.shape[1]), rasterYSize=str(extent.shape[0]))
    SubElement(root, "SRS").text = frame.crs or ""
    place = extent.left * frame.cell, frame.cell, 0, extent.top * frame.cell, 0, -frame.cell
    SubElement(root, "GeoTransform").text = ",".join(map(repr, place))
    band = SubElement(root, "VRTRasterBand", dataType="Float32", band="1")
    SubElement(band, "NoDataValue").text = str(NO_DATA)
    for number, path in enumerate(levels):
        source = SubElement(band, "Overview" if number else "SimpleSource")
        SubElement(source, "SourceFilename", relativeToVRT="1").text = path.name
        SubElement(source, "SourceBand").text = "1"
    return tostring(root)


def write_geotiff(
    path: Path, values_of: Callable[[Window], np.ndarray], like: Layer, frame: Frame, scratch: Path
) -> None:
    """`values_of` gives metres for each window of the layer that it is `like`."""
    extent, layer = extent_of(like), Layer(like.cache, np.float32("nan"))
    for tile in like.windows():
        window = tile.overlap(extent)
        x, y = window.left - extent.left, extent.top - window.top
        place = Window(x, y, x + window.shape[1], y + window.shape[0])
        layer.put(place, values_of(window)[::-1] / np.float32(frame.height_unit))
    size, levels = extent.shape, list[Path]()
    while True:
        is_last = bool(levels) and max(size) <= _SMALLEST_OVERVIEW
        smaller = None if is_last else Layer(like.cache, np.float32("nan"))
        levels.append(scratch / f"level_{len(levels)}.tif")
        _write_level(levels[-1], layer, size, smaller)
        if smaller is None:
            break
        layer, size = smaller, ((size[0] + 1) // 2, (size[1] + 1) // 2)
    (described := scratch / "raster.vrt").write_bytes(_description(levels, extent, frame))
    options = {"compress": "deflate", "level": 1, "predictor": "yes", "blocksize": TILE}
    options |= {"sparse_ok": "yes", "overviews": "force_use_existing", "bigtiff": "if_safer"}
    rasterio.shutil.copy(described, path, driver="COG", num_threads="all_cpus", **options)
