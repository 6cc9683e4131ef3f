"""Random terrain, as functions of x and y in metres."""

import math

import numpy as np

Random = np.random.Generator


def log_uniform(random: Random, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def heading(random: Random) -> np.ndarray:
    """(2, 2): a rotation."""
    angle = random.uniform(0, 2 * math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]], np.float32)


def ramp(values: np.ndarray) -> np.ndarray:
    return np.clip(values, 0, 1)


class Waves:
    """Smooth noise with wavelengths from `shortest` to `longest`, and a deviation of 1."""

    def __init__(
        self, random: Random, shortest: float, longest: float, count: int = 8, decay: float = 1.0
    ) -> None:
        lengths = np.geomspace(longest, shortest, count) * random.uniform(0.85, 1.15, count)
        angles = random.uniform(0, 2 * math.pi, count)
        numbers = 2 * math.pi / lengths
        self.vectors = np.float32(numbers[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1))
        self.phases = np.float32(random.uniform(0, 2 * math.pi, (count, 1)))
        heights = lengths**decay
        self.heights = np.float32(heights / np.sqrt(np.square(heights).sum() / 2))
        self.slope = float(np.sqrt(np.square(self.heights * numbers).sum() / 2))

    def __call__(self, xy: np.ndarray) -> np.ndarray:
        return self.heights @ np.sin(self.vectors @ xy.T.astype(np.float32) + self.phases)


class Relief:
    """Hills of about the given `slope`, with ridges, cliffs, terraces, banks and ditches."""

    def __init__(self, random: Random, slope: float, reach: float, breaks: float) -> None:
        """`reach` is the scene's radius, and `breaks` the chance of each kind of sharp edge."""
        self.tilt = heading(random)[0] * slope * random.uniform(0, 1)
        self.hills = Waves(random, log_uniform(random, 4, 30), 400, 14, random.uniform(1.0, 1.5))
        self.hill_height = slope * random.uniform(0.2, 0.8) / self.hills.slope
        self.ridges = Waves(random, 30, log_uniform(random, 60, 300), 5)
        self.ridge_height = (
            slope * random.uniform(-0.7, 0.7) / self.ridges.slope * (random.random() < 0.5)
        )
        self.bumps = Waves(random, 1.5, 8)
        self.bump_height = log_uniform(random, 0.005, 0.03 + 0.2 * slope)
        self.contours = Waves(
            random, log_uniform(random, 15, 80), log_uniform(random, 120, 500), 6, 1.4
        )
        self.cliffs = []
        for _ in range(random.integers(1, 6) if random.random() < breaks else 0):
            height = log_uniform(random, 0.7, 6 + 25 * slope)
            self.cliffs.append(
                (random.normal(0, 0.7), height, height * log_uniform(random, 0.15, 2))
            )
        self.cliff_sign = random.choice([-1, 1])
        self.terrace = log_uniform(random, 0.8, 4) if random.random() < 0.4 * breaks else 0
        self.lines = []
        for _ in range(random.integers(1, 4) if random.random() < breaks else 0):
            height = log_uniform(random, 0.5, 8) * random.choice([-1, 1])
            side = abs(height) * random.choice([0.1, 1, 1.5, 2.5] if height < 0 else [1, 1.5, 2])
            place = heading(random), random.uniform(-0.6, 0.6) * reach, random.normal(0, 0.001)
            self.lines.append((*place, log_uniform(random, 0.7, 12), side, height))

    def __call__(self, xy: np.ndarray) -> np.ndarray:
        xy = xy.astype(np.float32)
        z = xy @ self.tilt + self.hill_height * self.hills(xy)
        if self.ridge_height:
            z += self.ridge_height * np.abs(self.ridges(xy))
        if self.terrace:
            steps = np.floor(z / self.terrace)
            z = 0.15 * z + 0.85 * self.terrace * (steps + ramp((z / self.terrace - steps) * 6))
        distance = self.contours(xy) / self.contours.slope if self.cliffs else z
        for level, height, width in self.cliffs:
            z = z + self.cliff_sign * height * ramp(
                (distance - level / self.contours.slope) / width
            )
        for turn, offset, bend, half_width, side, height in self.lines:
            along, across = turn @ xy.T
            z = z + height * ramp(
                1 - (np.abs(across - offset - bend * along**2) - half_width) / side
            )
        return z + self.bump_height * self.bumps(xy)


class Rocks(Relief):
    """Crags, sea cliffs and escarpments. Unlike a wall, a cliff winds, and its face is rough."""

    def __init__(self, random: Random, slope: float, reach: float, tors: int = 0) -> None:
        super().__init__(random, slope, reach, breaks=0.15)
        self.crags = [Waves(random, log_uniform(random, 1.5, 6), 40, 9) for _ in range(2)]
        self.crag_height = log_uniform(random, 0.15, 4)
        self.outcrops, self.bare = Waves(random, 15, 120, 5), random.uniform(-0.3, 2)
        self.winding, self.wind = Waves(random, 3, 60, 8), log_uniform(random, 0.3, 6)
        self.faces = []
        self.domes = [
            (random.normal(0, reach / 3, 2), log_uniform(random, 2, 20), random.uniform(0.3, 1.1))
            for _ in range(random.choice([0, 3, 10]))
        ]
        self.tors = [
            (random.normal(0, reach / 2, 2), log_uniform(random, 4, 25), log_uniform(random, 2, 12))
            for _ in range(tors)
        ]
        for _ in range(random.choice([0, 1, 1, 2, 3])):
            height, center = log_uniform(random, 3, 70), random.normal(0, reach / 4, 2)
            radius, width = log_uniform(random, 6, 300), height * log_uniform(random, 0.02, 0.7)
            center += heading(random)[0] * radius * (radius > reach / 2)
            self.faces.append((center, radius, width, height * random.choice([-1, 1, 1])))

    def __call__(self, xy: np.ndarray) -> np.ndarray:
        xy = xy.astype(np.float32)
        rough = np.abs(self.crags[0](xy)) - 0.7 * np.abs(self.crags[1](xy))
        z = super().__call__(xy) + self.crag_height * rough * ramp(self.outcrops(xy) + self.bare)
        winding = self.wind * self.winding(xy)
        for center, radius, steepness in self.domes:  # boulders, stacks and islets
            out = (
                np.hypot(*(xy - center).T) + winding * min(1, 0.25 * radius / self.wind)
            ) / radius
            # Rough, unlike a crown that photogrammetry has smoothed.
            z += ramp(1 - out**2) ** 0.6 * (steepness * radius + min(0.1 * radius, 0.7) * rough)
        for center, radius, height in self.tors:  # steep below, and joined to the slope above
            inward = (
                radius - np.hypot(*(xy - center).T) + winding * min(1, 0.3 * radius / self.wind)
            )
            downhill = ramp(0.6 - (xy - center) @ self.tilt / np.hypot(*self.tilt) / radius)
            z += ramp(inward / (0.3 * height)) * (height * downhill + 0.08 * height * rough)
        for center, radius, width, height in self.faces:
            inward = (radius - np.hypot(*(xy - center).T) + winding) / width
            z += height * (0.85 * ramp(inward) + 0.15 * ramp(inward / 6 + 0.3))  # scree and a brow
        return z
