"""Exports the 3D LUT that comes nearest to what a model does with one frame."""

import logging
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._files import PathLike, refuse_overwrite, user_path, write_text
from ...errors import InputError
from ...formats.images.files import read_image
from ...formats.images.image import Image, as_floats, at_depth
from ...formats.table import format_of
from ...models.protocols import Plan
from ...store.checkpoint import Checkpoint
from .enhancer import PhotoEnhancer
from .temporal_smoothing import TemporalSmoother

_FIT_PIXELS, _BLOCK = 200_000, 6
_STIFFNESS, _PULL = 0.5, 0.02  # of the corrections: towards their neighbours', and towards 0

log = logging.getLogger(__name__)


class _Held(TemporalSmoother):
    """Gives a second picture what the first got, averaged over its area."""

    def __init__(self) -> None:
        super().__init__(0)
        self.held: dict[str, Any] = {}

    def plan(self, planner: Callable[[Tensor], Plan], thumbnail: Tensor) -> Plan:
        if "plan" in self.held:
            return self.held["plan"]
        plan = planner(thumbnail)
        self.held["plan"] = plan._replace(grids=plan.grids.mean((2, 3), keepdim=True))
        return plan

    def stops(self, stops: float) -> float:
        return self.held.setdefault("stops", stops)


def _enhanced(enhancer: PhotoEnhancer, data: np.ndarray, profile: bytes | None) -> Tensor:
    enhancer.enhance(image := Image(at_depth(data, np.uint16).copy(), icc_profile=profile))
    return torch.from_numpy(as_floats(image.data))


def _corners(colors: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """For (N, 3), the entries (N, 8) that they read, and their shares. Red runs fastest."""
    places = colors * (size - 1)
    low, steps = places.floor().clamp(max=size - 2), torch.tensor(list(product((0, 1), repeat=3)))
    shares = (1 - (places[:, None] - (low[:, None] + steps)).abs()).prod(2)
    return ((low.long()[:, None] + steps) * torch.tensor([1, size, size**2])).sum(2), shares


def _looked_up(table: Tensor, entries: Tensor, shares: Tensor) -> Tensor:
    return torch.nn.functional.embedding_bag(entries, table, mode="sum", per_sample_weights=shares)


def _corrections(entries: Tensor, shares: Tensor, errors: Tensor, size: int) -> Tensor:
    """Least squares, by preconditioned conjugate gradients."""

    def spread(values: Tensor) -> Tensor:
        each = (shares[..., None] * values[:, None]).flatten(0, 1)
        return each.new_zeros(size**3, 3).index_add_(0, entries.flatten(), each)

    def normal(table: Tensor) -> Tensor:
        cube, total = table.view(size, size, size, 3), _PULL * table
        for axis in range(3):
            ends = cube.narrow(axis, 0, 1), cube.narrow(axis, size - 1, 1)
            total -= _STIFFNESS * cube.diff(2, axis, *ends).reshape(-1, 3)
        return total + spread(_looked_up(table, entries, shares))

    scale, left = spread(torch.ones_like(errors)) + 6 * _STIFFNESS, spread(errors)
    table, direction = torch.zeros_like(left), left / scale
    for _ in range(20):
        moved, before = normal(direction), (left.square() / scale).sum() + 1e-30
        step = before / ((direction * moved).sum() + 1e-30)
        table, left = table + step * direction, left - step * moved
        direction = left / scale + (left.square() / scale).sum() / before * direction
    return table


def nearest_lut(enhancer: PhotoEnhancer, frame: Image, size: int) -> tuple[Tensor, Tensor]:
    """(size ** 3, 3), and its errors (n, 3) on pixels of the frame that it was not fitted to.

    Colours that the frame lacks get what the model would do to them there, on average.
    """
    enhancer = enhancer.with_smoother(_Held())
    wanted = _enhanced(enhancer, frame.data, frame.icc_profile).view(-1, 3)
    levels = np.linspace(0, 65535, size).round().astype(np.uint16)
    lattice = np.stack(np.meshgrid(levels, levels, levels, indexing="ij")[::-1], axis=3)
    blocks = lattice.reshape(size**2, size, 3).repeat(_BLOCK, 0).repeat(_BLOCK, 1)  # for denoisers
    middles = slice(_BLOCK // 2, None, _BLOCK)
    table = _enhanced(enhancer, blocks, frame.icc_profile)[middles, middles].reshape(-1, 3)
    rows = np.random.default_rng(0).integers(len(wanted), size=2 * _FIT_PIXELS)
    colors = torch.from_numpy(as_floats(frame.data.reshape(-1, 3)[rows]))
    fitted, checked = (_corners(half, size) for half in colors.chunk(2))
    targets = wanted[rows].chunk(2)
    table += _corrections(*fitted, targets[0] - _looked_up(table, *fitted), size)
    return table.clamp_(0, 1), _looked_up(table, *checked) - targets[1]


def export_cube(
    checkpoint: Checkpoint,
    path: PathLike,
    input: PathLike | None = None,
    size: int = 33,
    **settings: Any,
) -> None:
    """The LUT takes and gives values in the colour space of the photo `input`."""
    if input is None:
        raise InputError("A LUT is fitted to what the model does with one photo. Pass input=PHOTO.")
    if format_of("video", Path(input)):
        raise InputError(f"{input} is a clip. Save one typical frame as a photo, and pass that.")
    if not (isinstance(size, int) and 2 <= size <= 65):
        raise InputError(f"size: expected 2 to 65 points along each axis, got {size!r}.")
    frame, enhancer = read_image(input), PhotoEnhancer.from_checkpoint(checkpoint, **settings)
    refuse_overwrite(user_path(input), Path(path))
    table, errors = nearest_lut(enhancer, frame, size)
    lines = (" ".join(f"{value:.6f}" for value in row) for row in table.tolist())
    write_text(path, "\n".join([f"LUT_3D_SIZE {size}", *lines, ""]))
    mean, psnr = 255 * errors.abs().mean(), -10 * (errors.square().mean() + 1e-10).log10()
    log.info(
        f"On {Path(input).name}, the LUT is {mean:.2f} levels of 255 from the model on average "
        f"({psnr:.1f} dB).{' The rest is local, which no LUT can be.' if mean > 1 else ''}"
    )
