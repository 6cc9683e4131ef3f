"""Draws the manual's pictures of trees. Its arguments are a survey of Lidar HD and a folder."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import shapely
from matplotlib.figure import Figure
from pyogrio import raw

import flexnet
from flexnet.airborne.generated.forests import any_forest
from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.pretrained import TREES_FILE
from flexnet.report.clouds import object_colors, render_points
from flexnet.tasks import evaluate


def draw_crowns(survey: str, work: Path, picture: Path) -> None:
    model = flexnet.load("airborne", trees=True, products=work / "delivery", resolution=0.5)
    clouds = list(map(read_cloud, model.predict_files(survey, f"{work}/classified/").written))
    xyz, ids = (np.concatenate([getattr(c, name) for c in clouds]) for name in ("xyz", "treeID"))
    figure = Figure((12, 4.8), layout="constrained")
    points, canopy = figure.subplots(1, 2, width_ratios=[3, 2])
    points.imshow(render_points(xyz, object_colors(ids), 900))
    with rasterio.open(work / "delivery/chm.tif") as chm:
        extent = chm.bounds.left, chm.bounds.right, chm.bounds.bottom, chm.bounds.top
        heights = canopy.imshow(chm.read(1, masked=True), "Greens", extent=extent)
    _, _, crowns, columns = raw.read(work / "delivery/features.gpkg", layer="trees")
    for crown in shapely.from_wkb(crowns):
        canopy.plot(*shapely.get_coordinates(crown).T, "#444444", linewidth=0.6)
    canopy.scatter(*columns[1:3], 5, "#d7352b")
    figure.colorbar(heights, label="m", shrink=0.6)
    for axes, title in ((points, "treeID"), (canopy, "The layer trees")):
        axes.set(title=title, xticks=[], yticks=[], frame_on=False)
    figure.savefig(picture, dpi=100)


def draw_errors(work: Path, picture: Path) -> None:
    xyz, heights, trees = any_forest(np.random.default_rng(4), 20_000)
    ground = np.column_stack([xyz[::4, :2], (xyz[:, 2] - heights)[::4]])
    fields = {"itc_ref": np.append(trees, np.zeros(len(ground))).astype(np.int32)}
    write_cloud(work / "generated/forest.laz", Cloud(np.vstack([xyz, ground]), None, fields))
    evaluate(TREES_FILE, {"root": work / "generated"}, output_dir=work / "report")
    picture.write_bytes((work / "report/pictures/worst_1.png").read_bytes())


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        draw_crowns(sys.argv[1], Path(work), Path(sys.argv[2], "trees.png"))
        draw_errors(Path(work), Path(sys.argv[2], "objects.png"))


if __name__ == "__main__":
    main()
