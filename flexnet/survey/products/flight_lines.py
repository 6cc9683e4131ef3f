"""How the heights of overlapping flight lines differ, on gentle ground."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..store import grouped
from . import legend
from .frame import Frame
from .grid import Window
from .patches import Measures, Patch

_STEEPEST = 0.3
_BIN, _BINS = 0.005, 2001  # metres. They reach 5 m each way.
_FEWEST_SQUARES = 20
_MOST_LINES = 6  # over one square, that are compared


class Overlap(NamedTuple):
    lines: tuple[int, int]
    area: float  # square metres
    step: float  # the median height of the second above the first
    rms: float


class FlightLines:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.size = frame, max(2.0, 4 * frame.spacing)  # of a square, in metres
        self.histograms = defaultdict[tuple[int, int], np.ndarray](
            lambda: np.zeros(_BINS, np.int64)
        )

    def measure(self, patch: Patch) -> Measures:
        rows = np.flatnonzero(patch.kinds == legend.GROUND)
        lines = patch.values[rows, 0].astype(np.int64)
        if len(rows) == 0 or np.ptp(lines) == 0:
            return {}
        xyz = patch.xyz[rows] * [self.frame.resolution, self.frame.resolution, 1]
        squares, square = grouped(*np.floor(xyz[:, :2] / self.size).T)
        pairs, group = grouped(square, lines)
        counts = np.bincount(group)
        means = np.stack([np.bincount(group, each) / counts for each in xyz.T], axis=1)
        # One slope for each square, from each line's points about their own mean.
        x, y, z = (xyz - means[group]).T
        xx, xy, yy, xz, yz = (
            np.bincount(square, a * b) for a, b in ((x, x), (x, y), (y, y), (x, z), (y, z))
        )
        spread = xx * yy - xy**2
        slopes = np.stack([yy * xz - xy * yz, xx * yz - xy * xz], 1) / spread.clip(1e-9)[:, None]
        is_fit = (spread > 1e-3 * self.size**4) & (np.hypot(*slopes.T) < _STEEPEST)
        is_fit &= patch.holds((squares + 0.5) * self.size / self.frame.resolution)
        found = []
        for apart in range(1, _MOST_LINES):
            first = np.flatnonzero(
                (pairs[:-apart, 0] == pairs[apart:, 0]) & is_fit[pairs[apart:, 0]]
            )
            shift = means[first + apart] - means[first]
            steps = shift[:, 2] - (shift[:, :2] * slopes[pairs[first, 0]]).sum(1)
            found.append(np.column_stack([pairs[first, 1], pairs[first + apart, 1], steps]))
        return {"steps": np.concatenate(found)}

    def take(self, window: Window, measures: Measures) -> None:
        if len(steps := measures.get("steps", np.zeros((0, 3)))):
            pairs, rows = grouped(steps[:, 0], steps[:, 1])
            bins = (steps[:, 2] / _BIN + _BINS // 2).round().clip(0, _BINS - 1).astype(int)
            for row, (first, second) in enumerate(pairs.tolist()):
                self.histograms[first, second] += np.bincount(bins[rows == row], minlength=_BINS)

    def overlaps(self) -> list[Overlap]:
        """With the largest step first."""
        found, steps = [], (np.arange(_BINS) - _BINS // 2) * _BIN
        for lines, counts in sorted(self.histograms.items()):
            if (total := int(counts.sum())) >= _FEWEST_SQUARES:
                median, rms = (
                    steps[counts.cumsum().searchsorted(total / 2)],
                    (counts @ steps**2 / total) ** 0.5,
                )
                found.append(Overlap(lines, total * self.size**2, float(median), float(rms)))
        return sorted(found, key=lambda overlap: -abs(overlap.step))
