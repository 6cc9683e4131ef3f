"""Opening a point cloud file of any format."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..._files import PathLike, decoded, existing_file
from ...errors import InputError
from ..sidecars import PROJECTION, sidecars_of
from ..table import by_suffix, formats_of, handler_for
from .base import CloudFile, xyz_of
from .chunks import AXES
from .fields import color_scale, find, input_fields, label_field
from .new_cloud import LasOrigin

log = logging.getLogger(__name__)


def open_cloud(path: PathLike, columns: Sequence[str] | None = None) -> CloudFile:
    """Reads the header only. `columns` name those of a text file that does not name x, y and z."""
    for entry in formats_of("cloud"):
        if Path(path).name == entry.folder and Path(path).is_dir():
            return entry.load()(Path(path))
    path = existing_file(path)
    if (kind := handler_for("cloud", path)) is None:
        known = ", ".join(by_suffix("cloud"))
        raise InputError(f"{path} is no point cloud that flexnet reads. Use {known}.")
    file = kind(path, columns) if columns and kind.traits.takes_columns else kind(path)
    if (beside := sidecars_of(path).get(PROJECTION)) and not file.crs:
        file.crs, file.has_crs_beside = decoded(beside.read_bytes())[0].strip() or None, True
    return file


def is_scan(path: Path, columns: Sequence[str] | None = None) -> bool:
    """Tells a scan in a folder from the notes and tables that lie beside it."""
    kind = handler_for("cloud", path)
    return bool(kind) and kind.is_scan(path, columns)


def clouds_among(paths: list[Path], columns: Sequence[str] | None = None) -> list[Path]:
    scans = {path: is_scan(path, columns) for path in paths}
    for path in (path for path in paths if not scans[path]):
        log.warning(f"Skipping {path}, which is no scan.")
    return [path for path in paths if scans[path]]


def delivered_field(file: CloudFile) -> str | None:
    """The field with the classes that the scan came with."""
    try:
        return label_field(file.path, file.fields)
    except InputError:
        names = file.fields
        return find(names, "classification") or find(names, file.traits.prediction_field)


@dataclass
class Cloud:
    """`cloud["label"]` and `cloud.label` find a field in any letter case, with or without
    CloudCompare's `scalar_` prefix."""

    xyz: np.ndarray  # (N, 3) float64
    rgb: np.ndarray | None  # (N, 3) float32 in 0..1
    fields: dict[str, np.ndarray]  # all but the coordinates, as the file names and stores them
    crs: str | None = None  # as WKT
    las: LasOrigin | None = field(default=None, repr=False, compare=False)
    has_standard_gps_time: bool = field(default=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.xyz)

    def __contains__(self, name: str) -> bool:
        return find(self.fields, name) is not None

    def __getitem__(self, name: str) -> np.ndarray:
        if name in AXES:
            return self.xyz[:, AXES.index(name)]
        if name not in self:
            raise KeyError(f"There is no field {name}. The fields are: {', '.join(self.fields)}.")
        return self.fields[find(self.fields, name) or name]

    def __getattr__(self, name: str) -> np.ndarray:
        if name.startswith("_") or name == "fields" or not (name in AXES or name in self):
            raise AttributeError(name)
        return self[name]


def read_cloud(path: PathLike, columns: Sequence[str] | None = None) -> Cloud:
    """Read a whole scan into memory. `columns` are as for `open_cloud`."""
    file = open_cloud(path, columns)
    chunks = list(file.chunks())
    xyz = np.concatenate([xyz_of(file, chunk) for chunk in chunks])
    names = [name for name in file.fields if name not in AXES]
    fields = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in names}
    rgb = None
    channels = input_fields(names, "color") or []
    if channels and all(fields[c].ndim == 1 and fields[c].dtype.kind in "iuf" for c in channels):
        raw = np.stack([fields[name] for name in channels], axis=1)
        scale = color_scale(float(np.nanmax(raw, initial=0)), raw.dtype)
        rgb = (raw.astype(np.float32) / np.float32(scale)).clip(0, 1)
    return Cloud(xyz, rgb, fields, file.crs, file.las_origin, file.has_standard_gps_time)
