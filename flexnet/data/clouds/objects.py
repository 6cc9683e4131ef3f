"""Numbers a training scan's objects from 1, and measures them."""

from collections import ChainMap
from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ...formats.clouds.base import CloudFile
from ...formats.clouds.chunks import Columns
from ...formats.clouds.fields import find
from ...formats.clouds.object_ids import as_ids, means_none

MAX_OBJECTS = 2**24  # in one file. A store holds their numbers as float32.
_STRIP_VOXELS = 4
_LEAST_GAP = 12  # strips, between the parts of an object that is really several
_MOST_SCATTERED = 0.2  # of the objects


class ObjectNumbers:
    """Reads the file's ids once. `none` are those that stand for no object; or the usual."""

    def __init__(self, file: CloudFile, field: str, none: Sequence[float] | None) -> None:
        self.file, self.path, self.field = file, file.path, find(file.fields, field) or field
        parts = [np.unique(self._ids(columns), return_counts=True) for columns in file.chunks()]
        ids, counts = map(np.concatenate, zip(*parts, strict=True))
        self.ids, places = np.unique(ids, return_inverse=True)
        if none is None:
            is_none = means_none(self.ids, np.bincount(places, counts))
        else:
            is_none = np.isin(self.ids, [0, *none])
        self.numbers = np.where(is_none, 0, np.cumsum(~is_none))
        self._refuse_lost_digits(self.ids[~is_none])
        self.strips: list[list[np.ndarray]] = [[], []]  # along x and y, those that each object has

    def _ids(self, columns: Columns) -> np.ndarray:
        return as_ids(self.file, self.field, columns[self.field])

    def _refuse_lost_digits(self, ids: np.ndarray) -> None:
        if len(ids) > MAX_OBJECTS:
            raise InputError(f"{self.path} has over {MAX_OBJECTS:,} objects. Cut it into tiles.")
        if ids.dtype.kind == "f" and (np.spacing(np.abs(ids)) > 1).any():
            raise InputError(
                f"{self.path} holds {self.field} as {ids.dtype}, which rounds ids as large as "
                f"{np.abs(ids).max():.0f} into each other. Export it again with whole numbers."
            )

    def numbered(self, columns: Columns) -> Columns:
        """The same chunk, with numbers in place of its ids."""
        numbers = self.numbers.take(np.searchsorted(self.ids, self._ids(columns)))
        return ChainMap({self.field: numbers}, columns)  # type: ignore[arg-type]

    def measure(self, xyz: np.ndarray, numbers: np.ndarray, voxel_size: float) -> None:
        """Is shown each chunk: its points (N, 3) in metres, and their `numbers` (N)."""
        places = np.floor(xyz[numbers > 0, :2] / (_STRIP_VOXELS * voxel_size)).astype(np.int64)
        for strips, along in zip(self.strips, places.T, strict=True):
            strips.append(np.unique((numbers[numbers > 0] << 36) + 2**35 + along))

    def widths(self) -> np.ndarray:
        """Each object's, in voxels. An id that is used again far away gives two objects in one."""
        if not any(map(len, self.strips[0])):
            return np.zeros(0)
        widths, is_scattered = [], []
        for strips in self.strips:
            keys = np.unique(np.concatenate(strips))
            _, firsts, used = np.unique(keys >> 36, return_index=True, return_counts=True)
            widths.append(keys[firsts + used - 1] - keys[firsts] + 1)
            is_scattered.append(widths[-1] - used > np.maximum(used, _LEAST_GAP))
        if (scattered := np.any(is_scattered, axis=0)).mean() > _MOST_SCATTERED:
            raise InputError(
                f"{self.path}: {scattered.sum():,} of the {len(scattered):,} ids in {self.field} "
                "are in several places far apart, as after tiles were merged, or where each class "
                "counts from 1. Give each object of a file an id of its own."
            )
        return _STRIP_VOXELS * np.max(widths, axis=0)[~scattered]
