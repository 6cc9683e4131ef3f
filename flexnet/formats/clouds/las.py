"""LAS, LAZ and COPC. laspy knows the point formats, and lazrs the compression."""

import functools
import logging
import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import laspy
import numpy as np

from ...errors import InputError
from . import las_new, laz
from .base import CloudFile, Traits
from .chunks import AXES, HEIGHT_FIELD, OVERLAP_FIELD, Columns, chunk_sizes, rows_of
from .decoding import damaged, parsing, with_fields
from .given_crs import crs_agree
from .las_copy import LasCopy, set_crs
from .las_layout import COPC_INFO, GEOKEYS, WKT, read_layout
from .new_cloud import LasOrigin, NewCloud
from .object_ids import INSTANCE_FIELD, TREE_FIELD
from .units import Units, units_of_geokeys, units_of_wkt, with_heights_of, wkt_of_geokeys

_OURS = "flexnet class probability"  # describes the confidence field
_DESCRIPTIONS = {"confidence": _OURS, HEIGHT_FIELD: "flexnet height above ground"}
_DESCRIPTIONS[OVERLAP_FIELD] = "flexnet class of overlap points"
_DESCRIPTIONS |= {INSTANCE_FIELD: "flexnet object", TREE_FIELD: "flexnet tree"}

log = logging.getLogger(__name__)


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
    traits = Traits("classification", has_asprs_codes=True, holds_crs=True)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._kept: list[np.ndarray] = []
        self._is_unpacked = False
        with parsing(self.path), path.open("rb") as file:
            self.layout = layout = read_layout(file)
            self.header = header = layout.parsed()
            self.dtype = header.point_format.dtype()
            self.stated_count = layout["count"] or layout["legacy_count"]
            self.packing = (
                laz.Chunks(file, layout, self.stated_count) if layout.is_compressed else None
            )
            self.count = (
                self._packed_count(file, self.packing) if self.packing else self._plain_count(file)
            )
            late = [
                r.body(file) for r in layout.extended if r.key == WKT and r.end - r.start < 1 << 20
            ]
            texts = (
                body.partition(b"\0")[0].decode(errors="replace")
                for body in layout.bodies(WKT) + late
            )
            self.wkt = next((text for text in texts if text.strip("' ")), None)
        frame = np.array([header.scales, header.offsets])
        if not ((np.abs(frame) < 1e30).all() and frame[0].all()):
            raise damaged(self.path, "its header has no usable scale and offset")
        self.fields = [*AXES, *list(header.point_format.dimension_names)[3:]]
        self.has_standard_gps_time = bool(header.global_encoding.gps_time_type)
        if header.point_format.id < 6:  # later formats have a flag for it
            self.traits = replace(self.traits, overlap_code=12)

    def _plain_count(self, file: IO[bytes]) -> int:
        """The header and the file's length must agree, apart from padding."""
        start, stated = self.layout["points_start"], self.stated_count
        held, left = divmod(self.layout.points_end - start, self.dtype.itemsize)
        if held < stated:
            raise damaged(self.path, f"it is too short for the {stated:,} points in its header")
        file.seek(start + stated * self.dtype.itemsize)
        if held == stated or not any(file.read(min(1 << 16, self.layout.points_end - file.tell()))):
            return stated
        if left:
            raise damaged(
                self.path, f"its header has {stated:,} points, but it is long enough for {held:,}"
            )
        return held

    def _packed_count(self, file: IO[bytes], chunks: laz.Chunks) -> int:
        by_return = int(np.sum(self.header.number_of_points_by_return, dtype=np.float64))
        if (by_return > chunks.count or not by_return) and chunks.hides_points(file, self.dtype):
            raise damaged(
                self.path, f"it holds more than the {chunks.count:,} points in its header"
            )
        return chunks.count

    @functools.cached_property
    def _geokeys(self) -> dict[int, int]:
        bodies = (body[8 : len(body) // 8 * 8] for body in self.layout.bodies(GEOKEYS))
        entries = (entry for body in bodies for entry in struct.iter_unpack("<4H", body))
        return {key: value for key, elsewhere, _, value in entries if key and not elsewhere}

    @functools.cached_property
    def crs(self) -> str | None:  # type: ignore[override]
        if not self._geokeys:
            return self.wkt
        if self.wkt and (self.header.global_encoding.wkt or self._agrees_with_geokeys(self.wkt)):
            return with_heights_of(self.wkt, self._geokeys)
        return wkt_of_geokeys(self._geokeys)

    def _agrees_with_geokeys(self, wkt: str) -> bool:
        """Without the WKT bit the keys count, but a text that agrees with them may say more."""
        if keyed := wkt_of_geokeys(self._geokeys):
            return crs_agree(wkt, keyed)
        keys, text = units_of_geokeys(self._geokeys), units_of_wkt(wkt)
        return not keys or bool(text and math.isclose(keys.across, text.across))

    def units(self) -> Units | None:
        return super().units() or (units_of_geokeys(self._geokeys) if self._geokeys else None)

    def no_data(self, field: str) -> float:
        for record in self.header.vlrs.get("ExtraBytesVlr"):
            for extra in record.extra_bytes_structs:
                if extra.format_name() == field and extra.no_data is not None:
                    scale = 1 if extra.scale is None else extra.scale[0]
                    offset = 0 if extra.offset is None else extra.offset[0]
                    return float(extra.no_data[0] * scale + offset)
        return math.nan

    @property
    def las_origin(self) -> LasOrigin:  # type: ignore[override]
        header = self.layout.parsed()
        records = [(r.key, r.body) for r in self.layout.records if r.key[0] == WKT[0]]
        if self.wkt and not self.layout.bodies(WKT):
            records.append((WKT, self.wkt.encode() + b"\0"))
        header.vlrs.clear()
        header.vlrs.extend(
            laspy.VLR(user.decode(), number, "", body) for (user, number), body in records
        )
        return LasOrigin(header, self.crs)

    def _read(self, path: Path, start: int) -> Iterator[np.ndarray]:
        with parsing(self.path), path.open("rb") as file:
            file.seek(start)
            for size in chunk_sizes(self.count):
                if len(records := np.fromfile(file, self.dtype, size)) < size:
                    raise damaged(
                        self.path, "it ends before the last point that its header announces"
                    )
                yield records

    def _decoded(self, chunks: laz.Chunks) -> Iterator[np.ndarray]:
        with parsing(self.path), self.path.open("rb") as file:
            yield from chunks.decoded(file, chunk_sizes(self.count), self.dtype)

    def _records(self) -> Iterator[np.ndarray]:
        if self.packing is None:
            yield from self._read(self.path, self.layout["points_start"])
        elif (size := self.count * self.dtype.itemsize) <= self.spare_memory:
            self._kept, self.held_bytes = self._kept or list(self._decoded(self.packing)), size
            yield from self._kept
        elif self.scratch is None:
            yield from self._decoded(self.packing)
        elif self._is_unpacked:
            yield from self._read(self.scratch, 0)
        else:
            with self.scratch.open("wb") as copied:
                for records in self._decoded(self.packing):
                    copied.write(records.view(np.uint8).data)
                    yield records
            self._is_unpacked = True

    def _points(self, records: np.ndarray) -> Any:
        header = self.header
        return laspy.ScaleAwarePointRecord(
            records, header.point_format, header.scales, header.offsets
        )

    def chunks(self) -> Iterator[Columns]:
        if self.count != self.stated_count:
            self.warn_once(
                f"{self.path} has {self.count:,} points, "
                f"but its header says {self.stated_count:,}. "
                "All of them are read."
            )
        return (_Fields(self._points(records), self.fields) for records in self._records())

    def is_ours(self, field: str) -> bool:
        extra = self.header.point_format.extra_dimensions
        return any((d.name, d.description) == (field, _DESCRIPTIONS.get(field)) for d in extra)

    def check_copy(self, codes: list[int]) -> None:
        self._check_range(self.path, codes)
        if max(codes) > 31 and self.header.point_format.id < 6:
            raise InputError(
                f"{self.path} has point format {self.header.point_format.id}, whose classes end "
                f"at 31, but the model predicts code {max(codes)}. Write a .ply file, or convert "
                "the scan to point format 6 or later."
            )

    def is_copied_to(self, path: Path) -> bool:
        if path.name.lower().endswith(".copc.laz"):
            return bool(self.layout.bodies(COPC_INFO)) or path.name == self.path.name
        return path.suffix.lower() in (".las", ".laz")

    def write_with(self, target: IO[bytes], added: Columns, suffix: str) -> None:
        new = {
            name: (np.uint32 if v.dtype == np.uint32 else np.float32, _DESCRIPTIONS.get(name, ""))
            for name, v in added.items()
            if name not in self.fields
        }

        def parts() -> Iterator[np.ndarray]:
            first = 0
            for records in self._records():
                part, first = rows_of(added, first, len(records)), first + len(records)
                for name in part.keys() - new.keys() if len(records) else ():
                    self._points(records)[name] = part[name]
                typed = {name: part[name].astype(kind) for name, (kind, _) in new.items()}
                yield with_fields(records, typed, "<") if new else records

        layout = self.layout.copy()
        if self.has_given_crs and self.crs:
            set_crs(layout, self.crs)
        if self.count != self.stated_count:
            layout["count"] = self.count
            layout["legacy_count"] = self.count * (layout.point_format < 6 and self.count < 2**32)
        if self.packing:
            end = layout.points_end
        else:
            end = layout["points_start"] + self.count * self.dtype.itemsize
        with parsing(self.path), self.path.open("rb") as file:
            LasCopy(file, layout, self.packing, end).write(target, parts(), new, suffix == ".laz")

    @staticmethod
    def _check_range(path: Path, codes: list[int]) -> None:
        if not 0 <= min(codes) <= max(codes) <= 255:
            raise InputError(
                f"{path}: LAS classes run from 0 to 255, but the model predicts the codes {codes}. "
                "Write a .ply file."
            )

    @classmethod
    def check_new(cls, path: Path, codes: list[int]) -> None:
        if path.name.lower().endswith(".copc.laz"):
            raise InputError(
                f"{path}: only a COPC file can be copied as COPC. End the name in .laz."
            )
        cls._check_range(path, codes)

    @classmethod
    def write_new(cls, target: IO[bytes], cloud: NewCloud) -> None:
        cls.check_new(cloud.path, [0])
        las_new.write_new(target, cloud)
