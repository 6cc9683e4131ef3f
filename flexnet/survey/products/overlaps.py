"""How heights differ where two flight lines, or two files, hold the same ground."""

from typing import NamedTuple

import numpy as np

from ..store import grouped
from . import legend
from .frame import Frame
from .grid import Window
from .patches import Measures, Patch

_MOST_LAYERS = 6  # over one square, that are compared
_MOST_KEPT = 2000  # squares of one pair in one patch. Beyond that, each stands for several.
# Squares are turned by an odd angle, so that they straddle every border between tiles.
_TURN = np.array([[np.cos(0.4), np.sin(0.4)], [-np.sin(0.4), np.cos(0.4)]])
_GENTLE, _STEEPEST = 0.176, 1.0  # as rise over run. The first is the USGS's 10 degrees.
_ROUGH = 0.1  # metres, RMS about a line's own plane
_LINE_SAMPLE = 5
_CHANGE, _WIDE_GAP = 0.5, 2.0  # metres

# A row of `Steps` is one square and one pair.
_FIRST, _SECOND, _X, _Y, _STEP, _IS_CLEAR, _WEIGHT = range(7)


class Overlap(NamedTuple):
    """Of the squares in which a `pair` of lines or files was compared."""

    pair: tuple[int, int]
    places: np.ndarray  # (n, 2) in cells
    steps: np.ndarray  # (n): the height of the second above the first, in metres
    areas: np.ndarray  # (n) in square metres
    is_clear: np.ndarray  # (n): open, smooth and gentle ground

    def where(self, chosen: np.ndarray) -> "Overlap":
        return Overlap(self.pair, *(values[chosen] for values in self[1:]))

    @property
    def area(self) -> float:
        return float(self.areas.sum())

    @property
    def step(self) -> float:
        """The median."""
        order = np.argsort(self.steps)
        return float(self.steps[order][self.areas[order].cumsum().searchsorted(self.area / 2)])

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.average(self.steps**2, weights=self.areas)))

    @property
    def worst_place(self) -> np.ndarray:
        """(2): of a large step, but not of a lone outlier."""
        return self.places[np.argsort(np.abs(self.steps))[int(0.9 * len(self.steps))]]


class _Squares:
    """Points (N, 3) in metres, by square and by their `layers` (N): flight lines or files."""

    def __init__(self, xyz: np.ndarray, layers: np.ndarray, size: float) -> None:
        x, y = (np.floor((a * xyz[:, 0] + b * xyz[:, 1]) / size) for a, b in _TURN)
        self.numbers, square = grouped(x, y)
        any_layer = np.zeros(len(self.numbers), layers.dtype)
        any_layer[square] = layers
        is_shared = np.bincount(square, layers != any_layer[square]) > 0
        self.rows = np.flatnonzero(is_shared[square])  # of the points that are compared
        self.xyz, self.square, self.size = xyz[self.rows], square[self.rows], size
        self.keys, self.group = np.zeros((0, 2), np.int64), self.rows
        if len(self.rows):
            self.keys, self.group = grouped(self.square, layers[self.rows])
        self.counts = np.bincount(self.group)
        pairs = [
            np.flatnonzero(self.keys[:-apart, 0] == self.keys[apart:, 0]) + np.array([[0], [apart]])
            for apart in range(1, _MOST_LAYERS)
        ]
        self.first, self.second = np.hstack(pairs)  # groups that share a square
        self.shared = self.keys[self.first, 0]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Over the square of each pair."""
        return np.bincount(self.square, values, len(self.numbers))[self.shared]

    def table(self, steps: np.ndarray, is_clear: np.ndarray, resolution: float) -> np.ndarray:
        x, y = (self.numbers[self.shared].T + 0.5) * self.size / resolution
        places = (a * x + b * y for a, b in _TURN.T)
        layers = self.keys[self.first, 1], self.keys[self.second, 1]
        return np.column_stack([*layers, *places, steps, is_clear, np.ones(len(steps))])


def _ground_steps(squares: _Squares) -> tuple[np.ndarray, ...]:
    """For each pair: its step, its square's slope and roughness, and whether both have the same
    part of the square. NaN without a plane."""
    group, counts = squares.group, squares.counts
    means = np.stack([np.bincount(group, each) / counts for each in squares.xyz.T], axis=1)
    # One slope for each square, from each layer's points about their own mean.
    x, y, z = (squares.xyz - means[group]).T
    xx, xy, yy, xz, yz, zz = map(squares.sums, (x * x, x * y, y * y, x * z, y * z, z * z))
    spread = xx * yy - xy**2
    spread[spread < 1e-3 * squares.size**4] = np.nan
    east, north = (yy * xz - xy * yz) / spread, (xx * yz - xy * xz) / spread
    shift = (means[squares.second] - means[squares.first]).T
    roughness = np.sqrt((zz - east * xz - north * yz).clip(0) / squares.sums(np.ones(len(x))))
    is_mingled = np.hypot(*shift[:2]) < squares.size / 4
    return (
        shift[2] - east * shift[0] - north * shift[1],
        np.hypot(east, north),
        roughness,
        is_mingled,
    )


def _gaps(squares: _Squares) -> np.ndarray:
    """For each pair: how far all of the second is above all of the first, or below; else 0."""
    low, high = np.full(len(squares.counts), np.inf), np.full(len(squares.counts), -np.inf)
    np.minimum.at(low, squares.group, squares.xyz[:, 2])
    np.maximum.at(high, squares.group, squares.xyz[:, 2])
    first, second = squares.first, squares.second
    gaps = (low[second] - high[first]).clip(0) - (low[first] - high[second]).clip(0)
    return np.where(np.minimum(squares.counts[first], squares.counts[second]) >= 3, gaps, np.nan)


def _by_pair(table: np.ndarray) -> list[np.ndarray]:
    table = table[np.lexsort((table[:, _SECOND], table[:, _FIRST]))]
    starts = np.flatnonzero(np.diff(table[:, :_X], axis=0).any(1)) + 1
    return np.split(table, starts) if len(table) else []


class Steps:
    """Collects the tables that all patches give under one `name`."""

    ENDING = "_steps"  # of each such name

    @staticmethod
    def places_of(table: np.ndarray) -> np.ndarray:
        return table[:, _X:_STEP]

    def __init__(self, name: str, size: float) -> None:
        self.name, self.size, self.tables = name + self.ENDING, size, [np.zeros((0, _WEIGHT + 1))]

    def measures(self, table: np.ndarray, patch: Patch) -> Measures:
        table = table[np.isfinite(table[:, _STEP]) & patch.holds(table[:, _X:])]
        if len(table) > _MOST_KEPT:
            kept = []
            for own in _by_pair(table):
                kept.append(own[:: 1 + len(own) // _MOST_KEPT])
                kept[-1][:, _WEIGHT] = len(own) / len(kept[-1])
            table = np.concatenate(kept)
        return {self.name: table} if len(table) else {}

    def take(self, measures: Measures) -> None:
        if self.name in measures:
            self.tables.append(measures[self.name])

    def overlaps(self, fewest: int) -> list[Overlap]:
        """Of the pairs that share at least so many squares."""
        return [
            Overlap(
                (int(rows[0, _FIRST]), int(rows[0, _SECOND])),
                rows[:, _X:_STEP],
                rows[:, _STEP],
                rows[:, _WEIGHT] * self.size**2,
                rows[:, _IS_CLEAR] > 0,
            )
            for rows in _by_pair(np.concatenate(self.tables))
            if len(rows) >= fewest
        ]


class FlightLines:
    """Their steps on gentle ground, by `point_source_id`."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.steps = frame, Steps("lines", max(2.0, 4 * frame.spacing))

    def measure(self, patch: Patch) -> Measures:
        rows = np.flatnonzero(patch.kinds == legend.GROUND)
        if len(rows) == 0 or np.ptp(lines := patch.lines[rows].astype(np.int64)) == 0:
            return {}
        resolution = self.frame.resolution
        squares = _Squares(patch.xyz[rows] * [resolution, resolution, 1], lines, self.steps.size)
        if len(squares.rows) == 0:
            return {}
        steps, slopes, roughness, _ = _ground_steps(squares)
        rows, is_plant = rows[squares.rows], patch.kinds == legend.PLANT
        is_covered = (patch.returns[rows] > 1) | (
            patch.counts(is_plant).ravel()[patch.cells[rows]] > 0
        )
        is_clear = (squares.sums(is_covered) == 0) & (slopes < _GENTLE) & (roughness < _ROUGH)
        is_clear &= np.minimum(squares.counts[squares.first], squares.counts[squares.second]) >= 2
        steps[slopes > 2 * _GENTLE] = np.nan
        return self.steps.measures(squares.table(steps, is_clear, resolution), patch)

    def take(self, window: Window, measures: Measures) -> None:
        self.steps.take(measures)


def _inner(table: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The rows whose four neighbours are there too, with a step in the same direction."""
    keys = np.column_stack([table[:, :_X], np.sign(table[:, _STEP]), numbers]).astype(int).tolist()
    known, around = set(map(tuple, keys)), ((1, 0), (-1, 0), (0, 1), (0, -1))
    is_inner = [all((*rest, x + i, y + j) in known for i, j in around) for *rest, x, y in keys]
    return np.flatnonzero(is_inner)


class Seams:
    """Large steps between files, or between flight lines, on any ground and in any class.

    A large step misleads a classifier, so beside the ground, all points are compared.

    Args:
        is_whole: for each file, whether it holds its land from the ground up, and not one layer.
            With None, flight lines are compared in place of files.
    """

    def __init__(self, frame: Frame, is_whole: np.ndarray | None = None) -> None:
        self.frame, self.is_whole, name = frame, is_whole, "lines" if is_whole is None else "files"
        # Lines overlap widely, so a sample of their points will do.
        self.stride = _LINE_SAMPLE if is_whole is None else 1
        # Files may meet at a cliff, or on a slope, and have no points between them.
        self.least_gap = 0 if is_whole is None else _WIDE_GAP
        self.size = max(4.0, 6 * frame.spacing * self.stride**0.5)
        self.ground = Steps(f"ground_of_{name}", self.size)
        self.gaps = Steps(f"gaps_of_{name}", self.size)  # between all their points
        self.changes = Steps(f"changes_of_{name}", self.size)  # only where a whole area differs

    def measure(self, patch: Patch) -> Measures:
        xyz, files, lines, kinds = (each[:: self.stride] for each in patch.unfiltered)
        layers = lines.astype(np.int64) if self.is_whole is None else files
        resolution = self.frame.resolution
        if np.ptp(layers) == 0 or len((every := _Squares(xyz, layers, self.size)).rows) == 0:
            return {}
        owners = every.keys[:, 1]
        is_whole = np.ones(len(owners), bool) if self.is_whole is None else self.is_whole[owners]
        is_layered = ~(is_whole[every.first] & is_whole[every.second])
        gaps = np.where(is_layered, np.nan, _gaps(every))
        wide = every.table(gaps * (np.abs(gaps) > self.least_gap), ~is_layered, resolution)
        found = self.gaps.measures(wide, patch)
        tables = [every.table(gaps, ~is_layered, resolution)]
        numbers = [every.numbers[every.shared]]
        rows = every.rows[kinds[every.rows] == legend.GROUND]
        if len(rows) and len((ground := _Squares(xyz[rows], layers[rows], self.size)).rows):
            steps, slopes, roughness, is_mingled = _ground_steps(ground)
            # A seam may run along a bank or a wall, where no plane fits.
            steps[(slopes > _STEEPEST) | (roughness > _ROUGH + np.abs(steps) / 5)] = np.nan
            is_clear = is_mingled & (roughness < _ROUGH) & (slopes < _GENTLE)
            tables.append(ground.table(steps, is_clear, resolution))
            numbers.append(ground.numbers[ground.shared])
            found |= self.ground.measures(tables[-1], patch)
        table, places = np.concatenate(tables), np.concatenate(numbers)
        changed = np.flatnonzero(np.abs(table[:, _STEP]) > _CHANGE)
        keys = np.column_stack([table[changed, :_X], places[changed]])
        changed = changed[np.unique(keys, axis=0, return_index=True)[1]]
        return found | self.changes.measures(
            table[changed][_inner(table[changed], places[changed])], patch
        )

    def take(self, window: Window, measures: Measures) -> None:
        for each in (self.ground, self.gaps, self.changes):
            each.take(measures)
