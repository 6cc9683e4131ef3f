"""The stand-in for torch_scatter beside torch's own: `python -m benchmarks.segments`."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from flexnet.ops.drop_ins.torch_scatter import segment_csr

from .timing import HEADER, Case, machine, measure, row


def by_torch(rows: Tensor, index: Tensor, count: int, how: str) -> Tensor:
    blank, spread = rows.new_zeros(count, rows.shape[1]), index[:, None].expand_as(rows)
    return blank.scatter_reduce(0, spread, rows, how.replace("max", "amax"), include_self=False)


def with_backward(reduce: Callable[[], Tensor], rows: Tensor) -> Tensor:
    values = reduce()
    torch.autograd.grad(values, rows, torch.ones_like(values))
    return values


def main() -> None:
    print(machine(), HEADER, sep="\n")
    agree = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-4)
    for length, width, count in ((130_000, 128, 4096), (10**6, 3, 10**5), (2000, 32, 100)):
        rows = torch.randn(length, width, requires_grad=True)
        index = torch.randint(count, [length]).sort().values
        ends = torch.searchsorted(index, torch.arange(count + 1))
        for how in ("sum", "mean", "max"):
            ours = partial(with_backward, partial(segment_csr, rows, ends, reduce=how), rows)
            peer = partial(with_backward, partial(by_torch, rows, index, count, how), rows)
            case = Case(f"{how}, {length:,} x {width}", None, ours, {"scatter_reduce": peer}, agree)
            print(row(measure(case, rounds=3)), flush=True)


if __name__ == "__main__":
    main()
