"""Writes a raster as a Cloud Optimized GeoTIFF. Only its tiles that hold data are worked on."""

import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
import rasterio.shutil

from ...errors import InputError
from .frame import Frame
from .grid import TILE, Layer, Window

NO_DATA = -999999
_SMALLEST_OVERVIEW = 256
# Of the tiles in a raster's box, as a number or as a multiple of those that hold data:
_MOST_WRITTEN = 200, 3  # beyond this, the empty ones share their bytes
_MOST_LISTED = 10_000, 300  # and beyond this, even listing them costs too much


def small_block_cache() -> rasterio.Env:
    """For the whole process. GDAL would fill 5% of all memory with tiles that it reads once."""
    return rasterio.Env(GDAL_CACHEMAX=32 << 20)


def extent_of(layer: Layer) -> Window:
    corners = []
    for window in layer.windows():
        is_known = ~np.isnan(layer.get(window))
        x, y = np.flatnonzero(is_known.any(0)), np.flatnonzero(is_known.any(1))
        corners += [window.corner + [x[0], y[0]], window.corner + [x[-1], y[-1]]] if len(x) else []
    return Window(*np.min(corners, 0).tolist(), *(np.max(corners, 0) + 1).tolist())


def _exceeds(layer: Layer, most: tuple[int, int]) -> bool:
    tiles = np.array(list(layer.tiles), float)
    return bool((np.ptp(tiles, axis=0) + 1).prod() > max(most[0], most[1] * len(tiles)))


def check_extent(layer: Layer, frame: Frame) -> None:
    """Refuses a raster that would be nearly all empty."""
    if not _exceeds(layer, _MOST_LISTED):
        return
    tiles = np.array(list(layer.tiles))
    offsets = np.hypot(*(tiles - np.median(tiles, axis=0)).T)
    window = Window.of_tile(*tiles[offsets.argmax()].tolist())
    x, y = window.centers(np.isfinite(layer.get(window)))[0] * frame.cell
    span = np.hypot(*np.ptp(tiles, axis=0)) * TILE * frame.resolution / 1000
    raise InputError(
        f"The points at {x:.0f}, {y:.0f} lie about {span:,.0f} km from others, so one raster would "
        "be nearly empty. Make the products of each site by itself, pass boundary=, or classify "
        "stray points as noise."
    )


def _share_empty_tiles(path: Path) -> None:
    """Points each tile that GDAL left out at one tile of no-data, since libtiff needs them all."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        tags = [(page.tags["TileOffsets"], page.tags["TileByteCounts"]) for page in tiff.pages]  # type: ignore[union-attr]
        tables = [[(t.valueoffset, t.dataformat[-1], np.array(t.value)) for t in p] for p in tags]
    # As the floating-point predictor stores a row: by byte of the value, and as differences.
    row = np.frombuffer(struct.pack(">f", NO_DATA), np.uint8).repeat(TILE)
    empty = zlib.compress(np.diff(row, prepend=np.uint8(0)).tobytes() * TILE)
    with path.open("r+b") as file:
        start = file.seek(0, 2) + 4
        file.write(struct.pack("<I", len(empty)) + empty + empty[-4:])  # framed as GDAL does it
        for pair in tables:
            for (place, kind, values), shared in zip(pair, (start, len(empty)), strict=True):
                file.seek(place)
                file.write(np.where(values == 0, shared, values).astype(f"<{kind}").tobytes())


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
                rows, columns = (half := _halved(values)).shape
                x = tile.left // 2
                y = tile.bottom // 2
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
    is_sparse = _exceeds(like, _MOST_WRITTEN)
    options |= {"sparse_ok": is_sparse, "overviews": "force_use_existing", "bigtiff": "if_safer"}
    rasterio.shutil.copy(described, path, driver="COG", num_threads="all_cpus", **options)
    if is_sparse:
        _share_empty_tiles(path)
