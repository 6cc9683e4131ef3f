"""Which points may be part of a tree."""

import numpy as np

from ...survey.store import grouped

LEAST_HEIGHT = 1.5  # metres above the ground
VEGETATION_CODES = 3, 4, 5
_SUNLIT_DEPTH = 3  # metres under the highest point of a square metre
_LEAST_SUNLIT = 0.2  # of a tree's points


def is_plant(codes: np.ndarray) -> np.ndarray:
    return (codes >= VEGETATION_CODES[0]) & (codes <= VEGETATION_CODES[-1])


def is_high(heights: np.ndarray) -> np.ndarray:
    """Where no ground was found, `heights` are NaN, and all vegetation counts."""
    return ~(heights < LEAST_HEIGHT)


def is_overtopped(xyz: np.ndarray, trees: np.ndarray) -> np.ndarray:
    """For each number in `trees` (N): whether that tree is nearly all under others.

    Few pulses reach it, so it cannot be told from a low branch.
    """
    squares = grouped(*np.floor(xyz[:, :2]).T)[1]
    tops, z = np.full(squares.max() + 1, -np.inf, xyz.dtype), np.ascontiguousarray(xyz[:, 2])
    np.maximum.at(tops, squares, z)
    is_sunlit = z > tops.take(squares) - _SUNLIT_DEPTH
    return np.bincount(trees, is_sunlit) < _LEAST_SUNLIT * np.bincount(trees)
