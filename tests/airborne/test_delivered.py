"""The classes that a scan comes with, and the fields of an earlier labelling."""

import logging

import numpy as np
import pytest

import flexnet
from flexnet.data import CloudData, read_cloud
from tests.survey.sites import village, write_las

XYZ, CODES = village(size=60)


def relabelled(tmp_path, codes, model="airborne", **settings):
    flexnet.load(model, **settings).predict_file(
        write_las(tmp_path / "a.laz", XYZ, codes), tmp_path / "b.laz"
    )
    return read_cloud(tmp_path / "b.laz").classification


def test_codes_above_6_stay_and_are_counted(tmp_path, scan_run, caplog):
    delivered = np.resize([1, 2, 6, 7, 9, 12, 14, 17, 18, 64], len(XYZ))
    with caplog.at_level(logging.INFO, "flexnet"):
        codes = relabelled(tmp_path, delivered)
    anew, high = relabelled(tmp_path, delivered, keep=[]), delivered > 6
    np.testing.assert_array_equal(codes, np.where(high, delivered, anew))
    assert "720 of class 9 (water)" in caplog.text and np.mean(anew == 2) > 0.7
    own = relabelled(tmp_path, delivered, scan_run)  # which writes 9
    stays = high & (delivered != 9)
    assert (own == delivered)[stays].all() and (own != 9)[delivered == 9].any()


def test_a_class_that_the_user_names_gains_no_points(tmp_path):
    accepted = (CODES == 2) & (np.arange(len(XYZ)) % 3 > 0)
    codes = relabelled(tmp_path, np.where(accepted, 2, 0), keep=[2, 6])
    assert ((codes == 2) == accepted).all() and codes.min() == 1
    assert np.mean(codes[CODES == 6] == 6) > 0.9  # which the file did not have


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".csv"])
def test_an_earlier_labellings_fields_are_computed_again(tmp_path, suffix):
    source, names = write_las(tmp_path / "a.laz", XYZ), [tmp_path / f"{n}{suffix}" for n in "bcd"]
    flexnet.load("airborne", confidence=True, height=True, units="ft").predict_file(
        source, names[0]
    )
    flexnet.load("airborne").predict_file(names[0], names[1])
    flexnet.load("airborne", confidence=True, height=True).predict_file(source, names[2])
    first, again, fresh = map(read_cloud, names)
    for field in ("confidence", "HeightAboveGround"):
        assert (
            np.abs(again[field] - fresh[field]).mean()
            < np.abs(first[field] - fresh[field]).mean() / 20
        )


@pytest.mark.parametrize(("point_format", "learnt"), [(1, [2, 5, 6]), (6, [2, 5, 6, 12])])
def test_overlap_is_no_class_where_the_format_says_so(tmp_path, point_format, learnt):
    codes = np.where(np.arange(len(XYZ)) % 4 == 0, 12, CODES)
    data = CloudData(write_las(tmp_path / "a.las", XYZ, codes, point_format=point_format))
    data.prepare()
    assert data.spec.output_codes == learnt
