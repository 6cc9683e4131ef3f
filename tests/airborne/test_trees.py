"""`trees=true`, from tiles to a layer of crowns."""

import laspy
import numpy as np
import pytest
import shapely

import flexnet
from flexnet.airborne.generated.forests import any_forest, with_mistakes
from flexnet.errors import InputError
from flexnet.pretrained import TREES_FILE
from flexnet.store.checkpoint import load_checkpoint
from tests.commands import SHORT, run
from tests.objects import ious, share_of_same
from tests.survey.deliveries import facts, layer
from tests.survey.sites import CORNER, hills, joined, village, write_las, write_parts

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture(scope="module")
def model():
    return flexnet.load("airborne", trees=True)


def cones(side=90, apart=6):
    """Points (N, 3) of cones that touch, and each one's tree, or 0 on the ground."""
    random = np.random.default_rng(0)
    xy = random.random((5 * side**2, 2)) * side
    trees = (xy // apart @ [1, side // apart]).astype(int)
    stems = (xy // apart + 0.5) * apart + random.uniform(-0.5, 0.5, (trees.max() + 1, 2))[trees]
    out, tops = np.hypot(*(xy - stems).T), random.uniform(14, 22, trees.max() + 1)[trees]
    is_crown = (out < 2.8) & (random.random(len(xy)) < 0.8)
    heights = is_crown * (tops - 3 * out - random.exponential(0.8, len(xy)).clip(max=3))
    return (np.column_stack([xy, hills(xy) + heights]) + CORNER).round(3), (trees + 1) * is_crown


def test_it_finds_each_cone_and_changes_no_class(model):
    xyz, truth = cones()
    labels, plain = model(xyz), flexnet.load("airborne")(xyz)
    assert share_of_same(truth, labels.trees) > 0.9
    assert np.array_equal(labels.codes, plain.codes) and plain.trees is None
    assert np.isin(labels.codes[labels.trees > 0], (4, 5)).all()


def test_nine_files_give_the_trees_of_one_and_a_layer_of_them(model, tmp_path):
    xyz, _ = cones()
    numbers = ((xyz - CORNER)[:, :2] // 33 @ [1, 3]).astype(int)
    given = f"input={write_parts(tmp_path / 'tiles', xyz, numbers)}", f"output={tmp_path / 'out'}"
    more = "trees=true", "tile_points=8000", f"products={tmp_path / 'delivery'}"
    run("predict", "ckpt=airborne", *given, *more)
    ids = joined(tmp_path / "out", numbers, "treeID")
    assert share_of_same(model(xyz).trees, ids) >= 0.99
    shapes, columns = layer(tmp_path / "delivery", "trees")
    assert sorted(columns["treeID"]) == sorted({*ids} - {0})
    assert facts(tmp_path / "delivery")["trees"] == len(shapes)
    for at, shape in enumerate(shapes):
        own = xyz[ids == columns["treeID"][at]] - CORNER
        hull, top = shapely.multipoints(own[:, :2]).convex_hull, own[own[:, 2].argmax()]
        slack = 0.06 + np.tan(np.pi / 16) * shapely.minimum_bounding_radius(hull)  # of 16 sides
        assert shape.is_valid and shape.contains(hull) and shape.within(hull.buffer(slack))
        assert columns["area"][at] == pytest.approx(shape.area, abs=0.01)
        assert columns["top_z"][at] == pytest.approx(top[2], abs=0.002)
        assert columns["top_x"][at] - CORNER[0] == pytest.approx(top[0], abs=0.002)
        assert columns["height"][at] == pytest.approx(top[2] - hills(top[None])[0], abs=0.3)
    assert "9 skipped" in run("predict", "ckpt=airborne", *given, *more)
    assert "9 written" in run("predict", "ckpt=airborne", *given)
    assert "treeID" not in laspy.read(tmp_path / "out/0.laz").point_format.dimension_names


def test_no_tree_stands_on_a_roof_or_a_wire(model):
    """Even where the classes call parts of them vegetation."""
    (xyz, codes), random = village(density=6), np.random.default_rng(0)
    x, y = ((xyz - CORNER)[:, :2] % 30 - 15).T
    is_chimney = (codes == 6) & (np.hypot(x, y) < 1.5)
    xyz[is_chimney, 2] += random.uniform(0.5, 5, is_chimney.sum())
    along = np.arange(0, 120, 0.3)
    wire = np.column_stack([along, 0 * along + 30, 0 * along + 66]) + CORNER
    given = np.append(np.where(is_chimney, 5, codes), np.where(along % 6 < 2, 5, 14))
    model = flexnet.load("airborne", trees=True, keep=[2, 5, 6, 14])
    trees = model(np.vstack([xyz, wire]), classification=given).trees
    assert not trees[len(xyz) :].any() and not trees[: len(xyz)][codes == 6].any()
    assert (trees[: len(xyz)][codes == 5] > 0).mean() > 0.9


def test_feet_give_the_same_trees_with_heights_in_feet(model, tmp_path):
    xyz, foot = cones(36)[0], 1200 / 3937
    source = write_las(tmp_path / "a.laz", xyz, crs="EPSG:2263", unit=foot)
    given = f"input={source}", f"output={tmp_path / 'b.laz'}", f"products={tmp_path / 'out'}"
    run("predict", "ckpt=airborne", "trees=true", *given)
    ids = np.array(laspy.read(tmp_path / "b.laz").treeID)
    assert share_of_same(model(xyz).trees, ids) > 0.95
    heights = layer(tmp_path / "out", "trees")[1]["height"] * foot
    assert 13 < np.median(heights) < 21


def test_pdal_reads_the_ids(model, pdal, tmp_path):
    model.predict_file(write_las(tmp_path / "a.laz", cones(24)[0]), tmp_path / "b.laz")
    pdal("translate", tmp_path / "b.laz", tmp_path / "b.csv", "--writers.text.order=treeID")
    theirs = np.loadtxt(tmp_path / "b.csv", delimiter=",", skiprows=1)[:, 0]
    assert theirs.any() and np.array_equal(theirs, laspy.read(tmp_path / "b.laz").treeID)


def test_land_without_trees_and_without_ground(model):
    xyz, truth = cones(36)
    assert not model(xyz[truth == 0]).trees.any()
    bare = flexnet.load("airborne", trees=True, keep=[5])
    assert bare(xyz[truth > 0], classification=np.full((truth > 0).sum(), 5)).trees.max() > 25


def test_a_model_without_vegetation_and_other_weights_are_refused(scan_run):
    with pytest.raises(InputError, match="trees=true needs"):
        flexnet.load(scan_run, trees=True)
    with pytest.raises(InputError, match="instances"):
        flexnet.load("airborne", trees=scan_run)


@pytest.mark.parametrize("seed", range(12))
def test_generated_forests_are_sound_and_repeat(seed):
    forest, again = (any_forest(np.random.default_rng(seed), 2000) for _ in range(2))
    assert np.array_equal(forest.xyz, again.xyz) and forest.trees.min() > 0
    assert np.isfinite(forest.xyz).all() and 3 < forest.heights.max() < 150
    mixed = with_mistakes(np.random.default_rng(seed), forest)
    assert len({*map(len, mixed)}) == 1 and (mixed.heights[mixed.trees == 0] > 0).all()


def test_it_tells_real_pines_apart(model, real_data):
    plot = laspy.read(real_data / "trees/train/LPine7.laz")
    assert (ious(np.array(plot.itc_ref), model(plot.xyz).trees)[0] > 0.5).sum() > 90  # of 142


def test_it_is_small_and_is_what_its_experiment_trains(real_data, tmp_path):
    assert TREES_FILE.stat().st_size < 3e6 and TREES_FILE.with_suffix(".md").exists()
    given = f"data.root={real_data / 'trees/train/LPine3.laz'}", f"output_dir={tmp_path}"
    run("train", "experiment=trees", *SHORT, *given)
    trained, shipped = load_checkpoint(tmp_path), load_checkpoint(TREES_FILE)
    assert (trained.model, trained.head) == (shipped.model, shipped.head)
    for key in ("voxel_size", "inputs", "field_scales"):
        assert trained.preprocessing[key] == shipped.preprocessing[key]
    assert flexnet.load("airborne", trees=tmp_path)(cones(24)[0]).trees is not None
