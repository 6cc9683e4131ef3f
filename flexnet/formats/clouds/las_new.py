"""Writes a new LAS or LAZ file, through laspy."""

import copy
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import laspy
import numpy as np
from laspy.vlrs.known import WktCoordinateSystemVlr

from ...errors import InputError
from .chunks import AXES, Columns
from .fields import COLORS, find
from .laz import laspy_backend
from .new_cloud import NewCloud
from .units import as_wkt1

_RETURNS = "return_number", "number_of_returns"
_MOST_ROUNDING = 0.00051
_MOST_STEPS = 2e9  # from the offset


def _frame(cloud: NewCloud, header: Any) -> None:
    """Keeps the scale and offset of the LAS file that the cloud came from, if they still fit."""
    bounds = np.array([cloud.ranges.get(axis, (0, 0)) for axis in AXES], float).T
    if not np.isfinite(bounds).all():
        raise InputError(
            f"{cloud.path}: LAS cannot hold points without coordinates. Write a .ply file."
        )
    if source := (cloud.las and cloud.las.header):
        header.scales, header.offsets = source.scales, source.offsets
        steps = (np.stack([c[axis] for axis in AXES], axis=1) for c in cloud.chunks())
        steps = ((xyz - source.offsets) / source.scales for xyz in steps)
        if all((np.abs(s) < 2**31).all() and (np.abs(s - s.round()) < 0.01).all() for s in steps):
            return
    header.offsets = bounds.mean(0).round()
    reach = np.abs(bounds - header.offsets).max(0).clip(1)
    header.scales = 10.0 ** np.ceil(
        np.log10(np.maximum(reach, min(reach.max(), 1e6)) / _MOST_STEPS)
    )


def _new_header(cloud: NewCloud) -> Any:
    source = cloud.las and cloud.las.header
    if source and (not cloud.colors or "red" in source.point_format.dimension_names):
        version = max(str(source.version), "1.1")
        header = laspy.LasHeader(version=version, point_format=source.point_format.id)
    else:
        version = max(str(source.version) if source else "", "1.4")
        header = laspy.LasHeader(version=version, point_format=7 if cloud.colors else 6)
    if source and cloud.ranges.get("classification", (0, 0))[1] > 31 and header.point_format.id < 6:
        header = laspy.LasHeader(version="1.4", point_format=7 if cloud.colors else 6)
    earliest, latest = cloud.ranges.get("gps_time", (0, 0))
    is_beyond_a_week = not source and (earliest < 0 or latest > 8 * 86_400)
    is_standard = cloud.has_standard_gps_time or is_beyond_a_week
    header.global_encoding.gps_time_type = laspy.header.GpsTimeType(int(is_standard))
    if source and source.version.minor >= 5:  # its times count from an offset
        header.gps_time_offset = source.gps_time_offset
        header.global_encoding.gps_time_offset = source.global_encoding.gps_time_offset
    has_same_crs = (
        source and cloud.las and cloud.crs == cloud.las.crs and (source.vlrs or not cloud.crs)
    )
    if source and has_same_crs and source.point_format.id == header.point_format.id:
        header.vlrs.extend(copy.deepcopy(source.vlrs))
        header.global_encoding.wkt = source.global_encoding.wkt
    elif cloud.crs:
        header.vlrs.append(WktCoordinateSystemVlr(as_wkt1(cloud.crs)))
    if header.point_format.id >= 6:
        header.global_encoding.wkt = True  # which these formats require, even without a CRS
    _frame(cloud, header)
    return header


def _whole_fields(header: Any) -> dict[str, Any]:
    standard = header.point_format.standard_dimensions
    return {d.name: d for d in standard if d.kind != laspy.DimensionKind.FloatingPoint}


def _as_las_fields(cloud: NewCloud, whole: dict[str, Any]) -> Iterator[Columns]:
    """With 16-bit colours. A field that has a standard name but does not fit it is renamed."""
    misfits, names = set(), {find(cloud.ranges, name) or name: name for name in _RETURNS}
    for name in (whole.keys() | names.keys()) & cloud.ranges.keys() - set(cloud.colors):
        (low, high), standard = cloud.ranges[name], whole[names.get(name, name)]
        is_in_range = standard.min <= low <= high <= standard.max
        if name in cloud.fractional or name in "XYZ" or not is_in_range:
            misfits.add(name)
    # Colours that came from LAS stay as they were.
    factor = 1 if cloud.las and cloud.color_scale > 1 else 65535 / cloud.color_scale
    for columns in cloud.chunks():
        colors = [np.nan_to_num(columns.pop(name) * float(factor)) for name in cloud.colors]
        renamed = dict.fromkeys(_RETURNS, np.ones(len(columns["x"]), np.uint8))  # 0 is not allowed
        renamed |= {
            f"source_{n}" if n in misfits else names.get(n, n): v for n, v in columns.items()
        }
        yield renamed | {
            n: v.round().astype(np.uint16) for n, v in zip(COLORS, colors, strict=False)
        }


def write_new(target: IO[bytes], cloud: NewCloud) -> None:
    header = _new_header(cloud)
    whole = _whole_fields(header)
    first = next(chunks := _as_las_fields(cloud, whole))
    known = {*AXES, *header.point_format.dimension_names}
    if extra := [
        laspy.ExtraBytesParams(n[:32], v.dtype) for n, v in first.items() if n not in known
    ]:
        header.add_extra_dims(extra)
    is_packed = cloud.path.suffix.lower() == ".laz"
    backend = laspy_backend() if is_packed else None
    with laspy.LasWriter(target, header, is_packed, backend, closefd=False) as writer:
        for columns in chain([first], chunks):
            points = laspy.ScaleAwarePointRecord.zeros(len(columns["x"]), header=header)
            for name, values in columns.items() if len(points) else ():
                points[name[:32]] = values.astype(np.int64) if name in whole else values
            for axis, scale in zip(AXES, header.scales, strict=True):
                if scale <= 2 * _MOST_ROUNDING:
                    continue
                if np.abs(np.asarray(points[axis]) - columns[axis]).max() > _MOST_ROUNDING:
                    low, high = cloud.ranges[axis]
                    raise InputError(
                        f"{cloud.path}: {axis} runs from {low:g} to {high:g}, "
                        f"which LAS cannot hold "
                        "to the millimetre. Remove the no-data points, or write a .ply file."
                    )
            writer.write_points(points)
