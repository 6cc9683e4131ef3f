"""LAS, LAZ and COPC: every point is read, and a copy keeps all but the classes."""

import json
import struct

import laspy
import numpy as np
import pytest

from flexnet.data import read_cloud, write_cloud
from flexnet.errors import InputError
from flexnet.formats.clouds.reading import open_cloud
from flexnet.formats.clouds.writing import check_labelling, write_labelled
from tests.commands import AWKWARD


def labelled(source, target, confidence=False):
    count = len(read_cloud(source))
    codes = np.arange(count, dtype=np.int32) % 7
    write_labelled(open_cloud(source), target, codes, np.float32(codes / 8) if confidence else None)
    return target


def patched(source, target, place, kind, value):
    data = bytearray(source.read_bytes())
    struct.pack_into(kind, data, place, value)
    target.write_bytes(data)
    return target


def only_classes_differ(source, target):
    before, after = (np.frombuffer(path.read_bytes(), np.uint8) for path in (source, target))
    start, _, kind, size = struct.unpack_from("<IIBH", before, 96)
    changed = np.flatnonzero(before != after)
    return changed.min() >= start and set((changed - start) % size) == {15 + (kind >= 6)}


@pytest.mark.parametrize(
    "name",
    ["padded_geokeys.las", "twice_named_field.las", "las10_folder/a_version_1_0.las", "feet.las"],
)
def test_a_copy_differs_only_in_its_class_bytes_even_by_way_of_laz(name, tmp_path):
    assert only_classes_differ(AWKWARD / name, labelled(AWKWARD / name, tmp_path / "a.las"))
    labelled(labelled(AWKWARD / name, tmp_path / "b.laz"), tmp_path / "b.las")
    assert (tmp_path / "b.las").read_bytes() == (tmp_path / "a.las").read_bytes()


def test_real_files_differ_only_in_their_class_bytes(real_data, tmp_path):
    paths = list((real_data / "formats/clouds").glob("*.las"))
    assert paths
    for path in paths:
        assert only_classes_differ(path, labelled(path, tmp_path / "a.las")), path


def test_a_field_that_is_named_twice_is_read_twice():
    cloud = read_cloud(AWKWARD / "twice_named_field.las")
    assert (
        len(cloud) == 500
        and len([name for name in cloud.fields if name.startswith("Range_A")]) == 2
    )


def test_new_fields_leave_both_extra_bytes_records_whole(tmp_path):
    scan, source = laspy.create(point_format=6), tmp_path / "two.las"
    scan.add_extra_dims([laspy.ExtraBytesParams("deviation", "u2")])
    scan.x = scan.y = scan.z = scan.deviation = np.arange(50)
    scan.vlrs.append(laspy.VLR("Other_Use", 4, "", scan.vlrs[0].record_data_bytes()))
    scan.write(source)
    source.write_bytes(source.read_bytes().replace(b"Other_Use", b"LASF_Spec"))
    old, new = open_cloud(source), open_cloud(labelled(source, tmp_path / "a.laz", confidence=True))
    (first, second), (longer, same) = (f.layout.bodies((b"LASF_Spec", 4)) for f in (old, new))
    assert longer.startswith(first) and same == second
    after, before = laspy.read(tmp_path / "a.laz"), read_cloud(source)
    np.testing.assert_array_equal(after.confidence * 8, after.classification)
    np.testing.assert_array_equal(after[old.fields[-1]], before[old.fields[-1]])


@pytest.mark.parametrize("version", ["1.3", "1.4"])
@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_waveforms_stay_where_the_header_says(tmp_path, version, suffix):
    scan = laspy.create(point_format=4, file_version=version)
    scan.x = scan.y = scan.z = np.arange(50.0)
    scan.write(tmp_path / "a.las")
    data = bytearray((tmp_path / "a.las").read_bytes())
    waves = struct.pack("<2x16sHQ32x", b"LASF_Spec", 65535, 256) + bytes(range(256))
    struct.pack_into("<Q", data, 227, len(data))
    if version == "1.4":
        struct.pack_into("<QI", data, 235, len(data), 1)
    (tmp_path / "a.las").write_bytes(data + waves)
    copied = labelled(tmp_path / "a.las", tmp_path / f"b{suffix}", confidence=True).read_bytes()
    assert copied[struct.unpack_from("<Q", copied, 227)[0] :] == waves
    assert len(laspy.read(tmp_path / f"b{suffix}").confidence) == 50


@pytest.mark.parametrize("name", ["count_zero.las", "count_low.las"])
def test_a_count_that_is_too_low_loses_no_point(name, tmp_path, warnings_logged):
    assert len(read_cloud(AWKWARD / name)) == 500 and "has 500 points" in warnings_logged[0]
    assert len(laspy.read(labelled(AWKWARD / name, tmp_path / "a.laz")).points) == 500


@pytest.mark.parametrize("count", [0, 300, 60_000])
def test_a_compressed_file_with_a_low_count_loses_no_point(tmp_path, count):
    for point_format, place, kind in [(6, 247, "<Q"), (1, 107, "<I")]:
        scan = laspy.create(point_format=point_format)
        scan.x, scan.y, scan.z = np.random.default_rng(0).random((3, 70_000)) * 99
        scan.return_number[:] = 1
        scan.write(tmp_path / "a.laz")
        low = patched(tmp_path / "a.laz", tmp_path / "b.laz", place, kind, count)
        if point_format == 6:
            assert len(read_cloud(low)) == 70_000
        else:  # whose chunks do not say how many points they have
            with pytest.raises(InputError, match=r"b\.laz is damaged.*points"):
                read_cloud(low)


def test_old_compression_is_read_and_a_greedy_chunk_table_is_refused(tmp_path):
    np.testing.assert_array_equal(
        read_cloud(AWKWARD / "unchunked.laz").xyz, read_cloud(AWKWARD / "count_low.las").xyz
    )
    data = labelled(AWKWARD / "feet.las", tmp_path / "a.laz").read_bytes()
    (table,) = struct.unpack_from("<q", data, struct.unpack_from("<I", data, 96)[0])
    with pytest.raises(InputError, match="more chunks than the file can hold"):
        read_cloud(patched(tmp_path / "a.laz", tmp_path / "b.laz", table + 4, "<I", 1_250_000_000))


def crs_of(pdal, path):
    return json.loads(pdal("info", "--metadata", path))["metadata"]["srs"]["compoundwkt"]


@pytest.mark.parametrize("name", ["padded_geokeys.las", "feet_geokeys.las", "feet.las"])
def test_pdal_finds_the_sources_crs_in_a_copy(pdal, name, tmp_path):
    write_cloud(tmp_path / "c.laz", read_cloud(AWKWARD / name))
    copies = (
        labelled(AWKWARD / name, tmp_path / "a.las"),
        labelled(AWKWARD / name, tmp_path / "b.laz", True),
    )
    assert {crs_of(pdal, path) for path in (*copies, tmp_path / "c.laz")} == {
        crs_of(pdal, AWKWARD / name)
    } - {""}


@pytest.mark.parametrize("confidence", [False, True])
def test_a_labelled_copc_answers_a_bounds_query_alike(
    pdal, real_data, tmp_path, monkeypatch, confidence
):
    monkeypatch.setattr(
        "flexnet.formats.clouds.chunks.CHUNK_POINTS", 20_000
    )  # so that nodes straddle our chunks
    source = tmp_path / "a.copc.laz"
    pdal("translate", real_data / "airborne/val/au_fusa.laz", source, "--writers.copc.forward=all")
    target = labelled(source, tmp_path / "b.copc.laz", confidence)
    bounds, found = "--readers.copc.bounds=([277800,277870],[6122300,6122350])", []
    for path in (source, target):
        pdal("translate", path, tmp_path / "part.las", bounds)
        part = laspy.read(tmp_path / "part.las")
        found.append(part.xyz[np.lexsort(part.xyz.T)])
    assert (
        5000 < len(found[0]) < 50_000
        and np.array_equal(*found)
        and len(set(part.classification)) == 7
    )
    assert crs_of(pdal, target) == crs_of(pdal, source) != ""


def test_copc_to_other_names(real_data, tmp_path):
    source = real_data / "formats/clouds/copc.copc.laz"
    with laspy.CopcReader.open(labelled(source, tmp_path / "a.copc.laz", True)) as reader:
        assert len(reader.query()) == len(read_cloud(source))
    plain = laspy.read(labelled(source, tmp_path / "a.las"))
    assert "copc" not in {record.user_id for record in [*plain.vlrs, *plain.evlrs]}
    with pytest.raises(InputError, match="only a COPC file"):
        check_labelling(open_cloud(AWKWARD / "feet.las"), tmp_path / "b.copc.laz", [2])


def test_reading_and_writing_keeps_the_crs_the_scale_and_every_field(real_data, tmp_path):
    for path in [
        AWKWARD / "feet_geokeys.las",
        AWKWARD / "degrees.las",
        *(real_data / "formats/clouds").glob("las*"),
    ]:
        write_cloud(tmp_path / "a.las", cloud := read_cloud(path))
        before, after = laspy.read(path), laspy.read(tmp_path / "a.las")
        assert after.header.parse_crs() == before.header.parse_crs(), path
        assert (after.header.scales == before.header.scales).all()
        for name in before.point_format.standard_dimension_names:
            np.testing.assert_array_equal(after[name], before[name], f"{path} {name}")
    cloud.xyz += 1e8
    write_cloud(tmp_path / "moved.las", cloud)
    np.testing.assert_allclose(read_cloud(tmp_path / "moved.las").xyz, cloud.xyz, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["a.ply", "a.csv"])
@pytest.mark.parametrize("is_registered", [True, False])
def test_feet_stay_feet_in_other_formats(tmp_path, monkeypatch, name, is_registered):
    source = AWKWARD / "feet_geokeys.las"
    if not is_registered:
        monkeypatch.setattr("flexnet.formats.clouds.las.wkt_of_geokeys", lambda _: None)
    assert open_cloud(labelled(source, tmp_path / name)).units() == pytest.approx(
        open_cloud(source).units()
    )


def test_a_no_data_height_is_refused_for_las(tmp_path):
    with pytest.raises(InputError, match=r"z runs from .* no-data"):
        labelled(AWKWARD / "nodata_height.xyz", tmp_path / "a.las")
    assert not list(tmp_path.iterdir())
