"""Carries what was decided about one frame over to the next, so that a clip does not flicker."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from ...models.protocols import Plan

_PLANS_APART = 0.1  # of the time constant. The network need not see the frames between.


def is_cut(before: Tensor, after: Tensor) -> bool:
    """Of two small pictures. Relative to their level and contrast, so that it works in the dark."""
    change, level = (before - after).abs().mean(), (before + after).mean() / 2 + 0.002
    contrast = (before - before.mean((2, 3), keepdim=True)).abs().mean()
    return bool(change > 0.25 * level or change > 0.7 * contrast + 0.06 * level)


class TemporalSmoother:
    """A running mean with the time constant `seconds`, which starts anew at each cut.

    Before each frame, set `elapsed`, and call `fade_to`. `turns` are the quarter turns that make
    the frames upright.
    """

    def __init__(self, seconds: float, elapsed: float = 1 / 25, turns: int = 0) -> None:
        self.seconds, self.elapsed, self.turns = seconds, elapsed, turns
        self._picture: Tensor | None = None
        self._means: dict[str, Tensor] = {}
        self._latest: Plan | None = None
        self._other: TemporalSmoother | None = None
        self._age = 0.0  # of that plan, in seconds
        self._dim, self._gained = 1.0, 0.0

    def fade_to(self, dim: float) -> None:
        """A frame that a fade has dimmed has lost detail to rounding, and counts for less."""
        self._gained = 1 - (self._dim / dim) ** 2 if dim > self._dim else 0
        self._dim = dim

    def for_other_view(self) -> "TemporalSmoother":
        """A second one at the same point of the clip, for a panorama's half turn."""
        other = self._other = self._other or TemporalSmoother(self.seconds)
        other.elapsed, other.turns = self.elapsed, self.turns
        other._dim, other._gained = self._dim, self._gained
        return other

    def _mean(self, name: str, value: Tensor) -> Tensor:
        if name in self._means and self.seconds:
            usual = -math.expm1(-self.elapsed / self.seconds) * self._dim**2
            value = self._means[name].lerp(value, max(usual, self._gained))
        self._means[name] = value
        return value

    def look_at(self, thumbnail: Tensor) -> None:
        picture = F.adaptive_avg_pool2d(thumbnail, 16)
        if self._picture is not None and self._dim > 0.6 and is_cut(self._picture, picture):
            self._means, self._latest = {}, None
        self._picture = picture

    def plan(self, planner: Callable[[Tensor], Plan], thumbnail: Tensor) -> Plan:
        self._age += self.elapsed
        is_due = self._gained or self._age >= _PLANS_APART * self.seconds
        # Lit parts are found anew in each frame. Averaged, a moving beam would leave a dark trail.
        if self._latest is None or is_due or self._latest.excess is not None:
            self._latest, self._age = planner(thumbnail.rot90(self.turns, (2, 3))), 0.0
        new = self._latest
        return Plan(
            self._mean("grids", new.grids.float().rot90(-self.turns, (2, 3))),
            self._mean("gain", new.gain.log()).exp(),
            None if new.look is None else self._mean("look", new.look),
            None if new.excess is None else new.excess.rot90(-self.turns, (1, 2)),
        )

    def with_mean_noise(self, plan: Plan) -> Plan:
        return plan if plan.noise is None else plan._replace(noise=self._mean("noise", plan.noise))

    def stops(self, stops: float) -> float:
        return float(self._mean("stops", torch.tensor(stops, device="cpu")))
