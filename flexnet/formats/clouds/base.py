"""What every point cloud format provides."""

import abc
import contextlib
import errno
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...errors import InputError
from .units import Units, units_of_wkt

if TYPE_CHECKING:
    from .writing import NewCloud

Columns = Mapping[str, np.ndarray]
AXES = ("x", "y", "z")
CHUNK_POINTS = 1_000_000
HEIGHT_FIELD = "HeightAboveGround"  # as PDAL names it

log = logging.getLogger(__name__)


class LasOrigin(NamedTuple):
    """What a cloud from a LAS file needs, to be written with the same format, scale and CRS."""

    header: Any  # laspy's
    crs: str | None


class CloudFile(abc.ABC):
    """A file whose header has been read. Its points come in chunks, so its size does not matter.

    A format sets `fields` and implements `chunks`. With `write_with`, its labelled copies keep all
    else in the file. With `write_new`, any cloud can be written in it.
    """

    prediction_field, confidence_field = "prediction", "confidence"
    fields: list[str]  # with the coordinates as x, y and z, and the rest as the file names them
    crs: str | None = None  # as WKT
    has_faces = False
    has_asprs_codes = False
    is_in_sensor_frame = False  # so it adjoins no other file
    float32_remedy = "Export it again as LAS, or with double coordinates."
    scratch: Path | None = None  # a folder where a first pass may leave what speeds up a second
    takes_columns = False  # as a second argument
    holds_crs = False
    holds_words = False  # whether a copy's labels may be words

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def is_scan(cls, path: Path) -> bool:
        """Whether a file with this format's suffix, found in a folder, is meant as a scan."""
        return True

    @property
    def sources(self) -> list[Path]:
        """The files that its content comes from."""
        return [self.path]

    def units(self) -> Units | None:
        """None if the file does not say."""
        units = units_of_wkt(self.crs) if self.crs else None
        if self.crs and units is None:
            log.warning(
                f"The CRS of {self.path} cannot be read. If it is not in metres, pass units=."
            )
        return units

    def bounds(self) -> np.ndarray | None:
        """(2, 3): the lowest and highest coordinates. None without any."""
        corners = []
        for columns in self.chunks():
            xyz = self.coordinates(columns)
            xyz = xyz[np.isfinite(xyz).all(1)]
            corners += [xyz.min(0), xyz.max(0)] if len(xyz) else []
        return np.stack([np.min(corners, 0), np.max(corners, 0)]) if corners else None

    @abc.abstractmethod
    def chunks(self) -> Iterator[Columns]:
        """At least one chunk of columns, in file order."""

    def write_with(self, target: IO[bytes], added: Columns, suffix: str) -> None:
        """Copy the file in its own format, with the `added` fields set for every point."""
        raise NotImplementedError

    def is_copied_to(self, path: Path) -> bool:
        """Whether `write_with` can write `path`."""
        copies = type(self).write_with is not CloudFile.write_with
        return copies and path.suffix.lower() == self.path.suffix.lower()

    @classmethod
    def write_new(cls, target: IO[bytes], cloud: "NewCloud") -> None:
        """Write a cloud that comes from memory or from another format."""
        raise NotImplementedError

    @classmethod
    def writes_new(cls) -> bool:
        return any("write_new" in vars(base) for base in cls.__mro__ if base is not CloudFile)

    @classmethod
    def check_new_codes(cls, path: Path, codes: list[int]) -> None:
        """Raise if `write_new` could not store these class codes."""
        return

    @property
    def has_our_confidence(self) -> bool:
        """Whether its confidence field came from an earlier prediction, and so may be replaced."""
        return self.prediction_field in self.fields

    def check_codes(self, codes: list[int]) -> None:  # noqa: B027
        """Raise if `write_with` could not store these class codes."""

    def las_origin(self) -> LasOrigin | None:
        return None

    def warn_once(self, message: str) -> None:
        if message not in (given := vars(self).setdefault("_warnings", set())):
            given.add(message)
            log.warning(message)

    def damaged(self, cause: str) -> InputError:
        return InputError(f"{self.path} is damaged: {cause}. Copy or export it again.")

    @contextlib.contextmanager
    def parsing(self) -> Iterator[None]:
        """Turns a parser's complaint into an error that names this file."""
        try:
            yield
        except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            raise self.damaged(str(error).rstrip(".") or type(error).__name__) from error

    def with_axes(self, names: list[str]) -> list[str]:
        """`names`, with the three coordinates in lower case."""
        lowered = [name.lower() for name in names]
        if len(set(names)) < len(names):
            raise self.damaged(f"a field name is repeated in {', '.join(names)}")
        if not set(AXES) <= set(lowered):
            raise InputError(f"{self.path} has no x, y and z fields. It has: {', '.join(names)}.")
        axes = {names.index(a) if a in names else lowered.index(a): a for a in AXES}
        return [axes.get(position, name) for position, name in enumerate(names)]

    def coordinates(self, columns: Columns) -> np.ndarray:
        """A chunk's points as float64 (N, 3)."""
        return np.stack(self.axes(columns), axis=1, dtype=np.float64)

    def axes(self, columns: Columns) -> list[np.ndarray]:
        """A chunk's x, y and z, checked."""
        axes = [columns[axis] for axis in AXES]
        if any(values.ndim != 1 or values.dtype.kind not in "iuf" for values in axes):
            raise InputError(f"{self.path}: its x, y and z are not one number per point.")
        sizes = [np.abs(v[np.isfinite(v)][:1000]) for v in axes if v.dtype == np.float32]
        step = max((np.spacing(np.median(values)) for values in sizes if len(values)), default=0)
        if step > 0.01:
            self.warn_once(
                f"{self.path} stores large coordinates as float32, which has rounded them to steps "
                f"of {step:g}. {self.float32_remedy}"
            )
        return axes


def native(values: np.ndarray) -> np.ndarray:
    return values.astype(values.dtype.newbyteorder("="))


def is_padding(file: IO[bytes]) -> bool:
    """Whether the rest of a file holds no data."""
    return not any(part.strip(b"\0 \t\r\n\x1a") for part in iter(lambda: file.read(1 << 20), b""))


def chunk_sizes(count: int) -> Iterator[int]:
    yield min(count, CHUNK_POINTS)
    for first in range(CHUNK_POINTS, count, CHUNK_POINTS):
        yield min(CHUNK_POINTS, count - first)


def read_records(file: IO[bytes], dtype: np.dtype, count: int) -> np.ndarray:
    return np.frombuffer(file.read(count * dtype.itemsize), dtype, count)


def with_fields(records: np.ndarray, added: Columns, order: str) -> np.ndarray:
    """A copy of packed records in which the `added` fields are replaced or appended."""
    known = records.dtype.names or ()
    extra = [(name, order + v.dtype.str[1:]) for name, v in added.items() if name not in known]
    result = np.empty(len(records), [*((name, records.dtype[name]) for name in known), *extra])
    size = records.dtype.itemsize
    raw = result.view(np.uint8).reshape(len(records), result.dtype.itemsize)
    raw[:, :size] = np.ascontiguousarray(records).view(np.uint8).reshape(len(records), size)
    for name, values in added.items():
        result[name] = values
    return result


def rows_of(columns: Columns, first: int, count: int) -> Columns:
    return {name: values[first : first + count] for name, values in columns.items()}


def check_range(path: Path, field: str, dtype: np.dtype, codes: list[int]) -> None:
    if (
        dtype.kind in "iu"
        and not np.iinfo(dtype).min <= min(codes) <= max(codes) <= np.iinfo(dtype).max
    ):
        raise InputError(
            f"{path}: its {field} field ({dtype.name}) cannot hold the class codes {codes}. "
            "Remove that field, or write another format."
        )
