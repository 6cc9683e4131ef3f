"""What each of the ready model's stages and surface checks is worth: the scores without it."""

from pathlib import Path
from typing import Any

import numpy as np

from . import airborne_scores as scores
from .airborne_lowland import false_share
from .airborne_sites import files, in_metres, labelled, listed_codes, lowland_files, table

_FORESTS = "au_nsw_forest", "us_california_steep", "us_ky_ridge"  # which have no lines


def _wide_roof(model: Any) -> float:
    """How much is found, in percent, of a synthetic flat roof that is 240 m wide and 4 m high."""
    random = np.random.default_rng(0)
    xy = random.uniform(-150, 150, (270_000, 2))
    is_roof = (np.abs(xy) < 120).all(1)
    codes = model(np.column_stack([xy, random.normal(4 * is_roof, 0.02)])).codes
    return float(100 * np.mean(codes[is_roof] == 6))


def _summary(model: Any, clouds: dict[Path, Any]) -> list[float]:
    val, isprs, errors, false, wires = [], [], [], [], []
    for path, cloud in clouds.items():
        truth, found, split = cloud.classification, labelled(model, cloud).codes, path.parent.name
        if split == "isprs":
            isprs.append(scores.total_error(truth, found))
            continue
        false.append(false_share(truth, found))
        if path.stem in _FORESTS:
            wires.append(int(np.isin(found, (14, 15)).sum()))
        if split == "val":
            val.append(scores.class_miou(truth, found))
        if split != "lowland" and listed_codes(path):
            errors.append(scores.surface_error(cloud.xyz, truth, found))
    typical = np.exp(np.mean(np.log(errors)))
    return [
        *map(float, (np.mean(val), np.mean(isprs), typical)),
        max(errors),
        max(false),
        sum(wires),
        _wide_roof(model),
    ]


def ablation(model: Any, _folder: Path) -> None:
    paths = files("val", "terrain", "hard", "isprs") + lowland_files()
    clouds, rows = {path: in_metres(path) for path in paths}, {}
    without: dict[str, Any] = {"Nothing": {}}
    without |= {stage: {stage: False} for stage in ("second_look", "map", "surfaces")}
    without |= {check: {"surfaces": {check: False}} for check in model.spec.stages["surfaces"]}
    for name, changes in without.items():
        stages = dict(model.settings.stages or {}) | changes
        rows[name] = _summary(type(model)(model.model, model.spec, keep=[], stages=stages), clouds)
    header = ["val mIoU", "isprs, %", "Surface error, m", "Worst", "Worst false water, %"]
    table("Without", [*header, "Wires in forests", "Wide roof, %"], rows)
