import json
import struct

import laspy
import numpy as np
import plyfile
import pytest

from flexnet.data import Cloud, read_cloud, write_cloud
from flexnet.errors import InputError
from flexnet.formats.clouds import fields
from flexnet.formats.clouds.reading import open_cloud
from flexnet.formats.clouds.writing import check_labelling, write_labelled

XYZ = np.array(
    [[627285.25, 4841948.5, 10.125], [627286.5, 4841949.75, 11], [627287, 4841950, -2.5]]
)


def write_ply(path, element="vertex", text=False, order="<", **columns):
    columns = dict(zip("xyz", XYZ.T, strict=True)) | columns
    records = np.rec.fromarrays(list(columns.values()), names=list(columns))
    plyfile.PlyData([plyfile.PlyElement.describe(records, element)], text, order).write(path)
    return path


def labels_of(path, chosen=None):
    file = open_cloud(path)
    name = fields.label_field(file.path, file.fields, chosen)
    return fields.class_codes(file.path, name, read_cloud(path)[name])


@pytest.fixture(scope="module")
def samples(real_data):
    folder = real_data / "formats/clouds"
    expected = json.loads((folder / "expected.json").read_text())
    assert len(expected) > 30
    return {folder / name: values for name, values in expected.items()}


def test_real_tools_files_read_to_their_values(samples):
    for path, expected in samples.items():
        cloud = read_cloud(path)
        assert cloud.xyz.shape == (expected["points"], 3) and cloud.xyz.dtype == np.float64, path
        for key, found in {"min": np.nanmin, "max": np.nanmax, "first": lambda x, _: x[0]}.items():
            if len(cloud):
                np.testing.assert_allclose(
                    found(cloud.xyz, 0), expected[key], 1e-7, 1e-6, err_msg=str(path)
                )
        assert {name.partition(":")[0] for name in expected["fields"]} - set("xyzXYZ") <= set(
            cloud.fields
        ), path
        assert (cloud.rgb is None) == (expected["red_max"] is None), path
        if cloud.rgb is not None:
            scale = 65535 if expected["red_max"] > 255 else 255
            assert cloud.rgb[:, 0].max() == pytest.approx(expected["red_max"] / scale), path
        if expected["labels"]:
            codes, counts = np.unique(labels_of(path), return_counts=True)
            assert dict(zip(map(str, codes), counts, strict=True)) == expected["labels"], path


def test_labelling_real_files_keeps_all_else(samples, tmp_path, monkeypatch):
    monkeypatch.setattr("flexnet.formats.clouds.chunks.CHUNK_POINTS", 700)
    for path in samples:
        before, source = read_cloud(path), path
        for lap in range(2):  # the second labels the first one's result
            codes = (np.arange(len(before), dtype=np.int32) + lap) % 7
            target = tmp_path / f"{lap}{path.name}"
            write_labelled(open_cloud(source), target, codes, (codes / 7).astype(np.float32))
            source = target
        after, name = read_cloud(target), open_cloud(path).traits.prediction_field
        np.testing.assert_array_equal(after.xyz, before.xyz)
        np.testing.assert_array_equal(after.fields[name], codes)
        assert len(after.fields) == len(before.fields) + (1 if name == "classification" else 2), (
            path
        )
        for field in set(before.fields) - {name}:
            np.testing.assert_array_equal(after.fields[field], before.fields[field], str(path))
        if path.suffix == ".ply":
            check_same_ply(path, target, codes)
        elif path.suffix != ".pcd":
            check_same_las(path, target)


def check_same_ply(original, labelled, codes):
    before, after = (plyfile.PlyData.read(path) for path in (original, labelled))
    assert (before.comments, before.obj_info, before.text) == (
        after.comments,
        after.obj_info,
        after.text,
    )
    np.testing.assert_array_equal(after["vertex"]["scalar_prediction"], codes)
    for element in before.elements[1:]:
        assert str(element.data.tolist()) == str(after[element.name].data.tolist())


def check_same_las(original, labelled):
    before, after = laspy.read(original), laspy.read(labelled)
    for name in "XYZ":
        np.testing.assert_array_equal(before[name], after[name])
    for key in ("version", "scales", "offsets", "uuid", "system_identifier", "generating_software"):
        assert np.all(getattr(before.header, key) == getattr(after.header, key)), (original, key)
    assert before.header.global_encoding.value == after.header.global_encoding.value

    def records(las):
        kept = [
            r for r in [*las.vlrs, *(las.evlrs or ())] if r.user_id != "copc" and r.record_id != 4
        ]
        return [(r.user_id, r.record_id, r.record_data_bytes()) for r in kept]

    assert records(before) == records(after), original


@pytest.mark.parametrize("suffix", [".ply", ".las", ".laz", ".pcd", ".csv", ".xyz"])
def test_real_files_convert_to_any_format(samples, tmp_path, suffix):
    for path in [p for p in samples if samples[p]["points"] < 3000 and p.suffix != suffix]:
        before, target = read_cloud(path), tmp_path / f"out{suffix}"
        if suffix in (".las", ".laz") and not np.isfinite(before.xyz).all():
            continue
        write_labelled(open_cloud(path), target, np.full(len(before), 6, np.int32))
        after = read_cloud(target)
        np.testing.assert_allclose(after.xyz, before.xyz, 1e-7, 1e-5, err_msg=str(path))
        assert len(after) == 0 or set(after[open_cloud(target).traits.prediction_field]) == {6}
        if before.rgb is not None:
            np.testing.assert_allclose(after.rgb, before.rgb, atol=1e-4, err_msg=str(path))
        if suffix in (".ply", ".las", ".laz") and (crs := open_cloud(path).crs):
            assert open_cloud(target).crs.split() == crs.split()


@pytest.mark.parametrize("name", ["label", "Class", "CLASSIFICATION", "sem_class", "scalar_Label"])
def test_label_fields_are_found(tmp_path, name):
    path = write_ply(
        tmp_path / "a.ply", **{name: np.float32([2, np.nan, 65]), "oakland_label": np.ones(3)}
    )
    assert labels_of(path).tolist() == [2, fields.UNLABELLED, 65]


def test_label_errors_list_the_fields(tmp_path):
    with pytest.raises(
        InputError,
        match=r"a.ply has no label field. It has: x, y, z, scalar_Seg. "
        "Pass data.label_field=scalar_Seg.",
    ):
        labels_of(write_ply(tmp_path / "a.ply", scalar_Seg=np.ones(3)))
    with pytest.raises(InputError, match="It has: x, y, z, label, class"):
        labels_of(write_ply(tmp_path / "a.ply", label=np.ones(3), **{"class": np.ones(3)}))
    with pytest.raises(InputError, match=r"a\.ply.*holds 2\.5"):
        labels_of(write_ply(tmp_path / "a.ply", label=np.float32([2, 2.5, 1])))


@pytest.mark.parametrize("peak", [255, 65535])
def test_the_colour_scale_is_decided_per_file(tmp_path, peak):
    channel = np.uint16([0, peak // 5, peak])
    cloud = read_cloud(write_ply(tmp_path / "a.PLY", RED=channel, GREEN=channel, BLUE=channel))
    np.testing.assert_allclose(cloud.rgb[:, 1], [0, 0.2, 1], atol=1e-6)
    assert cloud.rgb.dtype == np.float32 and cloud.red is cloud["Red"]


@pytest.mark.parametrize("form", [{"order": ">"}, {"text": True}, {"element": "testing"}])
def test_ply_forms(tmp_path, form):
    np.testing.assert_array_equal(read_cloud(write_ply(tmp_path / "a.ply", **form)).xyz, XYZ)


def test_a_crlf_header_before_data_that_starts_with_a_line_feed(tmp_path):
    header = ["ply", "format binary_little_endian 1.0", "element vertex 1", "property uchar k"]
    header += [f"property float {axis}" for axis in "XYZ"] + ["end_header", ""]
    (tmp_path / "a.ply").write_bytes(
        "\r\n".join(header).encode() + struct.pack("<Bfff", 10, 1, 2, 3)
    )
    cloud = read_cloud(tmp_path / "a.ply")
    assert cloud.xyz.tolist() == [[1, 2, 3]] and cloud.k.tolist() == [10]


@pytest.mark.parametrize("text", [False, True])
def test_faces_before_vertices_that_have_lists(tmp_path, text):
    views = [np.arange(n, dtype="i4") for n in (2, 0, 3)]
    vertices = np.array(
        [(x, v, y, z) for (x, y, z), v in zip(XYZ, views, strict=True)],
        [("x", "f8"), ("views", "O"), ("y", "f8"), ("z", "f8")],
    )
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", 3)])
    elements = [
        plyfile.PlyElement.describe(*each) for each in ((faces, "face"), (vertices, "vertex"))
    ]
    plyfile.PlyData(elements, text).write(tmp_path / "a.ply")
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.ply").xyz, XYZ)
    write_labelled(open_cloud(tmp_path / "a.ply"), tmp_path / "b.ply", np.int32([2, 6, 65]))
    labelled = plyfile.PlyData.read(tmp_path / "b.ply")
    assert labelled["vertex"]["scalar_prediction"].tolist() == [2, 6, 65]
    assert labelled["vertex"]["views"][2].tolist() == labelled["face"][0][0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("suffix", [".ply", ".las", ".laz", ".pcd"])
def test_damaged_files_are_named(tmp_path, suffix):
    path, random = tmp_path / f"scan{suffix}", np.random.default_rng(0)
    write_cloud(path, Cloud(random.random((500, 3)), None, {}))
    whole = path.read_bytes()
    if suffix in (".las", ".laz"):
        huge = whole[:247] + struct.pack("<Q", 10**12) + whole[255:]
    else:
        huge = whole.replace(b" 500\n", b" 1000000000000\n")
    for damaged in [
        huge,
        b"",
        b"<html>",
        *(whole[:size] for size in random.integers(len(whole) - 100, size=20)),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=f"scan{suffix}"):
            read_cloud(path)


def test_float32_survey_coordinates_get_a_warning(tmp_path, warnings_logged):
    read_cloud(write_ply(tmp_path / "fine.ply"))
    assert not warnings_logged
    read_cloud(write_ply(tmp_path / "coarse.ply", y=np.float32(XYZ[:, 1])))
    assert "coarse.ply" in warnings_logged[0] and "steps of 0.5" in warnings_logged[0]


def test_code_64_is_refused_for_an_old_las_format(tmp_path):
    laspy.create(point_format=3).write(tmp_path / "old.las")
    file = open_cloud(tmp_path / "old.las")
    check_labelling(file, tmp_path / "out.ply", [2, 64])
    with pytest.raises(InputError, match="point format 3"):
        check_labelling(file, tmp_path / "out.laz", [2, 64])
    with pytest.raises(InputError, match="never overwritten"):
        check_labelling(file, tmp_path / "old.las", [2])


@pytest.mark.parametrize("suffix", [".las", ".pcd", ".tsv"])
def test_only_our_own_confidence_field_is_replaced(tmp_path, suffix):
    plain, ours, theirs = (tmp_path / f"{name}{suffix}" for name in "abc")
    write_cloud(plain, Cloud(XYZ, None, {}))
    write_labelled(open_cloud(plain), ours, np.int32([2, 2, 6]), np.float32([1, 0.5, 0.5]))
    check_labelling(open_cloud(ours), plain, [2], confidence=True)
    write_cloud(theirs, Cloud(XYZ, None, {"confidence": np.uint8([31, 1, 18])}))
    with pytest.raises(InputError, match="confidence field of its own"):
        check_labelling(open_cloud(theirs), plain, [2], confidence=True)
