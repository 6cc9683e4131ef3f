"""What the lowest and the highest surface of a scan of land say about its unit and its z axis."""

from typing import NamedTuple

import numpy as np

from .store import grouped

_COLUMN_POINTS, _FEWEST_COLUMNS = 16, 30
_TALL_IN_FEET = 38, 160  # trees of 12 to 50 m. Few in metres are so tall.


class Envelopes(NamedTuple):
    """Heights in columns of `size`. Each passes over one outlier."""

    low: np.ndarray  # (M)
    high: np.ndarray  # (M)
    lines: np.ndarray  # (L, 3): the rows of three columns that lie in a line
    size: float

    @classmethod
    def of(cls, xyz: np.ndarray) -> "Envelopes | None":
        """From an even sample (N, 3). None if that is too small to tell anything."""
        size = float(np.ptp(np.percentile(xyz[:, :2], [1, 99], axis=0), axis=0).max()) / 12
        if len(xyz) < _COLUMN_POINTS * _FEWEST_COLUMNS or size == 0:
            return None
        for _ in range(3):  # towards the wanted number of points, whatever the survey's shape
            places = np.floor((xyz[:, :2] - np.median(xyz[:, :2], axis=0)) / size).clip(-1e6, 1e6)
            (columns, rows), used = grouped(*places.T), size
            counts = np.bincount(rows)
            size *= (_COLUMN_POINTS / np.median(counts[rows])) ** 0.5
        ordered, ends = xyz[np.lexsort((xyz[:, 2], rows)), 2], counts.cumsum()
        is_full = counts >= _COLUMN_POINTS / 3
        low, high = ordered[(ends - counts)[is_full] + 1], ordered[ends[is_full] - 2]
        row_of = {(x, y): row for row, (x, y) in enumerate(columns[is_full].tolist())}
        lines = [
            (row_of[x - i, y - j], row, row_of[x + i, y + j])
            for (x, y), row in row_of.items()
            for i, j in ((1, 0), (0, 1))
            if (x - i, y - j) in row_of and (x + i, y + j) in row_of
        ]
        return cls(low, high, np.array(lines), used) if len(lines) >= _FEWEST_COLUMNS else None

    def roughness(self, heights: np.ndarray) -> float:
        """Of `low` or `high`: how far a column is from the line through its neighbours."""
        before, own, after = heights[self.lines.T]
        return float(np.abs(own - (before + after) / 2).mean())

    @property
    def is_rougher_below(self) -> bool:
        """The ground is smoother than the trees and roofs, so it must be on top."""
        return self.roughness(self.low) > 1.6 * self.roughness(self.high) + 0.1

    @property
    def tallest(self) -> float:
        """Of what stands on the ground, apart from the ground's own slope."""
        before, _, after = self.low[self.lines.T]
        own = self.lines[:, 1]
        slope = np.zeros(len(self.low))
        np.add.at(slope, own, np.abs(after - before) / 2)
        return float(np.percentile((self.high - self.low - slope)[np.unique(own)], 97))


def doubt_of_metres(xyz: np.ndarray) -> str | None:
    """For a sample (N, 3) of a scan whose unit nothing states: why it may not be in metres."""
    found = Envelopes.of(xyz)
    if found is None or not _TALL_IN_FEET[0] < found.tallest < _TALL_IN_FEET[1]:
        return None
    return (
        "has no CRS, and seems to be in feet: the survey's trees or buildings are "
        f"{found.tallest:.0f} tall. Pass crs=, or name its unit: units=ft, us-ft or m."
    )
