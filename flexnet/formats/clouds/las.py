"""LAS, LAZ and COPC, through laspy."""

import copy
import struct
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import IO, Any

import laspy
import numpy as np
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr

from ...errors import InputError
from . import base
from .base import AXES, CloudFile, Columns
from .fields import COLORS
from .units import Units, height_unit_of_geokeys, units_of_geokeys, units_of_wkt
from .writing import NewCloud

_OURS = "flexnet class probability"  # describes the confidence field
_DESCRIPTIONS = {"confidence": _OURS, base.HEIGHT_FIELD: "flexnet height above ground"}
_WHOLE_FIELDS = {d.name: d for d in laspy.PointFormat(7).dimensions if d.name != "gps_time"}


class _Fields(Mapping[str, np.ndarray]):
    """Unpacks a field when it is asked for: most never are."""

    def __init__(self, points: Any, names: list[str]) -> None:
        self.points, self.names = points, names

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            raise KeyError(name)
        return np.asarray(self.points[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class LasFile(CloudFile):
    prediction_field = "classification"
    has_asprs_codes = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self.parsing():
            self._check_record_counts()
            with laspy.open(path) as reader:
                self.header = header = reader.header
        room = path.stat().st_size - header.offset_to_point_data
        # LAZ packs a run of equal points into well under a byte each, but not into a thousandth.
        least = 0.001 if header.are_points_compressed else header.point_format.size
        if header.point_count * least > room:
            raise self.damaged(
                f"it is too short for the {header.point_count:,} points in its header"
            )
        self.fields = [*AXES, *list(header.point_format.dimension_names)[3:]]
        records = [*header.vlrs, *(header.evlrs or ())]
        self.crs = next((r.string for r in records if isinstance(r, WktCoordinateSystemVlr)), None)

    def units(self) -> Units | None:
        directories = (r for r in self.header.vlrs if isinstance(r, GeoKeyDirectoryVlr))
        keys = {
            k.id: k.value_offset for r in directories for k in r.geo_keys if not k.tiff_tag_location
        }
        if not keys:
            return super().units()
        if self.crs and (units := units_of_wkt(self.crs)):
            has_heights = "VERT" in self.crs.upper()
            up = None if has_heights else height_unit_of_geokeys(keys)
            return Units(units.across, up or units.up, units.kind)
        return units_of_geokeys(keys)

    def bounds(self) -> np.ndarray | None:
        stated = np.stack([self.header.mins, self.header.maxs])
        usable = np.isfinite(stated).all() and (stated[0, :2] < stated[1, :2]).all()
        return stated if usable else super().bounds()

    def _check_record_counts(self) -> None:
        """laspy would try to read however many records a damaged header announces."""
        with self.path.open("rb") as file:
            head, size = file.read(247), self.path.stat().st_size
        if head[:4] != b"LASF" or len(head) < 227:
            raise self.damaged("it has no LAS header")
        offset, records = struct.unpack_from("<II", head, 96)
        start, extended = struct.unpack_from("<QI", head, 235) if head[25] >= 4 else (0, 0)
        if max(offset, records * 54) > size or (extended and start + extended * 60 > size):
            raise self.damaged("it is shorter than its header says")

    def _points(self) -> Iterator[Any]:
        if self.scratch is None or not self.header.are_points_compressed:
            yield from self._decoded()
        elif (unpacked := self.scratch / "unpacked").exists():
            kind, frame = self.header.point_format, (self.header.scales, self.header.offsets)
            with unpacked.open("rb") as file:
                for size in base.chunk_sizes(self.header.point_count):
                    yield laspy.ScaleAwarePointRecord(
                        np.fromfile(file, kind.dtype(), size), kind, *frame
                    )
        else:
            with unpacked.with_suffix(".partial").open("wb") as copied:
                for points in self._decoded():
                    copied.write(points.array.view(np.uint8).data)
                    yield points
            unpacked.with_suffix(".partial").rename(unpacked)

    def _decoded(self) -> Iterator[Any]:
        with self.parsing(), laspy.open(self.path) as reader:
            for size in base.chunk_sizes(self.header.point_count):
                points = reader.read_points(size)
                if len(points) < size:
                    raise self.damaged("it ends before the last point that its header announces")
                yield points

    def chunks(self) -> Iterator[Columns]:
        return (_Fields(points, self.fields) for points in self._points())

    @property
    def has_our_confidence(self) -> bool:
        return any(d.description == _OURS for d in self.header.point_format.extra_dimensions)

    def check_codes(self, codes: list[int]) -> None:
        self.check_new_codes(self.path, codes)
        if max(codes) > 31 and self.header.point_format.id < 6:
            raise InputError(
                f"{self.path} has point format {self.header.point_format.id}, whose classes end "
                f"at 31, but the model predicts code {max(codes)}. Write a .ply file, or convert "
                "the scan to point format 6 or later."
            )

    def is_copied_to(self, path: Path) -> bool:
        return path.suffix.lower() in (".las", ".laz")

    def write_with(self, target: IO[bytes], added: Columns, suffix: str) -> None:
        header, first = copy.deepcopy(self.header), 0
        # COPC's index points into the compressed data, which is written anew.
        for records in (header.vlrs, header.evlrs or []):
            records[:] = [record for record in records if record.user_id != "copc"]
        new = [name for name in added if name not in self.fields]
        if new:
            header.add_extra_dims(
                [
                    laspy.ExtraBytesParams(name, added[name].dtype, _DESCRIPTIONS.get(name, ""))
                    for name in new
                ]
            )
        with laspy.LasWriter(
            target, header, suffix == ".laz", closefd=False, encoding_errors="ignore"
        ) as writer:
            for points in self._points():
                part, first = base.rows_of(added, first, len(points)), first + len(points)
                if new:
                    wider = base.with_fields(points.array, {name: part[name] for name in new}, "<")
                    points = laspy.PackedPointRecord(wider, header.point_format)
                for name, values in part.items():
                    points[name] = values
                writer.write_points(points)
            if header.evlrs:
                writer.write_evlrs(header.evlrs)

    @classmethod
    def check_new_codes(cls, path: Path, codes: list[int]) -> None:
        if not 0 <= min(codes) <= max(codes) <= 255:
            raise InputError(
                f"{path}: LAS classes run from 0 to 255, but the model predicts the codes {codes}. "
                "Write a .ply file."
            )

    @classmethod
    def write_new(cls, target: IO[bytes], cloud: NewCloud) -> None:
        bounds = np.array([cloud.ranges.get(axis, (0, 0)) for axis in AXES], float).T
        if not np.isfinite(bounds).all():
            raise InputError(
                f"{cloud.path}: LAS cannot hold points without coordinates. Write a .ply file."
            )
        chunks = _as_las_fields(cloud)
        first = next(chunks)
        header, compressed = (
            _new_header(first, bounds, cloud.crs),
            cloud.path.suffix.lower() == ".laz",
        )
        with laspy.LasWriter(target, header, compressed, closefd=False) as writer:
            for columns in chain([first], chunks):
                points = laspy.ScaleAwarePointRecord.zeros(len(columns["x"]), header=header)
                for name, values in columns.items() if len(points) else ():
                    points[name[:32]] = values.astype(np.int32) if name in _WHOLE_FIELDS else values
                writer.write_points(points)


def _new_header(columns: Columns, bounds: np.ndarray, crs: str | None) -> Any:
    colored = set(COLORS) <= set(columns)
    header = laspy.LasHeader(version="1.4", point_format=7 if colored else 6)
    header.offsets = bounds.mean(0).round()
    reach = np.abs(bounds - header.offsets).max()
    header.scales = np.full(3, 10.0 ** np.ceil(np.log10(max(reach, 1) / 2e9)))
    if crs:
        header.vlrs.append(WktCoordinateSystemVlr(crs))
        header.global_encoding.wkt = True
    known = {*AXES, *header.point_format.dimension_names}
    extra = [laspy.ExtraBytesParams(n[:32], v.dtype) for n, v in columns.items() if n not in known]
    if extra:
        header.add_extra_dims(extra)
    return header


def _as_las_fields(cloud: NewCloud) -> Iterator[Columns]:
    """With 16-bit colours. A field that has a standard name but does not fit it is renamed."""
    misfits = set()
    for name in _WHOLE_FIELDS.keys() & cloud.ranges.keys() - set(cloud.colors):
        (low, high), standard = cloud.ranges[name], _WHOLE_FIELDS[name]
        if name in cloud.fractional or not standard.min <= low <= high <= standard.max:
            misfits.add(name)
    for columns in cloud.chunks():
        colors = [np.nan_to_num(columns.pop(c) * (65535 / cloud.color_scale)) for c in cloud.colors]
        renamed = {f"source_{n}" if n in misfits else n: v for n, v in columns.items()}
        yield renamed | {
            n: v.round().astype(np.uint16) for n, v in zip(COLORS, colors, strict=False)
        }
