"""Finds stray points far below or above a scan, which would mislead a network about the rest.

The rule is cautious: a lone point under a forest's canopy may well be the ground.
"""

import numpy as np
import torch

from ... import ops

LOW, HIGH = -1, 1
_COLUMN_VOXELS, _LAYER_VOXELS = 16, 2
# Gaps, in layers: below a solid surface, below anything else, and above everything.
_UNDER_SOLID, _UNDER_ANY, _OVER_ANY = 2, 12, 40
_FEW = 4  # points that do not make a surface
_MOST_STRAYS = 0.01  # of a block's points. More may be the ground, under a closed canopy.
_SOLID_SHARE = 0.15  # of a column's points, in the two layers at its floor


class _Columns:
    """The occupied cells, sorted by column and layer."""

    def __init__(self, cells: np.ndarray, counts: np.ndarray) -> None:
        self.cells, self.counts, self.layers = cells, counts, cells[:, 2]
        is_first = np.append(True, (cells[1:, :2] != cells[:-1, :2]).any(1))
        self.starts, self.of_cell = np.flatnonzero(is_first), is_first.cumsum() - 1
        self.totals, self.running = np.add.reduceat(counts, self.starts), counts.cumsum()
        places = torch.from_numpy(cells[self.starts, :2])
        self.blocks = ops.KnnIndex(places).query(places, 9, 1.5)[1].numpy()
        # A stack is a stretch of a column without a gap.
        is_bottom = is_first | (np.diff(self.layers, prepend=0) > 2)
        stack = is_bottom.cumsum() - 1
        self.bottoms = self.layers[is_bottom][stack]
        self.tops = self.layers[np.roll(is_bottom, -1)][stack]

    def layer_of_point(self, rank: np.ndarray | int) -> np.ndarray:
        """For each column, that of its `rank`-th lowest point. NaN where it has too few."""
        before = self.running[self.starts] - self.counts[self.starts]
        cell = np.searchsorted(self.running, before + np.clip(rank, 1, self.totals))
        return np.where(self.totals >= 2 * _FEW, self.layers[cell], np.nan)

    def around(self, values: np.ndarray) -> np.ndarray:
        """(columns, 9): the values of each 3 x 3 block, with NaN for empty columns."""
        return np.append(values, np.nan)[self.blocks]

    def is_sheet(self, chosen: np.ndarray) -> np.ndarray:
        """Whether most columns around each `chosen` cell have a point at about its height."""
        cells = torch.from_numpy(self.cells * [1, 1, 0.4])
        found = ops.KnnIndex(cells).query(cells[chosen], 32, 1.5)[1].numpy()
        columns = np.sort(np.append(self.of_cell, -1)[found], axis=1)
        return (np.diff(columns, axis=1, prepend=-1) != 0).sum(1) >= 6


def _kinds(columns: _Columns) -> np.ndarray:
    own = columns.of_cell
    floors = columns.layer_of_point(np.clip(columns.totals // 12, _FEW, 24))
    at_floor = (columns.layers >= floors[own]) & (columns.layers <= floors[own] + 1)
    is_solid = np.bincount(own, columns.counts * at_floor) >= _SOLID_SHARE * columns.totals
    solid_around = np.nanmean(columns.around(is_solid), axis=1) >= 1 / 3
    floor = np.fmin.reduce(columns.around(floors), axis=1)
    lowest = np.fmin.reduce(columns.around(columns.layer_of_point(_FEW)), axis=1)
    highest = np.fmax.reduce(
        columns.around(columns.layer_of_point(columns.totals - _FEW + 1)), axis=1
    )
    low = solid_around[own] & (columns.tops < floor[own] - _UNDER_SOLID)
    points, candidates = (
        np.nansum(columns.around(each), axis=1)
        for each in (columns.totals, np.bincount(own, columns.counts * low))
    )
    low &= (candidates <= np.maximum(_MOST_STRAYS * points, _FEW))[own]
    if low.any():
        low[low] = ~columns.is_sheet(np.flatnonzero(low))
    low |= columns.tops < lowest[own] - _UNDER_ANY
    return (LOW * low + HIGH * (columns.bottoms > highest[own] + _OVER_ANY)).astype(np.int8)


def find_strays(xyz: np.ndarray, voxel_size: float) -> np.ndarray:
    """(N) int8: LOW, HIGH or 0 for each of the finite points `xyz` (N, 3), with z up."""
    if len(xyz) == 0:
        return np.zeros(0, np.int8)
    scaled = torch.from_numpy(np.ascontiguousarray(xyz)) / (voxel_size * _COLUMN_VOXELS)
    scaled[:, 2] *= _COLUMN_VOXELS / _LAYER_VOXELS
    cell_of_point = ops.voxel_clusters(scaled, 1.0)[0].numpy()
    counts = np.bincount(cell_of_point)
    members = np.empty(len(counts), np.int64)
    members[cell_of_point] = np.arange(len(xyz))
    cells = np.floor(scaled.numpy()[members])
    order = np.lexsort(cells.T[::-1])
    kinds = np.empty(len(cells), np.int8)
    kinds[order] = _kinds(_Columns(cells[order], counts[order]))
    return kinds.take(cell_of_point) if kinds.any() else np.zeros(len(xyz), np.int8)
