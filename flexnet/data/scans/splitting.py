"""Sets aside whole regions for validation and test, where the user's folders do not."""

import math
from collections.abc import Iterator

import numpy as np

from .scene import Scene, cells_of, cut

_BLOCKS = 30
_HELD_OUT_SHARE = 0.1


def _blocks(scene: Scene, pieces: int) -> Iterator[Scene]:
    if pieces <= 1:
        yield scene
        return
    cells, weights = cells_of(scene.store.runs), scene.store.runs["thinned"]
    waiting = [(np.arange(len(cells)), pieces)]
    while waiting:
        runs, count = waiting.pop()
        if count == 1 or not np.ptp(cells[runs], axis=0).any():
            corners = np.stack([cells[runs].min(0), cells[runs].max(0) + 1])
            yield scene.within([scene.store.ground_places(corners).ravel().tolist()])
            continue
        before = cut(cells[runs], weights[runs], count // 2 / count)
        waiting += [(runs[before], count // 2), (runs[~before], count - count // 2)]


def _joined(blocks: list[Scene]) -> list[Scene]:
    scenes: dict[str, Scene] = {}
    for block in blocks:
        earlier = scenes.get(block.name)
        if earlier and earlier.boxes and block.boxes:
            block = block.within(earlier.boxes + block.boxes)
        scenes[block.name] = block
    return list(scenes.values())


def carve(scenes: list[Scene], held_out: list[str]) -> dict[str, list[Scene]] | None:
    """Moves a tenth of `scenes` to each of the `held_out` splits. None if they are too small.

    Of many draws of blocks, the one whose classes are shared out most evenly wins. The draws do not
    depend on the run's seed, so runs can be compared.
    """
    sizes = np.array([scene.class_counts.sum() for scene in scenes])
    pieces = np.round(sizes / max(sizes.sum(), 1) * _BLOCKS).astype(int)
    blocks = [block for scene, n in zip(scenes, pieces, strict=True) for block in _blocks(scene, n)]
    blocks = [block for block in blocks if block.class_counts.any()]
    if len(blocks) < 2 * len(held_out) + 2:
        return None
    counts = np.array([block.class_counts for block in blocks])
    shares = counts / np.maximum(counts.sum(0), 1)
    each, random = math.ceil(_HELD_OUT_SHARE * len(blocks)), np.random.default_rng(0)

    def unevenness(draw: np.ndarray) -> float:
        return float(np.square(shares[draw].sum(1) - _HELD_OUT_SHARE).sum())

    draws = (random.choice(len(blocks), (len(held_out), each), replace=False) for _ in range(500))
    best = min(draws, key=unevenness)
    chosen = {"train": np.setdiff1d(np.arange(len(blocks)), best)}
    chosen |= dict(zip(held_out, np.sort(best), strict=True))
    return {split: _joined([blocks[at] for at in rows]) for split, rows in chosen.items()}
