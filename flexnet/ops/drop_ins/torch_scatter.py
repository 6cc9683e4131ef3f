"""torch_scatter's reductions: by an `index` in any order, a sorted one, or segment ends.

A place that gets nothing is 0, and its arg is the length of `src`. Of equal extremes, the first is
the arg, and gets the whole gradient.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._internal import checks
from ..neighborhood import Neighborhood
from ..pooling import max_pool_with_indices, sum_pool

Reduced = tuple[Tensor, Tensor | None]  # the values, and for an extreme its arg
_EXTREMES = "max", "min"


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """`src` in the shape of `other`. A vector lies along `dim`, and anything else at the front."""
    front = (1,) * (dim % other.dim()) if src.dim() == 1 else ()
    back = (1,) * (other.dim() - len(front) - src.dim())
    return src.view((*front, *src.shape, *back)).expand(other.shape)


def _by_torch(rows: Tensor, groups: Tensor, count: int, how: str) -> Reduced:
    """For what the kernels do not take, such as whole numbers."""
    blank = rows.new_zeros(count, rows.shape[1])
    if how not in _EXTREMES:
        return blank.index_add(0, groups, rows), None
    index, length = groups[:, None].expand_as(rows), len(rows)
    extremes = blank.scatter_reduce(0, index, rows.detach(), f"a{how}", include_self=False)
    places = torch.arange(length, device=rows.device)[:, None].where(
        rows == extremes[groups], length
    )
    args = torch.full_like(blank, length, dtype=torch.int64).scatter_reduce(
        0, index, places, "amin"
    )
    return torch.cat([rows, rows.new_zeros(1, rows.shape[1])]).gather(0, args), args


def _reduce_rows(rows: Tensor, groups: Tensor, count: int, how: str, with_args: bool) -> Reduced:
    """(count, C) for `rows` (E, C) in `groups` (E)."""
    if rows.dtype in (torch.float16, torch.bfloat16):
        values, args = _reduce_rows(rows.float(), groups, count, how, with_args)
        return values.to(rows.dtype), args
    if rows.dtype not in (torch.float32, torch.float64) or rows.numel() == 0:
        return _by_torch(rows, groups, count, how)
    # The kernels would take -1 for a missing index, where it is a mistake.
    members = Neighborhood(groups.where(groups >= 0, count)[:, None], count).transpose()
    if how not in _EXTREMES:
        return sum_pool(rows, members), None
    values, found = max_pool_with_indices(rows if how == "max" else -rows, members)
    args = found.long().masked_fill_(found < 0, len(rows)) if with_args else None
    return values if how == "max" else 0 - values, args


def _reduce(src: Tensor, index: Tensor, dim: int, count: int, how: str, with_args: bool) -> Reduced:
    moved, index = src.movedim(dim, 0), broadcast(index, src, dim).movedim(dim, 0)
    length, width = moved.shape[0], math.prod(moved.shape[1:])
    others = zip(index.shape[1:], index.stride()[1:], strict=True)
    if width and all(size == 1 or stride == 0 for size, stride in others):
        groups = index.as_strided([length], index.stride()[:1])
        values, args = _reduce_rows(moved.reshape(length, width), groups, count, how, with_args)
    else:  # each column has groups of its own
        groups = index.reshape(length, width) * width + torch.arange(width, device=src.device)
        flat = moved.reshape(-1, 1), groups.flatten(), count * width
        values, args = _reduce_rows(*flat, how, with_args)
        args = None if args is None else args // max(width, 1)

    def shaped(rows: Tensor) -> Tensor:
        return rows.view(count, *moved.shape[1:]).movedim(0, dim).contiguous()

    return shaped(values), None if args is None else shaped(args)


def _count(index: Tensor, dim: int, out: Tensor | None, dim_size: int | None) -> int:
    checks.indices("index", index)
    if out is not None:
        return out.shape[dim]
    if dim_size is not None:
        return int(dim_size)
    return int(index.max()) + 1 if index.numel() else 0


def _sizes(index: Tensor, like: Tensor, dim: int) -> Tensor:
    """How many go to each place of the result `like`."""
    along = min(dim % like.dim(), index.dim() - 1)
    shape = *index.shape[:along], like.shape[dim], *index.shape[along + 1 :]
    sizes = index.new_zeros(shape).scatter_add_(along, index.long(), torch.ones_like(index))
    return broadcast(sizes, like, dim)


def _scatter(
    how: str,
    with_args: bool,
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Any:
    checks.one_of("reduce", how, "sum", "add", "mean", "mul", *_EXTREMES)
    count = _count(index, dim, out, dim_size)
    if how == "mul":
        shape = list(src.shape)
        shape[dim] = count
        start = src.new_ones(shape) if out is None else out
        return start.scatter_reduce_(dim, broadcast(index, src, dim).long(), src, "prod")
    values, args = _reduce(src, index.long(), dim, count, how, with_args or out is not None)
    if out is not None and args is not None:  # what it holds takes part
        stays = (args == src.shape[dim]) | (out >= values if how == "max" else out <= values)
        values, args = out.copy_(out.where(stays, values)), args.masked_fill(stays, src.shape[dim])
    elif out is not None:
        values = out.add_(values)
    if how == "mean":
        rounding = None if values.is_floating_point() else "floor"
        means = values.div(_sizes(index, values, dim).clamp(min=1), rounding_mode=rounding)
        values = means if out is None else out.copy_(means)
    return (values, args) if with_args else values


def _coo(
    how: str,
    with_args: bool,
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Any:
    return _scatter(how, with_args, src, index, index.dim() - 1, out, dim_size)


def _index_of(indptr: Tensor, length: int) -> Tensor:
    """(..., length): each row's segment. Those outside all are in one more, after the last."""
    checks.indices("indptr", indptr)
    if indptr.dim() == 1 and len(indptr):  # several times as fast as searching
        sizes = indptr.long().diff(prepend=indptr.new_zeros(1), append=indptr.new_full([1], length))
        segments = torch.arange(-1, len(indptr), device=indptr.device) % len(indptr)
        return segments.repeat_interleave(sizes, output_size=length)
    places = torch.arange(length, device=indptr.device).expand(*indptr.shape[:-1], -1)
    after = torch.searchsorted(indptr.long().contiguous(), places.contiguous(), right=True)
    return (after - 1) % max(indptr.shape[-1], 1)


def _csr(how: str, with_args: bool, src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Any:
    dim, count = indptr.dim() - 1, max(indptr.shape[-1], 1)
    found = _scatter(how, with_args, src, _index_of(indptr, src.shape[dim]), dim, None, count)
    values, *args = (
        each.narrow(dim, 0, count - 1).contiguous() for each in (found if with_args else [found])
    )
    values = values if out is None else out.copy_(values)
    return (values, *args) if with_args else values


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    return _scatter(reduce, False, src, index, dim, out, dim_size)


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    return _coo(reduce, False, src, index, out, dim_size)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    return _csr(reduce, False, src, indptr, out)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    dim = index.dim() - 1
    if dim == 0:
        values = src.index_select(0, index)
    else:
        like = src.new_empty(()).expand(*src.shape[:dim], index.shape[-1], *src.shape[dim + 1 :])
        values = src.gather(dim, broadcast(index.long(), like, dim))
    return values if out is None else out.copy_(values)


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    length = int(indptr.flatten()[-1]) if indptr.numel() else 0
    index = _index_of(indptr, length if out is None else out.shape[indptr.dim() - 1])
    return gather_coo(src, index.clamp(max=indptr.shape[-1] - 2), out)


def _spread(values: Tensor, src: Tensor, index: Tensor, dim: int) -> Tensor:
    return values.gather(dim, broadcast(index.long(), src, dim))


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    count = _count(index, dim, out, dim_size)
    deviations = src - _spread(scatter(src, index, dim, None, count, "mean"), src, index, dim)
    sums = scatter(deviations.square(), index, dim, out, count)
    return (sums / ((_sizes(index, sums, dim) - int(unbiased)).clamp(min=1) + 1e-6)).sqrt()


def _below_peaks(src: Tensor, index: Tensor, dim: int, count: int | None) -> tuple[Tensor, ...]:
    """Each group's highest value, `src` less that, and the sums of its exponentials."""
    checks.floats(src=src)
    peaks = scatter(src.detach(), index, dim, None, count, "max").nan_to_num(0, 0, 0)
    lowered = src - _spread(peaks, src, index, dim)
    return peaks, lowered, scatter(lowered.exp(), index, dim, None, peaks.shape[dim])


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    peaks, _, sums = _below_peaks(src, index, dim, _count(index, dim, out, dim_size))
    is_empty = _sizes(index, sums, dim) == 0
    values = sums.masked_fill(is_empty, 1).log() + peaks
    if out is None:
        return values
    return out.copy_(out.where(is_empty, torch.logaddexp(out.clone(), values)))


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    _, lowered, sums = _below_peaks(src, index, dim, dim_size)
    return lowered.exp() / _spread(sums, src, index, dim)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    _, lowered, sums = _below_peaks(src, index, dim, dim_size)
    return lowered - _spread((sums + eps).log(), src, index, dim)


def functions() -> dict[str, Callable[..., Any]]:
    """By their names in the package, as `scatter_max` and `segment_sum_csr`."""
    families: dict[str, Any] = {
        "scatter_{}": _scatter,
        "segment_{}_coo": _coo,
        "segment_{}_csr": _csr,
    }
    named: dict[str, Callable[..., Any]] = {
        name.format(how): functools.partial(family, how, how in _EXTREMES)
        for name, family in families.items()
        for how in ("sum", "add", "mean", *_EXTREMES)
    }
    own: list[Any] = [scatter, segment_coo, segment_csr, gather_coo, gather_csr, broadcast]
    own += [scatter_std, scatter_logsumexp, scatter_softmax, scatter_log_softmax]
    named["scatter_mul"] = functools.partial(_scatter, "mul", False)
    for name, function in named.items():
        function.__name__ = name
    return named | {function.__name__: function for function in own}
