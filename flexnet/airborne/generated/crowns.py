"""The foliage of generated trees, as points that a pulse may meet."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .relief import Random, log_uniform


class Stand(NamedTuple):
    """T trees, in metres."""

    xy: np.ndarray  # (T, 2)
    heights: np.ndarray  # (T)
    radii: np.ndarray  # (T), of the crowns
    depths: np.ndarray  # (T), from a crown's top to its base

    def take(self, rows: np.ndarray) -> "Stand":
        return Stand(*(values[rows] for values in self))


@dataclass(frozen=True)
class Species:
    slimness: float  # a crown's radius over the tree's height
    crown_share: float  # of that height
    widest: float  # where, from 0 at the crown's top to 1 at its base
    bluntness: float  # 1 is a cone, 2 a dome, and more is flat
    branches: int  # each carries a clump of foliage
    limbs: int  # among which the branches are shared
    lobing: float  # how closely a limb's branches gather, from 0 to 1
    flatness: float  # a clump's height over its width
    clump: float  # its size, in crown radii
    stretch: float  # how far foliage runs back along its branch
    droop: float  # how far the tips hang, in radii; or rise, below 0
    crookedness: float
    leaf_area: float  # how many times a pulse would meet a crown, if it went through

    @classmethod
    def any(cls, random: Random) -> "Species":
        species = cls._natural(random)
        if random.random() < 0.12:  # as dense and even as a hedge
            return replace(species, branches=200, lobing=0, clump=0.07, stretch=0.1, leaf_area=2)
        return species

    @classmethod
    def _natural(cls, random: Random) -> "Species":
        uniform = random.uniform
        if random.random() < 0.42:  # spruces, firs and pines
            return cls(
                slimness=log_uniform(random, 0.05, 0.23),
                crown_share=uniform(0.3, 0.9),
                widest=uniform(0.55, 0.95),
                bluntness=uniform(0.9, 1.9),
                branches=int(log_uniform(random, 20, 150)),
                limbs=int(uniform(5, 25)),
                lobing=uniform(0, 0.6) ** 2,
                flatness=uniform(0.5, 1.2),
                clump=uniform(0.08, 0.2),
                stretch=uniform(0.2, 0.9),
                droop=uniform(-0.2, 0.5),
                crookedness=uniform(0.03, 0.16),
                leaf_area=log_uniform(random, 0.7, 3.5),
            )
        return cls(
            slimness=log_uniform(random, 0.08, 0.34),
            crown_share=uniform(0.25, 0.75),
            widest=uniform(0.25, 0.75),
            bluntness=uniform(1.5, 3),
            branches=int(log_uniform(random, 25, 200)),
            limbs=int(log_uniform(random, 4, 20)),
            lobing=uniform(0, 0.65),
            flatness=uniform(0.3, 1),
            clump=uniform(0.06, 0.2),
            stretch=uniform(0.05, 0.5),
            droop=uniform(-1, 0),
            crookedness=uniform(0.06, 0.24),
            leaf_area=log_uniform(random, 0.7, 3.5),
        )

    def _tips(self, random: Random, count: int) -> np.ndarray:
        """(3, count) on a crown of radius and depth 1, with its top at 0."""
        out = np.sqrt(random.random(count))
        above = self.widest * (1 - (1 - out**self.bluntness) ** (1 / self.bluntness))
        below = self.widest + (1 - self.widest) * np.sqrt(1 - out**2) * random.random(count)
        down = np.where(random.random(count) < 0.75, above, below)
        angles = random.uniform(0, 2 * np.pi, count)
        return np.stack([out * np.cos(angles), out * np.sin(angles), -down])

    def _gather(self, random: Random, tips: np.ndarray) -> None:
        """Draws `tips` (3, T, branches) to the nearest limb's, so that the crowns get lobes."""
        limbs = tips[:, :, : self.limbs].astype(np.float32)
        closeness = 2 * tips.transpose(1, 2, 0) @ limbs.transpose(1, 0, 2)
        own = (closeness - np.square(limbs).sum(0)[:, None]).argmax(2)[None]
        limbs[2] += 0.15 * self.lobing * random.standard_normal(limbs.shape[1:])
        tips += self.lobing * (np.take_along_axis(limbs, own, axis=2) - tips)

    def foliage(self, random: Random, stand: Stand, density: float) -> tuple[np.ndarray, ...]:
        """Points (3, N) above level ground, and each one's tree (N), for that many pulses a m²."""
        count, radii = len(stand.xy), stand.radii
        tips = self._tips(random, count * self.branches).reshape(3, count, -1)
        tips[:, :, 0] = 0  # the leader
        self._gather(random, tips)
        tips[:2] *= 1 + self.crookedness * random.standard_normal(tips.shape[1:])
        skew = np.eye(2)[..., None] + 0.7 * self.crookedness * random.normal(size=(2, 2, count))
        lean = 2 * self.crookedness * random.normal(size=(2, count, 1))
        tips[:2] = (np.einsum("ijt,jtb->itb", skew, tips[:2]) + lean * tips[2]) * radii[:, None]
        tips[2] *= stand.depths[:, None]
        tips[2] += 0.8 * self.crookedness * radii[:, None] * random.normal(size=tips.shape[1:])

        leaves = density * self.leaf_area * np.pi * radii**2 * random.lognormal(0, 0.25, count)
        trees = np.arange(count).repeat(random.poisson(leaves))
        branches = trees * self.branches + random.integers(self.branches, size=len(trees))
        points = tips.reshape(3, -1).astype(np.float32).take(branches, axis=1)
        back = self.stretch * random.random(len(trees), np.float32) ** 2
        points[2] += self.droop * back * np.hypot(*points[:2])
        points[:2] *= 1 - back
        spread = (self.clump * np.minimum(radii, 0.6 * radii + 1)).astype(np.float32).take(trees)
        # Some branches grow lower down, and the nearer to the stem, the lower they are.
        is_low = random.random(tips[0].size) < log_uniform(random, 0.005, 0.3)
        down = (is_low * random.random(len(is_low)) ** 1.6).astype(np.float32).take(branches)
        is_stem = random.random(len(trees)) < log_uniform(random, 0.001, 0.08)
        down += is_stem * random.random(len(trees)) * (1 - down)
        points[:2] *= 0.15 + 0.85 * (1 - down) ** 2
        points[2] -= down * (stand.heights.take(trees) + points[2])
        noise = spread * random.standard_normal(points.shape, np.float32)
        points += noise * np.array([[1], [1], [self.flatness]], np.float32)
        tops = np.vstack([stand.xy.T, stand.heights]).astype(np.float32)
        return points + tops.take(trees, axis=1), trees
