"""What `MapNet` sees of a scan: a few statistics for each square cell, empty ones included."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

CELL = 2.0  # metres
# The floor is the layer of points just above a cell's lowest. An empty cell has NaN for heights.
COUNT, FLOOR_COUNT, FLOOR_SPREAD, LOWEST, FLOOR, MEAN, HIGHEST = range(STATISTICS := 7)
FLOOR_DEPTH = 0.35
_RIPPLE = 0.02  # metres. Differences in height count linearly below this, and by their ratio above.
_DIRECTIONS = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]
OWN_CHANNELS, CHANNELS_PER_RING = 8, len(_DIRECTIONS) + 4


def cell_numbers(xyz: np.ndarray, corner: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(N): each point's cell in a flattened raster that starts at the cell `corner` (2).

    A point outside it gets the number after the last.
    """
    x, y = ((np.floor(xyz[:, at] / CELL) - corner[at]).astype(np.intp) for at in (0, 1))
    numbers = x * shape[1] + y
    if len(xyz) and (min(x.min(), y.min()) < 0 or x.max() >= shape[0] or y.max() >= shape[1]):
        numbers[(x < 0) | (y < 0) | (x >= shape[0]) | (y >= shape[1])] = shape[0] * shape[1]
    return numbers


def summarise(chunks: Sequence[np.ndarray], corner: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(STATISTICS, *shape) float32, of points that come in `chunks` (n, 3), in metres."""
    size = shape[0] * shape[1] + 1
    count, total, floor_count, floor_total, floor_squares = np.zeros((5, size))
    lowest, highest = np.full(size, np.inf), np.full(size, -np.inf)

    def placed(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return cell_numbers(xyz, corner, shape), xyz[:, 2].astype(np.float64)

    only = [placed(chunks[0])] if len(chunks) == 1 else None
    for cell, z in only or map(placed, chunks):
        np.minimum.at(lowest, cell, z)
        np.maximum.at(highest, cell, z)
        count += np.bincount(cell, minlength=size)
        total += np.bincount(cell, z, size)
    for cell, z in only or map(placed, chunks):
        rise = z - lowest.take(cell)
        rows = np.flatnonzero(rise < FLOOR_DEPTH)
        cell, rise = cell.take(rows), rise.take(rows)
        floor_count += np.bincount(cell, minlength=size)
        floor_total += np.bincount(cell, rise, size)
        floor_squares += np.bincount(cell, rise * rise, size)
    rise = floor_total / floor_count.clip(1)
    spread = np.sqrt((floor_squares / floor_count.clip(1) - rise * rise).clip(0))
    heights = np.where(count > 0, [lowest, lowest + rise, total / count.clip(1), highest], np.nan)
    cells = np.vstack([count, floor_count, spread, heights], dtype=np.float32)
    return cells[:, :-1].reshape(STATISTICS, *shape)


def squashed(differences: Tensor) -> Tensor:
    """Differences in height, on a scale that shows both centimetres and tens of metres."""
    return differences.abs().div_(_RIPPLE).log1p_().div_(3).copysign_(differences)


def own_features(cells: Tensor) -> Tensor:
    """(B, OWN_CHANNELS, W, H) for `cells` (B, STATISTICS, W, H). They are 0 in an empty cell."""
    counts, floor = cells[:, :FLOOR_SPREAD], cells[:, [FLOOR]]
    heights = cells[:, [LOWEST, MEAN, HIGHEST]] - floor
    heights = squashed(torch.cat([heights, 3 * cells[:, [FLOOR_SPREAD]]], 1)).nan_to_num_()
    share = counts[:, 1:] / counts[:, :1].clamp(min=1)
    return torch.cat([counts[:, :1].clamp(max=1), counts.log1p() / 3, share, heights], 1)


def coarse_floor(cells: Tensor, size: int) -> Tensor:
    """(B, 1, W / size, H / size): the mean of the floors that lie near a block's lowest."""
    floor = cells[:, [FLOOR]]
    lowest = -F.max_pool2d(-floor.nan_to_num(torch.inf), size)
    rise = floor - F.interpolate(lowest, scale_factor=size)
    weights = (rise < FLOOR_DEPTH) * cells[:, [FLOOR_COUNT]].sqrt()
    return lowest + F.avg_pool2d(rise.nan_to_num_() * weights, size) / F.avg_pool2d(weights, size)


def dimness(cells: Tensor, size: int, reach: int) -> Tensor:
    """(B, 2, W / size, H / size): how few returns a block gives in all, and from its floor, against
    the best floor within `reach` blocks."""
    counts = F.avg_pool2d(cells[:, [COUNT, FLOOR_COUNT]], size).add_(0.1).log_()
    best = counts[:, 1:]
    for window, padding in ((2 * reach + 1, 1), (reach, 0)), ((1, 2 * reach + 1), (0, reach)):
        best = F.max_pool2d(best, window, 1, padding)
    return best - counts


def ring_features(floor: Tensor, distance: int) -> Tensor:
    """(B, CHANNELS_PER_RING, W, H): how `floor` (B, 1, W, H) lies to the eight cells so far off.

    Beside the eight differences: their least and greatest, the share that is known, and how level.
    """
    padded, (width, height) = F.pad(floor, [distance] * 4, value=torch.nan), floor.shape[2:]
    starts = ((distance * (1 + x), distance * (1 + y)) for x, y in _DIRECTIONS)
    around = torch.cat([padded[..., x : x + width, y : y + height] for x, y in starts], 1)
    rises = squashed(around.sub_(floor))
    known = (0 * rises).add_(1).nan_to_num_().mean(1, True)
    level = rises.abs().mul_(-2).exp_().nan_to_num_().mean(1, True).div_(known + 0.01)
    rises.nan_to_num_()
    return torch.cat([rises, rises.amin(1, True), rises.amax(1, True), known, level], 1)
