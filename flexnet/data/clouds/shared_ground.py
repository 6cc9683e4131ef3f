"""Finds scans that hold the same ground, as overlapping chips and flight lines do.

A score means little if the model was trained on the ground that it is scored on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...errors import InputError
from ...survey.outline import LOCAL_REACH
from ...survey.store import cells_of
from .scene import Scene

_SAMPLE, _LEAST_SHARE = 300, 0.03  # points of each scan; and the share that another must cover
_PROBED_FILES, _PROBED_POINTS = 12, 20
_LEAST_LEFT = 0.1  # of the training points, once the held-out ground is taken away


def _sample(scene: Scene) -> np.ndarray:
    """(n, 3) in metres."""
    return scene.store.sample(_SAMPLE)["xyz"] + scene.store.origin


def _covers(scene: Scene, places: np.ndarray) -> np.ndarray:
    """(n): whether the scan has points in the ground cell of each of `places` (n, 2 or 3)."""
    store, as_key = scene.store, np.array([2**32, 1])
    cells = np.floor((places[:, :2] - store.origin[:2]) / store.cell_size).astype(np.int64)
    return np.isin(cells @ as_key, cells_of(store.spans) @ as_key)


def _pairs(
    firsts: Sequence[Scene], seconds: Sequence[Scene]
) -> Iterator[tuple[Scene, Scene, np.ndarray]]:
    """Where the second covers some of the first: both, and those points (n, 3) of the first."""
    samples = {id(scene): _sample(scene) for scene in (*firsts, *seconds)}
    lows, highs = (
        np.array([f(samples[id(s)][:, :2], 0) for s in seconds]) for f in (np.min, np.max)
    )
    for first in firsts:
        xyz = samples[id(first)]
        meets = ((lows < xyz[:, :2].max(0)) & (highs > xyz[:, :2].min(0))).all(1)
        for at in (at for at in np.flatnonzero(meets).tolist() if seconds[at] is not first):
            inside = xyz[((xyz[:, :2] > lows[at]) & (xyz[:, :2] < highs[at])).all(1)]
            inside = inside[_covers(seconds[at], inside)]
            if len(inside) > _LEAST_SHARE * len(xyz):
                yield first, seconds[at], inside


def _has_points(scene: Scene, points: np.ndarray) -> bool:
    """Whether it has most of these very points (n, 3)."""
    store, found = scene.store, []
    for point in points[:_PROBED_POINTS] - store.origin:
        cell = np.floor(point[:2] / store.cell_size)
        near = store.read(store.spans_within(cell, cell))["xyz"]
        found.append(np.abs(near - point).max(1).min(initial=np.inf) < store.cell_size / 16_000)
    return bool(np.mean(found) > 0.7)


def in_one_frame(scenes: Sequence[Scene]) -> list[Scene]:
    """Those whose coordinates mean the same.

    Rooms, objects and frames each have their own origin. Off a map, scans therefore share a frame
    only if they repeat each other's points.
    """
    scenes = [scene for scene in scenes if scene.store.points and not scene.category]
    is_on_map = [
        np.abs(s.store.ground_places(cells_of(s.store.spans[:1]))).max() > LOCAL_REACH
        for s in scenes
    ]
    local = [scene for scene, on_map in zip(scenes, is_on_map, strict=True) if not on_map]
    probed = local[: _PROBED_FILES // 2] + local[_PROBED_FILES // 2 :][-_PROBED_FILES // 2 :]
    repeats = (
        [_has_points(second, points) for _, second, points in _pairs(probed, probed)]
        if probed
        else []
    )
    if repeats and np.mean(repeats) > 0.5:
        return scenes
    return [scene for scene, on_map in zip(scenes, is_on_map, strict=True) if on_map]


def overlapping(scenes: Sequence[Scene]) -> list[Scene]:
    """All that share a frame, if any two of them share ground."""
    framed = in_one_frame(scenes)
    return framed if framed and any(_pairs(framed, framed)) else []


def refuse_repeats(splits: dict[str, list[Scene]]) -> None:
    first: dict[str, tuple[str, Scene]] = {}
    for split, scene in (
        (split, s) for split, each in splits.items() for s in each if s.store.points
    ):
        other, twin = first.setdefault(scene.sha256, (split, scene))
        if other != split:
            which = (
                scene.name if twin.name == scene.name else f"{scene.name}, a copy of {twin.name},"
            )
            raise InputError(
                f"{which} is in both the {other} and the {split} split, which would mislead. "
                "Keep it in one, or pass data.allow_overlap=true."
            )


def without_ground_of(
    train: list[Scene], held_out: list[Scene], must_leave_some: bool
) -> list[Scene]:
    """The training scans, less the cells that the `held_out` scans have too."""
    framed = {id(scene) for scene in in_one_frame([*train, *held_out])}
    learnt, scored = ([s for s in each if id(s) in framed] for each in (train, held_out))
    if not (learnt and scored):
        return train
    pairs = [(own, other) for other, own, _ in _pairs(scored, learnt)]
    trimmed = {id(scene): scene for scene in train}
    for own, other in pairs:
        scene, cells = trimmed[id(own)], cells_of(own.store.spans)
        corners = [(x, y) for x in (0.01, 0.99) for y in (0.01, 0.99)]
        is_shared = np.any([_covers(other, own.store.ground_places(cells + c)) for c in corners], 0)
        trimmed[id(own)] = replace(scene, own=scene.owns(np.arange(len(cells))) & ~is_shared)
    before, after = (sum(s.class_counts.sum() for s in each) for each in (train, trimmed.values()))
    if after >= _LEAST_LEFT * before:
        return list(trimmed.values()) if pairs else train
    if not must_leave_some:
        return train
    raise InputError(
        f"{pairs[0][1].name} lies on the ground of {pairs[0][0].name}, and the held-out scans "
        "cover nearly all that is trained on. Put all scans in one folder, which is then split by "
        "ground, or pass data.allow_overlap=true."
    )
