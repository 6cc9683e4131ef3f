"""Works out from the training shapes the settings that the user left open."""

import numpy as np

from .reading import Shape
from .spec import centered_with_size

_TELLING_SHARE = 0.3  # of the variance in log size that the classes explain
_ALIGNED = 0.6  # 1 if every shape's long side follows x or y, and 0 for random headings
_FAR = 50  # so many times its size from the origin, an object stands where it was scanned
_MEASURED = 2000


def sizes_of(shapes: list[Shape]) -> np.ndarray:
    return np.array([centered_with_size(shape.points)[1] for shape in shapes])


def are_on_a_map(shapes: list[Shape], sizes: np.ndarray) -> bool:
    distances = np.linalg.norm([shape.center for shape in shapes], axis=1)
    return bool(np.median(distances / sizes) > _FAR)


def size_tells_classes(shapes: list[Shape], sizes: np.ndarray) -> bool:
    """Not so for models in arbitrary units, nor for shapes that were scaled to one size."""
    radii = [
        np.linalg.norm(each.points, axis=1).max() for each in shapes[:: 1 + len(shapes) // 500]
    ]
    if np.log(radii).std() < 0.25 and np.ptp(np.log(sizes)) < 2 and not are_on_a_map(shapes, sizes):
        return False  # what is left of their sizes says only what their forms do
    logs, labels = np.log(sizes), np.array([shape.label for shape in shapes])
    counts = np.bincount(labels)
    within = np.square(logs - (np.bincount(labels, logs) / counts.clip(1))[labels]).sum()
    within /= max(len(logs) - np.count_nonzero(counts), 1)
    return bool(within < (1 - _TELLING_SHARE) * logs.var(ddof=1))


def follow_the_axes(shapes: list[Shape]) -> bool:
    """Whether their long sides lie along x or y, as those of CAD models do."""
    elongations = []  # as complex numbers, whose angle is twice the long side's
    for shape in shapes[:: 1 + len(shapes) // _MEASURED]:
        flat = shape.points[:, 0] + 1j * shape.points[:, 1]
        elongations.append(np.mean(flat**2) / max(np.mean(np.abs(flat) ** 2), 1e-30))
    weights = np.abs(elongations)
    return bool(weights @ np.cos(2 * np.angle(elongations)) > _ALIGNED * weights.sum())
