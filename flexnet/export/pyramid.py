"""models/pyramid.py in ONNX operators, for one cloud."""

import itertools
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from ..models import FlexConvNet
from ..models.pyramid import NEIGHBOR_RADIUS
from ..ops.grids import ANCHOR_DROP
from .values import Value, joined

_QUERIES_AT_ONCE = 256
_STRIP = 16.0  # voxels. Queries go along strips so wide, so that a batch of them lies close.
_FAR = 1e9


class Groups(NamedTuple):
    of_row: Value  # (N)
    total: Value  # (1)

    def reduced(self, values: Value, how: str, start: float = 0) -> Value:
        """(total, C) from `values` (N, C), by "add" or "max"."""
        shape = values.op("Shape", dtype=np.int64)
        blank = values.like(start).op("Expand", joined([self.total, shape.part([1])], 0))
        rows = self.of_row.unsqueeze(1).op("Expand", shape)
        return blank.op("ScatterElements", rows, values, reduction=how)

    def maxima(self, values: Value) -> Value:
        return self.reduced(values, "max", -np.inf)

    def means(self, values: Value) -> Value:
        return self.reduced(values, "add") / self.reduced(values.column_of(1), "add")


class Level(NamedTuple):
    parents: Groups  # of the finer level's rows
    neighbors: Value  # (M, K), with a row's own number in place of a missing one
    factors: Value  # (M, 4, K): each neighbour's offset and 1, or zeros for a missing one
    geometry: Value  # (M, 16)


class Pyramid(NamedTuple):
    levels: list[Level]
    heights: list[Value]  # each (M0, 1)
    within_voxel: Value  # (N, 3)


def _cells(points: Value, size: float) -> Value:
    return (points / size).op("Floor").to(np.int64)


def _groups(cells: Value, axes: int) -> Groups:
    """The distinct rows of `cells` (N, axes), numbered as they first appear."""
    cells = cells - cells.reduce("Min", 0)
    (key, *others), ends = cells.columns(axes), (cells.reduce("Max", 0) + 1).columns(axes)
    for column, end in zip(others, ends[1:], strict=True):
        key = key * end + column
    distinct, _, of_row = map(key.named, key.reshape(-1).node("Unique", 3, sorted=0))
    return Groups(of_row, distinct.length())


def _voxels(points: Value, size: float, anchored: bool) -> Groups:
    if anchored:
        flat, heights = points.part([0], [2], 1), points.part([2], axis=1)
        columns = _groups(_cells(flat, size), 2)
        floors = -columns.maxima(-heights) - ANCHOR_DROP * size
        points = joined([flat, heights - floors.take(columns.of_row)])
    return _groups(_cells(points, size), 3)


def _maxima_around(cells: Value, values: Value) -> Value:
    """Of `values` (M, 1), in the 3 x 3 block around each of the distinct `cells` (M, 2)."""
    steps = sorted(itertools.product((-1, 0, 1), repeat=2), key=any)  # its own cell comes first
    groups = _groups(joined([cells + step for step in steps], 0), 2)
    table = Groups(groups.of_row.part([0], cells.length()), groups.total).maxima(values)
    return table.take(groups.of_row).reshape(9, -1, 1).reduce("Max", 0, keep=False)


def _heights(points: Value, size: float, cells: tuple[float, ...]) -> list[Value]:
    ground, own = points.part([0], [2], 1), points.part([2], axis=1)
    depth, column, heights = -own, points.row_numbers(), []
    for cell in cells:
        groups = _groups(_cells(ground, cell * size), 2)
        ground, depth = groups.means(ground), groups.maxima(depth)
        column = groups.of_row.take(column)
        deepest = _maxima_around(_cells(ground, cell * size), depth)
        heights.append(((own + deepest.take(column)) / size).to(np.float32))
    return heights


def _nearest(positions: Value, k: int) -> Value:
    """(M, k), with -1 for a missing one. Each batch of queries searches the box around it."""
    count, (x, y, _) = positions.length(), positions.to(np.float64).columns(3)
    order = ((x / _STRIP).op("Floor") * _FAR + y).reshape(-1).smallest(count)[1]
    numbers, axes = positions.row_numbers(), [a.reshape(-1) for a in positions.columns(3)]
    padded = joined([positions, positions.like(np.full((k, 3), _FAR))], 0)

    def search(step: str) -> str:
        places = count.named(step) * _QUERIES_AT_ONCE + np.arange(_QUERIES_AT_ONCE)
        queries = positions.take(order.take(places.at_most(count - 1))).columns(3)
        x, y, z = (
            (axis >= own.reduce("Min", 0, False) - NEIGHBOR_RADIUS)
            & (axis <= own.reduce("Max", 0, False) + NEIGHBOR_RADIUS)
            for axis, own in zip(axes, queries, strict=True)
        )
        rows = joined([numbers.op("Compress", x & y & z, axis=0), count + np.arange(k)], 0)
        candidates = padded.take(rows).op("Transpose").columns(3, axis=0)
        x, y, z = (own - axis for own, axis in zip(queries, candidates, strict=True))
        squares, found = (x * x + y * y + z * z).smallest([k])
        return rows.take(found).where(squares <= NEIGHBOR_RADIUS**2, -1).name

    steps = (count + (_QUERIES_AT_ONCE - 1)) / _QUERIES_AT_ONCE
    tables = count.named(positions.build.stacked(steps.name, search, TensorProto.INT64))
    return tables.reshape(-1, k).take(numbers.op("ScatterElements", order, numbers))


def _geometry(factors: Value) -> Value:
    """The values that ops/pooling/geometry.h lists."""
    count = factors.take(3, 1).reduce("Sum", 1)
    x, y, z = (factors.take(axis, 1) for axis in range(3))

    def mean(values: Value) -> Value:
        return values.reduce("Sum", 1) / count

    mx, my, mz, reach = mean(x), mean(y), mean(z), mean(x * x + y * y + z * z)
    xy, xz, yz = mean(x * y) - mx * my, mean(x * z) - mx * mz, mean(y * z) - my * mz
    floor = (reach + 1) * 1e-4
    xx, yy, zz = (mean(a * a) - m * m + floor for a, m in ((x, mx), (y, my), (z, mz)))
    trace, minors = xx + yy + zz, yy * zz - yz * yz + xx * zz - xz * xz + xx * yy - xy * xy
    nx, ny, nz = (
        each / minors for each in (xy * yz - yy * xz, xy * xz - xx * yz, xx * yy - xy * xy)
    )
    thickness = (xz * nx + yz * ny + zz * nz).relu().sqrt()
    places = [mx, my, mz, z.reduce("Min", 1), z.reduce("Max", 1)]
    spreads = [reach.sqrt(), zz.sqrt(), (xx + yy).sqrt(), thickness, minors.sqrt() / trace]
    directions = [nx, ny, nz, nx * mx + ny * my + nz * mz, (xx - yy) / trace, xy / trace]
    return joined([*places, *spreads, *directions])


def _level(parents: Groups, positions: Value, k: int) -> Level:
    table = _nearest(positions, k)
    is_real = table >= 0
    table = table.where(is_real, positions.row_numbers().unsqueeze(1))
    offsets = (positions.take(table) - positions.unsqueeze(1)).op("Transpose", perm=[0, 2, 1])
    factors = joined([offsets, is_real.to(np.float32).unsqueeze(1)])
    return Level(parents, table, factors, _geometry(factors))


def pyramid_of(model: FlexConvNet, points: Value) -> Pyramid:
    """For float64 `points` (N, 3) that lie around the origin."""
    finest, finer, levels = model.coarsening * model.voxel_size, points, []
    for depth in range(len(model.enter)):
        parents = _voxels(finer, size := finest * model.growth**depth, model.anchored)
        finer = parents.means(finer)
        if depth == 0:
            within_voxel = ((points - finer.take(parents.of_row)) / finest).to(np.float32)
            heights = _heights(finer, model.voxel_size, model.height_cells)
        levels.append(_level(parents, (finer / size).to(np.float32), model.neighbors))
    return Pyramid(levels, heights, within_voxel)
