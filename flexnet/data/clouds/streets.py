"""Synthetic street scenes with labels, for the demo and the tests."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...formats.clouds.reading import Cloud, open_cloud
from ...formats.clouds.writing import write_cloud
from .module import CloudData

CLASSES = {"ground": 1, "building": 2, "vegetation": 3, "car": 4, "pole": 5}
_SEEDS = {"train": range(10), "val": range(10, 12), "test": range(12, 15)}
_LENGTH = 40.0  # metres, like every size here

Part = tuple[str, np.ndarray, Any]  # class, points, colour


class _Street:
    def __init__(self, seed: int, density: float) -> None:
        self.random = np.random.default_rng(seed)
        self.density = density * self.random.uniform(0.7, 1.3)
        self.kerb = self.random.uniform(3.5, 5.5)
        self.front = self.kerb + self.random.uniform(3.5, 6)

    def _count(self, area: float) -> int:
        return max(8, int(area * self.density))

    def _box(self, center: tuple[float, float], size: Any, lift: float = 0) -> np.ndarray:
        """Its four sides and its top."""
        faces = []
        for axis, side in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1)]:
            face = self.random.random((self._count(np.prod(size) / size[axis]), 3))
            face[:, axis] = side
            faces.append(face)
        return (np.concatenate(faces) - [0.5, 0.5, 0]) * size + [*center, lift]

    def _column(self, x: float, y: float, radius: float, height: float) -> np.ndarray:
        angle, z = self.random.random((2, self._count(20 * radius * height))) * [[6.283], [height]]
        return np.stack([x + radius * np.cos(angle), y + radius * np.sin(angle), z], axis=1)

    def _foliage(self, center: Any, radius: float) -> np.ndarray:
        directions = self.random.normal(size=(self._count(10 * radius**2), 3))
        depth = self.random.uniform(0.55, 1.1, (len(directions), 1))
        return center + radius * depth * directions / np.linalg.norm(directions, axis=1)[:, None]

    def _ground(self) -> Iterator[Part]:
        size = [_LENGTH, 2 * self.front, 0]
        points = (self.random.random((self._count(size[0] * size[1]), 3)) - [0, 0.5, 0]) * size
        pavement = np.abs(points[:, 1]) > self.kerb
        points[pavement, 2] = 0.15
        yield "ground", points, np.where(pavement[:, None], 0.55, [0.3, 0.3, 0.32])

    def _houses(self, side: int) -> Iterator[Part]:
        start = self.random.uniform(0, 3)
        while start < _LENGTH - 6:
            size = self.random.uniform([6, 3, 4], [12, 5, 10])
            size[0] = min(size[0], _LENGTH - start)
            points = self._box((0, 0), size)
            roof = points[:, 2] == size[2]
            points[roof, 2] += self.random.uniform(0, 0.8) * (size[1] / 2 - abs(points[roof, 1]))
            points = points[side * points[:, 1] < size[1] / 2 - 0.01]  # nobody scans the back
            place = [start + size[0] / 2, side * (self.front + size[1] / 2), 0]
            yield (
                "building",
                points + place,
                self.random.uniform(0.4, 0.8) * np.array([1, 0.9, 0.8]),
            )
            start += size[0] + self.random.choice([0, 0, 4])

    def _pavement(self, side: int) -> Iterator[Part]:
        for x in np.arange(2, _LENGTH, 5) + self.random.uniform(-1, 1, 8):
            y, kind = side * (self.kerb + self.random.uniform(0.5, 1.5)), self.random.random()
            height, radius = self.random.uniform([3, 1.1], [6, 2.1])
            green = self.random.uniform([0.15, 0.3, 0.1], [0.45, 0.55, 0.25])
            if kind < 0.35:
                yield "vegetation", self._column(x, y, 0.18, height - radius / 2), [0.3, 0.25, 0.2]
                yield "vegetation", self._foliage([x, y, height], radius), green
            elif kind < 0.5:
                yield "vegetation", self._foliage([x, y + side, radius / 2], radius / 2), green
            elif kind < 0.8:
                arm = self._box((x, y - side * 0.6), [0.25, 1.4, 0.15], height)
                yield "pole", np.concatenate([self._column(x, y, 0.08, height), arm]), 0.4

    def _cars(self, side: int) -> Iterator[Part]:
        for x in np.arange(3, _LENGTH - 2, 6.5)[self.random.random(6) < 0.55]:
            size = self.random.uniform([3.6, 1.6, 0.6], [4.8, 1.9, 0.9])
            y = side * (self.kerb - 1.2)
            body = self._box((x, y), size, 0.2)
            cabin = self._box((x - 0.2, y), size * [0.55, 0.9, 0.7], 0.2 + size[2])
            yield "car", np.concatenate([body, cabin]), self.random.uniform(0.1, 0.9, 3)

    def cloud(self) -> Cloud:
        parts = list(self._ground())
        for side in (-1, 1):
            parts += [*self._houses(side), *self._pavement(side), *self._cars(side)]
        xyz = np.concatenate([points for _, points, _ in parts])
        rgb = np.concatenate([np.broadcast_to(color, points.shape) for _, points, color in parts])
        labels = np.concatenate([np.full(len(p), CLASSES[name], np.uint8) for name, p, _ in parts])
        xyz[:, 2] += self.random.uniform(-0.06, 0.06) * xyz[:, 0]
        xyz += self.random.normal(0, 0.015, xyz.shape)
        rgb = rgb * self.random.uniform(0.7, 1.2) + self.random.normal(0, 0.06, rgb.shape)
        return Cloud(xyz, rgb.clip(0, 1).astype(np.float32), {"label": labels})


def street_scene(seed: int, density: float = 30) -> Cloud:
    """40 m of street, at about `density` points per square metre, with the codes in CLASSES."""
    return _Street(seed, density).cloud()


def _is_whole(path: Path) -> bool:
    try:
        return bool(open_cloud(path))
    except InputError:
        return False


class StreetScenes(CloudData):
    """Writes its scenes to the cache as PLY files, unless `root` names other scans."""

    demo_of = "clouds"

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        given = self.settings
        if given.root is None and not (given.classes or given.label_map or given.sources):
            self.settings = replace(given, classes=CLASSES)

    @property
    def folder(self) -> Path:
        if self.settings.root is not None:
            return super().folder
        folder = self.cache / "streets-1"
        for split, seeds in _SEEDS.items():
            for seed in seeds:
                if not _is_whole(path := folder / split / f"street_{seed:02}.ply"):
                    write_cloud(path, street_scene(seed))
        return folder
