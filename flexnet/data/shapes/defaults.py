"""Works out from the training shapes the settings that the user left open."""

import numpy as np

from ..clouds.defaults import some
from .reading import Shape
from .spec import centered_with_size

_TELLING_SHARE = 0.15  # of the variance in log size that the classes explain
_SAME_SIZE = 0.04  # the standard deviation of its logarithm
_ALIGNED = 0.6  # 1 if every shape's long side follows x or y, and 0 for random headings
_FAR = 50  # so many times its size from the origin, an object stands where it was scanned
_MEASURED = 2000


def sizes_of(shapes: list[Shape]) -> np.ndarray:
    return np.array([centered_with_size(shape.points)[1] for shape in shapes])


def are_on_a_map(shapes: list[Shape], sizes: np.ndarray) -> bool:
    distances = np.linalg.norm([shape.center for shape in shapes], axis=1)
    return bool(np.median(distances / sizes) > _FAR)


def _were_normalized(shapes: list[Shape]) -> bool:
    """Whether all were scaled to fill one sphere or one box."""
    measures = []
    for shape in some(shapes, _MEASURED):
        axes = np.ascontiguousarray(shape.points.T)
        low, high = axes.min(1, keepdims=True), axes.max(1, keepdims=True)
        radii = [np.linalg.norm(axes - center, axis=0).max() for center in (0, (low + high) / 2)]
        measures.append([*radii, (high - low).max(), np.linalg.norm(high - low)])
    return bool(np.log(measures).std(0).min() < _SAME_SIZE)


def size_counts(shapes: list[Shape], sizes: np.ndarray) -> bool:
    """Not so for models in arbitrary units, nor for shapes that were scaled to one size."""
    if are_on_a_map(shapes, sizes):
        return True
    if _were_normalized(shapes):  # their sizes then say only what their forms do
        return False
    logs, labels = np.log(sizes), np.array([shape.label for shape in shapes])
    counts = np.bincount(labels)
    within = np.square(logs - (np.bincount(labels, logs) / counts.clip(1))[labels]).sum()
    within /= max(len(logs) - np.count_nonzero(counts), 1)
    return bool(within < (1 - _TELLING_SHARE) * logs.var(ddof=1))


def follow_the_axes(shapes: list[Shape]) -> bool:
    """Whether their long sides lie along x or y, as those of CAD models do."""
    elongations = []  # as complex numbers, whose angle is twice the long side's
    for shape in some(shapes, _MEASURED):
        flat = shape.points[:, 0] + 1j * shape.points[:, 1]
        elongations.append(np.mean(flat**2) / max(np.mean(np.abs(flat) ** 2), 1e-30))
    weights = np.abs(elongations)
    return bool(weights @ np.cos(2 * np.angle(elongations)) > _ALIGNED * weights.sum())
