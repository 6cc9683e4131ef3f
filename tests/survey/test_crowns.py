"""The layer of trees, from ids that other programs gave."""

import numpy as np
import pyogrio
import pytest
import shapely

from flexnet.data import Cloud, write_cloud
from flexnet.survey import make_products
from tests.survey.deliveries import facts, layer, write_polygon
from tests.survey.sites import CORNER, village

pytestmark = pytest.mark.usefixtures("undrawn")
XYZ, CODES = village(size=180)
SQUARES = ((XYZ - CORNER)[:, :2] // 30).astype(int)


def delivered(folder, ids, files, **settings):
    for number in np.unique(files):
        fields = {"classification": CODES.astype(np.uint8)} | (
            {} if ids is None else {"treeID": ids}
        )
        own = {name: values[files == number] for name, values in fields.items()}
        write_cloud(folder / f"tiles/{number}.laz", Cloud(XYZ[files == number], None, own))
    make_products(folder / "tiles", folder / "out", crs="EPSG:32632", resolution=2, **settings)
    return folder / "out"


@pytest.mark.parametrize(
    ("ids", "none", "width"),
    [
        (SQUARES @ [1, 6] + 2**30, 0, 45),  # whose borders run through trees
        (-1 - SQUARES @ [1, 6], np.nan, 45),
        (SQUARES @ [1, 6] + 1, 2**31 - 1, 500),
        (SQUARES % 2 @ [1, 2] + 1, -1, 60),  # they start again in each file
        (SQUARES % 5 @ [1, 5] + 1, 0, 150),  # of which some are small
        (SQUARES @ [1, 6] + 1, np.where(SQUARES[:, 0] < 3, 65_535, 2**31 - 1), 90),
        (SQUARES % 3 @ [1, 3] + 1, 0, 500),  # and after such files were merged
    ],
)
def test_each_tree_is_one_crown(ids, none, width, tmp_path):
    files = (XYZ - CORNER)[:, :2] // width @ [1, 10]
    shapes, columns = layer(delivered(tmp_path, np.where(CODES == 5, ids, none), files), "trees")
    assert len(shapes) == 18 and columns["points"].sum() == (CODES == 5).sum()
    np.testing.assert_allclose(columns["area"], np.pi * 25, rtol=0.15)
    np.testing.assert_allclose(columns["height"], 11, atol=1.2)


def test_a_boundary_keeps_the_trees_whose_tops_it_holds(tmp_path):
    boundary = write_polygon(tmp_path / "site.gpkg", shapely.box(0, 0, 62, 62))
    out = delivered(tmp_path, (SQUARES @ [1, 6]) * (CODES == 5), 0 * CODES, boundary=boundary)
    assert sorted(layer(out, "trees")[1]["treeID"]) == [1, 6] and facts(out)["trees"] == 2


def test_there_is_a_layer_only_where_files_have_the_field(tmp_path):
    out = delivered(tmp_path / "a", None, 0 * CODES)
    assert "trees" not in pyogrio.list_layers(out / "features.gpkg") and "trees" not in facts(out)
    assert len(layer(delivered(tmp_path / "b", 0 * CODES, 0 * CODES), "trees")[0]) == 0
