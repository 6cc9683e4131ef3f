"""Draws the manual's picture. Its arguments are the classified folder, the delivery and a PNG."""

import sys
from pathlib import Path

import numpy as np
import rasterio
import shapely
from matplotlib.colors import LightSource
from matplotlib.figure import Figure
from pyogrio import raw

from flexnet.data import read_cloud
from flexnet.survey.products.legend import Legend


def main() -> None:
    classified, delivery, picture = map(Path, sys.argv[1:])
    figure = Figure((13, 4.4), layout="constrained")
    classes, terrain, canopy = figure.subplots(1, 3, sharex=True, sharey=True)
    for cloud in map(read_cloud, sorted(classified.glob("*.laz"))):
        order = np.argsort(cloud.xyz[:, 2])
        colors = [f"#{Legend().color(code)}" for code in range(256)]
        classes.scatter(
            *cloud.xyz[order, :2].T,
            1.5,
            np.take(colors, cloud["classification"][order]),
            linewidths=0,
        )
    with rasterio.open(delivery / "dtm.tif") as dtm, rasterio.open(delivery / "chm.tif") as chm:
        extent = dtm.bounds.left, dtm.bounds.right, dtm.bounds.bottom, dtm.bounds.top
        light = LightSource().hillshade(dtm.read(1, masked=True), dx=dtm.res[0], dy=dtm.res[1])
        terrain.imshow(light, "gray", extent=extent, vmin=-0.3)
        heights = canopy.imshow(chm.read(1, masked=True), "Greens", extent=extent)
    for layer, color, width in (("contours", "#9a6a2f", 0.5), ("buildings", "#d7352b", 1.4)):
        for shape in shapely.from_wkb(raw.read(delivery / "features.gpkg", layer=layer)[2]):
            terrain.plot(*shapely.get_coordinates(shape).T, color, linewidth=width)
    figure.colorbar(heights, label="m", shrink=0.6)
    titles = "Classes", "Terrain, contours and footprints", "Canopy height"
    for axes, title in zip((classes, terrain, canopy), titles, strict=True):
        axes.set(title=title, xticks=[], yticks=[], aspect=1, xlim=extent[:2], ylim=extent[2:])
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main()
