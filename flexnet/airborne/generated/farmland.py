"""Generated dry land that looks like water: fields, marshes, sports grounds and car parks."""

import numpy as np

from .channels import Banks, dig
from .pulses import GROUND, Pulses
from .relief import Waves, heading, log_uniform, ramp


def _strips(pulses: Pulses, places: np.ndarray, usual: float) -> tuple[np.ndarray, ...]:
    """For `places` (N) on a line: the strip that each is in, the nearest border, and how far."""
    widths = usual * pulses.random.uniform(0.5, 1.5, int(2 * np.ptp(places) / usual) + 4)
    borders = (places.min() - widths[0] * pulses.random.random() + widths.cumsum()) - widths[0]
    strip = np.searchsorted(borders, places).clip(1) - 1
    behind, ahead = places - borders.take(strip), borders.take(strip + 1) - places
    return strip, strip + (ahead < behind), np.minimum(behind, ahead).astype(np.float32)


def add_fields(pulses: Pulses, is_flat: bool) -> None:
    """Parcels, each with its own level, furrows and crop. Between them are ditches or dykes."""
    random, count = pulses.random, len(pulses.xy)
    u, v = heading(random) @ pulses.xy.T
    column, u_border, u_gap = _strips(pulses, u, log_uniform(random, 20, 200))
    row, v_border, v_gap = _strips(pulses, v, log_uniform(random, 50, 400))
    parcel = column * (row.max() + 1) + row

    def each(low: float, high: float, share: float = 1) -> np.ndarray:
        """(N): a value for that `share` of the parcels, and 0 for the others."""
        values = np.exp(random.uniform(np.log(low), np.log(high), parcel.max() + 1))
        return (values * (random.random(len(values)) < share)).astype(np.float32).take(parcel)

    z, gap = pulses.ground.copy(), np.minimum(u_gap, v_gap)
    if is_flat and random.random() < 0.35:  # levelled, as for rice
        means = np.bincount(parcel, z) / np.bincount(parcel).clip(1)
        z += (means.take(parcel) - z) * random.uniform(0.6, 1)
    z += (each(0.02, 0.3, 0.4) - each(0.02, 0.4, 0.3)) * ramp(gap / log_uniform(random, 1, 20))
    z += each(0.01, 0.08, 0.4) * np.sin(2 * np.pi * u / each(0.7, 15))
    z += each(0.005, 0.05, 0.6) * random.standard_normal(count, np.float32)
    if random.random() < 0.35:
        height, top = log_uniform(random, 0.2, 2.5), log_uniform(random, 0.3, 4)
        z += height * ramp(1 - (gap - top) / (height * random.uniform(1, 3)))
    pulses.set_ground(z)
    if is_flat and random.random() < 0.6:
        halves = log_uniform(random, 0.4, 2.5) * random.uniform(0.6, 1.6, (2, 64))
        halves[random.random((2, 64)) < 0.4] = -1000
        inside = np.maximum(halves[0, u_border % 64] - u_gap, halves[1, v_border % 64] - v_gap)
        _add_ditches(pulses, inside.astype(np.float32))
    is_dry = pulses.classes == GROUND
    pulses.is_dark |= is_dry & (random.random(count) < each(0.1, 0.7, 0.06))  # wet, black soil
    crop = each(0.2, 2.5, 0.2) * (is_dry & (gap > 3) & (random.random(count) < each(0.3, 1)))
    tops = pulses.ground + crop * (1 - random.exponential(0.1, count))
    pulses.add_plants(np.where(crop > 0, tops, np.nan), random.uniform(0.6, 1))


def _add_ditches(pulses: Pulses, inside: np.ndarray) -> None:
    random = pulses.random
    # A dam leads into each field.
    inside -= 6 * ramp(2 * Waves(random, 15, 60, 5, 0)(pulses.xy) - 3)
    if (inside > 0).sum() < 10 or (pulses.classes != GROUND).any():
        return
    banks = Banks(log_uniform(random, 0.2, 1.5), random.uniform(0.4, 1.5))
    is_wet = random.random() < 0.55
    level = np.quantile(pulses.ground[inside > 0], 0.05) if is_wet else pulses.ground
    if not is_wet:  # its sides meet at the bottom
        inside = inside - inside.max() * random.uniform(0.5, 1)
    dig(pulses, inside, level - banks.height, banks, is_wet)


def add_marsh(pulses: Pulses) -> None:
    """Peat that has filled the hollows to one level. It is wet enough to lose pulses."""
    random, count = pulses.random, len(pulses.xy)
    level = np.quantile(pulses.ground, random.uniform(0.15, 0.9))
    is_marsh = (pulses.ground < level) & (pulses.classes == GROUND)
    tussocks = Waves(random, 1, log_uniform(random, 15, 150), 10, random.uniform(0.2, 0.8))
    peat = level + log_uniform(random, 0.025, 0.12) * tussocks(pulses.xy)
    peat += random.exponential(log_uniform(random, 0.02, 0.15), count)  # sedge
    peat += log_uniform(random, 0.005, 0.2) * (pulses.ground - level)
    pulses.set_ground(np.where(is_marsh, peat, pulses.ground))
    lost = random.choice([0, random.uniform(0, 0.5)]) * (1 + Waves(random, 4, 60)(pulses.xy))
    pulses.is_dark |= is_marsh & (random.random(count) < lost)


def add_paving(pulses: Pulses) -> None:
    """A pitch, a car park, a road or a runway, which may be sunk, and may be fresh black tar."""
    random = pulses.random
    u, v = heading(random) @ (pulses.xy - random.choice(pulses.xy)).T
    half_width = log_uniform(random, 2.5, 40)
    half_length = random.choice([1000, half_width * random.uniform(1, 3)])
    inside = np.minimum(half_length - np.abs(u), half_width - np.abs(v))
    if (inside > 0).sum() < 10 or (pulses.classes[inside > -5] != GROUND).any():
        return
    along, ground = u[inside > 0], pulses.ground[inside > 0]
    grade = np.cov(along, ground)[0, 1] / max(float(along.var()), 1) * (half_length > 200)
    fall = log_uniform(random, 0.002, 0.025) * (np.abs(v) if random.random() < 0.5 else v)
    top = np.median(ground - grade * along) + grade * u - fall
    top += random.choice([0, 0, -1, -1, 1]) * log_uniform(random, 0.1, 3)
    top += log_uniform(random, 0.002, 0.02) * Waves(random, 5, 60)(pulses.xy)
    share = ramp(1 + inside / (0.1 + np.abs(top - pulses.ground) * random.choice([0, 1.5, 4])))
    pulses.set_ground(pulses.ground + share * (top - pulses.ground))
    if random.random() < 0.3:
        odds = log_uniform(random, 0.03, 0.7) * (1 + 0.5 * Waves(random, 3, 60)(pulses.xy))
        pulses.is_dark |= (inside > 0) & (random.random(len(u)) > odds)
