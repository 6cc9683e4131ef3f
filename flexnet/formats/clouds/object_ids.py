"""Fields that say which object each point belongs to, as people really number them."""

from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from .base import CloudFile
from .fields import UNLABELLED, class_codes, find

INSTANCE_FIELD = "instance"
TREE_FIELD = "treeID"  # as lidR names it
_HIGH_MARKERS = 255, 999, 9999, 32767, 65535, 99999, 2**31 - 1, 2**31, 2**32 - 1, 2**32
_LEAST_LEAP = 10  # from the highest id to such a marker
_FEW_NEGATIVES = 3  # so many are markers. More are a numbering.


def beside_own(name: str) -> str:
    """What a prediction is called in a scan that came with a field of that name."""
    return f"predicted_{name}"


def latest_field(names: Sequence[str], name: str) -> str | None:
    """Among a scan's fields, the one that was predicted last."""
    return find(names, beside_own(name)) or find(names, name)


def as_ids(file: CloudFile, name: str, values: np.ndarray) -> np.ndarray:
    """A chunk of that field as numbers (N), with 0 for NaN, empty text and its own no-data."""
    if values.dtype.kind in "UO":
        codes = class_codes(file.path, name, values)
        return np.where(codes == UNLABELLED, 0, codes)
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise InputError(f"{file.path}: {name} does not hold one id for each point.")
    is_none = values == file.no_data(name)
    if values.dtype.kind == "f":  # lidR writes the largest float for no tree
        is_none |= ~(np.abs(values) < 1e30)
        large = values[~is_none & (np.abs(values) > 2 ** (np.finfo(values.dtype).nmant + 1))]
        if len(large := large[~np.isin(np.abs(large), _HIGH_MARKERS)]):
            raise InputError(
                f"{file.path} holds {name} as {values.dtype}, which rounds ids as large as "
                f"{large[0]:.0f} into each other. Export it again with whole numbers."
            )
    return np.where(is_none, 0, values)


def means_none(ids: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(M): which of the distinct `ids` (M), in order and with `counts` points, mark no object."""
    is_none, is_negative = ids == 0, ids < 0
    if is_negative.sum() <= _FEW_NEGATIVES:
        is_none |= is_negative
    else:
        is_none |= is_negative & (counts > 5 * np.sort(counts[is_negative])[-2])
    if len(ids) and (ids[-1] in _HIGH_MARKERS or ids[-1] >= 2**63 - 1):
        is_none[-1] = len(ids) == 1 or float(ids[-1]) - float(ids[-2]) > _LEAST_LEAP
    # Where -1 marks the background, 0 is the first object, if it is no larger than others.
    if (markers := counts[is_none & is_negative]).size and (others := counts[~is_none]).size:
        is_none &= (ids != 0) | (counts > min(markers.max(), 2 * others.max()))
    return is_none
