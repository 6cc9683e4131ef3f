"""Generated buildings, cars and fences."""

import numpy as np

from .pulses import BRIDGE, BUILDING, GROUND, OTHER, VEGETATION, WATER, Patch, Pulses
from .relief import heading, log_uniform, ramp


class Town:
    """Rectangles on one grid of streets. Places are (u, v) along that grid."""

    def __init__(self, pulses: Pulses, reach: float) -> None:
        self.pulses, self.reach, self.random = pulses, reach, pulses.random
        self.turn = heading(self.random)
        self.uv = pulses.xy @ self.turn
        self.order = np.argsort(self.uv[:, 0])
        self.sorted_u = self.uv[self.order, 0]
        self.walls = self.random.choice(
            [0, 0.03, 0.1, 0.25]
        )  # points on a wall, for each on a roof
        self.view = self.random.choice([-1, 1], 2)

    def _near(self, center: np.ndarray, half: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pulses inside a rectangle, and their places (n, 2) from its centre."""
        first, last = np.searchsorted(self.sorted_u, [center[0] - half[0], center[0] + half[0]])
        rows = self.order[first:last]
        rows = rows[np.abs(self.uv[rows, 1] - center[1]) < half[1]]
        return rows, self.uv[rows] - center

    def _level(self, center: np.ndarray, half: np.ndarray) -> None:
        """Cuts a flat yard into the slope, with walls or banks around it."""
        bank = self.random.choice([0.2, 2, 5])
        rows, places = self._near(center, half + bank)
        if len(rows) and not np.isin(self.pulses.classes[rows], (WATER, BRIDGE)).any():
            pulses, share = self.pulses, ramp(((half + bank - np.abs(places)) / bank).min(1))
            pulses.ground[rows] += share * (np.median(pulses.ground[rows]) - pulses.ground[rows])
            bare = rows[pulses.classes[rows] == GROUND]
            pulses.surface[bare] = pulses.ground[bare]

    def add_earthworks(self) -> None:
        """Ground that resembles something else: sunken paving, and ramps between walls."""
        random, pulses = self.random, self.pulses
        for _ in range(random.integers(1, 5)):
            half = np.array([log_uniform(random, 10, 45), log_uniform(random, 3, 25)])
            along, bank = random.integers(2), random.choice([0.2, 0.2, 2, 5])
            half = np.roll(half, along)
            rows, places = self._near(random.normal(0, self.reach / 3, 2), half + bank)
            if len(rows) < 20 or (pulses.classes[rows] != GROUND).any():
                continue
            old = pulses.ground[rows]
            share = ramp(((half + bank - np.abs(places)) / bank).min(1))
            if random.random() < 0.4:  # it drains, which water need not
                fall = heading(random)[0] * log_uniform(random, 0.004, 0.03)
                new = np.quantile(old, 0.2) - random.uniform(0, 2) + places @ fall
            else:  # it meets the land at one end, which a roof does not
                onward = random.choice([-1, 1]) * places[:, along] + half[along]
                rise = np.minimum(onward * random.uniform(0.05, 0.2), random.uniform(1, 6))
                new = old + random.choice([-1, 1, 1]) * rise.clip(0)
            pulses.surface[rows] = pulses.ground[rows] = old + share * (new - old)

    def _roof(self, places: np.ndarray, half: np.ndarray) -> np.ndarray:
        random, narrow = self.random, int(half.argmin())
        inward, kind = half - np.abs(places), random.random()
        pitch = min(random.uniform(0.2, 1.1), random.uniform(2, 7) / half[narrow])
        if kind < (0.25 if half.min() < 8 else 0.6):
            return (inward.min(1) < 0.4) * random.choice([0, 0.5]) + 0.02 * inward[:, narrow]
        if kind < 0.7 and half.min() > 10:  # the saw teeth of a factory
            return places[:, narrow] / random.uniform(5, 12) % 1 * random.uniform(1, 3)
        if kind < 0.75:
            return pitch * inward[:, narrow]
        if kind < 0.9:
            return pitch * inward.min(1)
        if kind < 0.95:
            return 0.3 * pitch * (places[:, narrow] + half[narrow])
        return 0.7 * pitch * half[narrow] * (1 - np.square(places[:, narrow] / half[narrow]))

    def _add_walls(
        self, center: np.ndarray, half: np.ndarray, rows: np.ndarray, top: float
    ) -> None:
        random, base = self.random, float(self.pulses.ground[rows].min())
        for axis in (0, 1):
            count = random.poisson(max(self.walls * len(rows) * (top - base) / (2 * half[axis]), 0))
            places = random.uniform(-half, half, (min(count, 1000), 2))
            places[:, axis] = self.view[axis] * (half[axis] - 0.1)
            xyz = np.column_stack(
                [
                    (places + center) @ self.turn.T,
                    random.uniform(base + 0.5, max(top, base + 1), len(places)),
                ]
            )
            self.wall_points.append(xyz)

    def _glaze(self, rows: np.ndarray, roof: np.ndarray) -> None:
        """Some pulses pass through glass, and come back from beams or a floor as later returns."""
        random, pulses = self.random, self.pulses
        passes = (random.random(len(rows)) < random.uniform(0.15, 0.8)) & (
            roof > pulses.surface[rows] + 2
        )
        rows, roof = rows[passes], roof[passes]
        inside = roof - pulses.surface[rows] - 0.5
        depth = np.minimum(random.uniform(0.3, 4), inside)
        depth = np.where(
            random.random(len(rows)) < random.uniform(0, 0.5),
            inside * random.random(len(rows)),
            depth,
        )
        pulses.is_followed[rows] = followed = random.random(len(rows)) < 0.8
        echoes = np.stack([np.zeros(len(rows), bool), followed], axis=1)
        pulses.extras.append(
            Patch.of(np.column_stack([pulses.xy[rows], roof - depth]), BUILDING, echoes)
        )

    def _add_greenhouse(self, rows: np.ndarray, roof: np.ndarray) -> None:
        """Thin glass returns only some pulses, and the ground under it shows."""
        random, pulses = self.random, self.pulses
        is_hit = random.random(len(rows)) < random.uniform(0.25, 0.9)
        rows, roof = rows[is_hit], roof[is_hit]
        goes_on = (pulses.classes[rows] == GROUND) & (roof > pulses.surface[rows] + 1.5)
        through = rows[goes_on & (random.random(len(rows)) < random.uniform(0, 0.8))]
        pulses.is_followed[through] = True
        floor = np.column_stack([pulses.xy[through], pulses.surface[through]])
        pulses.extras.append(Patch.of(floor, GROUND, np.tile([False, True], (len(floor), 1))))
        pulses.cover(rows, roof, BUILDING)

    def _block(
        self, center: np.ndarray, half: np.ndarray, height: float, base: float | None
    ) -> float | None:
        """Returns the level that it stands on."""
        rows, places = self._near(center, half)
        if len(rows) == 0 or np.isin(self.pulses.classes[rows], (WATER, BRIDGE)).any():
            return base
        ground = self.pulses.ground[rows]
        if base is None:  # on a slope, the upper side may barely clear the ground
            base = max(float(np.median(ground)), float(ground.max()) - height + 0.7)
        kept = np.ones(len(rows), bool)
        if half.min() > 14 and self.random.random() < 0.4:
            kept = (half - np.abs(places)).min(1) < self.random.uniform(8, 15)  # a courtyard
        roof = (base + height + self._roof(places, half))[kept]
        rows, places = rows[kept], places[kept]
        finish = self.random.random()
        if finish < 0.12:  # rows of solar panels, skylights or ribs
            period = self.random.uniform(1, 4)
            roof = roof + self.random.uniform(0.15, 0.8) * (
                places[:, self.random.integers(2)] / period % 1
            )
        elif finish < 0.24 and len(rows):
            self._glaze(rows, roof)
        if height < 7 and self.random.random() < 0.2:
            ridges = np.abs(places[:, half.argmin()] / self.random.uniform(3, 10) % 1 - 0.5)
            self._add_greenhouse(rows, roof + self.random.choice([0, 2, 4]) * ridges)
        else:
            self.pulses.cover(rows, roof, BUILDING)
        if 0.24 <= finish < 0.28:  # slate or wet felt
            self.pulses.is_dark[rows] = self.random.random(len(rows)) > self.random.uniform(0, 0.5)
        if self.walls and len(rows):
            self._add_walls(center, half, rows, base + height)
        return base

    def _building(self, center: np.ndarray, size: float, height: float) -> None:
        random = self.random
        half = size / 2 * np.array([1, random.uniform(0.4, 1)])[:: random.choice([-1, 1])]
        if random.random() < 0.5:
            self._level(center, half + random.uniform(0, 7, 2))
        base = self._block(center, half, height, None)
        for _ in range(random.integers(4)):  # wings, terraces and what stands on the roof
            small = random.random() < 0.35
            if small:
                part = np.minimum(half * random.uniform(0.1, 0.3, 2), 4)
            else:
                part = half * random.uniform(0.3, 0.9, 2)
            place = center + half * random.uniform(-1, 1, 2) * (0.6 if small else 1.2)
            if small:
                tall = height + random.uniform(1, 4)
            else:
                tall = max(2.3, height * random.uniform(0.35, 1.4))
            self._block(place, part, tall, base if small or random.random() < 0.6 else None)

    def add_buildings(self) -> None:
        random, self.wall_points = self.random, list[np.ndarray]()
        if random.random() < 0.55:
            size = log_uniform(random, 8, 20)
        else:
            size = log_uniform(random, 20, min(240, 1.5 * self.reach))
        pitch = size * random.uniform(1, 1.5) + random.uniform(2, 12)
        axis = np.arange(-self.reach, self.reach + pitch, pitch)
        lots = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2) - random.uniform(
            0, pitch, 2
        )
        lots = lots[np.hypot(*lots.T) < self.reach + size / 2]
        # Where there would be too many, they cluster into a village.
        order = np.argsort(np.hypot(*(lots - random.normal(0, self.reach / 3, 2)).T))
        lots = lots[order][random.random(len(lots)) < random.uniform(0.3, 1.1)][:45]
        usual = log_uniform(random, 3, 9 if size < 20 else 20)
        for lot in lots:
            center = lot + random.normal(0, 0.08 * pitch, 2)
            self._building(
                center, size * random.uniform(0.5, 1.25), max(2.3, usual * random.lognormal(0, 0.3))
            )
            if size < 20 and random.random() < 0.3:  # a garage or a shed
                self._block(
                    center + random.uniform(-0.6, 0.6, 2) * pitch,
                    random.uniform(1.3, 3.5, 2),
                    random.uniform(2.1, 3),
                    None,
                )
        if self.wall_points and len(xyz := np.concatenate(self.wall_points)):
            near = self.pulses.nearest(xyz[:, :2])
            hidden = (xyz[:, 2] < self.pulses.surface[near].min(1)) | (
                np.hypot(*xyz[:, :2].T) > self.reach
            )
            self.pulses.extras.append(Patch.of(xyz[~hidden], BUILDING))

    def add_hall(self) -> None:
        """One flat roof, 80 to 400 m long, with an edge in sight."""
        random, self.walls = self.random, 0
        half = log_uniform(random, 40, 200) * np.array([1, random.uniform(0.4, 1)])
        center = half * random.permutation([1, random.choice([0.5, 1])])  # a side, or a corner
        center -= random.uniform(-0.2, 0.7, 2) * min(self.reach, 50)
        height = log_uniform(random, 3, 20)
        rows, places = self._near(center, half)
        if len(rows) == 0:
            return
        top = self.pulses.ground[rows].max() + height
        fall = random.choice([0, random.uniform(0, 0.04)]) * (half - np.abs(places))[:, 1]
        self.pulses.cover(rows, top + fall, BUILDING)
        for place in random.choice(self.uv[rows], random.integers(25)):  # vents and skylights
            small = np.intersect1d(self._near(place, random.uniform(0.5, 3, 2))[0], rows)
            self.pulses.cover(
                small, self.pulses.surface[small] + random.uniform(0.4, 2.5), BUILDING
            )

    def _bare(
        self, center: np.ndarray, half: np.ndarray, *kinds: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, places = self._near(center, half)
        bare = np.isin(self.pulses.classes[rows], kinds)
        return rows[bare], places[bare]

    def add_clutter(self) -> None:
        """Cars, lorries, walls and hedges."""
        random, pulses = self.random, self.pulses
        for center in self.uv[random.integers(len(self.uv), size=random.integers(25))]:
            kind, flip = random.random(), random.choice([-1, 1])
            if kind < 0.5:
                half, height = random.uniform([1.9, 0.8], [2.4, 0.95]), random.uniform(1.4, 1.9)
                if kind < 0.05:
                    half, height = np.array([random.uniform(3, 9), 1.25]), random.uniform(2.5, 3.8)
                for place in range(random.choice([1, 1, 2, 5])):
                    rows, places = self._bare(
                        center + place * np.array([0, 2.9])[::flip], half[::flip], GROUND, BRIDGE
                    )
                    low_ends = (np.abs(places[:, ::flip][:, 0]) > 0.55 * half[0]) & (height < 2)
                    pulses.cover(
                        rows, pulses.surface[rows] + height * np.where(low_ends, 0.62, 1), OTHER
                    )
                continue
            is_hedge = kind < 0.8
            half = np.array([random.uniform(3, 20), random.uniform(0.4, 1.2) if is_hedge else 0.15])
            rows, _ = self._bare(center, half[::flip], GROUND)
            top = random.uniform(0.8, 2.8) * (1 - random.exponential(0.15, len(rows)))
            pulses.cover(rows, pulses.ground[rows] + top, VEGETATION if is_hedge else OTHER)
