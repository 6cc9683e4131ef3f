"""Sets aside whole regions for validation and test, where the user's folders do not."""

import math
from collections.abc import Iterator

import numpy as np

from .scene import Scene, cells_of, cut

_REGIONS = 30
_HELD_OUT_SHARE = 0.1


def _regions(scene: Scene, pieces: int) -> Iterator[Scene]:
    if pieces <= 1:
        yield scene
        return
    cells, weights = cells_of(scene.store.spans), scene.store.spans["thinned"]
    waiting = [(np.arange(len(cells)), pieces)]
    while waiting:
        spans, count = waiting.pop()
        if count == 1 or not np.ptp(cells[spans], axis=0).any():
            corners = np.stack([cells[spans].min(0), cells[spans].max(0) + 1])
            yield scene.within([scene.store.ground_places(corners).ravel().tolist()])
            continue
        before = cut(cells[spans], weights[spans], count // 2 / count)
        waiting += [(spans[before], count // 2), (spans[~before], count - count // 2)]


def _joined(regions: list[Scene]) -> list[Scene]:
    scenes: dict[str, Scene] = {}
    for region in regions:
        earlier = scenes.get(region.name)
        if earlier and earlier.boxes and region.boxes:
            region = region.within(earlier.boxes + region.boxes)
        scenes[region.name] = region
    return list(scenes.values())


def carve(scenes: list[Scene], held_out: list[str]) -> dict[str, list[Scene]] | None:
    """Moves a tenth of `scenes` to each of the `held_out` splits. None if they are too small.

    Of many draws of regions, the one whose classes are shared out most evenly wins. The draws do
    not depend on the run's seed, so runs can be compared.
    """
    sizes = np.array([scene.class_counts.sum() for scene in scenes])
    pieces = np.round(sizes / max(sizes.sum(), 1) * _REGIONS).astype(int)
    regions = [
        region for scene, n in zip(scenes, pieces, strict=True) for region in _regions(scene, n)
    ]
    regions = [region for region in regions if region.class_counts.any()]
    if len(regions) < 2 * len(held_out) + 2:
        return None
    counts = np.array([region.class_counts for region in regions])
    shares = counts / np.maximum(counts.sum(0), 1)
    each, random = math.ceil(_HELD_OUT_SHARE * len(regions)), np.random.default_rng(0)

    def unevenness(draw: np.ndarray) -> float:
        return float(np.square(shares[draw].sum(1) - _HELD_OUT_SHARE).sum())

    draws = (random.choice(len(regions), (len(held_out), each), replace=False) for _ in range(500))
    best = min(draws, key=unevenness)
    chosen = {"train": np.setdiff1d(np.arange(len(regions)), best)}
    chosen |= dict(zip(held_out, np.sort(best), strict=True))
    return {split: _joined([regions[at] for at in rows]) for split, rows in chosen.items()}
