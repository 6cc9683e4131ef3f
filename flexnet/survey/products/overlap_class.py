"""Class 12 marks the points between flight lines, and hides what they are. This finds that out."""

import numpy as np

from ...formats.clouds.classes import ASPRS_OVERLAP
from . import legend
from .legend import Legend

_REACH = 3.0  # metres
_ON_GROUND, _SLOPE = 0.1, 0.3  # how far above or below a ground point, and more for each metre


def unmarked(xyz: np.ndarray, codes: np.ndarray, found: np.ndarray, meaning: Legend) -> np.ndarray:
    """The `codes` (N) of points (N, 3) in metres, with class 12 replaced where that can be done.

    A point gets the class that labelling `found` (N) for it, or else that of the nearest other.
    """
    if meaning.has_class(ASPRS_OVERLAP) or not (is_marked := codes == ASPRS_OVERLAP).any():
        return codes
    codes = np.where(is_marked & (found > 0), found, codes).astype(codes.dtype)
    marked, others = np.flatnonzero(codes == ASPRS_OVERLAP), np.flatnonzero(codes != ASPRS_OVERLAP)
    if len(marked) and len(others):
        from scipy.spatial import cKDTree

        finder = cKDTree(xyz[others], balanced_tree=False)
        distances, nearest = finder.query(xyz[marked], distance_upper_bound=_REACH)
        is_near = np.isfinite(distances)
        marked, nearest, distances = marked[is_near], others[nearest[is_near]], distances[is_near]
        is_floor = np.isin(meaning.kinds(codes[nearest]), (legend.GROUND, legend.WATER))
        is_off = np.abs(xyz[marked, 2] - xyz[nearest, 2]) > _ON_GROUND + _SLOPE * distances
        codes[marked] = np.where(is_floor & is_off, 1, codes[nearest])
    return codes
