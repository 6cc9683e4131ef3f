"""Water, decks and street wires: where they are found, and where they are wrongly claimed."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from . import airborne_scores as scores
from .airborne_sites import files, in_metres, labelled, lowland_files, table

_WATER, _WIRE, _TOWER, _DECK, _AHN_DECK = 9, 14, 15, 17, 26
_WOODED = "au_fusa", "ch_zurich", "de_5460_59370", "au_nsw_forest", "it_belluno", "us_ky_ridge"


def false_share(truth: np.ndarray, found: np.ndarray) -> float:
    """The percentage of all points that get water or deck, and that the survey gave 2 to 6."""
    return 100 * float(np.mean(np.isin(found, (_WATER, _DECK)) & (truth >= 2) & (truth <= 6)))


def lowland(model: Any, _folder: Path, paths: list[Path] | None = None) -> None:
    rows = {}
    for path in paths or lowland_files() + files("val", "terrain", "hard", "isprs"):
        cloud = in_metres(path)
        truth = np.where(cloud.classification == _AHN_DECK, _DECK, cloud.classification)
        found = labelled(model, cloud).codes
        has = {code: (truth == code).sum() >= 500 for code in (_WATER, _DECK)}
        ious = [scores.iou(truth, found, code) if has[code] else np.nan for code in has]
        rows[path.stem] = [*ious, false_share(truth, found)]
    table("Water and decks", ["Water, IoU", "Deck, IoU", "False, %"], rows)


def cropping(model: Any, _folder: Path) -> None:
    """Each site is cut to within 100 m of each of five of the points that were found to be water.

    Water within 10 m of that point is compared.
    """
    rows, random = {}, np.random.default_rng(0)
    for path in lowland_files() + files("terrain", "hard"):
        cloud = in_metres(path)
        is_wet, stays = labelled(model, cloud).codes == _WATER, []
        for center in random.choice(cloud.xyz[is_wet, :2], 5) if is_wet.sum() >= 500 else ():
            away = np.abs(cloud.xyz[:, :2] - center).max(1)
            fields = {name: values[away < 110] for name, values in cloud.fields.items()}
            found = model(cloud.xyz[away < 110], **fields).codes
            stays += list(found[(is_wet & (away < 10))[away < 110]] == _WATER)
        if stays:
            rows[path.stem] = [100 * float(np.mean(stays))]
    table("Cropped", ["Water that stays, %"], rows)


def flat_land(seed: int, side: int = 1000) -> np.ndarray:
    """(N, 3): dry, nearly level land. It shares no code with what the model learns from."""
    random = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    xy = random.uniform(0, side, (int(between(0.5, 3) * side**2), 2))
    if seed % 2:  # flight lines overlap
        xy = xy[(xy[:, 0] % between(200, 600) < 120) | (random.random(len(xy)) < 0.5)]
    swells = ndimage.gaussian_filter(random.normal(size=(side // 5 + 1,) * 2), between(2, 25))
    z = between(0.01, 0.4) / swells.std() * ndimage.map_coordinates(swells, xy.T / 5, order=1)
    z += xy @ random.normal(0, between(0.0001, 0.003), 2)
    width = np.array([between(60, 250), between(100, 400)])
    border = np.abs((xy + width / 2) % width - width / 2).min(1)
    if seed % 3 == 1:  # dykes between the fields
        z += between(0.3, 2) * (1.5 - border / 3).clip(0, 1)
    elif seed % 3 == 2:  # dry ditches, and a level for each field
        levels = random.normal(0, 0.1, (32, 32))[tuple((xy // width).astype(int).T)]
        z += levels * (border / 5).clip(max=1) - between(0.3, 1.2) * (1 - border / 2).clip(0)
    z += random.normal(0, between(0.01, 0.05), len(z))
    return np.column_stack([xy, z]) + [6e5, 5.7e6, 40]


def flat_lands(model: Any, _folder: Path) -> None:
    shares = [100 * np.isin(model(flat_land(s)).codes, (_WATER, _DECK)).mean() for s in range(30)]
    print(f"\nWater and decks on 30 generated flat lands of 1 km²: at most {max(shares):.3f}%")


def street_wires(xyz: np.ndarray, is_ground: np.ndarray, seed: int) -> np.ndarray:
    """(n, 3): three lines of three wires across a site, 5 to 11 m up, in spans of 40 m."""
    random, ground, parts = np.random.default_rng(seed), xyz[is_ground], []
    terrain = cKDTree(ground[:, :2])
    for anchor in random.choice(ground[:, :2], 3):
        angle, poles = random.uniform(0, np.pi), np.arange(-120, 121, 40)
        way, aside = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        tops = ground[terrain.query(anchor + np.outer(poles, way))[1], 2] + random.uniform(6, 11)
        for offset in (-0.6, 0, 0.6):
            along = random.uniform(-120, 120, 240)  # a return for each metre
            z = np.interp(along, poles, tops) - 3 * (along / 40 % 1) * (1 - along / 40 % 1)
            parts.append(np.column_stack([anchor + np.outer(along, way) + offset * aside, z]))
    wires = np.concatenate(parts)
    return wires + random.normal(0, 0.03, wires.shape)


def wires(model: Any, _folder: Path) -> None:
    """Generated wires in real sites, thinned to at most 6 points a square metre. Wires that lie
    outside a site, in a building or within 0.5 m of another point are left out."""
    rows = {}
    for seed, path in enumerate(p for p in files("val", "terrain", "hard") if p.stem in _WOODED):
        cloud, random = in_metres(path), np.random.default_rng(seed)
        share = 6 * np.ptp(cloud.xyz[:, :2], axis=0).prod() / len(cloud.xyz)
        kept = random.random(len(cloud.xyz)) < share
        xyz, truth = cloud.xyz[kept], cloud.classification[kept]
        added = street_wires(xyz, truth == 2, seed)
        gap, under = cKDTree(xyz[:, :2]).query(added[:, :2])
        is_free = (gap < 1.5) & (truth[under] != 6) & (cKDTree(xyz).query(added)[0] > 0.5)
        found = model(np.concatenate([xyz, added[is_free]])).codes
        truth = np.repeat([0, _WIRE], [len(xyz), is_free.sum()])
        claimed = np.isin(labelled(model, cloud).codes, (_WIRE, _TOWER)).sum()
        rows[path.stem] = [scores.iou(truth, found, _WIRE), claimed]
    table("Street wires", ["IoU", "Wire and tower points in the site as it is"], rows)
