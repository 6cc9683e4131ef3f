"""Scans with traps in them, and our new files as other programs read them."""

import json
import tracemalloc

import numpy as np
import pye57
import pytest

import flexnet
from flexnet.data import Cloud, CloudData, read_cloud, write_cloud
from flexnet.errors import InputError
from flexnet.formats.clouds.reading import open_cloud
from flexnet.formats.clouds.writing import write_labelled
from tests.commands import AWKWARD, SCANS, metrics, run

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("count_low.pcd", "more than the 250 points"),
        ("count_high.pts", "announce 40 points, but it has 10"),
        ("unknown_keyword.ply", "unknown keyword 'proprety'"),
        ("sent_as_text.ply", "bytes follow.*sent as text"),
        ("penz.csv", r"point numbers.*columns=\[id,x,y,z\]"),
        ("esri_grid.asc", "raster"),
        ("huge_count.pcd", "COUNT"),
    ],
)
def test_refusals_name_the_file_and_the_cause(name, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_cloud(AWKWARD / name)


def test_a_low_count_is_refused_in_every_form_of_ply_and_pcd(real_data, tmp_path):
    for name in (
        "trimesh_mesh.ply",
        "ascii_crlf_mesh.ply",
        "cloudcompare_ascii_scalar_fields.ply",
        "pcl_camera_binary.ply",
        "pcl_ascii_normals.pcd",
        "pcl_compressed_label.pcd",
    ):
        data = (source := real_data / "formats/clouds" / name).read_bytes()
        count = len(read_cloud(source))
        for word in (b"vertex", b"POINTS", b"WIDTH"):
            data = data.replace(b"%s %d" % (word, count), b"%s %d" % (word, count - 1))
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match="damaged"):
            read_cloud(tmp_path / name)


def labelled(name, target):
    count = len(read_cloud(AWKWARD / name))
    write_labelled(open_cloud(AWKWARD / name), target, np.arange(count, dtype=np.int32) + 10)
    return target


def test_short_rows_get_their_label_in_its_own_column(tmp_path):
    rows = [
        line.split("\t")
        for line in labelled("short_rows.tsv", tmp_path / "a.tsv").read_text().splitlines()
    ]
    assert [row[3:] for row in rows[1:4]] == [["10", "2", "10"], ["11", "", "11"], ["", "", "12"]]


def test_names_that_look_like_comments_are_rows(tmp_path):
    cloud = read_cloud(labelled("hash_names.csv", tmp_path / "a.csv"))
    assert cloud["name"].tolist() == [
        "#1",
        "#2",
        "A3",
        "%4",
        "A5",
    ] and cloud.prediction.tolist() == [10, 11, 12, 13, 14]


def test_long_ids_stay_whole(tmp_path):
    for suffix in (".csv", ".tsv", ".las", ".pcd"):
        ids = read_cloud(labelled("long_ids.csv", tmp_path / f"a{suffix}"))["id"]
        assert ids.tolist() == [1700000000123456789, 1700000000123456790]
    with pytest.raises(InputError, match="would round"):
        labelled("long_ids.csv", tmp_path / "a.ply")


def test_columns_settle_a_list_of_numbered_points(tmp_path):
    paths = f"input={AWKWARD}/penz.csv", f"output={tmp_path}/a.csv"
    assert "columns=" in run("predict", "ckpt=airborne", *paths, status=1)
    run("predict", "ckpt=airborne", *paths, "columns=[id,x,y,z]")
    cloud = read_cloud(tmp_path / "a.csv")
    assert cloud.xyz[0].tolist() == [500020.383, 4400008.633, 106.704] and 2 in cloud.prediction


def test_the_guessed_columns_are_printed(tmp_path):
    np.savetxt(tmp_path / "a.xyz", np.random.default_rng(0).random((9, 4)) * 50)
    printed = run("predict", "ckpt=airborne", f"input={tmp_path}/a.xyz", f"output={tmp_path}/b.xyz")
    assert "is read as: x y z column_4" in printed


def test_labels_that_are_words_name_the_classes_and_come_back(tmp_path):
    source = AWKWARD / "class_names.csv"
    run(
        "train",
        *SCANS,
        "data.steps_per_epoch=30",
        "logger=csv",
        f"data.root={source}",
        f"output_dir={tmp_path}",
    )
    names = [row["class"] for row in metrics(tmp_path)["classes"]]
    assert names == sorted(set(read_cloud(source).label)) and len(names) == 3
    flexnet.load(tmp_path).predict_file(source, tmp_path / "out.csv")
    out = read_cloud(tmp_path / "out.csv")
    assert np.mean(out.prediction == out.label) > 0.8
    data = CloudData(source, classes={"bare": ["Ground"], "cover": names[:1] + names[2:]})
    data.prepare()
    assert data.class_counts.all() and data.spec.output_codes == [1, 2]


def test_a_missing_label_in_lower_case():
    np.testing.assert_array_equal(read_cloud(AWKWARD / "lower_case_na.csv").label, [2, np.nan, 6])


def test_one_long_cell_takes_no_more_memory(tmp_path):
    (tmp_path / "a.csv").write_text(
        "x,y,z,note\n" + f"1,2,3,{'a' * 20_000}\n" + "4,5,6,b\n" * 20_000
    )
    tracemalloc.start()
    cloud, peak = read_cloud(tmp_path / "a.csv"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(cloud.note[0]) == 20_000 and peak < 30e6


def test_ptx_scans_are_registered_by_their_matrices(tmp_path):
    np.testing.assert_allclose(
        read_cloud(AWKWARD / "mixed_scans/b.ptx").xyz[0], [20.383, 8.633, 6.704]
    )
    turned = (
        "1\n2\n9 0 0\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n"
        "9 0 0 1\n1 2 3 .5\n0 0 0 .5\n"
    )
    (tmp_path / "a.ptx").write_text(turned * 2)
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.ptx").xyz, [[7, 1, 3], [np.nan] * 3] * 2)


def test_e57_scans_are_moved_by_their_poses(tmp_path):
    xyz = np.random.default_rng(0).random((3, 40))
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        for shift in (0.0, 5e5):
            scan = dict(
                zip(
                    ["cartesianX", "cartesianY", "cartesianZ", "intensity"],
                    [*xyz, xyz[0]],
                    strict=True,
                )
            )
            file.write_scan_raw(
                scan, rotation=np.array([0.0, 0, 0, 1]), translation=np.array([shift, 0, 0])
            )
    cloud, turned = read_cloud(tmp_path / "a.e57"), xyz.T * [-1, -1, 1]
    np.testing.assert_allclose(
        cloud.xyz, np.concatenate([turned, turned + [5e5, 0, 0]]), rtol=0, atol=1e-6
    )
    np.testing.assert_allclose(cloud.intensity[:40], xyz[0], atol=1e-6)


@pytest.fixture(params=[0, 0.001, 6e6 + 0.001], ids=["exact in float32", "near", "survey"])
def coloured(request):
    random = np.random.default_rng(0)
    xyz = random.integers(4000, size=(50, 3)) / 8 + [request.param, 0, 0]
    levels = random.integers(256, size=(50, 3))
    return Cloud(
        xyz, np.float32(levels / 255), {"intensity": random.integers(900, size=50, dtype="u2")}
    )


@pytest.mark.parametrize("suffix", [".las", ".laz", ".ply", ".pcd", ".pts", ".csv", ".txt"])
def test_pdal_reads_our_new_files(pdal, coloured, tmp_path, suffix):
    write_cloud(path := tmp_path / f"a{suffix}", coloured)
    point = json.loads(pdal("info", "-p", "7", path))["points"]["point"]
    assert [point[axis] for axis in "XYZ"] == pytest.approx(coloured.xyz[7], rel=0, abs=6e-4)
    assert point["Intensity"] == coloured.intensity[7] + 2048 * (
        suffix == ".pts"
    )  # PTS's are signed
    if suffix != ".pcd":  # whose packed colour PDAL does not unpack
        assert point["Green"] == round(coloured.rgb[7, 1] * (65535 if "la" in suffix else 255))


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".pts", ".xyz"])
def test_open3d_reads_our_new_files(coloured, tmp_path, suffix, warnings_logged):
    open3d = pytest.importorskip("open3d")
    write_cloud(path := tmp_path / f"a{suffix}", coloured)
    np.testing.assert_array_equal(read_cloud(path).xyz, coloured.xyz)
    if suffix == ".pcd" and coloured.xyz.max() > 1e6:  # only its newer reader takes doubles
        assert "double coordinates" in warnings_logged[0]
        theirs = open3d.t.io.read_point_cloud(str(path)).to_legacy()
    else:
        theirs = open3d.io.read_point_cloud(str(path))
    np.testing.assert_allclose(np.asarray(theirs.points), coloured.xyz, rtol=0, atol=2e-5)
    if suffix != ".xyz":
        np.testing.assert_allclose(np.asarray(theirs.colors), coloured.rgb, atol=1e-6)
