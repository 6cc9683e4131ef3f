"""A network that sees land as a map, and so sees the gaps where no pulse came back."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..store.instantiate import Rebuildable
from . import map_cells
from .map_cells import CELL, COUNT, FLOOR, HIGHEST, LOWEST, squashed

REACH = 64  # cells. Nothing further from a point changes its outputs.
STRIDE = 8  # the coarsest level's cell. Windows start at its multiples, so they agree.
# How far off each cell compares its height: in cells, and for the last two in the third level's.
# The widest join on the way up, since the deeper layers would carry them beyond REACH.
_FINE_RINGS, _COARSE_RINGS, _WIDE_RINGS = (1, 3, 9), (1, 3), (2, 5, 10)
_HEIGHTS = [LOWEST, FLOOR, HIGHEST]  # of a cell, that a point's own is compared with
_PANEL = 320  # cells across, of the land that one window is for
_POINTS_ON_CPU, _POINTS_ON_GPU = 1 << 12, 1 << 17  # at once: for its cache, or for few launches
_CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]

CellsOf = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of a corner and a shape: see `summarise`


class Window(NamedTuple):
    """Some land, as the network has seen it."""

    corner: np.ndarray  # (2), its first cell
    cells: Tensor  # (1, STATISTICS, W, H)
    vectors: Tensor  # (1, C, W, H)


def _panels(places: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Of `rows` (N) in the cells `places` (2, N): groups, each with its first and last cell."""
    first, last = places.min(1), places.max(1)
    axis = (last - first).argmax()
    if last[axis] - first[axis] < _PANEL:
        yield rows, first, last
        return
    is_before = places[axis] <= (first[axis] + last[axis]) // 2
    for half in (is_before, ~is_before):
        yield from _panels(places.compress(half, axis=1), rows[half])


def _rings(floor: Tensor, distances: Sequence[int]) -> list[Tensor]:
    return [map_cells.ring_features(floor, distance) for distance in distances]


def _joined(rasters: list[Tensor]) -> Tensor:
    return torch.cat(rasters, 1).contiguous(memory_format=torch.channels_last)


def _at(rasters: Tensor, numbers: Tensor) -> Tensor:
    """(..., C): the cells of `rasters` (B, C, W, H) with these `numbers` (...)."""
    table = rasters.permute(0, 2, 3, 1).flatten(0, 2)
    return table.index_select(0, numbers.flatten()).unflatten(0, numbers.shape)


def _layer(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, (size - stride) // 2, bias=False)
    norm = nn.BatchNorm2d(outputs, momentum=0.02)
    nn.init.constant_(norm.weight, 0.3 if size > stride else 1)
    return nn.Sequential(conv, norm)


class _Blocks(nn.ModuleList):
    """Residual 3 x 3 convolutions. They carry nothing through land that is not `surveyed`."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__(_layer(width, width, 3) for _ in range(count))

    def forward(self, vectors: Tensor, surveyed: Tensor) -> Tensor:
        mask = F.interpolate(surveyed, vectors.shape[2:]).to(vectors.dtype)
        for layer in self:
            vectors = layer((vectors * mask).relu_()).add_(vectors)
        return vectors


class MapNet(nn.Module, Rebuildable):
    """A U-Net on cells of 2 to 16 m. A point's logits follow from the four cells around it, and
    from its height above each. It takes x, y and z alone, in metres.

    Args:
        widths: the channels of its four levels.
    """

    bytes_per_point = 200

    def __init__(self, num_classes: int, widths: Sequence[int] = (32, 32, 64, 80)) -> None:
        super().__init__()
        first, pairs = widths[0], list(itertools.pairwise(widths))
        rings = map_cells.CHANNELS_PER_RING
        self.enter = _layer(map_cells.OWN_CHANNELS + rings * len(_FINE_RINGS) + 3, first)
        self.enter_coarse = _layer(rings * len(_COARSE_RINGS) + 2, widths[2])
        self.enter_wide = _layer(rings * len(_WIDE_RINGS) + 2, widths[2])
        self.down = nn.ModuleList(_layer(fine, coarse, 2, 2) for fine, coarse in pairs)
        self.blocks = nn.ModuleList(map(_Blocks, widths[1:], (2, 2, 3)))
        self.up = nn.ModuleList(_layer(coarse, fine) for fine, coarse in pairs)
        self.merge = nn.ModuleList(_Blocks(width, 1) for width in widths[:-1])
        self.place, self.hidden = nn.Linear(5, first), nn.Linear(first, first)
        self.head = nn.Linear(first, num_classes)

    def matrices_for_muon(self) -> list[Tensor]:
        return [p for name, p in self.named_parameters() if p.dim() > 1 and "head" not in name]

    def folded(self) -> "MapNet":
        """A copy for evaluation, whose batch norms are part of its convolutions."""
        network = copy.deepcopy(self).eval()
        for layer in [each for each in network.modules() if isinstance(each, nn.Sequential)]:
            conv, norm = cast(tuple[nn.Conv2d, nn.BatchNorm2d], (layer[0], layer.pop(1)))
            layer[0] = nn.utils.fuse_conv_bn_eval(conv, norm)
        return network

    def vectors_of(self, cells: Tensor) -> Tensor:
        """(B, widths[0], W, H) for `cells` (B, STATISTICS, W, H). STRIDE divides W and H."""
        floor, coarse = cells[:, [FLOOR]], map_cells.coarse_floor(cells, 4)
        rise = squashed(floor - F.interpolate(coarse, floor.shape[2:])).nan_to_num_()
        dim = F.interpolate(map_cells.dimness(cells, 2, 4), scale_factor=2)
        fine = [map_cells.own_features(cells), *_rings(floor, _FINE_RINGS), rise, dim]
        near = [*_rings(coarse, _COARSE_RINGS), map_cells.dimness(cells, 4, _COARSE_RINGS[-1])]
        wide = [*_rings(coarse, _WIDE_RINGS), map_cells.dimness(cells, 4, _WIDE_RINGS[-1])]
        surveyed = F.max_pool2d(cells[:, [COUNT]], STRIDE).clamp(max=1)
        levels = [self.enter(_joined(fine))]
        for down, blocks in zip(self.down, self.blocks, strict=True):
            vectors = down(levels[-1].relu())
            if len(levels) == 2:
                vectors = vectors + self.enter_coarse(_joined(near))
            levels.append(blocks(vectors, surveyed))
        levels[2] = levels[2] + self.enter_wide(_joined(wide))
        vectors = levels.pop()
        for up, merge in zip(self.up[::-1], self.merge[::-1], strict=True):
            vectors = F.interpolate(up(vectors.relu()), scale_factor=2).add_(levels.pop())
            vectors = merge(vectors, surveyed)
        return vectors

    def _hidden(self, vectors: Tensor, rises: Tensor, steps: Tensor) -> Tensor:
        """For points that are `rises` (..., 3) above a cell's heights, `steps` (..., 2) aside."""
        place = self.place(torch.cat([squashed(rises).nan_to_num_(), steps], -1))
        return self.hidden(place.add_(vectors).relu_()).relu_()

    def logits_at(
        self, cells: Tensor, vectors: Tensor, points: Tensor, window: Tensor, blend: bool = True
    ) -> Tensor:
        """(N, classes). `points` (N, 3) count from the corner of each one's `window` (N).

        Without `blend`, only a point's own cell is asked, for a quarter of the work.
        """
        width, height = cells.shape[2:]
        places = points[:, None, :2] / CELL - 0.5
        around = places.floor() + places.new_tensor(_CORNERS) if blend else (places + 0.5).floor()
        inside = around.clamp(min=0).minimum(places.new_tensor([width - 1, height - 1]))
        (x, y), steps = inside.long().unbind(2), places - around
        rows = (window[:, None] * width + x) * height + y
        heights = _at(cells, rows)[..., _HEIGHTS]
        along, across = ((1 - steps.abs()) * (inside == around)).unbind(2)
        weights = along * across * ~heights[..., 0].isnan()
        weights /= weights.sum(1, keepdim=True).clamp(min=1e-6)
        hidden = self._hidden(_at(vectors, rows), points[:, None, 2:] - heights, steps)
        return self.head((hidden * weights[..., None]).sum(1))

    def windows(self, xyz: np.ndarray, cells_of: CellsOf) -> Iterator[tuple[np.ndarray, Window]]:
        """Groups of the rows of `xyz` (N, 3), each with a window that has all that it needs."""
        places = np.floor(np.divide(xyz[:, :2].T, CELL, order="C")).astype(np.int64)
        for rows, first, last in _panels(places, np.arange(len(xyz))):
            low = (first - REACH) // STRIDE * STRIDE
            cells = cells_of(low, ((last + REACH) // STRIDE + 1) * STRIDE - low)
            if not cells[COUNT].any():
                continue
            used = [np.flatnonzero(cells[COUNT].any(1 - axis)) // STRIDE for axis in (0, 1)]
            start, end = (STRIDE * np.array([each[at] for each in used]) for at in (0, -1))
            cells = cells[None, :, start[0] : end[0] + STRIDE, start[1] : end[1] + STRIDE]
            seen = torch.from_numpy(cells).to(self.head.weight.device)
            yield rows, Window(low + start, _joined([seen]), self.vectors_of(seen))

    def logits_of_cells(self, window: Window, numbers: Tensor, height: int) -> Tensor:
        """(n, classes) for a point in the middle of each of n cells, at its FLOOR or HIGHEST."""
        cells, vectors = (_at(raster, numbers) for raster in (window.cells, window.vectors))
        rises = cells[:, [height]] - cells[:, _HEIGHTS]
        return self.head(self._hidden(vectors, rises, torch.zeros_like(rises[:, :2])))

    def logits_in(self, window: Window, xyz: np.ndarray, blend: bool = True) -> Tensor:
        """(N, classes) for points (N, 3) that it was made for."""
        points = torch.from_numpy(xyz - [*(CELL * window.corner), 0]).to(window.cells)
        logits = []
        for part in points.split(_POINTS_ON_CPU if points.is_cpu else _POINTS_ON_GPU):
            first = part.new_zeros(len(part), dtype=torch.long)
            logits.append(self.logits_at(window.cells, window.vectors, part, first, blend))
        return torch.cat(logits)

    def forward(self, points: Tensor, features: Tensor, offsets: Tensor | None = None) -> Tensor:
        """(N, classes) for packed clouds, as a backbone takes them."""
        logits = self.head.weight.new_zeros(len(points), self.head.out_features)
        ends = [0, len(points)] if offsets is None else offsets.unique().tolist()
        for first, last in itertools.pairwise(ends if len(points) else []):
            xyz = points[first:last].cpu().double().numpy()
            for rows, window in self.windows(xyz, functools.partial(map_cells.summarise, [xyz])):
                logits[first + rows] = self.logits_in(window, xyz[rows]).to(logits.dtype)
        return logits
