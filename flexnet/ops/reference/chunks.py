"""Bounds the memory of a reference, backward pass included."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

CHUNK_VALUES = 1 << 27


def in_chunks(
    compute: Callable[[slice], Tensor], rows: int, values_per_row: int
) -> Iterator[Tensor]:
    """`compute` on slices of the rows. With several, temporaries are recomputed in backward."""
    step = max(1, CHUNK_VALUES // max(values_per_row, 1))
    if rows <= step:
        yield compute(slice(0, rows))
        return
    for first in range(0, rows, step):
        part = slice(first, min(first + step, rows))
        yield (
            checkpoint(compute, part, use_reentrant=False)
            if torch.is_grad_enabled()
            else compute(part)
        )


def by_rows(
    compute: Callable[[slice], Tensor], rows: int, values_per_row: int, dim: int = 0
) -> Tensor:
    parts = list(in_chunks(compute, rows, values_per_row))
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
