"""Numbers a training scan's objects from 1, and measures them."""

from collections import ChainMap
from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ...formats.clouds.base import CloudFile
from ...formats.clouds.chunks import Columns
from ...formats.clouds.fields import code_of, find
from ...formats.clouds.object_ids import as_ids, means_none

Tally = tuple[np.ndarray, np.ndarray]  # distinct values, and how many points have each
MAX_OBJECTS = 2**24  # in one file. A store holds their numbers as float32.
_STRIP_VOXELS = 4
_LEAST_GAP = 2  # strips, between the parts of an object that is really several
_LEAST_PART = 0.1  # of its points, on each side of that gap
_MOST_SCATTERED = 0.02  # of the objects. Labels have their slips.
_OBJECT_BIT = 36  # a key has an object's number above its strip


def _tally(values: np.ndarray) -> Tally:
    return np.unique(values, return_counts=True)


def _added_up(parts: list[Tally]) -> Tally:
    values, counts = map(np.concatenate, zip(*parts, strict=True))
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, np.bincount(places, counts)


def _extents(keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For strips in order, with `counts` points: each object's width, and whether it is two."""
    _, firsts, owners, used = np.unique(keys >> _OBJECT_BIT, True, True, True)
    totals, running = np.add.reduceat(counts, firsts)[owners], counts.cumsum()
    before = running - (running - counts)[firsts][owners]
    has_two_sides = np.minimum(before, totals - before) >= np.maximum(3, _LEAST_PART * totals)
    is_gap = np.diff(keys, append=0) - 1 > np.maximum(used[owners], _LEAST_GAP)
    widths = keys[firsts + used - 1] - keys[firsts] + 1
    return widths, np.bincount(owners, is_gap & has_two_sides) > 0


class ObjectNumbers:
    """Reads the file's ids once. `none` are those that stand for no object; or the usual."""

    def __init__(self, file: CloudFile, field: str, none: Sequence[float | str] | None) -> None:
        self.file, self.field = file, find(file.fields, field) or field
        self.ids, counts = _added_up([_tally(self._ids(c)) for c in file.chunks()])
        is_none = means_none(self.ids, counts)
        if none is not None:
            named = [code_of(each) if isinstance(each, str) else each for each in none]
            is_none = np.isin(self.ids, named) | (is_none & (self.ids == 0))
        if (~is_none).sum() > MAX_OBJECTS:
            raise InputError(f"{file.path} has over {MAX_OBJECTS:,} objects. Cut it into tiles.")
        self.numbers = np.where(is_none, 0, np.cumsum(~is_none))
        self.strips: list[list[Tally]] = [[], []]  # along x and y, those that each object has

    def _ids(self, columns: Columns) -> np.ndarray:
        return as_ids(self.file, self.field, columns[self.field])

    def numbered(self, columns: Columns) -> Columns:
        """The same chunk, with numbers in place of its ids."""
        numbers = self.numbers.take(np.searchsorted(self.ids, self._ids(columns)))
        return ChainMap({self.field: numbers}, columns)  # type: ignore[arg-type]

    def measure(self, xyz: np.ndarray, numbers: np.ndarray, voxel_size: float) -> None:
        """Is shown each chunk: its points (N, 3) in metres, and their `numbers` (N)."""
        places = np.floor(xyz[numbers > 0, :2] / (_STRIP_VOXELS * voxel_size)).astype(np.int64)
        for strips, along in zip(self.strips, places.T, strict=True):
            strips.append(_tally((numbers[numbers > 0] << _OBJECT_BIT) + 2**35 + along))

    def widths(self) -> np.ndarray:
        """Each object's, in voxels. An id that is used again far away gives two objects in one."""
        if not any(len(keys) for keys, _ in self.strips[0]):
            return np.zeros(0)
        widths, is_two = zip(*(_extents(*_added_up(each)) for each in self.strips), strict=True)
        if (scattered := np.any(is_two, axis=0)).sum() > max(1, _MOST_SCATTERED * len(scattered)):
            raise InputError(
                f"{self.file.path}: {scattered.sum():,} of the {len(scattered):,} ids in "
                f"{self.field} are in several places apart, as after tiles were merged, or where "
                "each class counts from 1. Give each object of a file an id of its own."
            )
        return _STRIP_VOXELS * np.where(scattered, 0, np.max(widths, axis=0))
