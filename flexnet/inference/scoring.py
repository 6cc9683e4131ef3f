"""Scoring held-out scans block by block: which blocks a rank takes, and the loop over them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.clouds.scene import Scene
from ..survey.blocks import Block
from ..training import ranks
from .blocks import Area, BlockPoints, BlockRunner

_EXAMPLE_POINTS = 120_000  # of a scan, for its picture


def blocks_to_score(
    runner: BlockRunner, scenes: list[Scene], most_points: int | None
) -> list[tuple[Scene, list[Block]]]:
    """This rank's scenes, each with its blocks. With `most_points`, only an even sample of them."""
    skip, own_points = 1, None
    if most_points:
        points = sum(scene.code_counts.total() for scene in scenes)
        skip = math.ceil(max(points, 1) / most_points)
        own_points = most_points // 4 if skip > 1 else None
        scenes, skip = scenes[::skip], math.ceil(skip * len(scenes[::skip]) / len(scenes))
    own = ranks.own_share(scenes)
    return [(scene, runner.plan(Area.of(scene, {}), own_points)[::skip]) for scene in own]


def add_up_blocks(
    runner: BlockRunner,
    scene: Scene,
    blocks: list[Block],
    compare: Callable[[BlockPoints], tuple[Any, ...]],
    total: np.ndarray | list[Any],
    advance: Callable[[], None],
) -> list[np.ndarray]:
    """`compare` gives what a block adds to `total`, and its own points' truth, prediction and
    any further columns.

    Returns a sample of the scene's places and of those, or nothing if it has no points.
    """
    area, samples = Area.of(scene, {"confidence": np.float32(0)}), []

    def sampled(block: BlockPoints) -> tuple[Any, list[np.ndarray]]:
        sums, *columns = compare(block)
        step = 1 + block.own * len(blocks) // _EXAMPLE_POINTS
        return sums, [each[::step].copy() for each in (block.records["xyz"][: block.own], *columns)]

    for block in blocks:
        for sums, sample in runner.map_blocks(sampled, area, [block]):
            total += sums
            samples.append(sample)
        advance()
    return list(map(np.concatenate, zip(*samples, strict=True)))
