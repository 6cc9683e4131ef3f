"""What every point cloud format provides."""

import abc
import functools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from ...errors import InputError
from .chunks import AXES, Columns
from .new_cloud import LasOrigin, NewCloud
from .units import Units, units_of_wkt

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Traits:
    """How one format, or one file, differs from the usual."""

    prediction_field: str = "prediction"
    confidence_field: str = "confidence"
    has_asprs_codes: bool = False
    overlap_code: int | None = None  # which marks points between flight lines, and is no class
    has_faces: bool = False
    holds_crs: bool = False
    holds_words: bool = False  # a copy's labels may be words
    is_in_sensor_frame: bool = False  # so it adjoins no other file
    takes_columns: bool = False  # their names, as the constructor's second argument
    float32_remedy: str = "Export it again as LAS, or with double coordinates."


class CloudFile(abc.ABC):
    """A file whose header has been read. Its points come in chunks, so its size does not matter.

    A format sets `fields` and implements `chunks`. With `write_with`, its labelled copies keep all
    else in the file. With `write_new`, any cloud can be written in it.
    """

    traits = Traits()
    fields: list[str]  # with the coordinates as x, y and z, and the rest as the file names them
    crs: str | None = None  # as WKT
    has_crs_beside = False  # it comes from a .prj file
    has_given_crs = False  # it comes from the user, and a copy is to get it
    has_standard_gps_time = False  # or else its times count from the start of their week
    las_origin: LasOrigin | None = None
    # Where a first pass may leave what speeds up a second: in memory, or else in this file.
    spare_memory: float = 0  # in bytes
    scratch: Path | None = None
    held_bytes = 0  # how much of that memory it uses

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sources = [path]  # the files that its content comes from
        self.warn_once = functools.cache(log.warning)

    @classmethod
    def is_scan(cls, path: Path, columns: Sequence[str] | None = None) -> bool:
        """Whether a file with this format's suffix, found in a folder, is meant as a scan."""
        return True

    @abc.abstractmethod
    def chunks(self) -> Iterator[Columns]:
        """At least one chunk, in file order: an array (n) for each of the `fields`."""

    def units(self) -> Units | None:
        """None if the file does not say."""
        return units_of_wkt(self.crs) if self.crs else None

    def no_data(self, field: str) -> float:
        """The number that stands for no value in that field. NaN if the file names none."""
        return np.nan

    def write_with(self, target: IO[bytes], added: Columns, suffix: str) -> None:
        """Copy the file in its own format, with the `added` fields set for every point."""
        raise NotImplementedError

    def is_copied_to(self, path: Path) -> bool:
        """Whether `write_with` can write `path`."""
        copies = type(self).write_with is not CloudFile.write_with
        return copies and path.suffix.lower() == self.path.suffix.lower()

    def check_copy(self, codes: list[int]) -> None:  # noqa: B027
        """Raise if `write_with` could not store these class codes."""

    def is_ours(self, field: str) -> bool:
        """Whether it has this field from an earlier prediction, which the next one replaces."""
        return field in self.fields and self.traits.prediction_field in self.fields

    @classmethod
    def write_new(cls, target: IO[bytes], cloud: NewCloud) -> None:
        """Write a cloud that comes from memory or from another format."""
        raise NotImplementedError

    @classmethod
    def check_new(cls, path: Path, codes: list[int]) -> None:
        """Raise if `write_new` could not store these class codes."""
        return


def writes_new(kind: type[CloudFile]) -> bool:
    return any("write_new" in vars(base) for base in kind.__mro__ if base is not CloudFile)


def axes_of(file: CloudFile, columns: Columns) -> list[np.ndarray]:
    """A chunk's x, y and z, checked."""
    axes = [columns[axis] for axis in AXES]
    if any(values.ndim != 1 or values.dtype.kind not in "iuf" for values in axes):
        raise InputError(f"{file.path}: its x, y and z are not one number per point.")
    sizes = [np.abs(v[np.isfinite(v)][:1000]) for v in axes if v.dtype == np.float32]
    step = max((np.spacing(np.median(values)) for values in sizes if len(values)), default=0)
    if step > 0.01:
        file.warn_once(
            f"{file.path} stores large coordinates as float32, which has rounded them to steps "
            f"of {step:g}. {file.traits.float32_remedy}"
        )
    return axes


def xyz_of(file: CloudFile, columns: Columns) -> np.ndarray:
    """A chunk's points as float64 (N, 3)."""
    return np.stack(axes_of(file, columns), axis=1, dtype=np.float64)
