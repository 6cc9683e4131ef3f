"""The ways in which airborne labels are scored. Coordinates are in metres."""

import numpy as np
from scipy.interpolate import LinearNDInterpolator

_GROUND, _VEGETATION, _BUILDING, _WATER = 2, 5, 6, 9


def merged(codes: np.ndarray) -> np.ndarray:
    return np.where(np.isin(codes, (3, 4)), _VEGETATION, codes)


def is_scored(truth: np.ndarray) -> np.ndarray:
    return np.isin(truth, (2, 4, 5, 6))


def class_miou(truth: np.ndarray, found: np.ndarray) -> float:
    """Over those of ground, vegetation and building that have 500 points, in percent."""
    truth, found = (merged(codes[is_scored(truth)]) for codes in (truth, found))
    present = [code for code in (_GROUND, _VEGETATION, _BUILDING) if (truth == code).sum() >= 500]
    return float(np.mean([iou(truth, found, code) for code in present]))


def total_error(truth: np.ndarray, found: np.ndarray) -> float:
    return 100 * float(np.mean((truth == _GROUND) != (found == _GROUND)))


def kappa(truth: np.ndarray, found: np.ndarray) -> float:
    first, second = np.mean(truth == _GROUND), np.mean(found == _GROUND)
    return 100 - total_error(truth, found) / float(first * (1 - second) + second * (1 - first))


def _rms_between(first: np.ndarray, second: np.ndarray, extent: np.ndarray) -> float:
    """Of two triangulated sets of points (n, 3), on a 1 m raster, where both exist."""
    if min(len(first), len(second)) < 3:
        return float("inf")
    raster = np.meshgrid(*(np.arange(0.5, top) for top in extent[:2]))
    one, other = (LinearNDInterpolator(p[:, :2], p[:, 2])(*raster) for p in (first, second))
    return float(np.sqrt(np.nanmean(np.square(one - other))))


def terrain_error(xyz: np.ndarray, truth: np.ndarray, found: np.ndarray) -> float:
    """The RMS difference between the two triangulated grounds."""
    xyz = xyz - xyz.min(0)
    return _rms_between(xyz[truth == _GROUND], xyz[found == _GROUND], xyz.max(0))


def _cell_means(xyz: np.ndarray) -> np.ndarray:
    cells = np.unique(np.floor(xyz[:, :2]) @ [1e6, 1], return_inverse=True)[1]
    return np.stack([np.bincount(cells, axis) / np.bincount(cells) for axis in xyz.T], axis=1)


def surface_error(xyz: np.ndarray, truth: np.ndarray, found: np.ndarray) -> float:
    """The same from the mean point of each 1 m cell, with water counted as ground."""
    xyz = xyz - xyz.min(0)
    first, second = (_cell_means(xyz[np.isin(c, (_GROUND, _WATER))]) for c in (truth, found))
    return _rms_between(first, second, xyz.max(0))


def iou(truth: np.ndarray, found: np.ndarray, code: int) -> float:
    ours, theirs = found == code, truth == code
    return 100 * float((ours & theirs).sum() / (ours | theirs).sum())


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy over ten bins, in percent."""
    bins = np.minimum((confidence * 10).astype(int), 9)
    return 100 * float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))
