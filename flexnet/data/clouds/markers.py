"""Finds the numbers that stand for no value in a field that is to be learnt."""

import numpy as np

_NEVER_VALUES = np.array([-999, -9999, -9999.9, -99999, -999999, -32767, -32768, -(2**31)], "f4")
_SELDOM_VALUES = np.array([9999, 99999, 32767, 65535, 2**31, 2**32], "f4")
_APART = 10  # so many times the range of all other values


def likely_marker(values: np.ndarray) -> float | None:
    """Of finite float32 `values` (N): a usual marker, or a repeated number far from the rest."""
    for end in (values.min(), values.max()):
        if end in _NEVER_VALUES:
            return float(str(end))
        others = values[values != end].astype(np.float64)
        if len(others) and (spread := np.ptp(others)):
            gap, is_repeated = np.abs(others - end).min(), len(values) - len(others) > 2
            if gap > spread * (1 if end in _SELDOM_VALUES else _APART if is_repeated else np.inf):
                return float(str(end))
    return None
