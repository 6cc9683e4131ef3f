"""The three ways in which airborne labels are scored. Coordinates are in metres."""

import numpy as np
from scipy.interpolate import LinearNDInterpolator

_GROUND, _VEGETATION, _BUILDING = 2, 5, 6


def merged(codes: np.ndarray) -> np.ndarray:
    return np.where(np.isin(codes, (3, 4)), _VEGETATION, codes)


def is_scored(truth: np.ndarray) -> np.ndarray:
    return np.isin(truth, (2, 4, 5, 6))


def class_miou(truth: np.ndarray, found: np.ndarray) -> float:
    """Over those of ground, vegetation and building that have 500 points, in percent."""
    truth, found = (merged(codes[is_scored(truth)]) for codes in (truth, found))
    present = [code for code in (_GROUND, _VEGETATION, _BUILDING) if (truth == code).sum() >= 500]
    ious = [
        ((truth == c) & (found == c)).sum() / ((truth == c) | (found == c)).sum() for c in present
    ]
    return 100 * float(np.mean(ious))


def total_error(truth: np.ndarray, found: np.ndarray) -> float:
    return 100 * float(np.mean((truth == _GROUND) != (found == _GROUND)))


def kappa(truth: np.ndarray, found: np.ndarray) -> float:
    first, second = np.mean(truth == _GROUND), np.mean(found == _GROUND)
    return 100 - total_error(truth, found) / float(first * (1 - second) + second * (1 - first))


def terrain_error(xyz: np.ndarray, truth: np.ndarray, found: np.ndarray) -> float:
    """The RMS difference between the two triangulated grounds, on a 1 m raster."""
    xyz = xyz - xyz.min(0)
    raster = np.meshgrid(*(np.arange(0.5, top) for top in xyz[:, :2].max(0)))
    first, second = (
        LinearNDInterpolator(xyz[codes == _GROUND, :2], xyz[codes == _GROUND, 2])(*raster)
        for codes in (truth, found)
    )
    return float(np.sqrt(np.nanmean(np.square(first - second))))


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy over ten bins, in percent."""
    bins = np.minimum((confidence * 10).astype(int), 9)
    return 100 * float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))
