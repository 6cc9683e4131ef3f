"""Finding, reading and splitting shapes."""

import shutil

import h5py
import numpy as np
import pyproj
import pytest
import torch
import trimesh
from scipy.stats import kstest

from flexnet.data import Cloud, ShapeData, transforms, write_cloud
from flexnet.data.shapes.reading import ShapeReader
from flexnet.data.shapes.spec import spread_rows
from flexnet.errors import InputError
from tests.shapes import KINDS, PLACE, generated, write_shape, write_shapes

SQUARES = "0 0 0\n3 0 0\n3 1 0\n0 1 0\n0 0 5\n1 0 5\n1 1 5\n0 1 5\n4 0 1 2 3\n4 4 5 6 7\n"
FACET = (
    "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"
)
PLY_HEADER = "ply\nformat {} 1.0\nelement vertex {}\n"
PLY_HEADER += "".join(f"property float {axis}\n" for axis in "xyz")
PLY_HEADER += "element face {}\nproperty list uchar int vertex_indices\nend_header\n"
RELATIVE_OBJ = (
    "o a\nv 0 0 0\nv 3 0 0\nv 3 1 0\nv 0 1 0\nvn 0 0 1\n  f\t-4//1 -3//1 -2//1 -1//1 # low\n"
)
RELATIVE_OBJ += "o b\nv 0 0 5\nv 1 0 5\nv 1 1 5\nv 0 1 5\nf -4 -3 \\\n -2 -1\n"


def prepared(root, **settings):
    data = ShapeData(root, **settings)
    data.prepare()
    return data


def counts(data):
    sizes = {split: len(shapes) for split, shapes in data.held_out.items()}
    return sizes | {"train": len(data.samples.shapes)}


def read(path, **settings):
    shape = ShapeReader(2000, **settings).from_file(path.name, path)
    return shape.points + shape.center


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("{kind}/{split}/{seed}.ply", {"train": 33, "val": 3, "test": 15}),
        ("{split}/{kind}/deeper/{seed}.laz", {"train": 33, "val": 3, "test": 15}),
        ("{kind}/{seed}.xyz", {"train": 39, "val": 6, "test": 6}),
        ("{kind}/scans/{split}/{seed}.ply", {"train": 33, "val": 3, "test": 15}),
        ("{split}_set/{kind}/{seed}.ply", {"train": 33, "val": 3, "test": 15}),
        ("Training/{kind}/{seed}.pcd", {"train": 39, "val": 6, "test": 6}),
    ],
)
def test_splits_lie_above_or_below_the_classes_or_are_carved(layout, expected, tmp_path):
    (write_shapes(tmp_path, layout) / "README.txt").write_text("Scanned in May.\n")
    data = prepared(tmp_path)
    assert data.spec.class_names == list(KINDS) and counts(data) == expected
    for shapes in (data.samples.shapes, *data.held_out.values()):
        assert all(KINDS[shape.label] in shape.name for shape in shapes)
    assert data.carved == prepared(tmp_path, seed=5).carved


@pytest.mark.parametrize("layout", ["{kind}/{seed}.ply", "{kind}/{split}/{seed}.ply"])
def test_a_class_may_be_called_train(layout, tmp_path):
    (write_shapes(tmp_path, layout) / "tree").rename(tmp_path / "train")
    assert prepared(tmp_path).spec.class_names == ["house", "shed", "train"]


def test_a_class_with_one_example_is_learnt(tmp_path):
    write_shape(write_shapes(tmp_path) / "lone/train/1.ply", generated("tree", 77))
    data = prepared(tmp_path)
    assert [s.name for s in data.samples.shapes if s.label == 1] == ["lone/train/1.ply"]


def test_copies_of_held_out_shapes_are_not_trained_on(tmp_path):
    shutil.copy(write_shapes(tmp_path) / "tree/test/12.ply", tmp_path / "tree/train/copy.ply")
    (tmp_path / "tree/val").mkdir()
    (tmp_path / "tree/train/0.ply").rename(tmp_path / "tree/val/0.ply")
    assert counts(prepared(tmp_path)) == {"train": 35, "val": 1, "test": 15}


def test_a_shape_in_two_classes_is_named(tmp_path):
    (write_shapes(tmp_path) / "tree/val").mkdir()
    (tmp_path / "tree/train/1.ply").rename(tmp_path / "tree/val/1.ply")
    assert "two classes" not in str(prepared(tmp_path).choices)
    shutil.copy(tmp_path / "tree/train/0.ply", tmp_path / "shed/train/copy.ply")
    assert "shed/train/copy.ply and tree/train/0.ply" in str(prepared(tmp_path).choices)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tree/train/empty.ply", "", "empty.ply is empty"),
        ("tree/train/empty.xyz", "", "empty.xyz is empty"),
        ("tree/test/empty.off", "OFF\n0 0 0\n", "empty.off has no points"),
        (
            "tree/train/flat.off",
            "OFF\n3 1 0\n0 0 0\n1 1 1\n2 2 2\n3 0 1 2\n",
            "flat.off .* no area",
        ),
        ("tree/train/cut.off", f"OFF\n8 3 0\n{SQUARES}", "cut.off .* counts 11"),
        ("tree/train/bad.obj", "v 0 0 0\nv 1 0 0\nf 1 2 9\n", "bad.obj is damaged: a face names"),
        (
            "tree/train/cut.stl",
            f"solid a\n{FACET}endsolid a\nsolid b\n{FACET}",
            "cut.stl .* ends before",
        ),
        ("tree/train/cut.ply", PLY_HEADER.format("ascii", 8, 3) + SQUARES, "cut.ply is damaged"),
        ("car/train/1.glb", "glTF", "1.glb is in a format"),
        ("tree/train/dot.xyz", "1 2 3\n1 2 3\n", "dot.xyz .* one place"),
        ("boat/test/1.off", f"OFF\n8 2 0\n{SQUARES}", "class boat, which no training"),
        ("stray.off", f"OFF\n8 2 0\n{SQUARES}", "stray.off is in no class's folder"),
    ],
)
def test_a_bad_file_is_named(name, content, message, shapes, tmp_path):
    root = shutil.copytree(shapes, tmp_path / "shapes")
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(content)
    with pytest.raises(InputError, match=message):
        prepared(root)


def test_a_root_above_the_classes_is_refused(tmp_path):
    with pytest.raises(InputError, match="one class, Objects"):
        prepared(write_shapes(tmp_path / "Objects").parent)


@pytest.mark.parametrize(
    "saved",
    [
        f"OFF\n8 2 0\n{SQUARES}".encode(),
        f"OFF8 2 0\n{SQUARES}".encode(),
        f"OFF\n# caf\xe9\n8 2 0\n\n{SQUARES}".replace("\n", "\r\n").encode("latin-1"),
        f"OFF 8 2 0\n{SQUARES}".encode("utf-16"),
        (PLY_HEADER.format("ascii", 8, 2) + SQUARES).encode(),
        RELATIVE_OBJ.encode(),
        "obj",
        "stl",
        "stl_ascii",
        "ply",
    ],
)
def test_meshes_are_sampled_evenly_by_area(saved, tmp_path):
    (path := tmp_path / "squares.off").write_text(f"OFF\n8 2 0\n{SQUARES}")
    if isinstance(saved, str):
        trimesh.load_mesh(path).export(path := path.with_suffix(f".{saved[:3]}"), saved)
    else:
        path = path.with_suffix({b"p": ".ply", b"o": ".obj"}.get(saved[:1], ".off"))
        path.write_bytes(saved)
    xyz = read(path)
    is_low = xyz[:, 2] < 1
    assert len(xyz) == 4000 and is_low.mean() == pytest.approx(0.75, abs=0.03)
    assert kstest(xyz[is_low, 0], "uniform", (0, 3)).pvalue > 0.001
    np.testing.assert_array_equal(xyz, read(path))


@pytest.mark.parametrize("suffix", [".off", ".ply"])
def test_faces_of_any_size_and_form_are_filled_and_no_more(suffix, tmp_path):
    corners = [(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3), (5, 0), (5, 1)]
    vertices, faces = np.float32([(x, 7, z) for x, z in corners]), [range(8), (1, 8, 9)]
    if suffix == ".off":
        rows = [*vertices, *((len(face), *face) for face in faces)]
        data = "\n".join(["OFF 10 2 0", *(" ".join(map(str, row)) for row in rows)]).encode()
    else:
        data = PLY_HEADER.format("binary_little_endian", 10, 2).encode() + vertices.tobytes()
        data += b"".join(bytes([len(face)]) + np.int32(face).tobytes() for face in faces)
    (path := tmp_path / f"u{suffix}").write_bytes(data)
    x, y, z = read(path).T
    assert np.allclose(y, 7) and not ((x > 1.001) & (x < 1.999) & (z > 1.001)).any()
    assert np.mean(x > 3) == pytest.approx(1 / 8, abs=0.02)


def test_a_cached_shape_is_the_same_until_its_file_changes(tmp_path):
    for shift in (0, 9):
        write_shape(path := tmp_path / "large.ply", generated("tree", 0, 20_000) + shift)
        for _ in range(2):
            np.testing.assert_array_equal(read(path, cache=tmp_path), read(path))
    assert len(list(tmp_path.glob("shapes/*.npz"))) == 2


def test_feet_and_degrees_become_metres(tmp_path):
    xyz = generated("house", 0)
    xyz += [1000, 2000, 0] - xyz.mean(0)
    write_cloud(tmp_path / "feet.ply", Cloud(xyz / 0.3048, None, {}, pyproj.CRS(2222).to_wkt()))
    np.testing.assert_allclose(
        np.ptp(read(tmp_path / "feet.ply"), axis=0), np.ptp(xyz, axis=0), 1e-4
    )
    write_shape(tmp_path / "degrees.ply", xyz / [111_319, 110_574, 1] + [3, 0, 0])
    with pytest.raises(InputError, match="units=degrees"):
        read(tmp_path / "degrees.ply")
    found = read(tmp_path / "degrees.ply", units="degrees")
    np.testing.assert_allclose(np.ptp(found, axis=0), np.ptp(xyz, axis=0), 1e-3)


@pytest.mark.parametrize("total", [5, 1024, 1025, 100_000])
def test_the_first_rows_are_spread_evenly(total):
    rows = spread_rows(total, 2048)
    np.testing.assert_array_equal(rows[:1024], spread_rows(total, 1024))
    assert len(set(rows[:1024])) == min(total, 1024)
    assert np.diff(np.sort(rows[:1024]), prepend=0, append=total).max() <= 3 * max(total / 1024, 1)


def write_set(path, labels, points=64):
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(path.as_posix().encode()))
    with h5py.File(path, "w") as file:
        file["data"] = np.float32(random.normal(0, [1, 9, 1], (len(labels), points, 3)))
        file["label"] = labels


def test_modelnets_hdf5_files_are_read_as_they_come(tmp_path):
    for name in ("train0", "train1", "test0"):
        write_set(tmp_path / f"ply_data_{name}.h5", np.uint8([[0], [2]] * 5))
    (tmp_path / "shape_names.txt").write_text("airplane\nbathtub\nbed\n")
    (tmp_path / "train_files.txt").write_text("data/modelnet40/ply_data_train0.h5\n")
    data = prepared(tmp_path, points=32)
    assert data.spec.class_names == ["airplane", "bed"] and data.spec.up_axis == "y"
    assert counts(data) == {"train": 18, "val": 2, "test": 10}
    shape = data.held_out["test"][3]
    with h5py.File(tmp_path / "ply_data_test0.h5") as file:
        heights = np.sort(file["data"][3, :32, 1])
    assert (shape.name, shape.label) == ("ply_data_test0.h5[3]", 1)
    np.testing.assert_allclose(np.sort(shape.points[:, 2]) + shape.center[2], heights, atol=1e-5)


def test_one_variant_of_scanobjectnn_must_be_chosen(tmp_path):
    for split in ("training", "test"):
        for variant in ("", "_augmentedrot_scale75"):
            write_set(tmp_path / f"main_split/{split}_objectdataset{variant}.h5", [4, 14] * 4)
    with pytest.raises(InputError, match="2 variants") as error:
        prepared(tmp_path)
    data = prepared(tmp_path, files=str(error.value).split("'")[1])
    assert data.spec.class_names == ["chair", "toilet"] and counts(data)["test"] == 8


@pytest.mark.parametrize(
    ("change", "uses_size", "turn"),
    [
        (lambda xyz, _: xyz + PLACE, True, "any"),
        (lambda xyz, _: xyz, True, "quarter"),
        (lambda xyz, _: xyz / xyz.max() * (1.3 if xyz.max() > 5 else 1), True, "quarter"),
        (lambda xyz, _: xyz / np.linalg.norm(xyz, axis=1).max(), False, "quarter"),
        (lambda xyz, random: xyz * 1000 ** random.random() / xyz.max(), False, "quarter"),
        (lambda xyz, random: xyz @ np.linalg.qr(random.normal(size=(3, 3)))[0], True, "any"),
    ],
    ids=[
        "on a map",
        "CAD in metres",
        "near in size",
        "in the unit sphere",
        "in any unit",
        "turned",
    ],
)
def test_it_finds_whether_size_and_heading_count(change, uses_size, turn, tmp_path):
    random = np.random.default_rng(0)
    for number in range(40):
        box = random.uniform(-1, 1, (200, 3)) * ([4, 1, 1] if number % 2 else [9, 20, 9])
        write_shape(tmp_path / f"{number % 2}/{number}.ply", change(box, random))
    data = prepared(tmp_path)
    assert (bool(data.spec.sizes), data.augmentation.turn) == (uses_size, turn)


def test_a_sample_depends_on_its_number_alone_and_takes_the_transforms_of_scans(shapes):
    data = prepared(shapes)
    first, _, again = (data.samples[index] for index in (40, 3, 40))
    assert torch.equal(first["points"], again["points"])
    labels = [int(data.samples[index]["labels"][0]) for index in range(33)]
    assert np.bincount(labels).tolist() == [11, 11, 11]
    batch = data.collate([transforms.Thin()(data.samples[index]) for index in range(33)])
    assert batch["labels"].tolist() == labels and batch["features"].shape[1] == 4
