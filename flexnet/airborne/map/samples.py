"""Training samples for `MapNet`: windows on real, carved and generated land."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ...data.clouds.crops import Crops
from ...data.clouds.labels import IGNORED
from ...models import map_cells
from ...models.map_cells import CELL, COUNT, FLOOR, FLOOR_COUNT, FLOOR_SPREAD
from ..generated.instruments import as_surveyed
from ..generated.landscapes import carved, landscape, survey_outline, wide_footprints, yard
from ..generated.pulses import BRIDGE, WATER, Patch
from ..generated.relief import Random, heading, log_uniform

WINDOW = 96  # cells
_SIDE = WINDOW * CELL
_REAL_SHARE, _CARVED_SHARE, _YARD_SHARE = 0.32, 0.4, 0.03
_SCORED_POINTS = 2048
# Making a piece of land takes longer than learning from it. So each is shown about `_VIEWS` times,
# turned and mirrored, while it is among the `_POOL` newest.
_VIEWS, _POOL = 6, 400


class Land(NamedTuple):
    cells: np.ndarray  # (STATISTICS, WINDOW, WINDOW)
    points: np.ndarray  # (n, 3): a sample, from the window's corner
    candidates: np.ndarray  # (n, classes)


def _near(cell: np.ndarray, chosen: np.ndarray, reach: int) -> np.ndarray:
    """(WINDOW²): the cells within `reach` of one with a `chosen` point (N)."""
    has_one = np.bincount(cell[chosen], minlength=WINDOW**2).reshape(WINDOW, WINDOW) > 0
    return ndimage.maximum_filter(has_one, 2 * reach + 1).ravel()


def _land_of(random: Random, patch: Patch) -> Land | None:
    """Points of any class are drawn more often on the floor, by shores and around decks."""
    xyz = patch.xyz + np.array([_SIDE / 2, _SIDE / 2, 0], np.float32)
    cell = map_cells.cell_numbers(xyz, corner := np.zeros(2), (WINDOW, WINDOW))
    is_labelled = (cell < WINDOW**2) & (patch.candidates @ np.ones(patch.candidates.shape[1]) > 0)
    if len(rows := np.flatnonzero(is_labelled)) < 300:
        return None
    cells, cell = map_cells.summarise([xyz], corner, (WINDOW, WINDOW)), cell.take(rows)
    flat, is_wet = cells.reshape(len(cells), -1), patch.candidates[:, WATER].take(rows)
    interest = 1 + 2 * (_near(cell, is_wet, 2) & _near(cell, ~is_wet, 2))
    interest += 6 * _near(cell, patch.candidates[:, BRIDGE].take(rows), 4)
    on_floor, above = (interest / flat[at].clip(1) ** 0.85 for at in (FLOOR_COUNT, COUNT))
    is_low = xyz[:, 2].take(rows) < flat[FLOOR].take(cell) + 0.3
    running = np.where(is_low, on_floor.take(cell), 0.4 * above.take(cell)).cumsum()
    count = min(3 * _SCORED_POINTS, 3 * int(np.count_nonzero(flat[COUNT])))
    draws = (np.arange(count) + random.random()) / count
    drawn = rows[np.searchsorted(running, draws * running[-1]).clip(max=len(rows) - 1)]
    return Land(cells, xyz[drawn], patch.candidates[drawn])


class MapWindows(Crops):
    """Sample i is the same whenever and wherever it is drawn."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._pool: dict[int, Land] = {}

    def _real(self, random: Random) -> Patch:
        scene, center = self._center(random)
        store, reach = scene.store, math.ceil(0.7 * _SIDE / scene.store.cell_size)
        place = np.floor(center[:2] / store.cell_size)
        spans = store.spans_within(place - reach, place + reach)
        spans = spans[scene.owns(spans)]
        total = int(store.spans["count"][spans].sum())
        density = total / (len(spans) * store.cell_size**2)
        kept = log_uniform(random, min(0.3 / density, 0.7), 1) if random.random() < 0.5 else 1
        records = store.pick(spans, np.flatnonzero(random.random(total, np.float32) < kept))
        xyz = (records["xyz"] - center).astype(np.float32)
        xyz[:, :2] = xyz[:, :2] @ heading(random) * log_uniform(random, 0.75, 1.3)
        xyz[:, :2] += random.normal(0, 20, 2).astype(np.float32)
        half = np.divide(survey_outline(random, _SIDE, 0.5 * kept * density), 2)
        x, y = np.abs(heading(random) @ xyz[:, :2].T)
        rows = np.flatnonzero((x < half[0]) & (y < half[1]))
        candidates = scene.labels.candidates(records["code"].take(rows))
        return Patch(xyz.take(rows, axis=0), candidates, np.zeros((len(rows), 2), bool))

    def _new_land(self, number: int) -> Land:
        random, land = np.random.default_rng([self.seed, number, 1]), None
        while land is None:
            is_real = random.random() < _REAL_SHARE
            scene = yard if random.random() < _YARD_SHARE else landscape
            patch = self._real(random) if is_real else scene(random, wide_footprints(random, _SIDE))
            if is_real and random.random() < _CARVED_SHARE:
                patch = carved(random, patch)
            if len(patch.xyz) >= 300:
                land = _land_of(random, as_surveyed(random, patch, rough=not is_real))
        return land

    def _land(self, index: int, random: Random) -> Land:
        oldest = index // _VIEWS
        for number in [number for number in self._pool if number < oldest]:
            del self._pool[number]
        number = oldest + int(random.integers(min(_POOL, 1 + oldest)))
        if number not in self._pool:
            self._pool[number] = self._new_land(number)
        return self._pool[number]

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self.seed, index])
        cells, points, candidates = self._land(index, random)
        drawn = slice(random.integers(3), None, 3)
        cells, points, candidates = cells.copy(), points[drawn].copy(), candidates[drawn].copy()
        stretch = log_uniform(random, 0.8, 1.25)
        cells[FLOOR_SPREAD:] *= stretch
        points[:, 2] *= stretch
        for axis in np.flatnonzero(random.random(2) < 0.5).tolist():
            cells, points[:, axis] = np.flip(cells, 1 + axis), _SIDE - points[:, axis]
        if random.random() < 0.5:
            cells, points = cells.swapaxes(1, 2), points[:, [1, 0, 2]]
        sample = {
            "cells": cells[None].copy(),
            "points": points,
            "labels": np.where(candidates.sum(1) == 1, candidates.argmax(1), IGNORED),
            "candidates": candidates,
        }
        return {name: torch.from_numpy(values) for name, values in sample.items()}
