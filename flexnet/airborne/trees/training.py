"""The data module of `experiment=trees`: real plots, mixed with generated forests."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.clouds.crops import Crops
from ...data.clouds.listing import Listed
from ...data.clouds.module import CloudData
from ...data.clouds.scene import Scene
from ...data.clouds.spec import ScanSpec
from ...formats.clouds.arrays import ArrayCloud
from ...formats.clouds.base import CloudFile
from ...formats.clouds.chunks import HEIGHT_FIELD
from ...formats.clouds.coordinates import CoordinateSystem, UnitsSetting
from ...formats.clouds.reading import open_cloud, read_cloud
from ...tasks.loading import load
from ..generated.forests import any_forest, with_mistakes
from .canopy import is_high, is_overtopped, is_plant

_REAL_SHARE, _MISTAKES_SHARE = 0.25, 0.2
_HEIGHT_SCALE = [15.0, 12.0]  # its centre and spread, in metres


class ForestCrops(Crops):
    """A plot is visited as often as it has trees, and not points."""

    def __init__(self, scenes: list[Scene], *arguments: Any) -> None:
        shares = (s.store.objects / max(1, s.store.code_counts.get(0, 0)) for s in scenes)
        weighted = [replace(s, weight=s.weight * w) for s, w in zip(scenes, shares, strict=True)]
        super().__init__(weighted, *arguments)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self.seed, index, 1])
        if random.random() < _REAL_SHARE:
            sample = super().__getitem__(index)
            sample["features"][:, 0] += random.normal(0, 0.25) * sample["features"][:, 1]
            return sample
        forest = any_forest(random, self.points)
        if len(forest.xyz) and random.random() < _MISTAKES_SHARE:
            forest = with_mistakes(random, forest)
        if len(rows := np.flatnonzero(is_high(forest.heights))) < 100:
            return self[index + 2**40]
        scales = self.spec.field_scales if random.random() >= self.input_dropout else {}
        trees = forest.trees * ~is_overtopped(forest.xyz, forest.trees)[forest.trees]
        arrays = {
            "points": (forest.xyz[rows] + random.uniform(0, 64, 3)).astype(np.float32, order="C"),
            "features": self.spec.features(forest.heights[rows, None], scales, None),
            "instances": trees[rows],
        }
        return {name: torch.from_numpy(values) for name, values in arrays.items()}


@functools.lru_cache(maxsize=64)
def _canopy_of(path: Path, units: UnitsSetting) -> CloudFile:
    plot, system = read_cloud(path), CoordinateSystem.of(open_cloud(path), units, "z", True)
    inputs = plot.fields | {"classification": None}
    labels = load("airborne", height=True)(system.to_metres(plot.xyz.copy()), **inputs)
    kept = is_plant(labels.codes) & is_high(labels.height)
    fields = plot.fields | {HEIGHT_FIELD: labels.height}
    canopy = ArrayCloud(plot.xyz[kept], {name: values[kept] for name, values in fields.items()})
    canopy.path, canopy.sources, canopy.crs = path, [path], plot.crs
    return canopy


class TreePlots(CloudData):
    """Plots that fit in memory. It reads only their canopy, as the ready model finds that."""

    crops: type[Crops] = ForestCrops

    def open(self, path: Path) -> CloudFile:
        units = self.settings.units
        return _canopy_of(path, tuple(units) if isinstance(units, list) else units)

    @property
    def reader(self) -> dict[str, Any]:
        return {}  # a copy of a scan must have all its points

    def _new_spec(self, scans: list[Listed], earlier: ScanSpec | None) -> ScanSpec:
        spec = super()._new_spec(scans, earlier)
        spec.inputs_optional = False  # so that it is refused as a model by itself, on a raw scan
        return replace(spec, inputs=[HEIGHT_FIELD], field_scales={HEIGHT_FIELD: _HEIGHT_SCALE})
