"""Sets aside whole regions for validation and test, where the user's folders do not."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...survey.blocks import cut
from ...survey.store import cells_of
from ..settings import DataSettings
from ..splits import Carved, cannot_resume, split_change
from .scene import Scene
from .shared_ground import in_one_frame

_REGIONS = 30
_HELD_OUT_SHARE = 0.1
_APART = 2  # cells between the painted labels that are learnt, and those that are scored


def _regions(group: list[Scene], pieces: int) -> Iterator[list[Scene]]:
    """Of scans that share their grid of cells. Each region has its part of every one."""
    if pieces <= 1:
        yield group
        return
    spans = np.concatenate([scene.store.spans for scene in group])
    cells, weights = cells_of(spans), spans["thinned"]
    waiting = [(np.arange(len(cells)), pieces)]
    while waiting:
        rows, count = waiting.pop()
        if count == 1 or not np.ptp(cells[rows], axis=0).any():
            corners = np.stack([cells[rows].min(0), cells[rows].max(0) + 1])
            box = group[0].store.ground_places(corners).ravel().tolist()
            yield [scene.within([box]) for scene in group]
            continue
        before = cut(cells[rows], weights[rows], count // 2 / count)
        waiting += [(rows[before], count // 2), (rows[~before], count - count // 2)]


def _joined(regions: list[Scene]) -> list[Scene]:
    scenes: dict[str, Scene] = {}
    for region in regions:
        earlier = scenes.get(region.name)
        if earlier and earlier.boxes and region.boxes:
            region = region.within(earlier.boxes + region.boxes)
        scenes[region.name] = region
    return list(scenes.values())


def _joined_at(regions: list[list[Scene]], rows: np.ndarray) -> list[Scene]:
    return _joined([part for at in rows for part in regions[at]])


def _labelled_regions(groups: list[list[Scene]], count: int) -> list[list[Scene]]:
    sizes = np.array([sum(scene.class_counts.sum() for scene in group) for group in groups])
    pieces = np.round(sizes / max(sizes.sum(), 1) * count).astype(int)
    cut_up = (
        region for group, n in zip(groups, pieces, strict=True) for region in _regions(group, n)
    )
    labelled = ([part for part in region if part.class_counts.any()] for region in cut_up)
    return list(filter(None, labelled))


def _class_shares(regions: list[list[Scene]]) -> np.ndarray:
    """(regions, classes): each one's share of each class."""
    counts = np.array([sum(part.class_counts for part in region) for region in regions])
    return counts / np.maximum(counts.sum(0), 1)


def _groups_of(scenes: list[Scene]) -> list[list[Scene]]:
    """Those that are cut alike: the scans that are aligned on one grid, and copies of one scan."""
    shared = in_one_frame([scene for scene in scenes if scene.is_aligned])
    together, copies = set(map(id, shared)), defaultdict(list)
    for scene in (scene for scene in scenes if id(scene) not in together):
        copies[scene.sha256 or id(scene)].append(scene)
    groups = list(copies.values())
    return [*groups, shared] if shared else groups


def carve(groups: list[list[Scene]], held_out: list[str]) -> dict[str, list[Scene]] | None:
    """Moves a tenth of the scans to each of the `held_out` splits. None if they are too small.

    Scans that share ground are in one of the `groups`, and are cut alike. Of many draws of
    regions, the one whose classes are shared out most evenly wins. The draws do not depend on
    the run's seed, so runs can be compared.
    """
    regions = _labelled_regions(groups, _REGIONS)
    if len(regions) < 2 * len(held_out) + 2:
        return None
    shares = _class_shares(regions)
    each, random = math.ceil(_HELD_OUT_SHARE * len(regions)), np.random.default_rng(0)

    def unevenness(draw: np.ndarray) -> float:
        return float(np.square(shares[draw].sum(1) - _HELD_OUT_SHARE).sum())

    draws = (random.choice(len(regions), (len(held_out), each), replace=False) for _ in range(500))
    best = min(draws, key=unevenness)
    chosen = {"train": np.setdiff1d(np.arange(len(regions)), best)}
    chosen |= dict(zip(held_out, np.sort(best), strict=True))
    return {split: _joined_at(regions, rows) for split, rows in chosen.items()}


def carve_fold(scenes: list[Scene], settings: DataSettings) -> dict[str, list[Scene]]:
    """Deals regions out to the folds, evenly in each class, and alike for every seed."""
    folds = settings.folds or 1
    regions = _labelled_regions(_groups_of(scenes), max(_REGIONS, 4 * folds))
    settings.check_enough_for_folds(len(regions), "pieces of labelled ground")
    shares, random = _class_shares(regions), np.random.default_rng(0)
    deals = (random.permutation(len(regions)) % folds for _ in range(500))
    best = min(deals, key=lambda deal: np.square(np.eye(folds)[deal].T @ shares).sum())
    chosen = {"train": best != settings.fold, "val": best == settings.fold}
    return {split: _joined_at(regions, np.flatnonzero(mask)) for split, mask in chosen.items()}


def _outside(box: np.ndarray) -> list[list[float]]:
    (left, bottom, right, top), far = box.tolist(), 1e15
    sides = [[-far, -far, left, far], [right, -far, far, far]]
    return [*sides, [-far, -far, far, bottom], [-far, top, far, far]]


def carve_painted(scenes: list[Scene]) -> dict[str, list[Scene]] | None:
    """For scans with a few painted patches: one square for validation, well away from the rest.

    It has about a fifth of the labels, of as many classes as it can, and leaves most of each class
    for training. None if there is no such square.
    """
    places, counts = [], []
    for scene in scenes:
        tallies, store = scene.tallies, scene.store
        classes = scene.labels.candidates(tallies["code"])
        is_painted = classes.any(1)
        places.append(store.ground_places(cells_of(store.spans[tallies["span"][is_painted]]) + 0.5))
        counts.append((classes * tallies["count"][:, None])[is_painted])
    xy, painted, cell = np.concatenate(places), np.concatenate(counts), scenes[0].store.cell_size
    shares = painted[:, painted.any(0)] / painted[:, painted.any(0)].sum(0)
    best, least = None, math.inf
    for center in np.random.default_rng(0).choice(xy, 200):
        away = np.abs(xy - center).max(1)
        for half in cell * (np.unique(np.geomspace(1, 64, 10).astype(int)) - 0.5):
            scored, learnt = shares[away < half].sum(0), shares[away > half + _APART * cell].sum(0)
            cost = np.abs(scored - 0.2).sum() + 0.5 * (1 - scored - learnt).sum()
            if learnt.min() >= 0.6 and cost < least:
                best, least = np.concatenate([center - half, center + half]), cost
    if best is None:
        return None
    around = best + _APART * cell * np.array([-1, -1, 1, 1])
    parts = {"train": _outside(around), "val": [best.tolist()]}
    cut_up = {split: [scene.within(boxes) for scene in scenes] for split, boxes in parts.items()}
    return {split: [s for s in each if s.class_counts.any()] for split, each in cut_up.items()}


def carve_by_area(scenes: list[Scene], held_out: list[str]) -> dict[str, list[Scene]] | None:
    return carve(_groups_of(scenes), held_out)


def stored_parts(scenes: list[Scene], stored: Carved, has_gaps: bool) -> dict[str, list[Scene]]:
    """The splits that a run once carved from these scans. If it `has_gaps`, some may be in none."""
    by_content = {(scene.name, scene.sha256): scene for scene in scenes}
    known = {(entry["file"], entry["sha256"]) for entries in stored.values() for entry in entries}
    present = [
        scene
        for key, scene in by_content.items()
        if key in known or (not has_gaps and scene.class_counts.any())
    ]
    if {(scene.name, scene.sha256) for scene in present} != known:
        raise cannot_resume(split_change(stored, {"all": [s.as_entry() for s in present]}))
    return {
        split: [by_content[entry["file"], entry["sha256"]].part(entry) for entry in entries]
        for split, entries in stored.items()
    }
