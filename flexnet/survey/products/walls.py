"""Turns the ragged edge of a roof's cells into straight walls."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import shapely

from .shapes import along, parts_of

_SNAP = math.radians(20)  # a wall this near to the house's main directions takes one of them


class _Wall(NamedTuple):
    points: np.ndarray  # (n, 2), evenly along it
    way: np.ndarray  # (2), of unit length
    middle: np.ndarray  # (2)
    length: float

    @classmethod
    def of(cls, points: np.ndarray, way: np.ndarray) -> "_Wall":
        steps = (points @ way).tolist()
        return cls(points, way, points.sum(0) / len(points), max(steps) - min(steps))


def _cross(first: np.ndarray, second: np.ndarray) -> float:
    return float(first[0] * second[1] - first[1] * second[0])


def _angle(points: np.ndarray) -> float:
    """Of the line that fits them best, in the direction in which they run."""
    trim = len(points) // 8  # corners are rounded
    inner = points[trim : len(points) - trim]
    x, y = (inner - inner.sum(0) / len(inner)).T
    angle = math.atan2(2 * x @ y, x @ x - y @ y) / 2
    is_forward = (points[-1] - points[0]) @ [math.cos(angle), math.sin(angle)] >= 0
    return angle if is_forward else angle + math.pi


def _stretches(ring: Any, tolerance: float) -> list[np.ndarray]:
    """Its points, split wherever it turns by more than noise."""
    points = along(ring, tolerance / 4)[:-1]
    start = np.square(points - points.mean(0)).sum(1).argmax()  # which is a corner
    points = np.roll(points, -start, axis=0)
    points = np.vstack([points, points[:1]])
    numbered = shapely.LineString(np.column_stack([points, np.arange(len(points))]))
    kept = shapely.get_coordinates(
        numbered.simplify(tolerance, preserve_topology=False), include_z=True
    )[:, 2].astype(int)
    return [points[first : last + 1] for first, last in itertools.pairwise(kept)]


def _main_angle(stretches: list[np.ndarray]) -> float:
    angles = np.array(list(map(_angle, stretches)))
    weights = np.array([np.square(each[-1] - each[0]).sum() for each in stretches])
    apart = (angles[:, None] - angles + math.pi / 4) % (math.pi / 2) - math.pi / 4
    is_alike = np.abs(apart) < _SNAP / 2
    best = (weights @ is_alike).argmax()
    return float(angles[best] + np.average(apart[:, best], weights=weights * is_alike[:, best]))


def _wall(points: np.ndarray, main: float, tolerance: float) -> _Wall:
    angle, length = _angle(points), math.dist(points[0], points[-1])
    off = (angle - main + math.pi / 4) % (math.pi / 2) - math.pi / 4
    sway = length * math.sin(abs(off))  # how far its ends would move
    if (abs(off) < _SNAP and sway < 3 * tolerance) or sway < 2 * tolerance:
        angle -= off
    return _Wall.of(points, np.array([math.cos(angle), math.sin(angle)]))


def _merged(walls: list[_Wall], tolerance: float) -> list[_Wall]:
    """Without the shortest walls, and with those that carry each other on as one."""
    while len(walls) > 4:
        for at, wall in enumerate(walls):
            before = walls[at - 1]
            is_in_line = abs(_cross(before.way, wall.middle - before.middle)) < 1.2 * tolerance
            if before.way @ wall.way > 0.99 and is_in_line:
                longer = max(before, wall, key=lambda each: each.length)
                walls[at - 1] = _Wall.of(np.vstack([before.points, wall.points]), longer.way)
                del walls[at]
                break
        else:
            shortest = min(range(len(walls)), key=lambda at: walls[at].length)
            if walls[shortest].length > 2 * tolerance:
                break
            del walls[shortest]
    return walls


def _corners(walls: list[_Wall], tolerance: float) -> list[np.ndarray]:
    corners = []
    for before, wall in zip([walls[-1], *walls], walls, strict=False):
        joint, turn = (before.points[-1] + wall.points[0]) / 2, _cross(before.way, wall.way)
        if abs(turn) > 0.05:
            meeting = (
                before.middle + before.way * _cross(wall.middle - before.middle, wall.way) / turn
            )
            if math.dist(meeting, joint) < 5 * tolerance:
                corners.append(meeting)
                continue
        # They do not meet nearby, so a step joins them.
        corners += [
            each.middle + each.way * ((joint - each.middle) @ each.way) for each in (before, wall)
        ]
    return corners


def _likeness(first: Any, second: Any) -> float:
    shared = first.intersection(second).area
    return float(shared / (first.area + second.area - shared))


def _rectangle(shape: Any) -> Any:
    """With the sides in the middle of the ragged edge, where its envelope touches the outside."""
    envelope = shape.oriented_envelope
    return envelope.buffer((shape.area - envelope.area) / envelope.length, join_style="mitre")


def _straight_ring(ring: Any, main: float, tolerance: float) -> Any:
    area = shapely.Polygon(ring)
    walls = _merged(
        [_wall(each, main, tolerance) for each in _stretches(ring, tolerance)], tolerance
    )
    corners = _corners(walls, tolerance) if len(walls) > 2 else []
    parts = parts_of(shapely.make_valid(shapely.Polygon(corners))) if len(corners) > 2 else []
    straight = max(parts, key=lambda part: part.area, default=shapely.Polygon())
    if len(corners) == 4 and _likeness(straight, area) > 0.8:
        return straight
    rectangle = _rectangle(area)
    if _likeness(rectangle, area) > 0.8 and rectangle.hausdorff_distance(area) < 1.7 * tolerance:
        return rectangle
    candidates = straight, rectangle, area.simplify(tolerance)
    return next((each for each in candidates if _likeness(each, area) > 0.8), candidates[-1])


def straightened(shape: Any, tolerance: float) -> Any:
    """One valid polygon. `tolerance` is how ragged an edge may be, and still be one wall."""
    main = _main_angle(_stretches(shape.exterior, tolerance))
    outer, *yards = (_straight_ring(r, main, tolerance) for r in (shape.exterior, *shape.interiors))
    parts = parts_of(outer.difference(shapely.union_all(yards)) if yards else outer)
    return max(parts, key=lambda part: part.area, default=shape).simplify(tolerance / 20)
