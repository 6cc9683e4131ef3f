"""Which blocks of the held-out scans a rank scores."""

import math

from ..data.clouds.scene import Scene
from ..survey.blocks import Block
from ..training import ranks
from .blocks import Area, BlockRunner

EXAMPLE_POINTS = 120_000  # of a scan, for its picture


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
