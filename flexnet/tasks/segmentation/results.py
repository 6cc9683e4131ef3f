"""What labelling a scan gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.scans.scene import Scene

NO_CLASS = -1  # the code written for a point without coordinates
# Is shown each tile's scene, points (N, 3) in metres, codes (N) and confidence (N).
Watcher = Callable[[Scene, np.ndarray, np.ndarray, np.ndarray], None]


@dataclass
class Labels:
    """For each point, in the order given."""

    codes: np.ndarray  # (N) int32, the output code of its class; -1 without coordinates
    confidence: np.ndarray  # (N) float32, the probability of that class; 1 for a class that is kept
    height: np.ndarray | None = None  # (N) float32, above the ground, in the unit of the heights


class Labelled(NamedTuple):
    """For the points of one tile."""

    records: np.ndarray  # see data/scans/points.py
    classes: np.ndarray  # (N) indices
    confidence: np.ndarray | None  # (N) the probability of that class
