"""The level of a body of water: one for a lake, and one that only falls for a river."""

from typing import NamedTuple

import numpy as np

from ..store import grouped

_RIPPLE = 0.03  # metres. A level stays until it is this far off.
_OPEN_WATER, _TIDE = 0.5, 1.0  # with banks along less of its edge, it may differ by so many metres


class Soundings(NamedTuple):
    """Places are in cells, and heights in metres."""

    nodes: np.ndarray  # (N, 2), evenly over the water
    step: float  # between them
    surface: np.ndarray  # (N): the height of the water's returns there, or NaN
    banks: np.ndarray  # (B, 3): the ground along its edge
    banked: float  # the share of its edge that has them

    @property
    def has_returns(self) -> bool:
        return bool(np.isfinite(self.surface).mean() > 0.05 or len(self.banks) == 0)

    @property
    def known(self) -> np.ndarray:
        """(n, 3): its returns, or else its banks."""
        if not self.has_returns:
            return self.banks
        return np.column_stack([self.nodes, self.surface])[np.isfinite(self.surface)]

    def _by_square(self, resolution: float, *shares: float) -> np.ndarray:
        """(n, 2 + shares): the middle of each square of 10 m, and quantiles of its heights."""
        known, size = self.known, max(3 * self.step, 10 / resolution)
        if len(known) == 0:
            return np.zeros((0, 2 + len(shares)))
        squares, rows = grouped(*np.floor(known[:, :2] / size).T)
        heights = [_quantiles(rows, known[:, 2], share, len(squares)) for share in shares]
        return np.column_stack([(squares + 0.5) * size, *heights])

    def samples(self, resolution: float) -> np.ndarray:
        """(n, 3): its height in each square."""
        return self._by_square(resolution, 0.5 if self.has_returns else 0.25)

    def calm(self, resolution: float) -> float:
        """How far the `samples` of one level may differ. Where there are waves, there is swell."""
        if not self.has_returns:
            return 0.3
        _, _, troughs, crests = self._by_square(resolution, 0.1, 0.9).T
        return max(0.1, float(np.median(crests - troughs)))


def _quantiles(groups: np.ndarray, values: np.ndarray, share: float, count: int) -> np.ndarray:
    """(count): that quantile of each group's finite values; NaN for a group that has none."""
    groups, values = groups[np.isfinite(values)], values[np.isfinite(values)]
    sizes, ordered = np.bincount(groups, minlength=count), values[np.lexsort((values, groups))]
    places = sizes.cumsum() - sizes + ((sizes - 1) * share).round().astype(int)
    return np.where(sizes > 0, np.append(ordered, np.nan)[places.clip(0, len(ordered))], np.nan)


def _level(surface: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """That of the returns, but not above the low part of the banks, as far as that is credible."""
    return np.where(np.isnan(surface), bank, np.fmin(surface, np.fmax(bank, surface - 0.1)))


def _river(water: Soundings, samples: np.ndarray, calm: float) -> np.ndarray | None:
    """Cuts it into cross-sections, by the way from its mouth. None if it does not fall that way."""
    from scipy import sparse, spatial
    from scipy.sparse import csgraph

    finder, count = spatial.cKDTree(water.nodes), len(water.nodes)
    lengths, ends = (each[:, 1:].ravel() for each in finder.query(water.nodes, min(9, count)))
    starts = np.arange(count).repeat(len(ends) // count)
    graph = sparse.csr_array((lengths, (starts, ends)), (count, count))
    sampled = finder.query(samples[:, :2])[1]
    from_source = csgraph.dijkstra(graph, False, sampled[samples[:, 2].argmax()])
    heights, is_reached = samples[:, 2], np.isfinite(from_source)
    is_low = heights[spatial.cKDTree(samples[:, :2]).query(water.nodes)[1]] <= np.percentile(
        heights, 25
    )
    way = csgraph.dijkstra(graph, False, np.where(is_reached, from_source * is_low, -1).argmax())
    nearest = spatial.cKDTree(water.nodes[is_reached]).query(water.nodes[~is_reached])[1]
    way[~is_reached] = way[is_reached][nearest]
    follows_the_way = np.ptp(way[sampled]) > 0 and np.corrcoef(way[sampled], heights)[0, 1] > 0.6
    if not follows_the_way and np.ptp(heights) < 5 * calm:  # as waves and tides do not
        return None
    stage = (way // (3 * water.step)).astype(int)
    is_across = stage[starts] == stage[ends]
    across = sparse.csr_array(
        (lengths[is_across], (starts[is_across], ends[is_across])), (count, count)
    )
    total, section = csgraph.connected_components(across, False)
    bank = _quantiles(section[finder.query(water.banks[:, :2])[1]], water.banks[:, 2], 0.1, total)
    surface = _quantiles(section, water.surface, 0.5, total)
    # Without returns, it is known only to lie below its banks and below all that is upstream.
    order = np.argsort(way[sampled])
    lowest_upstream = np.minimum.accumulate(heights[order][::-1])[::-1]
    expected = np.interp(_quantiles(section, way, 0.5, total), way[sampled][order], lowest_upstream)
    own = np.where(np.isnan(surface), np.fmin(bank, expected), _level(surface, bank))
    pairs = np.concatenate([[starts, ends], [ends, starts]], axis=1)
    pairs = pairs[:, stage[pairs[0]] < stage[pairs[1]]]
    links = np.unique(np.stack([stage[pairs[1]], *section[pairs]]), axis=1)
    levels, has_outlet = own.copy(), np.zeros(total, bool)
    for (
        _,
        below,
        above,
    ) in links.T.tolist():  # upstream, so that an odd backwater harms nothing else
        floor = max(levels[below], levels[above]) if has_outlet[above] else levels[below]
        levels[above] = own[above] if own[above] > floor + _RIPPLE else floor
        has_outlet[above] = True
    return levels[section]


def levels_of(water: Soundings, resolution: float) -> float | np.ndarray:
    """A lake's level, or a river's at each node (N). NaN if nothing shows it."""
    if len(samples := water.samples(resolution)) == 0:
        return np.nan
    calm, fall = water.calm(resolution), np.ptp(np.percentile(samples[:, 2], [5, 95]))
    is_sloping = fall > max(calm, _TIDE * (water.banked < _OPEN_WATER)) and len(water.nodes) > 9
    levels = _river(water, samples, calm) if is_sloping else None
    if levels is not None and np.ptp(levels) > calm / 2:  # or else only some banks were high
        return levels
    surface = _quantiles(np.zeros(len(water.nodes), int), water.surface, 0.5, 1)
    return float(
        _level(surface, _quantiles(np.zeros(len(water.banks), int), water.banks[:, 2], 0.05, 1))[0]
    )
