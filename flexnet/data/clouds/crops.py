"""Random training crops. Sample i is the same whenever and wherever it is drawn."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ...survey.records import take_records
from ...survey.store import cells_of
from .augmentation import Augmentation
from .scene import Scene
from .spec import ScanSpec

Random = np.random.Generator


def _chosen(records: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return take_records(records, np.flatnonzero(mask))


class Crops(Dataset[dict[str, Tensor]]):
    """Upright cylinders of `points` thinned points, a share of them centred on rare classes."""

    def __init__(
        self,
        scenes: list[Scene],
        spec: ScanSpec,
        points: int,
        augmentation: Augmentation,
        rare_share: float,
        input_dropout: float,
        seed: int,
    ) -> None:
        self.scenes, self.spec, self.points, self.seed = scenes, spec, points, seed
        self.augmentation, self.input_dropout = augmentation, input_dropout
        self.transforms = augmentation.as_list(spec, input_dropout)
        self.counts = np.array([scene.weight * scene.class_counts for scene in scenes])
        self.has_sets = any(scene.labels.has_sets for scene in scenes)
        self._known_spans: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}
        totals = self.counts.sum(0)
        # A class with a handful of points must not fill a large share of the crops.
        even = np.minimum(totals, 0.005 * totals.sum())
        self.class_odds = (1 - rare_share) * totals / totals.sum() + rare_share * even / even.sum()

    def _spans_with(self, scene: Scene, wanted: int) -> tuple[np.ndarray, np.ndarray]:
        tallies = scene.tallies
        tallies = tallies[scene.labels.candidates(tallies["code"])[:, wanted]]
        return tallies, tallies["count"].cumsum()

    def _center(self, random: Random) -> tuple[Scene, np.ndarray]:
        def draw(running_total: np.ndarray) -> int:
            return int(np.searchsorted(running_total, random.random() * running_total[-1], "right"))

        wanted = draw(self.class_odds.cumsum())
        number = draw(self.counts[:, wanted].cumsum())
        scene = self.scenes[number]
        if (number, wanted) not in self._known_spans:
            if len(self._known_spans) >= 256:
                self._known_spans.clear()
            self._known_spans[number, wanted] = self._spans_with(scene, wanted)
        tallies, running_total = self._known_spans[number, wanted]
        tally = tallies[draw(running_total)]
        records = scene.store.read(tally["span"][None], thinned=True)
        return scene, records["xyz"][draw((records["code"] == tally["code"]).cumsum())]

    def _around(self, scene: Scene, center: np.ndarray, count: int) -> np.ndarray:
        store, place = scene.store, center[:2] / scene.store.cell_size
        for reach in (4, 16, 64):
            spans = store.spans_within(np.floor(place) - reach, np.floor(place) + reach)
            spans = spans[scene.owns(spans)]
            if store.spans["thinned"][spans].sum() >= 2 * count:
                break
        offsets = cells_of(store.spans[spans]) + 0.5 - place
        spans = spans[np.argsort(np.square(offsets).sum(1), kind="stable")]
        enough = np.searchsorted(store.spans["thinned"][spans].cumsum(), 1.4 * count) + 2
        records = store.read(spans[:enough], thinned=True)
        if len(records) <= count:
            return records
        x, y = (records["xyz"][:, axis] - center[axis] for axis in (0, 1))
        distances = x * x + y * y
        return _chosen(records, distances <= np.partition(distances, count)[count])

    def _with_rim(
        self, scene: Scene, center: np.ndarray, random: Random, sparsest: float | None
    ) -> np.ndarray:
        """A disc, perhaps thinned down to `sparsest` points a square metre, in a sparse rim."""
        store = scene.store
        place, reach = center[:2] / store.cell_size, math.ceil(200 / store.cell_size)
        spans = store.spans_within(np.floor(place) - reach, np.floor(place) + reach)
        spans = spans[scene.owns(spans)]
        distances = np.hypot(*(cells_of(store.spans[spans]) + 0.5 - place).T) * store.cell_size
        spans, distances = spans[np.argsort(distances)], np.sort(distances)
        counts = store.spans["count"][spans]
        density = counts[:25].mean() / store.cell_size**2
        share = 1.0
        if sparsest and random.random() >= 0.45:
            share = math.exp(random.uniform(math.log(min(sparsest / density, 0.5)), 0))
        running = counts.cumsum()
        inner = np.searchsorted(running, self.points / share) + 1
        outer = max(inner, np.searchsorted(distances, random.uniform(20, 70)))
        if outer > inner:
            inner = np.searchsorted(running, 0.65 * self.points / share) + 1
        within, total = (running[min(int(end), len(spans)) - 1] for end in (inner, outer))
        rim_share = min(share, 0.35 * self.points / max(total - within, 1))
        odds = random.random(total, np.float32)
        kept = np.append(odds[:within] < share, odds[within:] < rim_share)
        kept[0] = True
        return store.pick(spans[:outer], np.flatnonzero(kept))

    def _records(self, scene: Scene, center: np.ndarray, random: Random) -> np.ndarray:
        """A crop without stray points. One that is thinned or doubled covers more or less land."""
        thin, double = self.augmentation.thin, self.augmentation.double
        kept = 1 - thin * max(random.uniform(-1, 1), 0)
        doubled = double and kept == 1 and random.random() < 2 * double
        if self.spec.context:  # the network looks further than a dense crop would reach
            records = self._with_rim(scene, center, random, None)
        else:
            records = self._around(scene, center, int(self.points / kept * (0.6 if doubled else 1)))
        if len(strays := scene.store.strays):
            rows = np.ascontiguousarray(records["row"])
            is_clean = strays.take(np.searchsorted(strays, rows), mode="clip") != rows
            if is_clean.any() and not is_clean.all():
                records = _chosen(records, is_clean)
        if kept < 1 and len(records) > 64:
            records = _chosen(records, random.random(len(records)) < kept)
        if doubled:  # as if a second flight line had covered the same ground
            spread = self.spec.voxel_size * np.array([0.35, 0.35, 0.03])
            moves = spread * random.standard_normal((len(records), 3), np.float32)
            records = take_records(records, np.arange(len(records)).repeat(2))
            records["xyz"][::2] += moves
        return records

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self.seed, index])
        scene, center = self._center(random)
        has_gaps = self.spec.is_partly_labelled or self.spec.instance_field
        if has_gaps and index % 3 == 0:  # anywhere, also away from the labels
            spans = np.flatnonzero(scene.owns(np.arange(len(scene.store.spans))))
            center = scene.store.read(spans[random.integers(len(spans), size=1)])["xyz"][0]
        records = self._records(scene, center, random)
        # With each axis contiguous, the transforms are several times as fast.
        points = np.subtract(records["xyz"].T, center[:, None], order="C").T
        sample = {"points": points, "features": scene.features(self.spec, records)}
        if self.spec.classes:
            sample["labels"] = scene.labels.indices(scene.codes(records))
        if self.has_sets:
            sample["candidates"] = scene.labels.candidates(scene.codes(records))
        if self.spec.targets:
            sample["targets"] = self.spec.standardised(self.spec.targets_of(records))
        if self.spec.instance_field:
            sample["instances"] = self.spec.objects_of(records)
        for transform in self.transforms:
            transform.apply(sample, random)
        sample["points"] = sample["points"].astype(np.float32, order="C")
        return {name: torch.from_numpy(values) for name, values in sample.items()}


def pack(samples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Joins clouds into one batch. Its "offsets" (B + 1) say where each begins."""
    batch = {key: torch.cat([sample[key] for sample in samples]) for key in samples[0]}
    sizes = torch.tensor([0, *(len(sample["points"]) for sample in samples)])
    return batch | {"offsets": sizes.cumsum(0)}
