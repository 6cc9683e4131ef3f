"""Tells which files are tiles of one survey, from their outlines."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

_LOCAL_REACH = 10_000  # metres. Map coordinates lie further from their origin than this.


class Outline(NamedTuple):
    """Files can only adjoin if they have the same `kind`: folder, CRS and unit."""

    kind: Hashable
    box: np.ndarray  # (2, 2): the lowest and the highest x and y, in the file's unit
    metres: np.ndarray  # (2): the length of that unit along each
    has_crs: bool


def _in_one_place(outlines: Sequence[Outline], reach: float, forced: bool) -> list[list[int]]:
    low, high = np.stack([outline.box * outlines[0].metres for outline in outlines], axis=1)
    areas = (high - low).prod(1)
    is_mapped = outlines[0].has_crs or np.abs([low, high]).max(2).min() > _LOCAL_REACH
    # Tiles on a map may be delivered with a buffer. Rooms or frames near the origin lie anywhere.
    most_shared = 0.6 if is_mapped else 0.03
    near, is_stacked = [], np.zeros(len(outlines), bool)
    for at in range(len(outlines)):
        shared = np.minimum(high, high[at]) - np.maximum(low, low[at])
        others = np.flatnonzero((shared > -reach).all(1))
        near.append(others[others != at])
        overlaps = shared[near[at]].clip(0).prod(1) / np.minimum(areas[near[at]], areas[at]).clip(
            1e-9
        )
        is_stacked[at] = not forced and (overlaps > most_shared).any()
    if not (is_mapped or forced) and is_stacked.any():
        return [[] for _ in outlines]
    return [
        [] if is_stacked[at] else others[~is_stacked[others]].tolist()
        for at, others in enumerate(near)
    ]


def neighbors(outlines: Sequence[Outline | None], reach: float, forced: bool) -> list[list[int]]:
    """For each file, the others within `reach` metres that belong to the same survey.

    A file that lies on top of another is a separate scan, unless the survey is `forced`.
    """
    kinds, found = defaultdict(list), [list[int]() for _ in outlines]
    for at, outline in enumerate(outlines):
        if outline:
            kinds[outline.kind].append((at, outline))
    for members in kinds.values():
        places, alike = zip(*members, strict=True)
        for at, others in zip(places, _in_one_place(alike, reach, forced), strict=True):
            found[at] = [places[other] for other in others]
    return found


def groups(adjoining: Sequence[Sequence[int]]) -> list[int]:
    """For each file, the lowest number among the files that it is connected to."""
    group = [-1] * len(adjoining)
    for first in range(len(adjoining)):
        waiting = [first]
        while waiting:
            if group[at := waiting.pop()] < 0:
                group[at] = first
                waiting += adjoining[at]
    return group
