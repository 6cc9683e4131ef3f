"""References for the ops over a neighbour table (M, K). An index out of range is missing."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from .chunks import by_rows, in_chunks


def _slots(table: Tensor, sources: int) -> tuple[Tensor, Tensor]:
    """The table with missing slots pointing at row `sources`, and which slots are real."""
    real = (table >= 0) & (table < sources)
    return table.long().masked_fill(~real, sources), real


def _with_spare_row(values: Tensor, fill: float = 0) -> Tensor:
    return F.pad(values, (0, 0, 0, 1), value=fill)


def _factors(positions: Tensor, rows: Tensor, real: Tensor, centers: Tensor) -> Tensor:
    """[offset, 1] for each slot, as (M, K, Dp + 1); zero in a missing one."""
    offsets = _with_spare_row(positions)[rows] - centers[:, None]
    return F.pad(offsets, (0, 1), value=1).where(real[..., None], 0)


def flex_conv(
    features: Tensor,
    positions: Tensor,
    neighbors: Tensor,
    theta: Tensor,
    bias: Tensor,
    centers: Tensor | None = None,
) -> Tensor:
    origins = positions if centers is None else centers
    rows, real = _slots(neighbors, len(features))
    weights, values = torch.cat([theta, bias[None]]), _with_spare_row(features)

    def compute(part: slice) -> Tensor:
        factors = _factors(positions, rows[part], real[part], origins[part])
        moments = factors.transpose(1, 2) @ values[rows[part]]
        if weights.dim() == 2:
            return (moments * weights).sum(1)
        return moments.flatten(1) @ weights.flatten(0, 1)

    return by_rows(compute, len(rows), rows.shape[1] * features.shape[1])


def flex_conv_transpose(
    features: Tensor,
    positions: Tensor,
    neighbors: Tensor,
    theta: Tensor,
    bias: Tensor,
    centers: Tensor | None = None,
) -> Tensor:
    origins = positions if centers is None else centers
    rows, real = _slots(neighbors, len(positions))
    weights = torch.cat([theta, bias[None]])
    blank = features.new_zeros(len(positions) + 1, weights.shape[-1])

    def compute(part: slice) -> Tensor:
        formula = "mc,pc->mpc" if weights.dim() == 2 else "mc,pco->mpo"
        mixed = torch.einsum(formula, features[part], weights)
        sent = _factors(positions, rows[part], real[part], origins[part]) @ mixed
        return blank.index_add(0, rows[part].flatten(), sent.flatten(0, 1))

    return sum(in_chunks(compute, len(rows), rows.shape[1] * weights.shape[-1]), blank)[:-1]


def max_pool(
    features: Tensor, neighbors: Tensor, transposed_rows: int | None = None
) -> tuple[Tensor, Tensor]:
    """Maxima and their source rows. With `transposed_rows`, row m sends to its neighbours."""
    targets = len(neighbors) if transposed_rows is None else transposed_rows
    sources, channels = features.shape
    rows, real = _slots(neighbors, sources if transposed_rows is None else targets)
    values = _with_spare_row(features.detach(), -math.inf)
    winners = rows.new_full((targets, channels), sources)
    if transposed_rows is None:
        best = values.new_zeros(targets, channels)
        for slot, exists in zip(rows.T, real.T, strict=True):
            offered = values[slot]
            better = (offered > best) | (offered.isnan() & ~best.isnan()) | (winners == sources)
            better &= exists[:, None]
            best, winners = offered.where(better, best), slot[:, None].where(better, winners)
    else:
        best = values.new_full((targets + 1, channels), -math.inf)
        winners = F.pad(winners, (0, 0, 0, 1))
        slots = [slot[:, None].expand(-1, channels) for slot in rows.T]
        for slot in slots:
            best.scatter_reduce_(0, slot, values[:-1], "amax")
        own = torch.arange(sources, device=rows.device)[:, None]
        for slot in slots:
            wins = (values[:-1] == best.gather(0, slot)) | values[:-1].isnan()
            winners.scatter_reduce_(0, slot, own.where(wins, sources), "amin")
        winners = winners[:-1]
    maxima = _with_spare_row(features).gather(0, winners)
    return maxima, winners.masked_fill(winners == sources, -1).int()


def sum_pool(
    features: Tensor, neighbors: Tensor, mean: bool = False, transposed_rows: int | None = None
) -> Tensor:
    """With `transposed_rows`, row m sends its features to its neighbours."""
    values = F.pad(features, (0, 1), value=1)  # the last channel counts
    if transposed_rows is None:
        values, total = _with_spare_row(values), values.new_zeros(len(neighbors), values.shape[1])
        for slot in _slots(neighbors, len(features))[0].T:
            total = total + values[slot]
    else:
        total = values.new_zeros(transposed_rows + 1, values.shape[1])
        for slot in _slots(neighbors, transposed_rows)[0].T:
            total = total.index_add(0, slot, values)
        total = total[:-1]
    return total[:, :-1] / total[:, -1:].clamp(min=1) if mean else total[:, :-1]


def local_geometry(positions: Tensor, neighbors: Tensor) -> Tensor:
    """The values that ops/pooling/geometry.h lists, as (N, 16)."""
    rows, real = _slots(neighbors, len(positions))

    def compute(part: slice) -> Tensor:
        offsets = _factors(positions, rows[part], real[part], positions[part])[..., :3]
        count = real[part].sum(1, keepdim=True).clamp(min=1)
        mean, reach = offsets.sum(1) / count, offsets.square().sum((1, 2)) / count[:, 0]
        spread = offsets.mT @ offsets / count[..., None] - mean[:, :, None] * mean[:, None]
        spread = spread + torch.diag_embed((1e-4 * (1 + reach))[:, None].expand(-1, 3))
        adjugate = torch.linalg.cross(spread.roll(-1, 1), spread.roll(-2, 1))
        xx, yy, zz = spread.diagonal(dim1=1, dim2=2).unbind(1)
        trace, adjugate_trace = xx + yy + zz, adjugate.diagonal(dim1=1, dim2=2).sum(1)
        normal = adjugate[:, 2] / adjugate_trace[:, None]
        heights = F.pad(offsets[..., 2], (0, 1))
        values = [
            *mean.unbind(1),
            heights.amin(1),
            heights.amax(1),
            reach.sqrt(),
            zz.sqrt(),
            (xx + yy).sqrt(),
            (spread[:, 2] * normal).sum(1).clamp(min=0).sqrt(),
            adjugate_trace.sqrt() / trace,
            *normal.unbind(1),
            (normal * mean).sum(1),
            (xx - yy) / trace,
            spread[:, 0, 1] / trace,
        ]
        return torch.stack(values, dim=1)

    return by_rows(compute, len(rows), rows.shape[1] * 16)
