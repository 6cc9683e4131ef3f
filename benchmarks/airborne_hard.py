"""What a client judges: the surface, the rare classes, and files that mislead a classifier."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from flexnet.data import read_cloud

from . import airborne_scores as scores
from .airborne_sites import files, in_metres, labelled, listed_codes, smrf, table
from .timing import required_data

_RARE = {"Water": 9, "Wire": 14, "Tower": 15, "Bridge": 17}
_FEWEST = 500  # points of a class, for its IoU to count
# For each awkward file: the true codes of its hard part, and the codes that are right there.
_HARD_PARTS = {
    "big_roof": ([6], [6]),
    "cliff": ([2], [2]),
    "cloud_returns": ([18], [18]),
    "low_blotches": ([7], [7]),
    "noisy_sky": ([7, 18], [7, 18]),
    "power_line": ([14], [14]),
    "shallow_water": ([40], [2]),
    "smooth_canopy": ([5], [3, 4, 5]),
    "strip_offset": ([2], [2]),
}


def surfaces(model: Any, folder: Path, peer: bool = True, paths: list[Path] | None = None) -> None:
    errors, rare, has_peer = {}, {}, peer and bool(shutil.which("pdal"))
    for path in filter(listed_codes, paths or files("val", "terrain", "hard")):
        cloud = in_metres(path)
        truth, found = cloud.classification, labelled(model, cloud).codes
        ours = scores.surface_error(cloud.xyz, truth, found)
        theirs = scores.surface_error(cloud.xyz, truth, smrf(path, folder)) if has_peer else np.nan
        errors[path.stem] = [ours, theirs, 100 * np.mean(found[truth == 2] == 2)]
        known = np.isin(truth, listed_codes(path))
        absent = [code for code in _RARE.values() if not (truth == code).any()]
        rare[path.stem] = [
            scores.iou(truth[known], found[known], c)
            if (truth[known] == c).sum() >= _FEWEST
            else np.nan
            for c in _RARE.values()
        ] + [100 * np.isin(found, absent).mean()]
    table("Surface error, m", ["flexnet", "SMRF", "Ground found, %"], errors)
    if has_peer:
        ratios = [ours / theirs for ours, theirs, _ in errors.values()]
        print(f"\nGeometric mean of flexnet's over SMRF's: {np.exp(np.log(ratios).mean()):.2f}")
    table("IoU", [*_RARE, "Points given one that the file lacks, %"], rare)


def awkward(model: Any, _folder: Path) -> None:
    rows = {}
    for name, (hard, right) in _HARD_PARTS.items():
        cloud = read_cloud(required_data() / "awkward" / f"{name}.laz")
        truth, found = cloud["user_data"], labelled(model, cloud).codes
        wrong = ~np.isin(found[np.isin(truth, hard)], right)
        rows[name] = [100 * wrong.mean(), 100 * np.mean(found[truth == 2] == 2)]
    table("Awkward files", ["Hard part wrong, %", "Ground found, %"], rows)


def steadiness(model: Any, _folder: Path) -> None:
    """Changes that mean nothing should change no label."""
    rows = {}
    for path in files("val", "terrain"):
        cloud = in_metres(path)
        before = labelled(model, cloud).codes
        from_zero = (cloud.return_number.astype(int) - 1).clip(0)
        zero = model(cloud.xyz, return_number=from_zero, number_of_returns=cloud.number_of_returns)
        cloud.xyz[:, 2] += 47
        higher = labelled(model, cloud)
        rows[path.stem] = [100 * np.mean(each.codes != before) for each in (zero, higher)]
    table("Labels that change, %", ["Return numbers from 0", "47 m higher"], rows)
