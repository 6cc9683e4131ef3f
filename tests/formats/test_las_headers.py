"""What a LAS header says of its CRS and its times."""

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.known import WktCoordinateSystemVlr

from flexnet.data import read_cloud, write_cloud


def write(path, header):
    scan = laspy.LasData(header)
    scan.xyz, scan.gps_time = np.eye(3), np.arange(3.0)
    scan.write(path)
    return path


@pytest.mark.parametrize(("has_bit", "code"), [(False, 32632), (True, 2263)])
def test_the_wkt_bit_says_whether_keys_or_text_count(tmp_path, has_bit, code):
    header = laspy.LasHeader(version="1.4" if has_bit else "1.2", point_format=1)
    header.add_crs(pyproj.CRS(32632))
    header.vlrs.append(WktCoordinateSystemVlr(pyproj.CRS(2263).to_wkt("WKT1_GDAL")))
    header.global_encoding.wkt = has_bit
    assert pyproj.CRS(read_cloud(write(tmp_path / "a.las", header)).crs).to_epsg() == code


@pytest.mark.parametrize("coloured", [False, True])
def test_the_time_offset_of_las_1_5_is_kept(tmp_path, coloured):
    header = laspy.LasHeader(version="1.5", point_format=6)
    header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    header.gps_time_offset, header.global_encoding.gps_time_offset = 1400, True
    cloud = read_cloud(write(tmp_path / "a.las", header))
    cloud.rgb = np.eye(3, dtype=np.float32) if coloured else None
    write_cloud(tmp_path / "b.laz", cloud)
    copied = laspy.read(tmp_path / "b.laz").header
    assert copied.gps_time_offset == 1400 and copied.global_encoding.gps_time_offset
